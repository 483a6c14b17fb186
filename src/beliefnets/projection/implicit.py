"""Closed-form gradients at a saddle point. Nothing is differentiated through the Newton iterations."""

__all__ = ["attach_log_density", "attach_saddle_point"]

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from beliefnets.projection.curvature import Curvature, solve_factored
from beliefnets.projection.frame import Frame, row_blocks
from beliefnets.projection.newton import Solution
from beliefnets.units.base import ContinuousUnit


def attach_log_density(solution: Solution, z: Tensor, frame: Frame, unit: ContinuousUnit) -> Tensor:
    """The solution's log p(z; H₀), as a differentiable function of z and the frame's basis."""
    return _Implicit.apply(z, frame.basis, solution.log_density, _log_density_gradient, solution, frame, unit)


def attach_saddle_point(solution: Solution, z: Tensor, frame: Frame, unit: ContinuousUnit) -> Tensor:
    """The solution's h, as a differentiable function of z and the frame's basis."""
    return _Implicit.apply(z, frame.basis, solution.h, _saddle_point_gradient, solution, frame, unit)


@dataclass
class _Local:
    """A block of saddle points with a = Qh, λ = K′(a), K″(a) and the Cholesky factor of S."""

    curvature: Curvature
    unit: ContinuousUnit
    h: Tensor

    def __post_init__(self) -> None:
        self.a = self.h @ self.curvature.basis.T
        _, self.mean, self.variance = self.unit.cumulants(self.a)
        self.factor = torch.linalg.cholesky(self.curvature.hessians(self.variance).mT)


def _log_density_gradient(at: _Local, upstream: Tensor) -> tuple[Tensor, Tensor]:
    """With qᵢ = Qᵢ S⁻¹ Qᵢ′, w = ½ K‴∘q and u = S⁻¹Q′w:

    ∂/∂z = −(h + u),    ∂/∂Q = λ(h + u)′ − (w − K″∘Qu)h′ − diag(K″) Q S⁻¹.
    """
    basis, upstream = at.curvature.basis, upstream[:, None]
    identity = torch.eye(basis.shape[1], dtype=basis.dtype, device=basis.device)
    root = torch.linalg.solve_triangular(at.factor, identity, upper=False)
    q, through_determinant = at.curvature.contractions(root.mT @ root, upstream * at.variance)
    w = at.unit.third_cumulant(at.a) * q / 2
    u = solve_factored(at.factor, w @ basis)
    pull = upstream * (at.h + u)
    return -pull, at.mean.T @ pull - (w - at.variance * (u @ basis.T)).T @ (upstream * at.h) - through_determinant


def _saddle_point_gradient(at: _Local, upstream: Tensor) -> tuple[Tensor, Tensor]:
    """Differentiating Q′λ(Qh) = z, with v = S⁻¹ ∂L/∂h:    ∂L/∂z = v,    ∂L/∂Q = −λv′ − (K″∘Qv)h′."""
    v = solve_factored(at.factor, upstream)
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
        frame: Frame,
        unit: ContinuousUnit,
    ) -> Tensor:
        ctx.held = gradient, solution, basis.detach(), frame.narrow(basis.detach()), unit
        return value.clone()

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        gradient, solution, wide_basis, narrow_basis, unit = ctx.held
        to_z, to_basis = torch.zeros_like(solution.h), torch.zeros_like(wide_basis)
        for basis, chosen in ((narrow_basis, ~solution.wide), (wide_basis, solution.wide)):
            members = chosen.nonzero()[:, 0]
            if len(members) == 0:
                continue
            curvature = Curvature(basis)
            for block in row_blocks(len(members), curvature.elements_per_row, basis.device):
                rows = members[block]
                parts = gradient(_Local(curvature, unit, solution.h[rows].to(basis)), upstream[rows].to(basis))
                to_z[rows] = parts[0].to(to_z.device).double()
                to_basis += parts[1].to(to_z.device)
        return to_z, to_basis, None, None, None, None, None
