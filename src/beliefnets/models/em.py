"""Expectation-maximisation for a batch of Gaussian mixtures, as matrix products.

For u = (1, z), a component is the Cholesky factor L of E[uu′]. Its mean is L₁:,₀, its covariance's factor is L₁:,₁:,
and the squared Mahalanobis distance of z is u′(LL′)⁻¹u − 1. So both steps are linear in the products uu′.
"""

__all__ = ["fit_groups"]

import math
import warnings

import torch
from torch import Tensor

from beliefnets.errors import BeliefnetsWarning
from beliefnets.projection.curvature import has_table
from beliefnets.projection.frame import row_blocks
from beliefnets.projection.packing import packing

_KMEANS_STEPS = 10
# Smaller shares would turn into denormal numbers, which are slow.
_LEAST_LOG_SHARE = -50.0
# float32 is used where its rounding of a second moment stays this many times below the floor.
_FLOAT32_MARGIN = 100


def fit_groups(
    z: Tensor, present: Tensor, components: int, floor: float, dtype: torch.dtype, tolerance: float, max_steps: int
) -> tuple[Tensor, Tensor, Tensor]:
    """The log-weights, means and whiteners of each group's mixture.

    Args:
        z: (groups, n, D), standardised, in float64.
        present: (groups, n): 1 for a sample, and 0 for padding.
        floor: added to every variance.
        dtype: the least precision for the products.
    """
    z = z * present[..., None]
    if _FLOAT32_MARGIN * torch.finfo(dtype).eps * z.square().sum(-1).max() > floor:
        dtype = torch.float64
    u = torch.cat([present[:, None], z.mT], 1).to(dtype)
    if components == 1:
        log_weights, factors = _maximise(_Direct(u).moments(u[:, :1]), floor)
    else:
        log_weights, factors = _iterate(u, _first_shares(u[:, 1:], u[:, 0], components), floor, tolerance, max_steps)
    return log_weights, factors[..., 1:, 0], _inverses(factors[..., 1:, 1:]).mT


def _iterate(u: Tensor, shares: Tensor, floor: float, tolerance: float, max_steps: int) -> tuple[Tensor, Tensor]:
    """EM from each component's (groups, d, n) share of each sample. A group that has converged drops out."""
    size, present = u.shape[1], u[:, 0]
    data = _Tabled(packing(size, u.device).products(u), size) if has_table(u[0].T) else _Direct(u)
    fitted = _maximise(data.moments(shares), floor)
    previous, active = torch.full_like(fitted[0][:, 0], -math.inf), torch.arange(len(u), device=u.device)
    for _ in range(max_steps):
        log_weights, factors = (parameter[active] for parameter in fitted)
        constants = log_weights - factors.diagonal(dim1=-2, dim2=-1).log().sum(-1)
        joint = data.squares(factors).mul_(-0.5).add_(constants[..., None].to(u.dtype))
        peak = joint.amax(1, keepdim=True)
        shares = joint.sub_(peak).clamp_(min=_LEAST_LOG_SHARE).exp_()
        total = shares.sum(1, keepdim=True)
        likelihood = ((total.log() + peak)[:, 0] * present).sum(1, dtype=torch.float64) / present.sum(1)
        going, previous, shares = (likelihood - previous).abs() >= tolerance, likelihood, shares.div_(total)
        if not going.any():
            return fitted
        if not going.all():
            data = data[going]
            active, present, previous, shares = active[going], present[going], previous[going], shares[going]
        for parameter, update in zip(fitted, _maximise(data.moments(shares), floor), strict=True):
            parameter[active] = update
    warnings.warn(
        f"EM was still moving after {max_steps} steps for some mixtures. They are valid densities, but may not be the "
        "best. Raise model.variance_floor or lower model.components.",
        BeliefnetsWarning,
        stacklevel=2,
    )
    return fitted


