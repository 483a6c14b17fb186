"""The binary unit of an RBM, equations (5) and (6) of the dimensionality paper."""

__all__ = ["Bernoulli"]

import torch
from torch import Generator, Tensor, nn

from beliefnets.units.base import Support, Unit, uniform_like

# Beyond this log(1 + eᵃ) is a, even in float64.
_LINEAR = 40


class Bernoulli(Unit):
    """p(1; a) = 1/(1 + e⁻ᵃ)."""

    name = "bernoulli"
    support = Support(0.0, 1.0, discrete=True)

    def log_partition(self, a: Tensor) -> Tensor:
        return nn.functional.softplus(a, threshold=_LINEAR)

    def mean(self, a: Tensor) -> Tensor:
        return a.sigmoid()

    def variance(self, a: Tensor) -> Tensor:
        return a.sigmoid() * (-a).sigmoid()

    def natural(self, mean: Tensor) -> Tensor:
        """λ⁻¹(mean), for means strictly between 0 and 1."""
        return mean.logit()

    @torch.no_grad()
    def sample(self, a: Tensor, generator: Generator | None = None) -> Tensor:
        # Several times faster than torch.bernoulli.
        return uniform_like(a, generator).lt_(a.sigmoid())
