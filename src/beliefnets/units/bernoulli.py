"""The binary unit of an RBM, equations (5) and (6) of the dimensionality paper."""

__all__ = ["Bernoulli"]

import numpy as np
import torch
from torch import Generator, Tensor, nn

from beliefnets.units.base import Support, Unit, uniform_like

# Beyond this log(1 + eᵃ) is a, even in float64.
_LINEAR = 40
_FEW = 4096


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
        return self.mean_and_sample(a, generator)[1]

    @torch.no_grad()
    def mean_and_sample(self, a: Tensor, generator: Generator | None = None) -> tuple[Tensor, Tensor]:
        mean = a.sigmoid()
        # Several times faster than torch.bernoulli.
        return mean, _thresholds(a, generator).lt_(mean)


def _thresholds(like: Tensor, generator: Generator | None) -> Tensor:
    """Uniform draws. A CPU's generator is slow, so there each takes 16 random bits, and one more draw gives all of them
    their low bits. Each is still exactly uniform, and two comparisons with them have a covariance below 2⁻³²."""
    on_cpu = like.device.type == "cpu" and (generator is None or generator.device.type == "cpu")
    if not on_cpu or like.dtype != torch.float32 or like.numel() < _FEW:
        return uniform_like(like, generator)
    words = like.new_empty(like.numel() // 4 + 1, dtype=torch.int64).random_(-(2**63), None, generator=generator)
    # NumPy converts them in vectors, and torch one by one.
    high = words.numpy().view(np.int16)[: like.numel()].astype(np.float32)
    high += np.float32(2**15 + float(uniform_like(like.new_empty(()), generator)))
    high *= np.float32(2**-16)
    return torch.from_numpy(high).view(like.shape)
