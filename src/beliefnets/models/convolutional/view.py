"""One way of looking at an image, and the windows that slide over what it shows."""

__all__ = ["View"]

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from beliefnets.models.base import Storable
from beliefnets.models.convolutional.maps import edge_strengths, moments, pooled, straightened
from beliefnets.models.convolutional.windows import SlidingWindows
from beliefnets.models.images import shifted
from beliefnets.projection.frame import row_blocks

_VALUES_PER_PIXEL = 30
"""It makes a block's edges fit a CPU's cache."""


class View(Storable):
    """Its maps hold the image's channels or, with ``edges``, the square roots of its edges' strengths.

    An ``upright`` view first brings each image to the same place, slant and size.
    """

    kind = "view"
    deviations: Tensor

    def __init__(self, edges: bool, upright: bool, layers: Sequence[SlidingWindows]) -> None:
        super().__init__(edges=edges, upright=upright, layers=list(layers))
        self.edges, self.upright, self.layers = edges, upright, tuple(layers)
        self.stack = nn.ModuleList(layers)
        self.register_buffer("deviations", torch.ones(2))

    @torch.no_grad()
    def maps(self, images: Tensor, moves: Tensor | None = None, distance: int = 0) -> Tensor:
        """(B, channels, *grid). For training, each image can be moved once it is upright."""
        blocks = row_blocks(len(images), _VALUES_PER_PIXEL * images.shape[2:].numel(), images.device)
        return torch.cat(
            [self._maps(images[rows], None if moves is None else moves[rows], distance) for rows in blocks]
        )

    def _maps(self, images: Tensor, moves: Tensor | None, distance: int) -> Tensor:
        if self.upright:
            images = straightened(images, self.deviations)
        if moves is not None and distance:
            images = shifted(images, moves, distance)
        grid = self.layers[0].grid
        return pooled(edge_strengths(images), grid).sqrt_() if self.edges else pooled(images, grid)

    @torch.no_grad()
    def fit_size(self, images: Tensor) -> None:
        """Take the usual size of what these images show."""
        self.deviations.copy_(moments(images)[2].log().mean(0).exp())
