"""The Gaussian of unit variance, equations (5) and (14) of the duality paper."""

__all__ = ["Gaussian"]

import math

import torch
from torch import Generator, Tensor

from beliefnets.units.base import ContinuousUnit, Support, normal_like


class Gaussian(ContinuousUnit):
    """p(x; a) = N(x; a, 1)."""

    name = "gaussian"
    support = Support(-math.inf, math.inf)

    def log_partition(self, a: Tensor) -> Tensor:
        return a.square() / 2

    def mean(self, a: Tensor) -> Tensor:
        return a

    def variance(self, a: Tensor) -> Tensor:
        return torch.ones_like(a)

    def third_cumulant(self, a: Tensor) -> Tensor:
        return torch.zeros_like(a)

    def natural(self, mean: Tensor) -> Tensor:
        return mean

    def log_base(self, x: Tensor) -> Tensor:
        return -(x.square() + math.log(2 * math.pi)) / 2

    @torch.no_grad()
    def sample(self, a: Tensor, generator: Generator | None = None) -> Tensor:
        return a + normal_like(a, generator)
