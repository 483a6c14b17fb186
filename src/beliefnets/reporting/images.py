"""Grids of small images."""

__all__ = ["as_tiles", "filter_grid", "image_grid"]

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from PIL import Image

from beliefnets.models.images import channels_first

_LEAST_SIDE = 56
_GAP, _GAP_SHADE = 2, 160
_RED, _MOST_TINT = np.array([1.0, 0.1, 0.05]), 0.8


def image_grid(
    images: ArrayLike, shape: tuple[int, ...], columns: int | None = None, heat: ArrayLike | None = None
) -> Image.Image:
    """Rows of values in [0, 1] as grey or colour tiles, enlarged by a whole factor so that no pixel is blurred.

    ``heat`` holds as many values, and tints each pixel red by that much.
    """
    tiles = as_tiles(np.clip(np.asarray(images), 0, 1), shape)
    if heat is not None:
        tint = _MOST_TINT * as_tiles(np.clip(np.asarray(heat), 0, 1), shape).max(3, keepdims=True)
        tiles = (1 - tint) * tiles + tint * _RED
    tiles, shape = np.rint(255 * tiles).astype(np.uint8), tiles.shape[1:]
    tiles = tiles if shape[2] == 3 else tiles[..., 0]
    zoom = math.ceil(_LEAST_SIDE / min(shape[:2]))
    tiles = tiles.repeat(zoom, 1).repeat(zoom, 2)
    columns = columns or math.ceil(math.sqrt(len(tiles)))
    down, across = tiles.shape[1] + _GAP, tiles.shape[2] + _GAP
    size = columns * across + _GAP, math.ceil(len(tiles) / columns) * down + _GAP
    grid = Image.new("L", size, _GAP_SHADE).convert("RGB" if shape[2] == 3 else "L")
    for place, tile in enumerate(tiles):
        grid.paste(Image.fromarray(tile), (place % columns * across + _GAP, place // columns * down + _GAP))
    return grid


def filter_grid(filters: ArrayLike, shape: tuple[int, ...], most: int = 100) -> Image.Image:
    """Weights as tiles, with zero as mid-grey and each scaled to its own largest magnitude."""
    weights = np.asarray(filters)[:most]
    return image_grid(0.5 + weights / (2 * np.abs(weights).max(1, keepdims=True) + 1e-30), shape)


def as_tiles(images: ArrayLike, shape: tuple[int, ...]) -> NDArray[Any]:
    """(count, height, width, 1 or 3). Any other number of channels is shown as their mean."""
    tiles = np.asarray(images).reshape(-1, *(*shape, 1)[:3])
    tiles = np.moveaxis(tiles, 1, 3) if channels_first(shape) else tiles
    return tiles if tiles.shape[3] == 3 else tiles.mean(3, keepdims=True)
