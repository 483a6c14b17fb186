"""An image as a texture: how much it uses each component of shared mixtures, in all and in each zone."""

__all__ = ["Textures"]

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Generator, Tensor, nn
from torch.nn import functional as F

from beliefnets.models.base import Storable
from beliefnets.models.images import as_images, image_sizes
from beliefnets.models.pooled.mixtures import PooledMixtures
from beliefnets.models.pooled.scaling import standardise_blocks
from beliefnets.projection.precision import full_precision

_GROUPS, _COMPONENTS, _SHARPNESS, _REACH = 8, 64, 20.0, 1
_MOST_SIDE, _MOST_PLACES, _ZONES = 128, 4096, 3
_FITTED_IMAGES, _AT_ONCE = 300, 64


class Textures(Storable):
    """Two banks see windows of 3 × 3, the second at half the size. Images of over 128 pixels a side are shrunk."""

    kind = "textures"
    means: Tensor
    scales: Tensor
    """Of each feature over the training images."""

    def __init__(self, shape: Sequence[int], banks: Sequence[PooledMixtures]) -> None:
        super().__init__(shape=list(shape), banks=list(banks))
        self.shape, self.banks, sides = tuple(shape), nn.ModuleList(banks), image_sizes(shape)[1:]
        shrink = min(1, _MOST_SIDE / math.sqrt(math.prod(sides)))
        self.sizes: list[Any] = [[max(1, round(side * shrink / halving)) for side in sides] for halving in (1, 2)]
        shares = sum(bank.groups * bank.components for bank in banks)
        self.blocks = {"textures": shares, "textures_by_place": _ZONES**2 * shares, "textures_unmirrored": shares}
        self.row_values = sum(self.blocks.values())
        self.register_buffer("means", torch.zeros(self.row_values))
        self.register_buffer("scales", torch.ones(self.row_values))

    @classmethod
    def fit(cls, x: Tensor, shape: Sequence[int], generator: Generator) -> tuple["Textures", Tensor]:
        """Also gives the training images' features, which scaling them needs anyway."""
        bare, banks = cls(shape, []), []
        some, channels = x[torch.randperm(len(x), generator=generator)[:_FITTED_IMAGES]], image_sizes(shape)[0]
        steps = torch.arange(-_REACH, _REACH + 1)
        taps = torch.cartesian_prod(torch.arange(min(channels, 4)), steps, steps)
        for planes, size in zip(bare._planes(some), bare.sizes, strict=True):
            places = torch.stack([torch.randint(top, (20_000,), generator=generator) for top in (len(some), *size)], 1)
            places[:, 1:] += _REACH
            banks.append(
                PooledMixtures.fit(taps.repeat(_GROUPS, 1, 1), _COMPONENTS, _SHARPNESS, planes, places, generator)
            )
        features = (model := cls(shape, banks))(x)
        model.means, model.scales = standardise_blocks(features, model.blocks.values(), [1.0] * len(model.blocks))
        return model, features

    def forward(self, x: Tensor) -> Tensor:
        """The roots of the components' shares: (B, features).

        Those in the whole image and in each of nine zones are averaged with the mirror image's, which teaches as much
        as training on both. The image's own come last, for classes that differ by their slant.
        """
        found = [x.new_zeros(0, self.row_values, dtype=torch.float32)]
        for part in x.split(_AT_ONCE) if len(x) else ():
            banks = zip(self.arguments["banks"], self._planes(part), strict=True)
            each = [self._shares(bank, torch.cat([planes, planes.flip(3)])) for bank, planes in banks]
            own, mirrored = torch.cat(each, 2).chunk(2)
            zones = (own + mirrored) / 2
            found.append(torch.cat([zones.mean(1), zones.flatten(1), own.mean(1)], 1).sqrt_())
        return torch.cat(found).sub_(self.means.float()).div_(self.scales.float())

    def _planes(self, x: Tensor) -> list[Tensor]:
        images = as_images(x.float(), self.shape)
        return [F.pad(F.adaptive_avg_pool2d(images, size), (_REACH,) * 4, mode="replicate") for size in self.sizes]

    def _shares(self, bank: PooledMixtures, planes: Tensor) -> Tensor:
        """(B, zones, components)."""
        sizes = torch.tensor(planes.shape[2:], device=planes.device) - 2 * _REACH
        stride = math.ceil(math.sqrt(int(sizes.prod()) / _MOST_PLACES))
        places = torch.cartesian_prod(*(torch.arange(0, int(side), stride, device=planes.device) for side in sizes))
        zones = (places * _ZONES // sizes * places.new_tensor([_ZONES, 1])).sum(1)
        with full_precision(planes.device):
            sums = bank(planes, places + _REACH, zones, planes.new_ones(len(planes), len(places)))
        sums = F.pad(sums, (0, 0, 0, _ZONES**2 - sums.shape[1]))
        return sums / (sums.sum(2, keepdim=True) / bank.groups).clamp(min=1e-9)
