"""What held-out samples have in common with the training set, which would make their metrics too good."""

__all__ = [
    "count_repeats",
    "number_groups",
    "number_rows",
    "warn_of_copies",
    "warn_of_shared_groups",
    "with_repeats_grouped",
]

import dataclasses
import hashlib
import warnings
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from beliefnets.data.splits import Split, Splits
from beliefnets.data.tables.base import listing
from beliefnets.errors import BeliefnetsWarning

# Small tables of rounded values have a few equal rows by chance.
_TOLERATED = 0.05
# Rows are taken for copies if equal pairs are this many times as common as independent columns would make them.
_BEYOND_CHANCE, _LEAST_KINDS = 10, 20


def number_groups(names: Sequence[str]) -> Tensor:
    """An integer for each name, whatever its case."""
    numbers: dict[str, int] = {}
    return torch.tensor([numbers.setdefault(name.casefold(), len(numbers)) for name in names])


def number_rows(split: Split) -> NDArray[np.int_]:
    """An integer for each row, which equal rows share."""
    numbers: dict[bytes, int] = {}
    return np.array([numbers.setdefault(digest, len(numbers)) for digest in _digests(split)])


def count_repeats(split: Split) -> int:
    """The rows that are equal to an earlier one."""
    return len(split) - len(set(_digests(split)))


def with_repeats_grouped(splits: Splits, *, if_many: bool = False) -> Splits:
    """With each row in one group with its copies.

    In a table of a few categories, rows are equal by chance, and new rows will be so too. Those are left apart.
    """
    kinds = number_rows(splits.train)
    rows, sizes = len(kinds), np.bincount(kinds)
    if rows - len(sizes) <= if_many * _TOLERATED * rows:
        return splits
    if splits.levels is None:
        chance = np.prod([((np.unique(cells, return_counts=True)[1] / rows) ** 2).sum() for cells in _columns(splits)])
        if (sizes * (sizes - 1)).sum() <= _BEYOND_CHANCE * chance * rows**2 or len(sizes) < _LEAST_KINDS:
            return splits
    if splits.groups is not None:
        from scipy.sparse import coo_array, csgraph

        groups = splits.groups.unique(return_inverse=True)[1].numpy()
        links = coo_array((np.ones(rows), (kinds, rows + groups)), (2 * rows, 2 * rows))
        kinds = csgraph.connected_components(links, directed=False)[1][kinds]
    return dataclasses.replace(splits, groups=torch.from_numpy(kinds).long())


def warn_of_copies(splits: Splits) -> None:
    if splits.test is None:
        return
    seen = set(_digests(splits.train))
    copies = sum(digest in seen for digest in _digests(splits.test))
    if copies > _TOLERATED * len(splits.test):
        warnings.warn(
            f"{copies:,} of the {len(splits.test):,} test samples are equal to a training sample. If they are copies, "
            "the test metrics are too good: remove them, or keep them together with data.group.",
            BeliefnetsWarning,
            stacklevel=2,
        )


def warn_of_shared_groups(train: Sequence[str], test: Sequence[str]) -> None:
    if shared := sorted(set(train) & set(test)):
        warnings.warn(
            f"data.path and data.test_path share the groups {listing(shared, 5)}, so the test metrics may be too good.",
            BeliefnetsWarning,
            stacklevel=2,
        )


def _columns(splits: Splits) -> Iterator[Any]:
    x, first = splits.train.x.numpy(), splits.train.x.shape[1] - sum(splits.schema.sizes)
    yield from x[:, :first].T
    for size in splits.schema.sizes:
        yield x[:, first : (first := first + size)].argmax(1)


def _digests(split: Split) -> Iterator[bytes]:
    return (hashlib.blake2b(row.tobytes(), digest_size=16).digest() for row in split.x.numpy())
