"""Many small mixtures on the windows of a series or an image, with their components' shares summed cell by cell."""

__all__ = ["PooledMixtures"]

from typing import Any

import torch
from torch import Generator, Tensor
from torch.nn import functional as F

from beliefnets.models.base import Storable
from beliefnets.projection.backend import can_compile
from beliefnets.projection.frame import row_blocks

_SAMPLES_PER_VALUE, _LEAST_SAMPLES = 12, 200
_MEAN_REMOVED, _EIGENVALUE_FLOOR, _ENERGY_FLOOR, _POWER = 0.7, 0.02, 0.3, 0.4
_LEAST_COMPILED_WORK = 2**16
"""Of each sample, in multiplications. It does not depend on the batch, so that a sample's answer does not either."""


class PooledMixtures(Storable):
    """``groups`` mixtures of ``components`` spherical Gaussians, each on the windows of ``size`` values that it sees.

    A group whitens a window in part, which gives f, and divides that by (|f|² + floor)^0.4. Component k's share is
    then the softmax of −β |f − μₖ|². Samples come as planes, (B, planes, height, width), and a series has the height 1.
    """

    kind = "pooled_mixtures"
    taps: Tensor
    """(groups, size, 3): each value's plane, and how far it lies below and right of the window's middle."""
    maps: Tensor
    """(groups, size + components, size + 1): from a window and a 1 to f, and then to 2β μ′f."""
    constants: Tensor
    """(groups, components + 1): −β |μ|², and then the floor."""

    def __init__(self, groups: int, size: int, components: int) -> None:
        super().__init__(groups=groups, size=size, components=components)
        self.groups, self.size, self.components = groups, size, components
        self.register_buffer("taps", torch.zeros(groups, size, 3, dtype=torch.long))
        self.register_buffer("maps", torch.zeros(groups, size + components, size + 1))
        self.register_buffer("constants", torch.ones(groups, components + 1))

    @classmethod
    def fit(
        cls, taps: Tensor, components: int, sharpness: float, planes: Tensor, places: Tensor, generator: Generator
    ) -> "PooledMixtures":
        """Each component is centred on a random window. ``places``, (count, 3), has each one's sample, row and column.

        ``planes`` are padded as far as the ``taps`` reach. β is ``sharpness`` over the features' total variance.
        """
        groups, size, _ = taps.shape
        count = max(_LEAST_SAMPLES, _SAMPLES_PER_VALUE * size)
        sample, row, column = places[torch.randint(len(places), (groups, count, 1), generator=generator)].unbind(3)
        plane, down, across = taps[:, None].unbind(3)
        windows = planes[sample, plane, row + down, column + across].double()
        alike = (taps[:, :, None, 0] == taps[:, None, :, 0]).double()
        is_removed = torch.rand(groups, 1, 1, generator=generator) < _MEAN_REMOVED
        removal = torch.eye(size) - is_removed * alike / alike.sum(2, keepdim=True)
        centred = (windows - (centre := windows.mean(1, keepdim=True))) @ removal
        variances, axes = torch.linalg.eigh(centred.mT @ centred / count)
        variances = variances.clamp(min=0) / (usual := variances.mean(1, keepdim=True).clamp(min=1e-12))
        gains = (variances + _EIGENVALUE_FLOOR) ** (-torch.rand(groups, 1, generator=generator) / 2) * usual.rsqrt()
        whitening = removal @ axes * gains[:, None]
        energies = (f := (windows - centre) @ whitening).square().sum(2, keepdim=True)
        floors = _ENERGY_FLOOR * energies.median(1, keepdim=True).values + 1e-4
        f = f / (energies + floors) ** _POWER
        beta, means = (
            sharpness / ((f - f.mean(1, keepdim=True)).square().sum(2, keepdim=True).mean(1, keepdim=True) + 1e-3),
            f[:, :components],
        )
        linear = torch.cat([whitening, 2 * beta * whitening @ means.mT], 2)
        fitted = cls(groups, size, components)
        fitted.taps, fitted.maps = taps, torch.cat([linear, -centre @ linear], 1).mT.float().contiguous()
        fitted.constants = torch.cat([-beta * means.square().sum(2, keepdim=True), floors], 1)[..., 0].float()
        return fitted

    def forward(self, planes: Tensor, places: Tensor, cells: Tensor, weights: Tensor) -> Tensor:
        """Each component's shares, summed within each cell: (B, cells, groups × components), in float32.

        The windows lie at ``places``, (P, 2), which are in the ``cells``, (P,), and count for ``weights``, (B, P).
        """
        steps = places.new_tensor([planes.shape[2] * planes.shape[3], planes.shape[3], 1])
        offsets, places, count = (self.taps * steps).sum(2), (places * steps[1:]).sum(1), int(cells.max()) + 1
        signal, weights, maps, constants = (
            part.float() for part in (planes.flatten(1), weights, self.maps, self.constants)
        )
        if len(places) * maps.numel() >= _LEAST_COMPILED_WORK and can_compile(signal):
            return self._compiled(signal, weights, offsets, places, cells, count)
        parts, membership = [], F.one_hot(cells, count).float()
        for rows in row_blocks(len(signal), maps.shape[:2].numel() * len(places), signal.device):
            found = maps[..., :-1] @ signal[rows, offsets[..., None] + places] + maps[..., -1:]
            energies = found[:, :, : self.size].square().sum(2, keepdim=True) + constants[:, -1:, None]
            shares = (found[:, :, self.size :] * energies**-_POWER + constants[:, :-1, None]).softmax(2)
            parts.append((weights[rows, None] * membership.T) @ shares.flatten(1, 2).mT)
        return torch.cat(parts)

    def _compiled(
        self, signal: Tensor, weights: Tensor, offsets: Tensor, places: Tensor, cells: Tensor, count: int
    ) -> Tensor:
        from beliefnets.projection.compiled.lanes import LANES
        from beliefnets.projection.compiled.pooling import add_shares

        maps, result = self.maps.float(), signal.new_empty(len(signal), count, self.groups, self.components)
        fixed = offsets, places, cells, maps[..., :-1].flatten(0, 1), maps[..., -1], self.constants.float()
        for first in range(0, len(signal), LANES):
            lanes = (
                F.pad(part[first : first + LANES].T, (0, max(0, first + LANES - len(part))))
                for part in (signal, weights)
            )
            sums = signal.new_zeros(self.groups, count, self.components, LANES)
            arguments: list[Any] = [part.contiguous().numpy() for part in (*lanes, *fixed)]
            add_shares(*arguments, power=_POWER, sums=sums.view(-1, LANES).numpy())  # type: ignore[misc]
            result[first : first + LANES] = sums.permute(3, 1, 0, 2)[: len(result) - first]
        return result.flatten(2)
