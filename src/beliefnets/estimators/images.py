"""Images as an estimator is given them, in any units."""

__all__ = ["Pixels", "has_image_shape"]

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from beliefnets.data import limits
from beliefnets.errors import BeliefnetsError, warn
from beliefnets.storage.trained import as_rows

_WHITE = 255.0
# New images may pass the training range by this share of it before that is worth a warning.
_TOLERATED = 0.25


def has_image_shape(X: Any) -> bool:
    """Whether X is (n, height, width), or has an axis of channels too."""
    if isinstance(X, list | tuple) and len(X) and np.ndim(X[0]) > 1:
        return np.ndim(X[0]) in (2, 3)
    return getattr(X, "ndim", None) in (3, 4)


@dataclass(frozen=True)
class Pixels:
    """The shape of an image, and the values that the model takes for 0 and for 1."""

    shape: tuple[int, ...]
    low: float
    high: float

    @classmethod
    def of(cls, X: Any) -> "Pixels":
        """Values within [0, 1] stay as they are, those of 8 bits are divided by 255, and others span their range."""
        shape = tuple(np.shape(X[0])) if len(X) else np.shape(X)[1:]
        limits.check_features(math.prod(shape), "An image of X", "Shrink the images first.")
        rows = as_rows(X, shape, torch.float32)
        if len(rows) < 2 or not rows.numel():
            raise BeliefnetsError(f"X has the shape {(len(rows), *shape)}. Give at least two images.")
        low, high = min(0.0, float(rows.min())), float(rows.max())
        if low == 0:
            high = 1.0 if high <= 1 else _WHITE if _WHITE / 2 < high <= _WHITE else high
        return cls(shape, low, max(high, 0.0))

    @property
    def log_jacobian(self) -> float:
        return -math.prod(self.shape) * math.log(self.high - self.low)

    def scaled(self, X: Any, *, gaps: bool = False) -> Tensor:
        """(n, N) in float64, clipped to [0, 1]."""
        rows = as_rows(X, self.shape, torch.float64, gaps=gaps)
        known = rows[~rows.isnan()] if gaps else rows
        least, most = (float(value) for value in known.aminmax()) if known.numel() else (self.low, self.high)
        margin = _TOLERATED * (self.high - self.low)
        if least < self.low - margin or most > self.high + margin or (0 < most <= 1 and self.high >= _WHITE / 32):
            warn(
                f"These images have values from {least:g} to {most:g}, but the estimator takes {self.low:g} for black "
                f"and {self.high:g} for white, and clips what lies beyond. Scale them as the training images were."
            )
        return rows.sub_(self.low).div_(self.high - self.low).clamp_(0, 1)

    def unscaled(self, rows: NDArray[Any]) -> NDArray[Any]:
        return self.low + (self.high - self.low) * rows
