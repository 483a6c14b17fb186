"""The Gaussian of unit variance cut off below 0, tilted from the half-normal reference. Its mean is a smooth ReLU."""

__all__ = ["TruncatedGaussian"]

import math

import torch
from torch import Generator, Tensor
from torch.special import erfcx, ndtri

from beliefnets.units.base import ContinuousUnit, Support, newton_inverse, uniform_like

_PEAK = math.sqrt(2 / math.pi)
# How far below 0 the continued fraction takes over, and the terms that it needs there.
_FLOAT32_TAIL, _FLOAT64_TAIL = (2.5, 12), (5.0, 22)
# Above this the cut is lost in rounding in any precision. A little farther on, erfcx overflows float32.
_UNCUT = 10.0
_FAR_QUANTILES = 4.0


class TruncatedGaussian(ContinuousUnit):
    """p(x; a) = φ(x − a)/Φ(a) for x ≥ 0, so K(a) = a²/2 + log 2Φ(a) and λ(a) = a + φ(a)/Φ(a).

    Far below 0 these closed forms cancel. There the ratios tₖ = E[xᵏ]/E[xᵏ⁻¹] give the cumulants, from the continued
    fraction tₖ = k/(tₖ₊₁ − a).
    """

    name = "truncated_gaussian"
    support = Support(0.0, math.inf)

    def log_partition(self, a: Tensor) -> Tensor:
        return _cumulants(a, 0)[0]

    def mean(self, a: Tensor) -> Tensor:
        return _cumulants(a, 1)[0]

    def variance(self, a: Tensor) -> Tensor:
        return _cumulants(a, 2)[0]

    def third_cumulant(self, a: Tensor) -> Tensor:
        return _cumulants(a, 3)[0]

    def cumulants(self, a: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        log_partition, mean, variance = _cumulants(a, 0, 1, 2)
        return log_partition, mean, variance

    def natural(self, mean: Tensor) -> Tensor:
        # The guess is right at both ends, and λ is convex, so Newton's steps converge from it.
        return newton_inverse(lambda a: _cumulants(a, 1, 2), mean, mean - mean.reciprocal(), 6)

    def log_base(self, x: Tensor) -> Tensor:
        return math.log(_PEAK) - x.square() / 2

    def sensitivity(self, length: Tensor, variance: Tensor, value: Tensor) -> Tensor:
        # K grows like a², so it is the sum's own size that rounding blurs.
        return length + 2 * value.abs()

    @torch.no_grad()
    def sample(self, a: Tensor, generator: Generator | None = None) -> Tensor:
        """Solves P(X > x) = 1 − u: by the normal's quantiles, or in the tail, where Φ underflows, by Newton's steps."""
        if a.element_size() < 4:
            return self.sample(a.float(), generator).to(a.dtype)
        u, tail = uniform_like(a, generator), a < -_FAR_QUANTILES
        above = (1 - u).mul_(torch.erfc(-a / math.sqrt(2)) / 2).clamp_(max=1 - torch.finfo(a.dtype).eps / 2)
        x = a - ndtri(above)
        if tail.any():
            x[tail] = _tail_quantile(-a[tail], -(-u[tail]).log1p())
        return x.clamp_(min=0)


def _cumulants(a: Tensor, *orders: int) -> list[Tensor]:
    """K and its derivatives of these orders. Each branch's argument is kept harmless where the other is taken."""
    if a.element_size() < 4:
        # Autocast gives half precision, for which torch has no erfcx.
        return [value.to(a.dtype) for value in _cumulants(a.float(), *orders)]
    cutoff, terms = _FLOAT64_TAIL if a.dtype == torch.float64 else _FLOAT32_TAIL
    far = a < -cutoff
    near, s = a.masked_fill(far, 0), torch.where(far, -a, cutoff)

    cut = near.clamp(max=_UNCUT)
    scaled = erfcx(-cut / math.sqrt(2))
    lift = _PEAK / scaled
    cut_mean = cut + lift

    # The denominators dₖ = s + tₖ₊₁, starting from the fixed point of their own step.
    one = s.new_ones(())
    d1 = d2 = d3 = (s + torch.hypot(s, 2 * math.sqrt(terms + 0.5) * one)) / 2
    for k in range(terms, 1, -1):
        d1, d2, d3 = torch.addcdiv(s, one, d1, value=k), d1, d2
    t1, t2, t3 = 1 / d1, 2 / d2, 3 / d3

    branches = (
        lambda: ((_PEAK / (s + t1)).log(), scaled.log() + (near - cut) * (near + cut) / 2),
        lambda: (t1, near + lift),
        lambda: (t1 * (t2 - t1), 1 - lift * cut_mean),
        lambda: (t1 * (t2 * t3 - 3 * t1 * t2 + 2 * t1.square()), lift * (cut_mean * (cut_mean + lift) - 1)),
    )
    return [torch.where(far, *branches[order]()) for order in orders]


def _tail_quantile(s: Tensor, depth: Tensor) -> Tensor:
    """The x at which −log P(X > x) = sx + x²/2 + K(−s) − K(−s − x) reaches ``depth``, for a = −s."""
    x = 2 * depth / (s + torch.hypot(s, (2 * depth).sqrt()))
    at_zero = erfcx(s / math.sqrt(2))
    for _ in range(3):
        at_x = erfcx((s + x) / math.sqrt(2))
        x = x - (x * (s + x / 2) + (at_zero / at_x).log() - depth) * at_x / _PEAK
    return x
