"""Grids of small images."""

__all__ = ["filter_grid", "image_grid"]

import math

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image

_LEAST_SIDE = 56
_GAP, _GAP_SHADE = 2, 160


def image_grid(images: ArrayLike, shape: tuple[int, ...], columns: int | None = None) -> Image.Image:
    """Rows of values in [0, 1] as grey or colour tiles, enlarged by a whole factor so that no pixel is blurred."""
    tiles = np.rint(255 * np.clip(np.asarray(images), 0, 1)).astype(np.uint8).reshape(-1, *shape)
    zoom = math.ceil(_LEAST_SIDE / min(shape[:2]))
    tiles = tiles.repeat(zoom, 1).repeat(zoom, 2)
    columns = columns or math.ceil(math.sqrt(len(tiles)))
    down, across = tiles.shape[1] + _GAP, tiles.shape[2] + _GAP
    size = columns * across + _GAP, math.ceil(len(tiles) / columns) * down + _GAP
    grid = Image.new("L", size, _GAP_SHADE).convert("RGB" if len(shape) == 3 else "L")
    for place, tile in enumerate(tiles):
        grid.paste(Image.fromarray(tile), (place % columns * across + _GAP, place // columns * down + _GAP))
    return grid


def filter_grid(filters: ArrayLike, shape: tuple[int, ...], most: int = 100) -> Image.Image:
    """Weights as tiles, with zero as mid-grey and each scaled to its own largest magnitude."""
    weights = np.asarray(filters)[:most]
    return image_grid(0.5 + weights / (2 * np.abs(weights).max(1, keepdims=True) + 1e-30), shape)
