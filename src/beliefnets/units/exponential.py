"""The exponential distribution on [0, ∞), tilted from the reference e^−x of equation (15)."""

__all__ = ["Exponential"]

import math

import torch
from torch import Generator, Tensor

from beliefnets.units.base import ContinuousUnit, Support, uniform_like


class Exponential(ContinuousUnit):
    """p(x; a) = (1 − a) e^{−(1 − a)x}, for a < 1. The paper's α is a − 1."""

    name = "exponential"
    support = Support(0.0, math.inf)
    natural_limit = 1.0

    def log_partition(self, a: Tensor) -> Tensor:
        return -(-a).log1p()

    def mean(self, a: Tensor) -> Tensor:
        return (1 - a).reciprocal()

    def variance(self, a: Tensor) -> Tensor:
        return self.mean(a).square()

    def third_cumulant(self, a: Tensor) -> Tensor:
        return 2 * self.mean(a) ** 3

    def natural(self, mean: Tensor) -> Tensor:
        return 1 - mean.reciprocal()

    def log_base(self, x: Tensor) -> Tensor:
        return -x

    def sensitivity(self, length: Tensor, variance: Tensor, value: Tensor) -> Tensor:
        # The deviation is the mean.
        return length * variance.amax(1).sqrt_().clamp_(min=1)

    @torch.no_grad()
    def sample(self, a: Tensor, generator: Generator | None = None) -> Tensor:
        return -(-uniform_like(a, generator)).log1p() * self.mean(a)
