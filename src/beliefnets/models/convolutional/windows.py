"""The second layer: windows of one size that slide over a view's maps, and share their filters."""

__all__ = ["SlidingWindows", "count_windows"]

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from beliefnets.models.base import Storable
from beliefnets.models.convolutional.mixtures import WindowMixtures
from beliefnets.models.memo import memoised
from beliefnets.projection.backend import has_kernels
from beliefnets.projection.frame import widen

_STRIDE = 2
_LEAST_COMPILED_WORK = 2**17
"""Of each image, in multiplications."""
# Where a view shows nothing, as the edges of plain colours do, a larger gain would magnify mere rounding.
_LEAST_VARIANCE = 1e-4


def count_windows(cells: int, size: int) -> int:
    """Along one side. Unless one window spans it, they reach a cell beyond each end, to see the border well."""
    return 1 if size >= cells else math.ceil((cells + 2 - size) / _stride(size)) + 1


class SlidingWindows(Storable):
    """z = A′(u − centre) for each window u, which is a convolution, and the mixtures of those features.

    ``grid`` and ``size`` are the height and the width of the maps and of a window, in cells.
    """

    kind = "sliding_windows"
    centre: Tensor
    gain: Tensor

    def __init__(self, channels: int, grid: Sequence[int], size: Sequence[int], mixtures: WindowMixtures) -> None:
        super().__init__(channels=channels, grid=list(grid), size=list(size), mixtures=mixtures)
        self.mixtures, self.grid, self.size = mixtures, (grid[0], grid[1]), (size[0], size[1])
        self.stride = _stride(size[0]), _stride(size[1])
        self.counts = [count_windows(cells, side) for cells, side in zip(grid, size, strict=True)]
        down, across = (
            (count - 1) * stride + side - cells
            for count, stride, side, cells in zip(self.counts, self.stride, size, grid, strict=True)
        )
        self.padding = across // 2, across - across // 2, down // 2, down - down // 2
        self.filters = nn.Parameter(torch.zeros(mixtures.features, channels, *size))
        self.register_buffer("centre", torch.zeros(channels, *size))
        self.register_buffer("gain", torch.ones(()))

    def forward(self, maps: Tensor) -> Tensor:
        """(B, channels, *grid) -> (positions, features, B)."""
        filters = self.filters * self.gain
        z = F.conv2d(self._padded(maps), filters, -(filters * self.centre).sum((1, 2, 3)), self.stride)
        return z.flatten(2).permute(2, 1, 0).contiguous()

    def log_prob(self, maps: Tensor) -> Tensor:
        """log g of each window under each class, (B, positions, classes).

        On a CPU, large mixtures go through a kernel in float32, whose answer for an image is the same in any batch.
        """
        mixtures = self.mixtures
        is_small = mixtures.precisions.numel() < _LEAST_COMPILED_WORK
        if is_small or torch.is_grad_enabled() or not has_kernels(maps.device):
            return mixtures.log_prob(self(maps))
        from beliefnets.projection.compiled import image_windows, jit, lanes

        padded = self._padded(maps.float())
        given = memoised(self, [*self.parameters(), *self.buffers()], lambda: self._for_kernel(padded.shape[1:]))
        by_lane = F.pad(padded.flatten(1).T, (0, -len(maps) % lanes.LANES)).contiguous()
        found = by_lane.new_empty(*mixtures.logits.shape[:2], by_lane.shape[1])
        arguments = by_lane.numpy(), *given, float(mixtures.tails), found.flatten(0, 1).numpy()
        work = mixtures.precisions[0].numel() * len(maps)
        jit.in_threads(lambda begin, end: image_windows.log_probs(begin, end, *arguments), len(found), work)
        return found[..., : len(maps)].to(maps.dtype).permute(2, 0, 1)

    def _for_kernel(self, shape: torch.Size) -> tuple[Any, Any, Any, Any, Any]:
        cells = torch.arange(shape.numel(), dtype=torch.float64).view(1, *shape)
        places, filters = (
            F.unfold(cells, self.size, stride=self.stride)[0].T.long(),
            self.filters.flatten(1) * self.gain,
        )
        parts = torch.cat([filters, -filters @ self.centre.view(-1, 1)], 1), *self.mixtures.coefficients()
        weights, quadratic, linear, log_weights = (part.float().contiguous().numpy() for part in parts)
        return places.contiguous().numpy(), weights, quadratic, linear, log_weights

    @torch.no_grad()
    def fit_filters(self, maps: Tensor) -> None:
        """The leading principal directions of all windows, with one gain that makes the features' mean variance 1."""
        windows = widen(F.unfold(self._padded(maps), self.size, stride=self.stride).mT.flatten(0, 1))
        centre, count = windows.mean(0), len(self.filters)
        windows = windows - centre
        if len(windows) < len(centre):
            principal = torch.linalg.svd(windows, full_matrices=False).Vh
        else:
            principal = torch.linalg.eigh(windows.T @ windows).eigenvectors.flip(1).T
        # Where the windows have too few directions, QR supplies arbitrary ones in place of the zeros.
        directions = torch.linalg.qr(F.pad(principal[:count], (0, 0, 0, count - len(principal[:count]))).T).Q
        # An eigenvector's sign is arbitrary, and differs between linear algebra libraries.
        directions = directions * directions.gather(0, directions.abs().argmax(0, keepdim=True)).sign()
        self.filters.copy_(directions.T.reshape(self.filters.shape))
        self.centre.copy_(centre.view(self.centre.shape))
        self.gain.copy_((windows @ directions).square().mean().clamp(min=_LEAST_VARIANCE).rsqrt())

    def spread(self, values: Tensor) -> Tensor:
        """Each cell's mean over the windows that cover it, the nearest counting most: (B, positions) -> (B, *grid)."""
        down, across = (
            torch.hann_window(side + 2, False, dtype=values.dtype, device=values.device)[1:-1] for side in self.size
        )
        both = torch.cat([values, torch.ones_like(values[:1])]).view(-1, 1, *self.counts)
        sums = F.conv_transpose2d(both, (down[:, None] * across)[None, None], stride=self.stride)[:, 0]
        sums = sums.narrow(1, self.padding[2], self.grid[0]).narrow(2, self.padding[0], self.grid[1])
        return sums[:-1] / sums[-1:]

    def _padded(self, maps: Tensor) -> Tensor:
        return F.pad(maps, self.padding, mode="replicate")


def _stride(size: int) -> int:
    return min(size, _STRIDE)
