"""``model.visible_unit=binomial``: the number of successes in four trials."""

import math

import torch
from torch import Generator, Tensor

from beliefnets.plugins import Support, Unit, register_unit

TRIALS = 4


@register_unit
class Binomial(Unit):
    """p(x; a) = C(4, x) exp(a x − K(a))."""

    name = "binomial"
    support = Support(0, TRIALS, discrete=True)

    def log_partition(self, a: Tensor) -> Tensor:
        return TRIALS * torch.nn.functional.softplus(a)

    def log_base(self, x: Tensor) -> Tensor:
        return math.lgamma(TRIALS + 1) - (x + 1).lgamma() - (TRIALS - x + 1).lgamma()

    def mean(self, a: Tensor) -> Tensor:
        return TRIALS * a.sigmoid()

    def variance(self, a: Tensor) -> Tensor:
        return TRIALS * a.sigmoid() * (-a).sigmoid()

    def natural(self, mean: Tensor) -> Tensor:
        return (mean / TRIALS).logit()

    def sample(self, a: Tensor, generator: Generator | None = None) -> Tensor:
        return torch.binomial(torch.full_like(a, TRIALS), a.detach().sigmoid(), generator)
