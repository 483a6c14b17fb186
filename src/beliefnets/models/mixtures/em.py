"""Expectation-maximisation for a batch of Gaussian mixtures, as matrix products.

For u = (1, z), a component is the Cholesky factor L of E[uu′]. Its mean is L₁:,₀, its covariance's factor is L₁:,₁:,
and the squared Mahalanobis distance of z is ‖L⁻¹u‖² − 1. So each step is one matrix product.
"""

__all__ = ["few_steps", "fit_groups"]

import math
import warnings
from collections.abc import Iterator
from typing import TYPE_CHECKING

import torch
from torch import Generator, Tensor
from torch.nn.functional import pad

from beliefnets.errors import BeliefnetsWarning
from beliefnets.projection.backend import can_compile
from beliefnets.projection.frame import row_blocks
from beliefnets.units.base import uniform_like

if TYPE_CHECKING:
    from beliefnets.projection.compiled.parts import CompiledSamples

LEAST_COMPILED_WORK = 2**24
"""The multiplications in an E-step. Only so many groups count, since the kernels take them one by one."""
_MOST_POOLED, _MOST_COMPILED = 32, 100
_KMEANS_STEPS = 10
# Smaller shares would turn into denormal numbers, which are slow.
_LEAST_LOG_SHARE = -50.0
# float32 is used where its rounding of a second moment stays this many times below the floor.
_FLOAT32_MARGIN = 100


def fit_groups(
    z: Tensor,
    present: Tensor,
    components: int,
    floor: float,
    dtype: torch.dtype,
    tolerance: float,
    max_steps: int,
    generator: Generator | None = None,
) -> tuple[Tensor, Tensor, Tensor]:
    """The log-weights, means and whiteners of each group's mixture.

    Args:
        z: (groups, n, D), standardised, in float64.
        present: (groups, n): 1 for a sample, and 0 for padding.
        floor: added to every variance.
        dtype: the least precision for the products.
        generator: picks the samples that the components start from. Without it they start from slices.
    """
    z = z * present[..., None]
    if _FLOAT32_MARGIN * torch.finfo(dtype).eps * torch.linalg.vector_norm(z, dim=-1).max() ** 2 > floor:
        dtype = torch.float64
    u = torch.cat([present[:, None], z.mT], 1).to(dtype)
    if components == 1:
        log_weights, factors = _maximise(_Samples(u).moments(torch.arange(len(u), device=u.device), u[:, :1]), floor)
    else:
        start = u[:, 1:], u[:, 0], components
        shares = _first_shares(*start) if generator is None else _random_shares(*start, generator)
        log_weights, factors = _iterate(u, shares, floor, tolerance, max_steps)
    return log_weights, factors[..., 1:, 0], _inverses(factors[..., 1:, 1:]).mT


def few_steps(z: Tensor, shares: Tensor, floor: float, steps: int) -> tuple[Tensor, Tensor, Tensor]:
    """What ``fit_groups`` gives, in z's precision, after an M-step from these shares and so many whole steps.

    z is (groups, D, n), and the shares are (groups, d, n). A covariance without a factor raises ``LinAlgError``.
    """
    samples, groups = _passes(pad(z, (0, 0, 1, 0), value=1), shares.shape[1]), torch.arange(len(z), device=z.device)
    for left in reversed(range(steps + 1)):
        log_weights, factors = _maximise(samples.moments(groups, shares).to(z.dtype), floor)
        inverses = _inverses(factors)
        if left:
            shares = samples.expect(groups, inverses, log_weights - factors.diagonal(0, 2, 3).log().sum(2))[1]
    return log_weights, factors[..., 1:, 0], inverses[..., 1:, 1:].mT


