"""Putting blocks of features on one scale, as the ridge members of series and of textures take them."""

__all__ = ["standardise_blocks"]

from collections.abc import Iterable, Sequence

import torch
from torch import Tensor


def standardise_blocks(features: Tensor, widths: Iterable[int], variances: Sequence[float]) -> tuple[Tensor, Tensor]:
    """Centres and scales the features in place, and gives their means and scales.

    Each is divided by its deviation plus 0.3 of its block's mean one, and each block then gets its total variance.
    """
    means, scales = features.mean(0), []
    for own, total in zip(features.sub_(means).square().mean(0).sqrt().split([*widths]), variances, strict=True):
        floored = own + 0.3 * own.mean() + 1e-9
        scales.append(floored * (own / floored).norm().clamp(min=1e-3) / total**0.5)
    features.div_(joined := torch.cat(scales))
    return means, joined
