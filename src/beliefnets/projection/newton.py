"""Damped Newton iterations for a batch of saddle points, each converging on its own.

The saddle point minimises f(h) = ΣK(Qh) − h′z. For the units used here |K‴| ≤ 2K″^{3/2}, so f is self-concordant. With
d the Newton decrement, that gives three guarantees on which the solver rests:

- a step of length 1/(1 + d) stays in K's domain and lowers f, and so does a full step when d ≤ ¼;
- d < 1 anywhere proves that the minimum exists;
- near the minimum, log p(z; H₀) is within about d√M of its final value.
"""

__all__ = ["Solution", "solve"]

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from beliefnets.errors import BeliefnetsError, SaddlePointError
from beliefnets.projection.curvature import Curvature, solve_factored
from beliefnets.projection.frame import Frame, row_blocks
from beliefnets.units.base import ContinuousUnit

MAX_STEPS = 200
_TOLERANCE = {torch.float32: 4e-3, torch.float64: 1e-9}
_FULL_STEP = 0.25
_NARROW_STEPS = 30
# Far from the minimum, a line search gains as much as a Newton step, and needs no Hessian.
_COLD_SEARCHES, _WARM_SEARCHES = 5, 1
# Where rounding in float64 moves the answer by more than this many nats, z cannot be told from the boundary.
_WIDE_ROUNDING = 1e-4


@dataclass
class Solution:
    """Saddle points in a frame's basis, in float64. Rows that were not found hold zeros."""

    h: Tensor
    log_density: Tensor
    """log p(z; H₀) by the saddle-point approximation, (B,)."""
    found: Tensor
    unfinished: Tensor
    """Rows that ran out of steps, as opposed to those that have no saddle point."""
    wide: Tensor
    """Rows that were solved in float64."""

    def check_finished(self) -> None:
        if self.unfinished.any():
            raise SaddlePointError(
                f"The saddle point did not converge for {_describe(self.unfinished)}. Raise max_steps, or move the "
                "data away from the edge of its range."
            )

    def check_found(self) -> None:
        self.check_finished()
        if not self.found.all():
            raise SaddlePointError(
                f"No saddle point exists for {_describe(~self.found)}: no x strictly inside the data range has these "
                "features, so their manifold is empty or has no volume. Take z from data inside the range, and move "
                "data off its edges first, as in x -> 0.05 + 0.9 x (model.squeeze)."
            )


@torch.no_grad()
def solve(
    z: Tensor,
    frame: Frame,
    unit: ContinuousUnit,
    *,
    start: Tensor | None = None,
    offset: Tensor | None = None,
    tolerance: float | None = None,
    max_steps: int = MAX_STEPS,
) -> Solution:
    """Solve Q′λ(Qh + offset) = z for each row of z, (B, M), given in the frame's basis.

    A float32 frame is solved in float32, and then again in float64 for the rows where rounding could exceed the
    tolerance. ``start`` is a guess at h in the coordinates of the weight; a bad one is ignored.
    """
    tolerance = _TOLERANCE[frame.dtype] if tolerance is None else tolerance
    if not (tolerance > 0 and max_steps >= 1):
        raise BeliefnetsError(f"tolerance is {tolerance} and max_steps is {max_steps}. Make both positive.")
    if start is not None and start.shape != z.shape:
        raise BeliefnetsError(f"start has shape {tuple(start.shape)}. Pass one h per row: {tuple(z.shape)}.")
    guess = None if start is None else frame.from_hidden(start)
    flags = torch.zeros(3, len(z), dtype=torch.bool, device=z.device)
    solution = Solution(torch.zeros_like(z), z.new_zeros(len(z)), *flags)

    attempts = [(frame.basis.detach(), max(_WIDE_ROUNDING, tolerance / 100), max_steps)]
    if frame.dtype != torch.float64:
        attempts.insert(0, (frame.narrow(frame.basis.detach()), tolerance, min(max_steps, _NARROW_STEPS)))
    for basis, rounding_limit, steps in attempts:
        pending = (~solution.found).nonzero()[:, 0]
        if len(pending) == 0:
            break
        problem = _Problem(Curvature(basis), unit, None if offset is None else offset.to(basis))
        for block in row_blocks(len(pending), problem.curvature.elements_per_row, basis.device):
            rows = pending[block]
            first = None if guess is None else guess[rows].to(basis)
            h, value, found, unfinished = problem.minimise(z[rows].to(basis), first, tolerance, rounding_limit, steps)
            solution.h[rows], solution.log_density[rows] = h.to(z.device).double(), value.to(z.device).double()
            solution.found[rows], solution.unfinished[rows] = found.to(z.device), unfinished.to(z.device)
            solution.wide[rows] = basis.dtype == torch.float64
    return solution


@dataclass
class _Point:
    """An iterate of each row, with what has been computed there."""

    h: Tensor
    a: Tensor
    objective: Tensor
    mean: Tensor
    variance: Tensor

    def __getitem__(self, rows: Tensor) -> "_Point":
        return _Point(*(value.index_select(0, rows) for value in vars(self).values()))

    def __setitem__(self, rows: Tensor, other: "_Point") -> None:
        for mine, theirs in zip(vars(self).values(), vars(other).values(), strict=True):
            mine.index_copy_(0, rows, theirs)


