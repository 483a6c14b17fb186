"""The Hessians S = Q′ diag(v) Q of a batch, their Cholesky factors, and the contractions that the gradient needs."""

__all__ = ["Curvature", "Factors", "Hessians", "has_table"]

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor

from beliefnets.projection.packing import packing

# The most elements that the table of products may hold. Above it, each sample gets a matrix product of its own.
TABLE_LIMIT = 2**24


class Factors(NamedTuple):
    """A batch's S = LL′."""

    stored: Any
    """In the layout of the ``Hessians`` that made them."""
    half_log_det: Tensor
    """Σ log Lᵢᵢ, (B,)."""
    cancellation: Tensor
    """Σ Sᵢᵢ/Lᵢᵢ², (B,), by which rounding is magnified. It is not finite where S has no factor."""


class Hessians(ABC):
    """What the solver and the gradient ask of a map's S."""

    elements_per_row: int
    """About how much memory a row of the batch takes."""

    @abstractmethod
    def factorise(self, variance: Tensor) -> Factors:
        """From v, (B, N)."""

    @abstractmethod
    def solver(self, factors: Factors, rows: Tensor | None = None) -> Callable[[Tensor], Tensor]:
        """b -> S⁻¹b, for (B, M) or for the chosen rows of the batch."""

    @abstractmethod
    def contractions(self, factors: Factors, weights: Tensor) -> tuple[Tensor, Tensor]:
        """Qᵢ S⁻¹ Qᵢ′, (B, N), and the sum over the batch of diag(w) Q S⁻¹ in Q's own layout, for w of (B, N)."""


class Curvature(Hessians):
    """Those of a dense Q.

    It holds the products QᵢⱼQᵢₖ for k ≤ j as an (M(M+1)/2, N) table, so that a batch's Hessians are one product.
    """

    def __init__(self, basis: Tensor) -> None:
        self.basis = basis
        inputs, features = basis.shape
        self.packing = packing(features, basis.device)
        self.table = self._products() if has_table(basis) else None
        self.elements_per_row = 3 * features**2 + 8 * inputs + (0 if has_table(basis) else inputs * features)

    def factorise(self, variance: Tensor) -> Factors:
        if self.table is None:
            hessians = (self.basis.T * variance[:, None, :]) @ self.basis
        else:
            hessians = self.packing.unpack(variance @ self.table.T)
        factors, broken = torch.linalg.cholesky_ex(hessians.mT)
        pivots = factors.diagonal(dim1=1, dim2=2)
        cancellation = (hessians.diagonal(dim1=1, dim2=2) / pivots.square()).sum(1)
        return Factors(factors, pivots.log().sum(1), cancellation.masked_fill_(broken != 0, torch.inf))

    def solver(self, factors: Factors, rows: Tensor | None = None) -> Callable[[Tensor], Tensor]:
        lower = factors.stored if rows is None else factors.stored[rows]

        def solve(right: Tensor) -> Tensor:
            half = torch.linalg.solve_triangular(lower, right[..., None], upper=False)
            return torch.linalg.solve_triangular(lower.mT, half, upper=True)[..., 0]

        return solve

    def contractions(self, factors: Factors, weights: Tensor) -> tuple[Tensor, Tensor]:
        identity = torch.eye(self.basis.shape[1], dtype=weights.dtype, device=weights.device)
        root = torch.linalg.solve_triangular(factors.stored, identity, upper=False)
        inverse = root.mT @ root
        if self.table is None:
            solved = self.basis @ inverse
            return (solved * self.basis).sum(-1), (solved * weights[..., None]).sum(0)
        packed = self.packing.pack(inverse)
        per_input = self.packing.unpack(weights.T @ packed)
        return (packed * self.packing.multiplicity) @ self.table, (per_input * self.basis[:, None, :]).sum(-1)

    def _products(self) -> Tensor:
        return self.packing.products(self.basis.T.contiguous())


def has_table(basis: Tensor) -> bool:
    inputs, features = basis.shape
    return inputs * features * (features + 1) // 2 <= TABLE_LIMIT
