"""Flat rows as images, whichever axis holds their channels."""

__all__ = ["MOVES", "as_images", "channels_first", "flatten_images", "hidden_quarters", "image_sizes", "shifted"]

from collections.abc import Sequence

import torch
from torch import Tensor

MOVES = 9
"""An image stays where it is, which is move 0, or moves in one of eight directions."""

_MOST_COLOURS = 4


def channels_first(shape: Sequence[int]) -> bool:
    """Whether a shape of three axes is (channels, height, width), as in torch, and not (height, width, channels).

    A last axis of at most four holds the channels. Otherwise two equal neighbours are the sides of a square image,
    and failing that the channels are the shorter of the first axis and the last.
    """
    if len(shape) != 3 or shape[2] <= _MOST_COLOURS:
        return False
    return shape[1] == shape[2] or (shape[0] != shape[1] and shape[0] <= shape[2])


def image_sizes(shape: Sequence[int]) -> tuple[int, int, int]:
    """The channels, the height and the width."""
    first, second, third = (*shape, 1)[:3]
    return (first, second, third) if channels_first(shape) else (third, first, second)


def as_images(x: Tensor, shape: Sequence[int]) -> Tensor:
    """(B, N) -> (B, channels, height, width)."""
    images = x.unflatten(1, (*shape, 1)[:3])
    return images if channels_first(shape) else images.permute(0, 3, 1, 2)


def flatten_images(images: Tensor, shape: Sequence[int]) -> Tensor:
    """The inverse of ``as_images``."""
    return (images if channels_first(shape) else images.permute(0, 2, 3, 1)).flatten(1)


def hidden_quarters(count: int, shape: Sequence[int]) -> Tensor:
    """Masks of each corner's quarter of an image in turn: (count, N)."""
    channels, height, width = image_sizes(shape)
    quarters = 2 * (2 * torch.arange(height) >= height)[:, None] + (2 * torch.arange(width) >= width)
    return flatten_images((quarters == torch.arange(count).view(-1, 1, 1, 1) % 4).expand(-1, channels, -1, -1), shape)


def shifted(images: Tensor, moves: Tensor, distance: int) -> Tensor:
    """Each image after its move, of so many pixels down and across. The border's pixels fill the gap."""
    for axis, direction in ((2, moves // 3), (3, moves % 3)):
        size, steps = images.shape[axis], (direction + 1) % 3 - 1
        places = (torch.arange(size, device=images.device) - distance * steps[:, None]).clamp_(0, size - 1)
        images = images.gather(axis, places.view(-1, 1, *((size, 1) if axis == 2 else (1, size))).expand_as(images))
    return images
