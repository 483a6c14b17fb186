"""Saddle points as differentiable functions. Nothing is differentiated through the Newton iterations.

The gradient is a closed form in the saddle point h, and h is an output of the same function. So autograd can
differentiate the gradient in its turn, to any order.
"""

__all__ = ["solve"]

import dataclasses
from collections.abc import Callable
from functools import partial
from typing import Any, NoReturn

import torch
from torch import Tensor

from beliefnets.errors import BeliefnetsError, SaddlePointError
from beliefnets.projection.backend import Backend
from beliefnets.projection.descent import Objective
from beliefnets.projection.frame import Frame, row_blocks
from beliefnets.projection.newton import MAX_STEPS, Solution, iterate
from beliefnets.projection.precision import full_precision
from beliefnets.units.base import ContinuousUnit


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

    The solution's h and log p(z; H₀) are differentiable in z and the basis. ``start`` is a guess at h in the
    coordinates of the weight; a bad one is ignored.
    """
    if start is not None and start.shape != z.shape:
        raise BeliefnetsError(f"start has shape {tuple(start.shape)}. Pass one h per row: {tuple(z.shape)}.")
    guess = None if start is None else frame.from_hidden(start.detach())
    find = partial(iterate, frame=frame, unit=unit, tolerance=tolerance, max_steps=max_steps)
    log_density, h, solution = _Implicit.apply(z, frame.basis.values, guess, offset, find)
    return dataclasses.replace(solution, h=h, log_density=log_density)


class _TracedObjective(Objective):
    def moments(self, h: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Not by the unit's ``cumulants``, which may work in place."""
        a = self._natural(h)
        return self.unit.mean(a), self.unit.variance(a), self.unit.third_cumulant(a)


class _Local:
    """A block of saddle points with λ, K″ and K‴ at a = Qh, and the Cholesky factor of S."""

    def __init__(self, backend: Backend, h: Tensor) -> None:
        self.basis, self.hessians, self.h = backend.objective.basis, backend.curvature, h
        self.mean, self.variance, self.third = backend.objective.moments(h)
        self.factors = self.hessians.factorise(self.variance)
        self.solve = self.hessians.solver(self.factors)
        if not self.factors.cancellation.isfinite().all():
            raise SaddlePointError("A saddle point's Hessian is singular, so it has no gradient. Use float64.")

    def gradient(self, of_log_density: Tensor | None, of_h: Tensor | None) -> tuple[Tensor, Tensor]:
        """∂L/∂z and ∂L/∂Q, from L's gradient in either output or in both."""
        parts = [] if of_log_density is None else [self._through_log_density(of_log_density[:, None])]
        parts += [] if of_h is None else [self._through_saddle_point(of_h)]
        return parts[0] if len(parts) == 1 else (parts[0][0] + parts[1][0], parts[0][1] + parts[1][1])

    def _through_log_density(self, upstream: Tensor) -> tuple[Tensor, Tensor]:
        """With qᵢ = Qᵢ S⁻¹ Qᵢ′, w = ½ K‴∘q and u = S⁻¹Q′w:

        ∂/∂z = −(h + u),    ∂/∂Q = λ(h + u)′ − (w − K″∘Qu)h′ − diag(K″) Q S⁻¹.
        """
        basis = self.basis
        q, through_determinant = self.hessians.contractions(self.factors, upstream * self.variance)
        twice_w = q.mul_(self.third)
        u = self.solve(basis.project(twice_w)) / 2
        pull = upstream * (self.h + u)
        through_a = basis.outer(
            twice_w.addcmul(self.variance, basis.expand_by_column(u), value=-2), upstream * self.h / 2
        )
        return -pull, basis.outer(self.mean, pull) - through_a - through_determinant

    def _through_saddle_point(self, upstream: Tensor) -> tuple[Tensor, Tensor]:
        """Differentiating Q′λ(Qh) = z, with v = S⁻¹ ∂L/∂h:    ∂L/∂z = v,    ∂L/∂Q = −λv′ − (K″∘Qv)h′."""
        basis, v = self.basis, self.solve(upstream)
        return v, -basis.outer(self.mean, v) - basis.outer(self.variance * basis.expand(v), self.h)


