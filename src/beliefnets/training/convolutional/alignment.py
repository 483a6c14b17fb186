"""Alignment: moving the filters and the mixtures so that the windows tell the classes apart."""

__all__ = ["AlignmentStage"]

from collections.abc import Iterator

import torch
from torch import Tensor, nn

from beliefnets.models.convolutional.pbn import ConvolutionalPBN
from beliefnets.projection.precision import full_precision
from beliefnets.settings.convolutional import ConvolutionalPbn
from beliefnets.settings.rules import known
from beliefnets.training.batches import Batch
from beliefnets.training.descent import DescentStage
from beliefnets.training.shifts import random_moves

# Of the learning rate, which suits the components' means.
_FILTER_RATE, _LOGIT_RATE = 0.1, 5.0


class AlignmentStage(DescentStage):
    """Each layer of windows lowers its own cross-entropy, so that the layers still make different mistakes.

    The scale matrices stay as EM left them, and each g stays a density.
    """

    loss_name = "cross_entropy_nats"
    # A squared distance is a difference of much larger terms.
    takes_mixed_precision = False
    progress_keys = (*DescentStage.progress_keys, "earlier")

    def __init__(self, model: ConvolutionalPBN, settings: ConvolutionalPbn) -> None:
        super().__init__("alignment", settings, settings.batch_size, steps=known(settings.steps))
        self.model, self.shift, self.softness = model, known(settings.shift), settings.softness
        self.earlier = int(model.aligned)
        self.train_filters = settings.train_filters
        for layer in model.layers:
            layer.filters.requires_grad_(self.train_filters)

    def parameters(self, recurse: bool = True) -> Iterator[nn.Parameter]:
        for group in self.parameter_groups():
            yield from group[0]

    def parameter_groups(self) -> list[tuple[list[nn.Parameter], float]]:
        layers = self.model.layers
        filters = [([layer.filters for layer in layers], _FILTER_RATE)] * self.train_filters
        return [
            ([layer.mixtures.means for layer in layers], 1.0),
            ([layer.mixtures.logits for layer in layers], _LOGIT_RATE),
            *filters,
        ]

    def finish(self) -> None:
        super().finish()
        self.model.aligned.fill_(self.earlier + self.step)

    def loss(self, batch: Batch) -> Tensor:
        with full_precision(batch.x.device):
            y, windows = known(batch.y), self.model.log_windows(batch.x, random_moves(self, batch), self.shift)
        scores = torch.stack([layer.mean(1) for layer in windows], 2) / self.softness + self.model.log_priors[:, None]
        self.record("error_fraction", (scores.sum(2).argmax(1) != y).float().mean(), batch)
        # Not cross_entropy, which has no deterministic CUDA kernel for three dimensions.
        return -scores.log_softmax(1).gather(1, y[:, None, None].expand(-1, 1, len(windows))).mean()