def _iterate(u: Tensor, shares: Tensor, floor: float, tolerance: float, max_steps: int) -> tuple[Tensor, Tensor]:
    """EM from each component's (groups, d, n) share of each sample. A group that has converged drops out."""
    samples, counts, active = _passes(u, shares.shape[1]), u[:, 0].sum(1), torch.arange(len(u), device=u.device)
    fitted = _maximise(samples.moments(active, shares), floor)
    previous = torch.full_like(fitted[0][:, 0], -math.inf)
    for _ in range(max_steps):
        log_weights, factors = (parameter[active] for parameter in fitted)
        constants = log_weights - factors.diagonal(dim1=-2, dim2=-1).log().sum(-1)
        total, shares = samples.expect(active, _inverses(factors), constants)
        likelihood = total / counts[active]
        going = (likelihood - previous).abs() >= tolerance
        if not going.any():
            return fitted
        previous = likelihood
        if not going.all():
            active, previous, shares = active[going], previous[going], shares[going]
        for parameter, update in zip(fitted, _maximise(samples.moments(active, shares), floor), strict=True):
            parameter[active] = update
    warnings.warn(
        f"EM was still moving after {max_steps} steps for some mixtures. They are valid densities, but may not be the "
        "best. Raise model.variance_floor or lower model.components.",
        BeliefnetsWarning,
        stacklevel=2,
    )
    return fitted


class _Samples:
    """EM's passes over u, (groups, D + 1, n), which is zero where it is padding. Each takes the groups still going."""

    def __init__(self, u: Tensor) -> None:
        self._u = u

    def expect(self, groups: Tensor, whitening: Tensor, constants: Tensor) -> tuple[Tensor, Tensor]:
        """Each group's total log-likelihood and the shares, for components whose log-density is c − ½‖Wu‖²."""
        stacked, parts = whitening.flatten(1, 2).to(self._u.dtype), []
        for rows in self._blocks(constants.numel()):
            parts.append((stacked @ self._u[groups, :, rows]).square_().unflatten(1, whitening.shape[1:3]).sum(2))
        joint = torch.cat(parts, -1).mul_(-0.5).add_(constants[..., None].to(stacked.dtype))
        evidence = joint.logsumexp(1, keepdim=True)
        total = (evidence[:, 0] * self._u[groups, 0]).sum(1, dtype=torch.float64)
        return total, joint.sub_(evidence).clamp_(min=_LEAST_LOG_SHARE).exp_()

    def moments(self, groups: Tensor, shares: Tensor) -> Tensor:
        """Σ share · uu′, (groups, d, D + 1, D + 1), in float64. Only its lower triangle is used."""
        size = self._u.shape[1]
        total = shares.new_zeros(len(groups), shares.shape[1] * size, size, dtype=torch.float64)
        for rows in self._blocks(shares[..., 0].numel()):
            u = self._u[groups, :, rows]
            total += (u[:, None] * shares[:, :, None, rows]).flatten(1, 2) @ u.mT
        return total.unflatten(1, (-1, size))

    def _blocks(self, components: int) -> Iterator[slice]:
        return row_blocks(self._u.shape[-1], components * self._u.shape[1], self._u.device)


def _passes(u: Tensor, components: int) -> "_Samples | CompiledSamples":
    work = u[0].numel() * u.shape[1] * components
    if work * min(len(u), _MOST_POOLED) < LEAST_COMPILED_WORK or u.shape[1] > _MOST_COMPILED or not can_compile(u):
        return _Samples(u)
    from beliefnets.projection.compiled.parts import CompiledSamples

    return CompiledSamples(u)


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
    numbers = torch.arange(components, dtype=z.dtype, device=z.device)[:, None]
    for _ in range(_KMEANS_STEPS):
        shares = z.new_zeros(len(z), components, z.shape[-1]).scatter_(1, nearest, present[:, None])
        centres = shares @ z.mT / shares.sum(-1, keepdim=True).clamp(min=1)
        closeness = (centres @ z).sub_(centres.square().sum(-1, keepdim=True) / 2)
        # The index of the largest, by arithmetic, since argmax along this axis would take most of the time.
        nearest = closeness.eq_(closeness.amax(1, keepdim=True)).mul_(numbers).amax(1, keepdim=True).long()
    return shares


def _random_shares(z: Tensor, present: Tensor, components: int, generator: Generator) -> Tensor:
    """Hard shares by the nearest of d random samples. k-means would undo the variety that such starts are for."""
    rows = (uniform_like(present, generator) + present).topk(components).indices
    centres = z.gather(2, rows[:, None].expand(-1, z.shape[1], -1)).mT
    nearest = (centres @ z).sub_(centres.square().sum(-1, keepdim=True) / 2).max(1, keepdim=True).indices
    return z.new_zeros(len(z), components, z.shape[-1]).scatter_(1, nearest, present[:, None])
