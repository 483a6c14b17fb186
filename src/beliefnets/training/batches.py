"""Batches cut by index from tensors on the device, which is ten times as fast as a DataLoader."""

__all__ = ["Batch", "Batches", "StreamedBatches", "WholeEpoch"]

import dataclasses
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import torch
from pytorch_lightning.strategies import SingleDeviceStrategy
from torch import Generator, Tensor

from beliefnets.data.splits import Split, Splits
from beliefnets.models.blocks import by_class
from beliefnets.training.collectives import Strategy, shard

_EVALUATION_ELEMENTS, BUFFER_VALUES = 2**20, 2**23


@dataclass(slots=True)
class Batch:
    """This process's rows of a batch. It unpacks as ``x, y = batch``.

    Attributes:
        x: (rows, N) samples.
        y: each sample's index among the classes, or its quantity, or None if the data has no labels.
        whole: the size of the batch over all processes.
        weight: how many samples these rows count for. It is their number, unless other processes have them too.
        rows: each sample's place in the training set of a stage, if the batch was cut from that.
        is_prepared: whether x has been through the stage's preprocessing.

    Examples:
        >>> import torch
        >>> x, y = Batch(torch.zeros(4, 3), torch.tensor([0, 1, 1, 0]), whole=4, weight=4)
        >>> x.shape, y.shape
        (torch.Size([4, 3]), torch.Size([4]))
    """

    x: Tensor
    y: Tensor | None
    whole: int
    weight: float
    rows: Tensor | None = None
    is_prepared: bool = False

    def __iter__(self) -> Iterator[Tensor | None]:
        return iter((self.x, self.y))

    def to(self, *_: object, **__: object) -> "Batch":
        """It is on its device already. Without this method, Lightning would copy it field by field."""
        return self

    def split(self, size: int) -> Iterator["Batch"]:
        """Parts of at most so many rows, which together count as much as it does."""
        for first in range(0, len(self.x), size):
            x, rows = self.x[first : first + size], slice(first, first + size)
            y, places = (None if part is None else part[rows] for part in (self.y, self.rows))
            yield Batch(x, y, self.whole, self.weight * len(x) / len(self.x), places, self.is_prepared)

    def transformed(self, transform: Callable[[Tensor], Tensor]) -> "Batch":
        return dataclasses.replace(self, x=transform(self.x))


class Batches:
    """Every sample of a split once, with no padding. Given a source of generators, each pass is shuffled anew."""

    def __init__(
        self,
        split: Split,
        strategy: Strategy | None = None,
        size: int | None = None,
        shuffle: Callable[[], Generator] | None = None,
        *,
        numbered: bool = False,
    ) -> None:
        self.split, self.strategy = split, strategy or SingleDeviceStrategy()
        self.size = size or max(1, _EVALUATION_ELEMENTS // split.x.shape[1])
        self.shuffle, self.numbered, device = shuffle, numbered, self.strategy.root_device
        self._x, self._y = split.x.to(device), None if split.y is None else split.y.to(device)

    def __len__(self) -> int:
        return math.ceil(len(self.split) / self.size)

    def __iter__(self) -> Iterator[Batch]:
        # A generator function, so the order is drawn when the epoch starts, not when Lightning makes the iterator.
        x, y, processes = self._x, self._y, self.strategy.world_size
        order = torch.arange(len(x)) if self.shuffle is None or len(self) == 1 else self._order(self.shuffle())
        # Batches differ in size by one at most, so no step rests on a small remainder.
        for rows in order.to(self.strategy.root_device).tensor_split(len(self)):
            whole = rows.shape[0]
            if processes > 1:
                rows = rows[shard(self.strategy, whole)]
            weight = rows.shape[0] if whole >= processes else whole / processes
            labels = None if y is None else y.index_select(0, rows)
            yield Batch(x.index_select(0, rows), labels, whole, weight, rows if self.numbered else None, self.numbered)

    def _order(self, generator: Generator) -> Tensor:
        """A random order in which every stretch holds the classes in about their overall proportions."""
        order = torch.randperm(len(self.split), generator=generator)
        if not self.split.has_classes:
            return order
        labels = self.split.labels[order]
        places = torch.rand(len(order), generator=generator, dtype=torch.float64)
        # A sample whose label is hidden has −1.
        for members in by_class(torch.arange(len(order)), labels + 1, 1):
            places[members] = (places[members] + torch.arange(len(members))) / len(members)
        return order[places.argsort()]


@dataclass
class WholeEpoch:
    """A loader whose one item is all of an epoch's batches. It spares Lightning's half a millisecond for each."""

    batches: Batches

    def __len__(self) -> int:
        return 1

    def __iter__(self) -> Iterator[Batches]:
        yield self.batches


class StreamedBatches(Batches):
    """Every training row once. The file's parts are read in a random order, and their rows are shuffled in a buffer.

    Each process reads all rows and keeps its share of each batch, so several processes take the batches of one.
    ``prepare`` turns rows in the data's own units into what the stage trains on.
    """

    def __init__(
        self,
        splits: Splits,
        strategy: Strategy,
        size: int,
        shuffle: Callable[[], Generator],
        prepare: Callable[[Tensor], Tensor],
    ) -> None:
        self.splits, self.strategy, self.size, self._shuffle, self.prepare = splits, strategy, size, shuffle, prepare

    def __len__(self) -> int:
        return math.ceil(self.splits.training_rows / self.size)

    def __iter__(self) -> Iterator[Batch]:
        (least, larger), processes = divmod(self.splits.training_rows, len(self)), self.strategy.world_size
        generator, device, done = self._shuffle(), self.strategy.root_device, 0
        parts: list[tuple[Tensor, Tensor]] = []
        for _ in self._fill(parts, generator):
            x, y = map(torch.cat, zip(*parts, strict=True))
            order = torch.randperm(len(x), generator=generator).to(device)
            parts.clear()
            while len(order) >= (whole := least + (done < larger)):
                rows, order, done = order[:whole][shard(self.strategy, whole)], order[whole:], done + 1
                weight = len(rows) if whole >= processes else whole / processes
                labels = y.index_select(0, rows) if self.splits.classes else None
                yield Batch(x.index_select(0, rows), labels, whole, weight, is_prepared=True)
            parts.append((x[order], y[order]))

    def _fill(self, parts: list[tuple[Tensor, Tensor]], generator: Generator) -> Iterator[None]:
        """Adds prepared blocks to ``parts``, and pauses whenever the buffer is full or the file has ended."""
        assert self.splits.on_disk is not None
        device, held = self.strategy.root_device, 0
        for block in self.splits.on_disk.blocks(self.splits, generator):
            with torch.no_grad(), torch.autocast(device.type, enabled=False):
                parts.append((self.prepare(block.x.to(device)), block.labels.to(device)))
            if (held := held + max(block.x.numel(), parts[-1][0].numel())) >= BUFFER_VALUES:
                held = 0
                yield
        yield