class _Implicit(torch.autograd.Function):
    """Keeps only h for the backward pass, which factorises S again block by block, so memory stays bounded.

    The solving is done in ``forward``, where tensors are plain ones even under the transforms of ``torch.func``.
    """

    @staticmethod
    def forward(
        z: Tensor, values: Tensor, guess: Tensor | None, offset: Tensor | None, find: Callable[..., Solution]
    ) -> tuple[Tensor, Tensor, Solution]:
        solution = find(z, values.detach(), guess, offset)
        return solution.log_density.clone(), solution.h.clone(), solution

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, Tensor, Solution]) -> None:
        ctx.solution, ctx.traced = output[2], False
        ctx.save_for_backward(inputs[1], output[1])
        ctx.save_for_forward(inputs[1], output[1])
        ctx.set_materialize_grads(False)

    @staticmethod
    def backward(ctx: Any, of_log_density: Tensor | None, of_h: Tensor | None, _: None) -> tuple[Tensor | None, ...]:
        if of_log_density is None and of_h is None:
            return (None,) * 5
        # The passes that follow a traced one may be batched or carry tangents, which the solver's own code cannot take.
        ctx.traced |= torch.is_grad_enabled()
        gradient = _traced_gradient if ctx.traced else _quick_gradient
        return *gradient(ctx.solution, *ctx.saved_tensors, of_log_density, of_h), None, None, None

    @staticmethod
    def jvp(ctx: Any, of_z: Tensor | None, of_values: Tensor | None, *_: None) -> tuple[Tensor, Tensor, None]:
        """The transpose of the gradient, which is linear in what comes from upstream."""
        if ctx.solution.has_tangent:
            # torch would leave out the outer tangent's effect on the inner one, and say nothing.
            raise BeliefnetsError(
                "A saddle point cannot be differentiated twice in forward mode. Use torch.func.hessian, or jacrev for "
                "one of the two derivatives."
            )
        ctx.solution.has_tangent = ctx.traced = True
        values, h = ctx.saved_tensors
        gradient = partial(_traced_gradient, ctx.solution, values, h)
        transposed = torch.func.vjp(gradient, h.new_zeros(len(h)), torch.zeros_like(h))[1]
        tangents = (
            torch.zeros_like(h) if of_z is None else of_z,
            torch.zeros_like(values) if of_values is None else of_values,
        )
        of_log_density, of_h = transposed(tangents)
        return of_log_density, of_h, None

    @staticmethod
    def vmap(*_: Any) -> NoReturn:
        """torch asks for this only if an input is batched, and not for the batched gradients of ``jacrev``."""
        raise BeliefnetsError("Saddle points cannot be solved under vmap. Pass all the rows as one batch.")


def _quick_gradient(solution: Solution, values: Tensor, h: Tensor, *upstream: Tensor | None) -> tuple[Tensor, Tensor]:
    """Each row in the precision, and by the code, that solved it."""
    to_z, to_values = torch.zeros_like(solution.h), values.new_zeros(values.shape)
    for wide, backend in solution.backends.items():
        members, like = (solution.wide == wide).nonzero()[:, 0], backend.objective.basis.values
        if len(members) == 0:
            continue
        for block in row_blocks(len(members), backend.curvature.elements_per_row, like.device):
            rows = members[block]
            with full_precision(like.device):
                local = _Local(backend, solution.h[rows].to(like))
                parts = local.gradient(*(None if part is None else part[rows].to(like) for part in upstream))
            to_z[rows] = parts[0].to(to_z.device).double()
            to_values += parts[1].to(to_z.device)
    return to_z, to_values


def _traced_gradient(solution: Solution, values: Tensor, h: Tensor, *upstream: Tensor | None) -> tuple[Tensor, Tensor]:
    """The same in float64, by operations that autograd can follow."""
    if len(h) == 0:
        return torch.zeros_like(h), torch.zeros_like(values)
    solved = next(iter(solution.backends.values())).objective
    basis = solved.basis.holding(values)
    backend = Backend(basis.hessians(), _TracedObjective(basis, solved.unit, solved.offset))
    parts = [
        _Local(backend, h[rows]).gradient(*(None if part is None else part[rows] for part in upstream))
        for rows in row_blocks(len(h), backend.curvature.elements_per_row, h.device)
    ]
    return torch.cat([part[0] for part in parts]), sum((part[1] for part in parts[1:]), parts[0][1])
