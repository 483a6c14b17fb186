"""The first layer, which has no weights to train: an image becomes a few maps on a coarse grid of cells."""

__all__ = ["ORIENTATIONS", "edge_strengths", "moments", "pooled", "straightened"]

import math
from functools import lru_cache

import torch
from torch import Tensor
from torch.nn import functional as F

ORIENTATIONS = 8

_BLUR = 0.6
"""The deviation of the Gaussian with which a cell gathers its pixels, in cells."""
_MOST_ZOOM, _MOST_SLANT = 2.0, 1.0
_FAINT = 1e-4


def pooled(images: Tensor, grid: tuple[int, int]) -> Tensor:
    """Each cell's weighted mean of the pixels around it: (B, C, height, width) -> (B, C, *grid)."""
    down, across = (_gathering(*sizes).to(images) for sizes in zip(images.shape[2:], grid, strict=True))
    # Two long products are quicker than a small one for each map.
    return ((images @ across.T).mT.contiguous() @ down.T).mT.contiguous()


def edge_strengths(images: Tensor) -> Tensor:
    """Sobel's gradient, shared between the two of eight directions that are nearest to its own.

    In colour, each pixel takes the channel in which it changes most: (B, C, height, width) -> (B, 8, height, width).
    """
    padded = F.pad(images, (1, 1, 1, 1), mode="replicate")
    across, down = padded[..., 2:] - padded[..., :-2], padded[..., 2:, :] - padded[..., :-2, :]
    across = (across[..., 2:, :] + across[..., :-2, :]).add_(across[..., 1:-1, :], alpha=2)
    down = (down[..., 2:] + down[..., :-2]).add_(down[..., 1:-1], alpha=2)
    length = (across.square() + down.square()).sqrt_()
    if images.shape[1] > 1:
        length, channel = length.max(1, keepdim=True)
        across, down = across.gather(1, channel), down.gather(1, channel)
    step = 2 * math.pi / ORIENTATIONS
    angles = step * torch.arange(ORIENTATIONS, dtype=images.dtype, device=images.device)
    # A gradient at the angle θ from a direction gives length · (cos θ − cos step), which is 0 at the next direction.
    mixing = torch.stack([angles.cos(), angles.sin(), torch.full_like(angles, -math.cos(step))], 1)
    strengths = mixing / (4 * (1 - math.cos(step))) @ torch.cat([across, down, length], 1).flatten(2)
    return strengths.relu_().unflatten(2, images.shape[2:])


def moments(images: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Of whatever differs from an image's background: its centre, (B, 2), slant, (B,), and deviations, (B, 2).

    The background is the median of the border. Positions are (across, down), and run from −1 to 1 along each side.
    The deviation across is that which remains once the slant is removed.
    """
    border = torch.cat([images[..., 0], images[..., -1], images[..., 0, :], images[..., -1, :]], 2)
    # A trace of mass everywhere gives a blank image moments too.
    mass = (images - border.sort(2).values[..., border.shape[2] // 2, None, None]).abs().sum(1) + _FAINT
    mass = mass / mass.sum((1, 2), keepdim=True)
    rows, columns = mass.sum(2), mass.sum(1)
    down, across = _centres(rows.shape[1], images), _centres(columns.shape[1], images)
    centre = torch.stack([columns @ across, rows @ down], 1)
    across, down = across - centre[:, :1], down - centre[:, 1:]
    tall = (rows * down.square()).sum(1) + _FAINT
    together = (mass * down[:, :, None] * across[:, None]).sum((1, 2))
    wide = ((columns * across.square()).sum(1) - together.square() / tall).clamp(min=0) + _FAINT
    return centre, together / tall, torch.stack([wide, tall], 1).sqrt()


def straightened(images: Tensor, deviations: Tensor) -> Tensor:
    """Each image centred, without its slant, and scaled to these deviations, (2,).

    The width goes only half of the way, since how narrow a thing is tells something of its class.
    """
    centre, slant, own = moments(images)
    wider, taller = (own / deviations).clamp(1 / _MOST_ZOOM**2, _MOST_ZOOM).unbind(1)
    taller, slant = taller.clamp(min=1 / _MOST_ZOOM), slant.clamp(-_MOST_SLANT, _MOST_SLANT)
    down, across = taller[:, None] * _centres(images.shape[2], images), _centres(images.shape[3], images)
    across = (centre[:, :1] + slant[:, None] * down)[..., None] + (wider.sqrt()[:, None] * across)[:, None]
    places = torch.stack([across, (centre[:, 1:] + down)[..., None].expand_as(across)], 3)
    return F.grid_sample(images, places, "bicubic", "border", align_corners=False).clamp_(0, 1)


def _centres(count: int, like: Tensor) -> Tensor:
    return torch.linspace(1 / count - 1, 1 - 1 / count, count, dtype=like.dtype, device=like.device)


@lru_cache
@torch.inference_mode(False)
def _gathering(pixels: int, cells: int) -> Tensor:
    like = torch.empty(0, dtype=torch.float64, device="cpu")
    distances = (_centres(cells, like)[:, None] - _centres(pixels, like)) * cells / 2
    weights = (-(distances / _BLUR).square() / 2).softmax(1)
    # The far tail would only turn into denormal numbers, which are slow.
    return weights * (weights > 1e-8)
