"""Closed-form gradients at a saddle point. Nothing is differentiated through the Newton iterations."""

__all__ = ["attach_log_density", "attach_saddle_point"]

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from beliefnets.errors import SaddlePointError
from beliefnets.projection.curvature import Curvature
from beliefnets.projection.descent import Objective
from beliefnets.projection.frame import Frame, full_precision, row_blocks
from beliefnets.projection.newton import Solution


def attach_log_density(solution: Solution, z: Tensor, frame: Frame) -> Tensor:
    """The solution's log p(z; H₀), as a differentiable function of z and the frame's basis."""
    return _Implicit.apply(z, frame.basis, solution.log_density, _log_density_gradient, solution)


def attach_saddle_point(solution: Solution, z: Tensor, frame: Frame) -> Tensor:
    """The solution's h, as a differentiable function of z and the frame's basis."""
    return _Implicit.apply(z, frame.basis, solution.h, _saddle_point_gradient, solution)


@dataclass
class _Local:
    """A block of saddle points with λ, K″ and K‴ at a = Qh, and the Cholesky factor of S."""

    curvature: Curvature
    objective: Objective
    h: Tensor

    def __post_init__(self) -> None:
        self.mean, self.variance, self.third = self.objective.moments(self.h)
        self.factors = self.curvature.factorise(self.variance)
        self.solve = self.curvature.solver(self.factors)
        if not self.factors.cancellation.isfinite().all():
            raise SaddlePointError("A saddle point's Hessian is singular, so it has no gradient. Use float64.")


def _log_density_gradient(at: _Local, upstream: Tensor) -> tuple[Tensor, Tensor]:
    """With qᵢ = Qᵢ S⁻¹ Qᵢ′, w = ½ K‴∘q and u = S⁻¹Q′w:

    ∂/∂z = −(h + u),    ∂/∂Q = λ(h + u)′ − (w − K″∘Qu)h′ − diag(K″) Q S⁻¹.
    """
    basis, upstream = at.curvature.basis, upstream[:, None]
    q, through_determinant = at.curvature.contractions(at.factors, upstream * at.variance)
    twice_w = q.mul_(at.third)
    u = at.solve(twice_w @ basis) / 2
    pull = upstream * (at.h + u)
    through_a = twice_w.addcmul_(at.variance, (basis @ u.T).T, value=-2).T @ (upstream * at.h / 2)
    return -pull, at.mean.T @ pull - through_a - through_determinant


def _saddle_point_gradient(at: _Local, upstream: Tensor) -> tuple[Tensor, Tensor]:
    """Differentiating Q′λ(Qh) = z, with v = S⁻¹ ∂L/∂h:    ∂L/∂z = v,    ∂L/∂Q = −λv′ − (K″∘Qv)h′."""
    v = at.solve(upstream)
    return v, -at.mean.T @ v - (at.variance * (v @ at.curvature.basis.T)).T @ at.h


class _Implicit(torch.autograd.Function):
    """Keeps only h for the backward pass, which factorises S again block by block, so memory stays bounded."""

    @staticmethod
    def forward(
        ctx: Any,
        z: Tensor,
        basis: Tensor,
        value: Tensor,
        gradient: Callable[[_Local, Tensor], tuple[Tensor, Tensor]],
        solution: Solution,
    ) -> Tensor:
        ctx.held = gradient, solution, basis.shape
        return value.clone()

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        gradient, solution, shape = ctx.held
        to_z, to_basis = torch.zeros_like(solution.h), solution.h.new_zeros(shape)
        for wide, (curvature, objective) in solution.backends.items():
            members, basis = (solution.wide == wide).nonzero()[:, 0], curvature.basis
            if len(members) == 0:
                continue
            for block in row_blocks(len(members), curvature.elements_per_row, basis.device):
                rows = members[block]
                with full_precision(basis.device):
                    parts = gradient(_Local(curvature, objective, solution.h[rows].to(basis)), upstream[rows].to(basis))
                to_z[rows] = parts[0].to(to_z.device).double()
                to_basis += parts[1].to(to_z.device)
        return to_z, to_basis, None, None, None
