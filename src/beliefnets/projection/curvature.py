"""The Hessians S = Q′ diag(v) Q of a batch, and the two contractions that their gradient needs."""

__all__ = ["Curvature", "solve_factored"]

from functools import lru_cache

import torch
from torch import Tensor

# The most elements that the table of products may hold. Above it, each sample gets a matrix product of its own.
TABLE_LIMIT = 2**24


class Curvature:
    """Holds the products QᵢⱼQᵢₖ for j ≤ k as an (N, M(M+1)/2) table, so that a batch's Hessians are one product."""

    def __init__(self, basis: Tensor) -> None:
        self.basis = basis
        inputs, features = basis.shape
        self._table: Tensor | None = None
        self.elements_per_row = 3 * features**2 + 8 * inputs
        if inputs * features * (features + 1) // 2 <= TABLE_LIMIT:
            first, second, self._unpack = _packing(features, basis.device)
            self._pack = first * features + second
            self._multiplicity = 2 - (first == second).to(basis.dtype)
            columns = basis.T.contiguous()
            self._table = (columns.index_select(0, first) * columns.index_select(0, second)).T
        else:
            self.elements_per_row += inputs * features

    def hessians(self, variance: Tensor) -> Tensor:
        """Q′ diag(v) Q: (B, N) -> (B, M, M)."""
        if self._table is None:
            return (self.basis.T * variance[:, None, :]) @ self.basis
        return self._unpacked(variance @ self._table)

    def contractions(self, inverse: Tensor, weights: Tensor) -> tuple[Tensor, Tensor]:
        """Qᵢ S⁻¹ Qᵢ′, (B, N), and the sum over the batch of diag(w) Q S⁻¹, (N, M), from (B, M, M) and (B, N)."""
        if self._table is None:
            solved = self.basis @ inverse
            return (solved * self.basis).sum(-1), (solved * weights[..., None]).sum(0)
        packed = _columns(inverse.flatten(1), self._pack)
        per_input = self._unpacked(weights.T @ packed)
        return (packed * self._multiplicity) @ self._table.T, (per_input * self.basis[:, None, :]).sum(-1)

    def _unpacked(self, packed: Tensor) -> Tensor:
        features = self.basis.shape[1]
        return _columns(packed, self._unpack).view(-1, features, features)


def solve_factored(factor: Tensor, right: Tensor) -> Tensor:
    """S⁻¹b from the Cholesky factor of S: (B, M, M), (B, M) -> (B, M)."""
    half = torch.linalg.solve_triangular(factor, right[..., None], upper=False)
    return torch.linalg.solve_triangular(factor.mT, half, upper=True)[..., 0]


def _columns(matrix: Tensor, index: Tensor) -> Tensor:
    return matrix.gather(1, index.expand(len(matrix), -1))


@lru_cache(maxsize=16)
def _packing(features: int, device: torch.device) -> tuple[Tensor, Tensor, Tensor]:
    """The row and column of each packed element, and the packed place of each element of the full matrix."""
    first, second = torch.triu_indices(features, features, device=device)
    places = torch.empty(features, features, dtype=torch.long, device=device)
    places[first, second] = places[second, first] = torch.arange(len(first), device=device)
    return first, second, places.flatten()
