"""The truncated exponential distribution (TED) on [0, 1], equations (6) and (7) of the duality paper.

torch's ``ContinuousBernoulli`` is the same family, but its mean is wrong far from a = 0 and its variance near it.
"""

__all__ = ["FLOAT32_CUTOFF", "SERIES", "TAIL", "TruncatedExponential"]

import math

import torch
from torch import Generator, Tensor

from beliefnets.units.base import ContinuousUnit, Support, newton_inverse, uniform_like

# Taylor coefficients in a², from the Bernoulli numbers: of (K − a/2)/a², (K′ − ½)/a, K″ and K‴/a.
_LOG_PARTITION = (1 / 24, -1 / 2880, 1 / 181440, -1 / 9676800)
_MEAN = (1 / 12, -1 / 720, 1 / 30240, -1 / 1209600)
_VARIANCE = (1 / 12, -1 / 240, 1 / 6048, -1 / 172800)
_THIRD = (-1 / 120, 1 / 1512, -1 / 28800, 1 / 665280)
SERIES = _LOG_PARTITION, _MEAN, _VARIANCE, _THIRD
FLOAT32_CUTOFF, _FLOAT64_CUTOFF = 0.75, 0.125

# Beyond this e^−|a| is lost beside 1/|a|³ in any precision, and would only turn into slow denormal numbers.
TAIL = 70.0


class TruncatedExponential(ContinuousUnit):
    """p(x; a) = a e^{ax} / (eᵃ − 1).

    The closed forms cancel near a = 0, so a series takes over there. They are written in s = |a| and
    r = 1/(eˢ − 1), which cannot overflow.
    """

    name = "ted"
    support = Support(0.0, 1.0)

    def log_partition(self, a: Tensor) -> Tensor:
        near, small, s, r = _branches(a)
        series = small / 2 + small**2 * _polynomial(small**2, _LOG_PARTITION)
        return torch.where(near, series, a.clamp(min=0) - (s * (1 + r)).log())

    def mean(self, a: Tensor) -> Tensor:
        near, small, s, r = _branches(a)
        low = 1 / s - r
        return torch.where(near, 0.5 + small * _polynomial(small**2, _MEAN), torch.where(a > 0, 1 - low, low))

    def variance(self, a: Tensor) -> Tensor:
        near, small, s, r = _branches(a)
        return torch.where(near, _polynomial(small**2, _VARIANCE), s**-2 - r * (1 + r))

    def third_cumulant(self, a: Tensor) -> Tensor:
        near, small, s, r = _branches(a)
        closed = a.sign() * (r * (1 + r) * (1 + 2 * r) - 2 * s.reciprocal() ** 3)
        return torch.where(near, small * _polynomial(small**2, _THIRD), closed)

    def cumulants(self, a: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        # The Newton solver's inner loop: in place, and blended by arithmetic, which is faster than `where` on a CPU.
        cutoff = _cutoff(a)
        s = a.abs()
        near = torch.lt(s, cutoff, out=torch.empty_like(s))
        inverse = s.clamp_(min=cutoff).reciprocal()
        r = s.clamp(max=TAIL).exp_().sub_(1).reciprocal_()
        one_plus_r = r + 1
        positive = torch.gt(a, 0, out=torch.empty_like(s))

        log_partition = s.mul_(one_plus_r).log_().neg_().addcmul_(a, positive)
        variance = inverse.square().addcmul_(r, one_plus_r, value=-1)
        mean = torch.sub(positive, inverse.sub_(r), out=r).abs_()

        small = a * near
        square = small.square()
        log_partition.lerp_(_polynomial(square, _LOG_PARTITION).mul_(square).add_(small, alpha=0.5), near)
        mean.lerp_(_polynomial(square, _MEAN).mul_(small).add_(0.5), near)
        variance.lerp_(_polynomial(square, _VARIANCE), near)
        return log_partition, mean, variance

    def natural(self, mean: Tensor) -> Tensor:
        # By symmetry solve λ(−s) = low, where precision is best. The guess is within 5% everywhere.
        low = torch.where(mean > 0.5, 1 - mean, mean)
        centred = 1 - 2 * low
        guess = -centred * (3 - centred**2) / (2 * low * (1 - low))
        a = newton_inverse(lambda a: (self.mean(a), self.variance(a)), low, guess, 5)
        return torch.where(mean > 0.5, -a, a)

    @torch.no_grad()
    def sample(self, a: Tensor, generator: Generator | None = None) -> Tensor:
        s = a.abs().clamp(min=math.sqrt(torch.finfo(a.dtype).tiny))
        low = (-(uniform_like(a, generator) * (-s).expm1()).log1p() / s).clamp(0, 1)
        return torch.where(a > 0, 1 - low, low)


def _cutoff(a: Tensor) -> float:
    return _FLOAT64_CUTOFF if a.dtype == torch.float64 else FLOAT32_CUTOFF


def _branches(a: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Where the series applies, and each branch's arguments, kept harmless where the other branch is taken."""
    cutoff = _cutoff(a)
    s = a.abs()
    near = s < cutoff
    s = torch.where(near, cutoff, s)
    decay = (-s.clamp(max=TAIL)).exp()
    return near, a * near, s, decay / (1 - decay)


def _polynomial(x: Tensor, coefficients: tuple[float, ...]) -> Tensor:
    total = x * coefficients[-1]
    for coefficient in coefficients[-2:0:-1]:
        total = total.add_(coefficient) * x
    return total.add_(coefficients[0])
