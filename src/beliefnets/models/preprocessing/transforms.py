"""Element-wise transforms. Each gives its Jacobian, so that a density can be reported in the data's own units."""

__all__ = ["Dither", "Logit", "Rescale", "Squeeze", "Transform", "dequantisation", "dequantised_logits", "margin_of"]

import math

import torch
from torch import Tensor

from beliefnets.errors import BeliefnetsError
from beliefnets.models.base import Storable
from beliefnets.models.basis import Basis

_DEQUANTISED_MARGIN = 1e-6


class Transform(Storable):
    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """y, (B, N), and log |det ∂y/∂x|, (B,)."""
        raise NotImplementedError

    def inverse(self, y: Tensor) -> Tensor:
        raise NotImplementedError

    def inverse_of_sample(self, y: Tensor) -> Tensor:
        """For a sample that is to look like the data, and need not be an exact draw from the density."""
        return self.inverse(y)

    def basis(self, inner: Basis) -> Basis:
        """What a log-density is of, once this transform stands before a model with that basis."""
        return inner.but(steps=(self.words(), *inner.steps))

    def words(self) -> str:
        return " ".join([self.kind, *(f"{value:g}" for value in self.arguments.values() if isinstance(value, float))])


class Squeeze(Transform):
    """x -> δ + (1 − 2δ)x. Values of exactly 0 or 1 would let the likelihood grow without bound."""

    kind = "squeeze"

    def __init__(self, margin: float) -> None:
        super().__init__(margin=margin)
        self.margin, self.slope = margin, 1 - 2 * margin

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        return self.margin + self.slope * x, _constant(x, self.slope)

    def inverse(self, y: Tensor) -> Tensor:
        return (y - self.margin) / self.slope


class Dither(Transform):
    """Spreads x = k/levels uniformly over [k, k + 1]/(levels + 1).

    The noise is a hash of the row. So a row always gets the same answer, whatever batch it comes in.
    """

    kind = "dither"

    def __init__(self, levels: int) -> None:
        super().__init__(levels=levels)
        self.levels = levels

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        places = _mix(torch.arange(1, x.shape[1] + 1, device=x.device))
        rows = _mix((x * self.levels).round().long() + places).sum(1, keepdim=True)
        # Ten bits, centred: any finer, and float32 would round the brightest pixels up to exactly 1.
        noise = ((_mix(rows + places) >> 22).to(x.dtype) + 0.5) / 2**10
        return (x * self.levels + noise) / (self.levels + 1), _constant(x, self.levels / (self.levels + 1))

    def inverse(self, y: Tensor) -> Tensor:
        return (y * (self.levels + 1) - 0.5) / self.levels

    def basis(self, inner: Basis) -> Basis:
        return inner.but(levels=self.levels)


class Logit(Transform):
    """The paper's "expanded" data: x -> log(x/(1 − x))."""

    kind = "logit"

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        log_x, log_rest = x.log(), (-x).log1p()
        log_det = -(log_x + log_rest).sum(1)
        if not log_det.isfinite().all():
            raise BeliefnetsError(
                "The logit of a value of exactly 0 or 1 is infinite. Train with model.squeeze above 0, or with "
                "model.dither=true."
            )
        return log_x - log_rest, log_det

    def inverse(self, y: Tensor) -> Tensor:
        return y.sigmoid()


class Rescale(Transform):
    """x -> factor · x."""

    kind = "rescale"
    factor: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("factor", torch.ones(()))

    def fit(self, x: Tensor, deviation: float) -> "Rescale":
        """Choose the factor that gives the columns this root-mean-square deviation."""
        spread = x.var(0, correction=0).mean().sqrt()
        self.factor.fill_(deviation / float(spread) if spread > 0 else 1.0)
        return self

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        return x * self.factor, _constant(x, float(self.factor))

    def inverse(self, y: Tensor) -> Tensor:
        return y / self.factor

    def basis(self, inner: Basis) -> Basis:
        return inner


def dequantisation(levels: int | None, wanted: bool) -> list[Transform]:
    """The first transforms of any model that gives pixels a density."""
    return [Dither(levels)] if levels is not None and wanted else []


def dequantised_logits(levels: int) -> list[Transform]:
    """For a density on the whole real line. On the pixels themselves, much of it would lie below black."""
    return [Dither(levels), Squeeze(_DEQUANTISED_MARGIN), Logit()]


def margin_of(squeeze: float, default: float, dequantised: bool) -> float:
    """A model's default squeeze gives way for dequantised pixels, which are off the edges already.

    A density spreads into the margin, where no pixel lies. At 0.05 it is 14 grey levels wide, beside the one level that
    holds all the black pixels.
    """
    return _DEQUANTISED_MARGIN if dequantised and squeeze == default else squeeze


def _constant(x: Tensor, slope: float) -> Tensor:
    return x.new_full(x.shape[:1], x.shape[1] * math.log(slope))


def _mix(value: Tensor) -> Tensor:
    """A 32-bit integer hash, in arithmetic that cannot overflow 64 bits."""
    value = value & 0xFFFFFFFF
    for multiplier in (0x21F0AAAD, 0x735A2D97):
        value = ((value ^ (value >> 15)) * multiplier) & 0xFFFFFFFF
    return value ^ (value >> 15)
