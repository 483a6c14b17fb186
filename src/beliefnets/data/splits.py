"""What every reader returns, and the seeded choices that make it."""

__all__ = [
    "LEAST_PER_CLASS",
    "UNLABELLED",
    "Split",
    "Splits",
    "labels_of",
    "seeded_generator",
    "take_per_class",
    "with_test",
    "with_validation",
]

import dataclasses
import hashlib
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol, Self

import torch
from torch import Generator, Tensor

from beliefnets.data.schema import Schema
from beliefnets.errors import BeliefnetsError, BeliefnetsWarning
from beliefnets.models.blocks import Folds

UNLABELLED = -1
"""In place of a class index."""
LEAST_PER_CLASS = 2
"""Training samples of each class that no split may take."""


def seeded_generator(seed: int, *purpose: object) -> Generator:
    """A private stream for one purpose, so that no use of randomness shifts another or touches torch's global state.

    Args:
        seed: the job's seed.
        *purpose: words or numbers that tell this stream from the job's others.

    Examples:
        >>> import torch
        >>> first, again = (torch.rand(3, generator=seeded_generator(0, "noise")) for _ in range(2))
        >>> torch.equal(first, again)
        True
    """
    digest = hashlib.sha256(repr((seed, *purpose)).encode()).digest()
    return Generator().manual_seed(int.from_bytes(digest[:8]) >> 1)


@dataclass(frozen=True)
class Split:
    """One set of samples, such as the training set. Indexing it gives some of its rows.

    Examples:
        >>> split = Split(torch.rand(5, 3).double(), torch.tensor([0, 0, 1, 1, 1]))
        >>> len(split[split.y == 1])
        3
    """

    x: Tensor
    """(samples, N): float32 for images, and float64 for tables, whose preprocessing narrows it."""
    y: Tensor | None = None
    """Each sample's index in ``Splits.classes``, or as a float the quantity to predict."""
    weights: Tensor | None = None
    """Of each sample, until ``with_weights`` has applied them."""
    rows: Tensor | None = None
    """Each sample's row in a file that stays on disk."""
    ids: Tensor | None = None
    """An integer that the samples of one patient, say, share with that patient's unlabelled ones."""

    def __len__(self) -> int:
        return len(self.x)

    def __getitem__(self, rows: Tensor | slice) -> "Split":
        parts = self.y, self.weights, self.rows, self.ids
        return Split(self.x[rows], *(None if part is None else part[rows] for part in parts))

    @property
    def has_classes(self) -> bool:
        return self.y is not None and not self.y.is_floating_point()

    @property
    def labels(self) -> Tensor:
        """``y``, with data that has no classes as one class."""
        return self.y if self.y is not None and self.has_classes else torch.zeros(len(self), dtype=torch.long)

    def is_usable(self) -> Tensor:
        """Whether each sample has a weight above 0, and any quantity."""
        usable = torch.ones(len(self), dtype=torch.bool) if self.weights is None else self.weights > 0
        return usable if self.y is None else usable & ~self.y.isnan()

    def digest(self) -> str:
        """A fingerprint of the samples and labels."""
        digest = hashlib.sha256(self.x.contiguous().numpy().data)
        if self.y is not None:
            digest.update(self.y.contiguous().numpy().data)
        return digest.hexdigest()[:16]


class Stream(Protocol):
    """Training rows that stay in a file."""

    @property
    def path(self) -> Path: ...

    def __len__(self) -> int: ...

    def without(self, *held: Split | None) -> Self:
        """Without the rows of these sets."""

    def blocks(self, splits: "Splits", generator: Generator) -> Iterator[Split]:
        """Every row once, laid out as ``splits.train`` is. The file's parts come in a random order."""


