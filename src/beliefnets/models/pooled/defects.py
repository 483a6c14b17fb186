"""Where an image has a defect: how far each small window lies from those that the training images have near there."""

__all__ = ["Defects"]

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from beliefnets.models.base import Storable
from beliefnets.models.images import as_images, image_sizes
from beliefnets.projection.precision import full_precision

_MOST_SIDE, _ZONES, _SCALES, _SIDE = 128, 8, 4, 5
_DARK, _POOLED, _FLOOR, _OWN_LEVEL = 0.05, 0.1, 0.002, 0.5
_PRIOR_WINDOWS, _AT_ONCE, _MOST_IMAGES = 300, 16, 200


class Defects(Storable):
    """At up to four scales, each of 8 × 8 zones has a Gaussian for its windows of log-brightness, less their own means.

    A zone's covariance leans on that of all zones, so an edge may be ordinary at the border and odd in the middle.
    """

    kind = "defects"
    whiteners: Tensor
    """(scales, zones, size, size)."""
    levels: Tensor
    """(2, scales, zones): the training windows' mean log-distance, and how far the worst in a zone lie above."""

    def __init__(self, shape: Sequence[int]) -> None:
        super().__init__(shape=list(shape))
        self.shape, (channels, *self.sides) = tuple(shape), image_sizes(shape)
        shrink = min(1, _MOST_SIDE / math.sqrt(math.prod(self.sides)))
        # A scale at which a zone would have under a pixel adds nothing.
        scales = min(max(2, 1 + int(math.log2(shrink * math.sqrt(math.prod(self.sides)) / _ZONES))), _SCALES)
        self.sizes: list[Any] = [
            tuple(_ZONES * max(1, round(side * shrink / 2**scale / _ZONES)) for side in self.sides)
            for scale in range(scales)
        ]
        # Colour has smaller windows, so that they hold about as many values.
        self.side, self.channels = _SIDE if channels == 1 else 3, min(channels, 3)
        size = self.channels * self.side**2
        self.row_values = size * math.prod(self.sizes[0])
        self.register_buffer("whiteners", torch.eye(size).repeat(scales, _ZONES**2, 1, 1))
        self.register_buffer("levels", torch.tensor([0.0, 1.0])[:, None, None].repeat(1, scales, _ZONES**2))

    def fit(self, x: Tensor) -> "Defects":
        parts, identity = x[:: math.ceil(len(x) / _MOST_IMAGES)].split(_AT_ONCE), torch.eye(self.whiteners.shape[2])
        for scale in range(len(self.sizes)):
            own = sum((w := self._windows(part, scale).flatten(1, 2)).mT @ w for part in parts).double()  # type: ignore[union-attr]
            count = sum(map(len, parts)) * math.prod(self.sizes[scale]) / _ZONES**2
            own = own.lerp(own.mean(0), max(_POOLED, _PRIOR_WINDOWS / (_PRIOR_WINDOWS + count))) / count
            factors = torch.linalg.cholesky(own + (_FLOOR * own.diagonal(0, 1, 2).mean() + 1e-9) * identity)
            self.whiteners[scale] = torch.linalg.solve_triangular(factors, identity.double(), upper=False).mT
            distances = torch.cat([self._by_zone(self._log_distances(part, scale)) for part in parts], 1)[..., 0]
            means = distances.mean((1, 2))
            heights = (distances.amax(2) - means[:, None]).quantile(0.9, 1)
            self.levels[:, scale] = torch.stack([means, heights.lerp(heights.mean(), 0.5).clamp(min=0.1)])
        return self

    def forward(self, x: Tensor) -> Tensor:
        """(B, height, width) at the finest scale. A training zone passes 1 in about a tenth of the cases.

        It is the most that two neighbouring scales agree on.
        """
        found = [x.new_zeros(0, *self.sizes[0], dtype=torch.float32)]
        for part in x.split(_AT_ONCE) if len(x) else ():
            maps = []
            for scale, size in enumerate(self.sizes):
                mean, height = F.interpolate(self.levels[None, :, scale].unflatten(2, (_ZONES, -1)).float(), size)[0]
                maps.append(
                    F.interpolate((self._log_distances(part, scale) - mean) / height, self.sizes[0], mode="bilinear")
                )
            found.append(F.avg_pool3d(torch.cat(maps, 1)[:, None], (2, 1, 1), 1)[:, 0].amax(1))
        return torch.cat(found)

    def _log_distances(self, x: Tensor, scale: int) -> Tensor:
        """(B, 1, height, width), less a part of each image's median, which follows its contrast and its noise."""
        with full_precision(x.device):
            windows = self._windows(x, scale)
            squares = (windows.flatten(1, 2) @ self.whiteners[scale].float()).square().mean(2)
        height, width = self.sizes[scale]
        squares = squares.view(_ZONES, _ZONES, len(x), height // _ZONES, -1).permute(2, 0, 3, 1, 4)
        found = (squares.reshape(-1, 1, height, width) + 0.01).log()
        return found - _OWN_LEVEL * found.flatten(1).quantile(0.5, 1)[:, None, None, None]

    def _windows(self, x: Tensor, scale: int) -> Tensor:
        """(zones, B, windows, size)."""
        images = F.adaptive_avg_pool2d(as_images(x.float(), self.shape)[:, : self.channels], self.sizes[scale])
        padded = F.pad((images + _DARK).log(), (self.side // 2,) * 4, mode="replicate")
        windows = F.unfold(padded, self.side).unflatten(2, self.sizes[scale])
        return self._by_zone(windows - windows.mean(1, keepdim=True))

    def _by_zone(self, maps: Tensor) -> Tensor:
        """(B, values, height, width) -> (zones, B, places, values)."""
        zoned = maps.unflatten(3, (_ZONES, -1)).unflatten(2, (_ZONES, -1))
        return zoned.permute(2, 4, 0, 3, 5, 1).flatten(3, 4).flatten(0, 1)
