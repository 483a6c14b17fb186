"""What is done to every face: made grey, cropped to portrait, resized, binarised, and split."""

__all__ = ["face_splits", "open_grey", "portrait"]

import io
from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image, ImageOps

from beliefnets.data.splits import Split, Splits, seeded_generator, take_per_class
from beliefnets.errors import BeliefnetsError
from beliefnets.settings.faces import Faces

Bytes = NDArray[np.uint8]
_PORTRAIT = 3 / 4


def open_grey(content: bytes, name: str) -> Image.Image:
    """An image file's contents as upright 8-bit grey. ``name`` is for the message."""
    try:
        image = ImageOps.exif_transpose(Image.open(io.BytesIO(content)))
        if image.mode.startswith("I"):
            # Pillow would clip 16 bits to 8, where they should be scaled.
            return Image.fromarray(np.rint(np.asarray(image).clip(0, 65535) / 257).astype(np.uint8))
        return image.convert("L")
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError):
        raise BeliefnetsError(
            f"{name} is damaged or not an image. Replace it with a whole copy, or remove it."
        ) from None


def portrait(image: Image.Image, settings: Faces) -> Bytes:
    """A grey image as (height, width). Of a landscape frame, only the central 3:4 part is kept."""
    margin = (image.width - _PORTRAIT * image.height) / 2 if image.width > image.height else 0
    box = (margin, 0, image.width - margin, image.height)
    return np.asarray(image.resize((settings.width, settings.height), Image.Resampling.BOX, box))


def face_splits(faces: Sequence[Bytes], labels: Sequence[int] | Sequence[str], settings: Faces, seed: int) -> Splits:
    """The seed holds out the same fraction of each class, but never a class's last face."""
    grey = np.stack(faces).reshape(len(faces), -1)
    x = grey / 255 if settings.binarise == "none" else grey > _thresholds(grey, settings)[:, None]
    classes, y, sizes = np.unique(labels, return_inverse=True, return_counts=True)
    whole = Split(torch.from_numpy(x.astype(np.float32)), torch.from_numpy(y))
    counts = [min(round(settings.test_fraction * size), size - 1) for size in sizes.tolist()]
    if settings.test_fraction and not any(counts):
        raise BeliefnetsError(
            f"data.test_fraction is {settings.test_fraction:g}, which holds out no face from classes of at most "
            f"{sizes.max()}. Raise it, or set it to 0."
        )
    test, train = take_per_class(whole, counts, "data.test_fraction", seeded_generator(seed, "split"))
    levels = 255 if settings.binarise == "none" else 1
    return Splits(train, None, test or None, classes.tolist(), (settings.height, settings.width), levels)


def _thresholds(grey: Bytes, settings: Faces) -> NDArray[np.float64]:
    """One for each row, on the scale of 0 to 255."""
    if settings.binarise == "median":
        return np.median(grey, 1)
    if settings.binarise == "mean":
        return grey.mean(1)
    if settings.binarise == "otsu":
        return np.array([_otsu(row) for row in grey], float)
    return np.full(len(grey), 255 * settings.threshold)


def _otsu(pixels: Bytes) -> int:
    """The level that maximises the variance between the pixels up to it and those above it."""
    counts = np.bincount(pixels, minlength=256)
    below = counts.cumsum()
    excess = (counts * (np.arange(256) - pixels.mean())).cumsum()
    return int((excess**2 / np.maximum(below * (len(pixels) - below), 1)).argmax())