@dataclass(frozen=True)
class Splits:
    """A data set as a reader returns it: its training, validation and test sets, and what is known of its samples.

    Examples:
        >>> train = Split(torch.rand(20, 3).double(), torch.arange(20) % 2)
        >>> splits = Splits(train, None, None, classes=["sick", "well"], shape=(3,))
        >>> splits.classes[splits.train.y[1]]
        'well'
    """

    train: Split
    validation: Split | None
    test: Split | None
    classes: list[Any]
    """The labels as the user knows them. Empty for unlabelled data."""
    shape: tuple[int, ...]
    """Of one sample: (height, width) for grey images, and (height, width, 3) for colour."""
    levels: int | None = None
    """For pixels, whose values lie in [0, 1] and are multiples of 1/levels. None for any other data."""
    schema: Schema = dataclasses.field(default_factory=Schema)
    groups: Tensor | None = None
    """An integer for each training sample. Samples that share one, such as a patient's, are never split apart."""
    copies: int = 0
    """How many training samples, at the end, are distorted copies of the others."""
    novel: Tensor | None = None
    """Inputs of none of the classes, on which to measure the test of novelty."""
    fences: Tensor | None = None
    """The least and the greatest ordinary value of a table's numeric columns, if it has wild ones: (2, columns)."""
    coded: Tensor | None = None
    """The row, the column and the value of each cell, as read, that was taken unasked for a gap's code: (count, 3)."""
    prior_shift: Tensor | None = None
    """What the weights add to each class's log-probability."""
    notes: dict[str, Any] = dataclasses.field(default_factory=dict)
    """What the reader made of the data, for the job to print: texts and lists of texts, by heading."""
    dequantise: bool = False
    """Whether a model that gives the pixels a density is to dequantise them first."""
    row_names: Mapping[str, Sequence[Any]] | None = None
    """Columns that tell a user which row is which. A reader may give them for the rows that it has read, and after
    ``with_fold`` they are those of the test set."""
    on_disk: Stream | None = None
    """All the training rows, if ``train`` is only a sample of them. Stages take their steps on these."""
    unlabelled: Split | None = None
    """Samples of the same classes that have no label. They are never tested on."""
    folds: Folds | None = None
    """Those of every cross-fit, if some training labels are a model's own guesses."""

    def __post_init__(self) -> None:
        has_numbers = self.train.y is not None and not self.train.has_classes
        changes: dict[str, Any] = {"target": "class" if self.classes else "number" if has_numbers else "none"}
        if self.levels is not None and self.schema.modality != "image":
            changes |= {"modality": "image", "brightest": float(self.train.x.max()) or 1.0}
        object.__setattr__(self, "schema", dataclasses.replace(self.schema, **changes))

    @property
    def is_table(self) -> bool:
        """Otherwise the samples are series, or images, which a reader says by giving ``levels``."""
        return self.schema.modality == "table"

    @property
    def training_rows(self) -> int:
        return len(self.train if self.on_disk is None else self.on_disk)

    def fold(self, rows: Tensor) -> "Splits":
        """With the training rows of a mask alone, and nothing to test on. Rows past the mask's end stay."""
        copies = int(rows[len(rows) - self.copies :].sum())
        rows = torch.nn.functional.pad(rows, (0, len(self.train) - len(rows)), value=True)
        groups = None if self.groups is None else self.groups[rows]
        return dataclasses.replace(
            self,
            train=self.train[rows],
            test=None,
            groups=groups,
            copies=copies,
            novel=None,
            prior_shift=None,
            on_disk=None,
            folds=None,
        )

    def for_training(self, transform: Callable[[Tensor], Tensor]) -> "Splits":
        """The training and validation sets with x transformed. The test set is left out: no stage may see it."""
        train = Split(transform(self.train.x), self.train.y)
        validation = self.validation and Split(transform(self.validation.x), self.validation.y)
        return dataclasses.replace(self, train=train, validation=validation, test=None, novel=None)


def labels_of(splits: Splits, model: str) -> Tensor:
    """The training set's, for a model that cannot do without them."""
    if splits.train.y is None or len(splits.classes) < 2:
        raise BeliefnetsError(f"{model} only classifies. Give it data with two classes or more.")
    return splits.train.y


def take_per_class(
    split: Split, counts: int | Sequence[int] | None, key: str, generator: Generator, *, leave: int = 0
) -> tuple[Split, Split]:
    """A random ``counts`` samples of each class, and the others, each in their original order.

    None takes all. ``key`` names the setting, for the error if a class does not have that many and ``leave`` more.
    """
    if counts is None:
        return split, split[:0]
    labels = split.labels
    order = torch.randperm(len(split), generator=generator)
    taken = torch.zeros(len(split), dtype=torch.bool)
    sizes = torch.bincount(labels).tolist()
    for label, count in enumerate([counts] * len(sizes) if isinstance(counts, int) else counts):
        if count and count + leave > sizes[label]:
            raise BeliefnetsError(
                f"{key} asks for {count} samples of a class that can spare {sizes[label] - leave}. Lower it."
            )
        taken[order[labels[order] == label][:count]] = True
    return split[taken], split[~taken]


