"""Sampling of {x : Q′x = z} within a box, by many hit-and-run chains at once.

Each chain picks M pivot coordinates. Moving one of the N − M others, with the pivots following so that z stays the
same, is a direction in the null space of Q′ that touches only M + 1 coordinates. A step therefore costs O(M), not O(N).
"""

__all__ = ["MAX_SWEEPS", "hit_and_run"]

import torch
from torch import Generator, Tensor

from beliefnets.errors import BeliefnetsError
from beliefnets.units.base import Support, uniform_like

MAX_SWEEPS = 20_000
# A coordinate whose squared jumps add up to t variances lacks about e^−t of its final variance.
_TRAVEL = 6.0
_LEAST_SWEEPS = 10
_TINY = 1e-200


def hit_and_run(
    centre: Tensor,
    deviation: Tensor,
    basis: Tensor,
    support: Support,
    generator: Generator | None,
    sweeps: int | None = None,
    *,
    curved: bool = False,
) -> Tensor:
    """One sample from each chain.

    Args:
        centre: (B, N), a point strictly inside each manifold.
        deviation: (B, N), roughly each coordinate's deviation on the manifold.
        basis: Q, (N, M).
        sweeps: passes over the N − M directions. By default the chains run until every one has travelled far enough to
            forget its start, and then as long again, so that the moment of stopping does not depend on the last state.
        curved: whether the density on the manifold is exp(−Σx²/2), and not uniform.
    """
    chains = _Chains(centre, deviation, basis, support, curved)
    if sweeps is None:
        sweeps, travel = 0, torch.zeros_like(centre[:, 0])
        while sweeps < _LEAST_SWEEPS or travel.min() < _TRAVEL:
            travel += chains.sweep(generator)
            sweeps += 1
            if sweeps >= 10 * _LEAST_SWEEPS and travel.min() / sweeps * MAX_SWEEPS < 2 * _TRAVEL:
                raise BeliefnetsError(
                    f"Hit-and-run would need more than {MAX_SWEEPS} sweeps to mix on this manifold. Use the "
                    "asymptotic sampler, or set the number of sweeps yourself."
                )
    for _ in range(sweeps):
        chains.sweep(generator)
    return chains.state()


class _Chains:
    """Holds the chains along the last axis, where the reductions over the M + 1 coordinates are fastest."""

    def __init__(self, centre: Tensor, deviation: Tensor, basis: Tensor, support: Support, curved: bool) -> None:
        features = basis.shape[1]
        # Pivoting on the scaled rows picks coordinates that have room to move and are far from dependent.
        self.order = _pivot_order(basis * deviation[..., None])
        rows = basis[self.order]
        follow = -torch.linalg.solve(rows[:, :features], rows[:, features:], left=False)
        self.follow = follow.permute(1, 2, 0).contiguous()
        self.inverse = 1 / torch.where(self.follow.abs() < _TINY, _TINY, self.follow)
        self.x = centre.gather(1, self.order).T.contiguous()
        self.pivots, self.free = self.x[:features], self.x[features:]
        self.scale = deviation.gather(1, self.order).T[features:]
        self.support = support
        self.squared_lengths = 1 + self.follow.square().sum(1) if curved else None

    def sweep(self, generator: Generator | None) -> Tensor:
        """Move along each direction once. Returns each chain's mean squared jump, in variances."""
        lower, upper = self.support.lower, self.support.upper
        before = self.free.clone()
        floors, ceilings = lower - before, upper - before
        noise = uniform_like(before, generator)
        depths = None if self.squared_lengths is None else -(-uniform_like(before, generator)).log1p()
        for direction, (free, follow, inverse, floor, ceiling, u) in enumerate(
            zip(self.free, self.follow, self.inverse, floors, ceilings, noise, strict=True)
        ):
            to_lower, to_upper = (lower - self.pivots).mul_(inverse), (upper - self.pivots).mul_(inverse)
            back = torch.maximum(torch.minimum(to_lower, to_upper).amax(0), floor)
            forth = torch.minimum(torch.maximum(to_lower, to_upper).amin(0), ceiling)
            if depths is not None and self.squared_lengths is not None:
                # Slice sampling: the line is cut to where the log-density is at most a random depth below that here.
                squared_length = self.squared_lengths[direction]
                peak = -(free + (self.pivots * follow).sum(0)) / squared_length
                reach = (peak.square() + 2 * depths[direction] / squared_length).sqrt_()
                back, forth = torch.maximum(back, peak - reach), torch.minimum(forth, peak + reach)
            jump = back.lerp_(forth, u)
            free += jump
            self.pivots.addcmul_(follow, jump)
        self.x.clamp_(lower, upper)
        return ((self.free - before) / self.scale).square_().mean(0)

    def state(self) -> Tensor:
        return torch.empty_like(self.x.T).scatter_(1, self.order, self.x.T).contiguous()


def _pivot_order(matrices: Tensor) -> Tensor:
    """The order in which Gaussian elimination with partial pivoting takes the rows: (B, N, M) -> (B, N)."""
    count, inputs, _ = matrices.shape
    order = torch.arange(inputs, device=matrices.device).repeat(count, 1)
    chains = torch.arange(count, device=matrices.device)
    for place, swap in enumerate(torch.linalg.lu_factor(matrices).pivots.long().T - 1):
        order[chains, place], order[chains, swap] = order[chains, swap], order[chains, place]
    return order