class _Direct:
    """Works on u itself, (groups, D + 1, n), which is zero where it is padding."""

    def __init__(self, u: Tensor) -> None:
        self.u = u

    def __getitem__(self, groups: Tensor) -> "_Direct":
        return _Direct(self.u[groups])

    def moments(self, shares: Tensor) -> Tensor:
        """Σ share · uu′: (groups, d, n) -> (groups, d, D + 1, D + 1)."""
        parts = ((self.u[..., rows], shares[..., rows]) for rows in self._blocks(shares.shape[1]))
        total = sum(((u[:, None] * share[:, :, None]).flatten(1, 2) @ u.mT).double() for u, share in parts)
        return torch.as_tensor(total).unflatten(1, (shares.shape[1], -1))

    def squares(self, factors: Tensor) -> Tensor:
        """u′(LL′)⁻¹u: (groups, d, D + 1, D + 1) -> (groups, d, n)."""
        inverses = _inverses(factors).to(self.u.dtype)
        parts = (inverses.flatten(1, 2) @ self.u[..., rows] for rows in self._blocks(factors.shape[1]))
        return torch.cat([part.square_().unflatten(1, factors.shape[1:3]).sum(2) for part in parts], -1)

    def _blocks(self, components: int) -> list[slice]:
        return list(row_blocks(self.u.shape[-1], components * self.u[..., 0].numel(), self.u.device))


class _Tabled:
    """The same from the packed products, (groups, P, n), where each is one matrix product of half the size."""

    def __init__(self, table: Tensor, size: int) -> None:
        self.table, self.packing = table, packing(size, table.device)

    def __getitem__(self, groups: Tensor) -> "_Tabled":
        return _Tabled(self.table[groups], self.packing.size)

    def moments(self, shares: Tensor) -> Tensor:
        return self.packing.unpack((shares @ self.table.mT).double())

    def squares(self, factors: Tensor) -> Tensor:
        inverses = _inverses(factors)
        return (self.packing.pack(inverses.mT @ inverses) * self.packing.multiplicity).to(self.table.dtype) @ self.table


def _inverses(factors: Tensor) -> Tensor:
    identity = torch.eye(factors.shape[-1], dtype=factors.dtype, device=factors.device)
    return torch.linalg.solve_triangular(factors, identity, upper=False)


def _maximise(moments: Tensor, floor: float) -> tuple[Tensor, Tensor]:
    """The log-weights and the factors. A component without samples gets the floor as its covariance."""
    counts = moments[..., 0, 0] + 1e-12
    moments = moments / counts[..., None, None]
    diagonal = moments.diagonal(dim1=-2, dim2=-1).add_(floor)
    diagonal[..., 0] = 1
    return (counts / counts.sum(1, keepdim=True)).log(), torch.linalg.cholesky(moments)


def _first_shares(z: Tensor, present: Tensor, components: int) -> Tensor:
    """Hard shares, (groups, d, n), of z, (groups, D, n): equal slices along the principal axis, then some k-means.

    On held-out digits this start classifies better than k-means++, which gives whole components to outliers.
    """
    axis = torch.linalg.eigh((z @ z.mT).double()).eigenvectors[..., -1:].to(z.dtype)
    axis = axis * axis.gather(1, axis.abs().argmax(1, keepdim=True)).sign()
    ranks = (axis.mT @ z)[:, 0].masked_fill(present == 0, math.inf).argsort(stable=True).argsort()
    nearest = (ranks * components // present.sum(1, keepdim=True).long()).clamp(max=components - 1)[:, None]
    for _ in range(_KMEANS_STEPS):
        shares = z.new_zeros(len(z), components, z.shape[-1]).scatter_(1, nearest, present[:, None])
        centres = shares @ z.mT / shares.sum(-1, keepdim=True).clamp(min=1)
        nearest = torch.baddbmm(centres.square().sum(-1)[:, None], z.mT, centres.mT, alpha=-2).min(-1).indices[:, None]
    return shares
