"""The one DataModule. Data stays in tensors and is batched by index, which is ten times faster than a DataLoader."""

__all__ = ["Batch", "Batches", "DataModule"]

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import pytorch_lightning as pl
import torch
from torch import Generator, Tensor

from beliefnets.data.splits import Split, Splits
from beliefnets.training.team import Team

_EVALUATION_ELEMENTS = 2**20


class Batch(NamedTuple):
    """This process's rows of a batch."""

    x: Tensor
    y: Tensor | None
    rows: Tensor
    """Each sample's place in its split, for state that is kept per sample."""
    whole: int
    """The size of the batch over all processes."""
    share: float
    """The weight of a mean over these rows in the mean over the whole batch."""


class Batches:
    """Every sample of a split once. Given a source of generators, each pass is shuffled anew."""

    def __init__(
        self,
        split: Split,
        size: int | None = None,
        shuffle: Callable[[], Generator] | None = None,
        team: Team | None = None,
    ) -> None:
        self.split, self.shuffle, self.team = split, shuffle, team or Team()
        self._x, self._y = split.x.to(self.team.device), None if split.y is None else split.y.to(self.team.device)
        self.size = size or max(1, _EVALUATION_ELEMENTS // split.x.shape[1])

    def __len__(self) -> int:
        return math.ceil(len(self.split) / self.size)

    def __iter__(self) -> Iterator[Batch]:
        # A generator function, so the order is drawn when the epoch starts, not when Lightning makes the iterator.
        x, y, team = self._x, self._y, self.team
        order = torch.arange(len(x)) if self.shuffle is None or len(self) == 1 else self._order(self.shuffle())
        # Batches differ in size by one at most, so no step rests on a small remainder.
        for rows in order.to(team.device).tensor_split(len(self)):
            whole, share = rows.shape[0], 1.0
            if team.size > 1:
                rows = rows[team.part(whole)]
                share = len(rows) / whole if whole >= team.size else 1 / team.size
            yield Batch(x.index_select(0, rows), None if y is None else y.index_select(0, rows), rows, whole, share)

    def _order(self, generator: Generator) -> Tensor:
        """A random order in which every stretch holds the classes in about their overall proportions."""
        order = torch.randperm(len(self.split), generator=generator)
        if self.split.y is None:
            return order
        labels = self.split.y[order]
        places = torch.rand(len(order), generator=generator, dtype=torch.float64)
        for label in labels.unique():
            members = labels == label
            count = int(members.sum())
            places[members] = (places[members] + torch.arange(count)) / count
        return order[places.argsort()]


class _Whole:
    """An epoch as a single item."""

    def __init__(self, batches: Batches) -> None:
        self.batches = batches

    def __len__(self) -> int:
        return 1

    def __iter__(self) -> Iterator[Batches]:
        yield self.batches


class DataModule(pl.LightningDataModule):
    """Serves any ``Splits``. ``shuffle`` gives the generator that orders an epoch, from the epoch's number.

    With ``whole_epochs``, a training step is given all of an epoch's ``Batches``.
    """

    def __init__(
        self,
        splits: Splits,
        batch_size: int,
        shuffle: Callable[[int], Generator],
        team: Team,
        whole_epochs: bool = False,
    ) -> None:
        super().__init__()
        self.whole_epochs = whole_epochs
        self.splits, self.batch_size, self.shuffle, self.team = splits, batch_size, shuffle, team

    def train_dataloader(self) -> Batches | _Whole:
        batches = Batches(self.splits.train, self.batch_size, lambda: self.shuffle(self._epoch), self.team)
        return _Whole(batches) if self.whole_epochs else batches

    def val_dataloader(self) -> Batches | list[Batches]:
        return [] if self.splits.validation is None else Batches(self.splits.validation, team=self.team)

    @property
    def _epoch(self) -> int:
        return 0 if self.trainer is None else self.trainer.current_epoch
