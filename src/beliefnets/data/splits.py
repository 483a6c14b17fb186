"""What every reader returns, and the seeded choices that make it."""

__all__ = ["Split", "Splits", "seeded_generator", "take_per_class", "with_validation"]

import dataclasses
import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Generator, Tensor

from beliefnets.data.schema import Schema
from beliefnets.errors import BeliefnetsError


def seeded_generator(seed: int, *purpose: object) -> Generator:
    """A private stream for one purpose, so that no use of randomness shifts another or touches torch's global state."""
    digest = hashlib.sha256(repr((seed, *purpose)).encode()).digest()
    return Generator().manual_seed(int.from_bytes(digest[:8]) >> 1)


@dataclass(frozen=True)
class Split:
    x: Tensor
    """(samples, N): float32 for images, and float64 for tables, whose preprocessing narrows it."""
    y: Tensor | None = None
    """Each sample's index in ``Splits.classes``."""

    def __len__(self) -> int:
        return len(self.x)

    def __getitem__(self, rows: Tensor | slice) -> "Split":
        return Split(self.x[rows], None if self.y is None else self.y[rows])

    def digest(self) -> str:
        """A fingerprint of the samples and labels."""
        digest = hashlib.sha256(self.x.contiguous().numpy().data)
        if self.y is not None:
            digest.update(self.y.contiguous().numpy().data)
        return digest.hexdigest()[:16]


@dataclass(frozen=True)
class Splits:
    train: Split
    validation: Split | None
    test: Split | None
    classes: list[Any]
    """The labels as the user knows them. Empty for unlabelled data."""
    shape: tuple[int, ...]
    """Of one sample: (height, width) for images."""
    levels: int | None = None
    """For pixels, whose values lie in [0, 1] and are multiples of 1/levels. None for any other data."""
    schema: Schema = dataclasses.field(default_factory=Schema)
    groups: Tensor | None = None
    """An integer for each training sample. Samples that share one, such as a patient's, are never split apart."""

    def for_training(self, transform: Callable[[Tensor], Tensor]) -> "Splits":
        """The training and validation sets with x transformed. The test set is left out: no stage may see it."""
        train = Split(transform(self.train.x), self.train.y)
        validation = self.validation and Split(transform(self.validation.x), self.validation.y)
        return dataclasses.replace(self, train=train, validation=validation, test=None)


def take_per_class(
    split: Split, counts: int | Sequence[int] | None, key: str, generator: Generator, *, leave: int = 0
) -> tuple[Split, Split]:
    """A random ``counts`` samples of each class, and the others, each in their original order.

    None takes all. ``key`` names the setting, for the error if a class does not have that many and ``leave`` more.
    """
    if counts is None:
        return split, split[:0]
    labels = torch.zeros(len(split), dtype=torch.long) if split.y is None else split.y
    order = torch.randperm(len(split), generator=generator)
    taken = torch.zeros(len(split), dtype=torch.bool)
    sizes = torch.bincount(labels).tolist()
    for label, count in enumerate([counts] * len(sizes) if isinstance(counts, int) else counts):
        if count + leave > sizes[label]:
            raise BeliefnetsError(
                f"{key} asks for {count} samples of a class that can spare {sizes[label] - leave}. Lower it."
            )
        taken[order[labels[order] == label][:count]] = True
    return split[taken], split[~taken]


def with_validation(splits: Splits, fraction: float, seed: int) -> Splits:
    """Move that fraction of each class, and at least one sample, from the training set to a validation set."""
    if not fraction:
        return splits
    sizes = [len(splits.train)] if splits.train.y is None else torch.bincount(splits.train.y).tolist()
    counts = [max(1, round(fraction * size)) for size in sizes]
    generator = seeded_generator(seed, "validation")
    validation, train = take_per_class(splits.train, counts, "data.validation", generator, leave=2)
    return dataclasses.replace(splits, train=train, validation=validation)
