"""The scale of images that come as arrays: which values are black and white, in training and in every later input."""

__all__ = ["PixelScale", "as_images", "is_eight_bit", "look_like_images"]

import dataclasses
import math
from typing import Any

from torch import Tensor

from beliefnets.data.schema import Schema
from beliefnets.data.splits import Splits
from beliefnets.errors import BeliefnetsError, warn

LEVELS = 255
# Pixels may pass black or white by this fraction of the range before anyone is told, and so many may be far beyond.
_TOLERATED = 0.01
# New images are on a scale if their brightest pixel is within this factor of the training images'.
_ALIKE, _FAR_ABOVE_ONE = 3, 8
_FEWEST_PIXELS, _LEAST_SIDE, _SAMPLED_IMAGES, _ROW_CORRELATION = 64, 6, 500, 0.1


def as_images(splits: Splits, shape: tuple[int, ...], *, eight_bit: bool = False) -> Splits:
    """A training set of images in the user's units, as fractions of white.

    Values within [0, 1] stay as they are, those of 8 bits are divided by 255, and others span their range.
    """
    x, others = splits.train.x.float(), splits.unlabelled
    if x.shape[1] < 2:
        raise BeliefnetsError(f"The images have the shape {shape}. Give two images or more, of several pixels.")
    ends = [0.0, *(float(end) for part in (splits.train, others) if part for end in part.x.float().aminmax())]
    black, white = min(ends), max(ends)
    if black == 0 and white <= 1:
        white = 1.0
    elif black == 0 and (eight_bit or LEVELS / 2 < white <= LEVELS):
        white = float(LEVELS)
    schema = Schema(
        label=splits.schema.label, id=splits.schema.id, unlabelled=splits.schema.unlabelled, black=black, white=white
    )
    train = dataclasses.replace(splits.train, x=schema.to_fractions(x).clamp(0, 1))
    others = others and dataclasses.replace(others, x=schema.to_fractions(others.x.float()).clamp(0, 1))
    changes = {"shape": shape, "levels": LEVELS, "schema": schema, "notes": {}}
    return dataclasses.replace(splits, train=train, unlabelled=others, **changes)  # type: ignore[arg-type]


def is_eight_bit(x: Any) -> bool:
    first = x[0] if isinstance(x, list | tuple) and len(x) else x
    return str(getattr(first, "dtype", "")).endswith("uint8")


def look_like_images(x: Tensor) -> bool:
    """Whether flat rows are images in [0, 1]: a pixel is then more like the one below it than one half a line away."""
    if x.shape[1] < _FEWEST_PIXELS or not (x.min() >= 0 and x.max() <= 1):
        return False
    sample = x[:: len(x) // _SAMPLED_IMAGES + 1]
    sample, size = sample - sample.mean(0), x.shape[1]

    def likeness(lag: int) -> Tensor:
        return (sample[:, lag:] * sample[:, :-lag]).mean() / sample.square().mean()

    widths = (width for width in range(_LEAST_SIDE, size // _LEAST_SIDE + 1) if size % width == 0)
    return any(min(likeness(1), likeness(width) - likeness(width // 2)) > _ROW_CORRELATION for width in widths)


class PixelScale:
    """Brings the blocks of one input to [0, 1]. Images from 0 to 1 or from 0 to 255 are recognised as such."""

    def __init__(self, schema: Schema, *, eight_bit: bool = False) -> None:
        self.trained, self.eight_bit = schema, eight_bit
        self.given = schema
        """The scale of the last block."""
        self._clipped: tuple[float, float] | None = None

    def __call__(self, pixels: Tensor) -> Tensor:
        if self.trained.modality != "image" or not len(values := pixels[pixels.isfinite()]):
            return pixels
        least, most = map(float, values.aminmax())
        self.given = self._scale_of(values, least, most)
        if not self.given.scales_pixels and not self.trained.scales_pixels:
            return pixels
        if self.given.to_fractions(least) < -_TOLERATED or self.given.to_fractions(most) > 1 + _TOLERATED:
            self._clipped = self._clipped or (least, most)
        return self.given.to_fractions(pixels).clamp(0, 1)

    def warn_if_clipped(self) -> None:
        if self._clipped:
            warn(
                f"{self._mismatch(*self._clipped)}, and clips what lies beyond. Scale them as the training images were."
            )

    def _scale_of(self, values: Tensor, least: float, most: float) -> Schema:
        own, fractions = self.trained, self.trained.to_fractions(values)
        is_beyond = ((fractions > 2) | (fractions < -0.5)).double().mean() > _TOLERATED
        is_beyond |= not own.scales_pixels and most > 2
        is_faint = least >= 0 and 0 < most <= (
            1 if own.white >= _FAR_ABOVE_ONE else _TOLERATED * own.brightest * own.white
        )
        is_byte_sized = own.white > _FAR_ABOVE_ONE * LEVELS and self.eight_bit and most > 0
        # Images from 0 to 1 lie within a scale from −1 to 1, and may just be bright.
        is_unsigned = own.black < 0 and own.white < _FAR_ABOVE_ONE and 0 <= least <= _TOLERATED < most <= 1
        if not (is_beyond or is_faint or is_byte_sized or is_unsigned):
            return own
        for white in (1.0, float(LEVELS)) if least >= 0 and not is_unsigned else ():
            if most <= white and abs(math.log(most / white / own.brightest)) <= math.log(_ALIKE):
                return dataclasses.replace(own, black=0.0, white=white)
        raise BeliefnetsError(f"{self._mismatch(least, most)}. Scale them as the training images were.")

    def _mismatch(self, least: float, most: float) -> str:
        return (
            f"These images have values from {least:g} to {most:g}, but the model takes {self.trained.black:g} for "
            f"black and {self.trained.white:g} for white"
        )