def with_validation(splits: Splits, fraction: float, seed: int) -> Splits:
    """Move that fraction of each class, and at least one sample, from the training set to a validation set."""
    if not fraction:
        return splits
    counts = [max(1, round(fraction * size)) for size in _class_sizes(splits.train)]
    rest, validation = _hold_out(splits, counts, "data.validation", seeded_generator(seed, "validation"))
    return dataclasses.replace(rest, validation=validation)


def with_test(splits: Splits, fraction: float, seed: int) -> Splits:
    """Move that fraction of each class from the training set to a test set, if it can spare them.

    Args:
        splits: data that has no test set yet.
        fraction: the share of each class to move.
        seed: decides which samples move.

    Examples:
        >>> train = Split(torch.rand(20, 3).double(), torch.arange(20) % 2)
        >>> len(with_test(Splits(train, None, None, ["sick", "well"], (3,)), 0.2, seed=0).test)
        4
    """
    if not fraction:
        return splits
    counts = [
        min(max(1, round(fraction * size)), max(0, size - LEAST_PER_CLASS)) for size in _class_sizes(splits.train)
    ]
    if not any(counts):
        raise BeliefnetsError(
            "There are too few samples to hold out a test set. Add more, or give data.test_fraction=0."
        )
    rest, test = _hold_out(splits, counts, "data.test_fraction", seeded_generator(seed, "split"))
    return dataclasses.replace(rest, test=test)


def _class_sizes(split: Split) -> list[int]:
    return split.labels.bincount().tolist()


def _hold_out(splits: Splits, counts: list[int], key: str, generator: Generator) -> tuple[Splits, Split]:
    if splits.groups is None:
        held, train = take_per_class(splits.train, counts, key, generator, leave=LEAST_PER_CLASS)
        rest = dataclasses.replace(splits, train=train)
    else:
        taken = _take_groups(splits.train, splits.groups, counts, generator)
        if not taken.any():
            raise BeliefnetsError(
                f"{key} cannot hold out any group of rows: each is needed to leave {LEAST_PER_CLASS} training "
                f"samples of every class. Add groups, or give {key}=0."
            )
        held = splits.train[taken]
        rest = dataclasses.replace(splits, train=splits.train[~taken], groups=splits.groups[~taken])
    present = set(held.labels.tolist())
    if absent := [repr(name) for index, name in enumerate(splits.classes) if index not in present]:
        warnings.warn(
            f"{key} holds out no sample of {', '.join(absent)}, for want of samples or groups. Its metrics say "
            "nothing of that class.",
            BeliefnetsWarning,
            stacklevel=3,
        )
    return rest, held


def _take_groups(split: Split, groups: Tensor, counts: list[int], generator: Generator) -> Tensor:
    """A mask of whole groups. In random order, each is taken if it brings a new class, or the counts nearer."""
    members, classes = groups.unique(return_inverse=True)[1], len(counts)
    pairs, sizes = (members * classes + split.labels).unique(return_counts=True)
    contents: list[list[tuple[int, int]]] = [[] for _ in range(int(members.max()) + 1)]
    for pair, size in zip(pairs.tolist(), sizes.tolist(), strict=True):
        contents[pair // classes].append((pair % classes, size))
    totals, held, chosen = torch.bincount(split.labels).tolist(), [0] * classes, [False] * len(contents)
    for group in torch.randperm(len(contents), generator=generator).tolist():
        own = contents[group]
        farther = sum((abs(held[c] + n - counts[c]) - abs(held[c] - counts[c])) / totals[c] for c, n in own)
        can_spare = all(totals[c] - held[c] - n >= LEAST_PER_CLASS for c, n in own)
        if can_spare and (farther < 0 or any(not held[c] for c, _ in own)):
            chosen[group] = True
            for label, size in own:
                held[label] += size
    return torch.tensor(chosen)[members]