@dataclass
class _Problem:
    curvature: Curvature
    unit: ContinuousUnit
    offset: Tensor | None

    def minimise(
        self, z: Tensor, guess: Tensor | None, tolerance: float, rounding_limit: float, steps: int
    ) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """h, log p(z; H₀), which rows converged, and which ran out of steps."""
        count, features = z.shape
        h, value = torch.zeros_like(z), z.new_zeros(count)
        found, unfinished = torch.zeros(2, count, dtype=torch.bool, device=z.device)
        active = torch.arange(count, device=z.device)
        point = self._first_point(z, guess)
        for _ in range(_COLD_SEARCHES if guess is None else _WARM_SEARCHES):
            point = self._search(point, z)

        for _ in range(steps):
            hessian = self.curvature.hessians(point.variance)
            factor, broken = torch.linalg.cholesky_ex(hessian.mT)
            pivots = factor.diagonal(dim1=1, dim2=2)
            residual = z - point.mean @ self.curvature.basis
            direction = solve_factored(factor, residual)
            decrement = (residual * direction).sum(1).clamp_(min=0).sqrt_()

            rounding = _rounding(point, hessian, pivots)
            sound = (broken == 0) & (rounding <= rounding_limit) & decrement.isfinite()
            close = decrement <= (rounding.clamp(min=tolerance) / math.sqrt(features)).clamp_(max=_FULL_STEP)
            done = (sound & close).nonzero()[:, 0]
            if len(done):
                minimum = point.objective[done] - decrement[done].square() / 2
                value[active[done]] = minimum - pivots[done].log().sum(1) - features / 2 * math.log(2 * math.pi)
                h[active[done]] = point.h[done] + direction[done]
                found[active[done]] = True

            going = (sound & ~close).nonzero()[:, 0]
            if len(going) == 0:
                return h, value, found, unfinished
            active, z = active[going], z[going]
            point = self._step(point.h[going], point.objective[going], direction[going], decrement[going], z)

        unfinished[active] = True
        return h, value, found, unfinished

    def _at(self, h: Tensor, z: Tensor) -> _Point:
        a = h @ self.curvature.basis.T
        if self.offset is not None:
            a += self.offset
        log_partition, mean, variance = self.unit.cumulants(a)
        return _Point(h, a, log_partition.sum(1) - (h * z).sum(1), mean, variance)

    def _first_point(self, z: Tensor, guess: Tensor | None) -> _Point:
        origin = self._at(torch.zeros_like(z[:1]), z[:1])
        if guess is None:
            return origin[torch.zeros(len(z), dtype=torch.long, device=z.device)]
        point = self._at(guess, z)
        # The comparison is false for NaN too, which is what a guess outside K's domain gives.
        worse = (~(point.objective <= origin.objective)).nonzero()[:, 0]
        point[worse] = origin[torch.zeros_like(worse)]
        return point

    def _search(self, point: _Point, z: Tensor) -> _Point:
        """One Newton step along a line: that of the residual, weighted by the inverse deviations."""
        basis = self.curvature.basis
        residual = z - point.mean @ basis
        line = (residual @ basis.T).mul_(point.variance.rsqrt()) @ basis
        slope = (residual * line).sum(1)
        length = (slope / (line @ basis.T).square_().mul_(point.variance).sum(1)).nan_to_num_(0, 0, 0)
        return self._step(point.h, point.objective, length[:, None] * line, (slope * length).sqrt_(), z)

    def _step(self, h: Tensor, objective: Tensor, direction: Tensor, decrement: Tensor, z: Tensor) -> _Point:
        """Backtrack from the full step until f falls enough, or the length is one that is known to be safe."""
        safe = torch.where(decrement <= _FULL_STEP, 1, 1 / (1 + decrement))
        length = torch.ones_like(decrement)
        point = self._at(h + direction, z)
        while True:
            enough = point.objective <= objective - 0.1 * length * decrement.square()
            rows = (~enough & (length > safe)).nonzero()[:, 0]
            if len(rows) == 0:
                return point
            length[rows] = torch.maximum(length[rows] / 2, safe[rows])
            point[rows] = self._at(h[rows] + length[rows, None] * direction[rows], z[rows])


def _rounding(point: _Point, hessian: Tensor, pivots: Tensor) -> Tensor:
    """How far rounding may move log p(z; H₀), in nats: through a, and by cancellation in the Cholesky factor."""
    through_a = torch.linalg.vector_norm(point.a, dim=1) * point.mean.amax(1).clamp_(min=1)
    cancellation = (hessian.diagonal(dim1=1, dim2=2) / pivots.square()).sum(1)
    return 4 * torch.finfo(pivots.dtype).eps * (through_a + cancellation)


def _describe(rows: Tensor) -> str:
    return f"{int(rows.sum())} of {len(rows)} rows (the first is row {int(rows.byte().argmax())})"
