"""Transforms that bring data nearer to a Gaussian. Each maps all of ℝᴺ onto itself, so every sample has an inverse."""

__all__ = ["Normalise", "Power"]

import math

import torch
from torch import Tensor

from beliefnets.errors import BeliefnetsError
from beliefnets.models.preprocessing.transforms import Transform

# At 0 or 2 one side would be a logarithm, whose inverse overflows on a sample from a heavy tail.
_EXPONENTS = torch.linspace(0.2, 1.8, 17).tolist()


class Power(Transform):
    """Yeo and Johnson's: with u = x/knee, ((1 + u)^λ − 1)/λ above 0, and its mirror image with 2 − λ below.

    Far above the knee, λ = ½ is a square root. Unlike √x it has a finite slope at 0.
    """

    kind = "power"
    exponents: Tensor

    def __init__(self, inputs: int, knee: float) -> None:
        super().__init__(inputs=inputs, knee=knee)
        self.knee = knee
        self.register_buffer("exponents", torch.full((inputs,), 0.5))

    def fit(self, x: Tensor, y: Tensor) -> "Power":
        """Give each column the λ under which it is likeliest, as a Gaussian with a mean for each class."""
        likelihoods, sizes = [], y.bincount()[:, None]
        for exponent in _EXPONENTS:
            self.exponents.fill_(exponent)
            values, log_slopes = self._columns(x)
            means = values.new_zeros(len(sizes), x.shape[1]).index_add_(0, y, values) / sizes
            likelihoods.append(log_slopes.mean(0) - ((values - means[y]).square().mean(0) + 1e-12).log() / 2)
        self.exponents.copy_(torch.tensor(_EXPONENTS)[torch.stack(likelihoods).argmax(0)])
        return self

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        y, log_slopes = self._columns(x)
        return y, log_slopes.sum(1)

    def inverse(self, y: Tensor) -> Tensor:
        power = self._power(y)
        return self.knee * ((power * y.double().abs()).log1p() / power).expm1().copysign(y).to(y.dtype)

    def words(self) -> str:
        return f"{'square root' if (self.exponents == 0.5).all() else 'learned power'} from {self.knee:g}"

    def _columns(self, x: Tensor) -> tuple[Tensor, Tensor]:
        power, logarithm = self._power(x), (x.abs() / self.knee).log1p()
        return ((power * logarithm).expm1() / power).copysign(x), (power - 1) * logarithm - math.log(self.knee)

    def _power(self, x: Tensor) -> Tensor:
        return torch.where(x < 0, 2 - self.exponents, self.exponents)


class Normalise(Transform):
    """x -> x/‖x‖^strength. At 1 every row would have the same length; below it, the length can still be undone."""

    kind = "normalise"
    length_line: Tensor
    """The intercept and slope of log ‖x‖ against ``_peakedness``, and 1 once they are fitted."""

    def __init__(self, strength: float) -> None:
        super().__init__(strength=strength)
        self.strength = strength
        self.register_buffer("length_line", torch.zeros(3))

    def fit(self, x: Tensor) -> "Normalise":
        """Learn how long a row is for its direction. In an image of strokes, the fewer they are, the shorter."""
        x = x[x.any(1)]
        peaks, lengths = _peakedness(x).double(), x.norm(dim=1).log().double()
        slope = ((peaks - peaks.mean()) * lengths).mean() / (peaks.var(correction=0) + 1e-9)
        self.length_line.copy_(torch.stack([lengths.mean() - slope * peaks.mean(), slope, slope.new_ones(())]))
        return self

    def inverse_of_sample(self, y: Tensor) -> Tensor:
        """The sample's direction, at the length that the training rows suggest for it.

        Normalised rows lie on a thin shell, which a mixture's draws miss. The exact inverse raises that error to the
        power 1/(1 − strength), and so gives images from nearly black to nearly white.
        """
        intercept, slope, fitted = self.length_line
        if not fitted:
            return self.inverse(y)
        return y * ((intercept + slope * _peakedness(y)).exp() / y.norm(dim=1))[:, None]

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        length = x.norm(dim=1)
        if not length.all():
            raise BeliefnetsError("A row of zeros has no direction to normalise. Train with model.normalise=0.")
        log_det = math.log(1 - self.strength) - self.strength * x.shape[1] * length.log()
        return x / length[:, None] ** self.strength, log_det

    def inverse(self, y: Tensor) -> Tensor:
        return (y * y.double().norm(dim=1, keepdim=True) ** (self.strength / (1 - self.strength))).to(y.dtype)


def _peakedness(x: Tensor) -> Tensor:
    """log ‖x‖₄/‖x‖₂, which depends on the direction alone: −¼ log m for a row with m equal values."""
    return (x / x.norm(dim=1, keepdim=True)).square().norm(dim=1).log() / 2
