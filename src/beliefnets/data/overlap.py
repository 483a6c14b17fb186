"""What held-out samples have in common with the training set, which would make their metrics too good."""

__all__ = [
    "check_groups_apart",
    "count_repeats",
    "number_groups",
    "number_rows",
    "warn_of_copies",
    "with_own_test",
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

from beliefnets.data import ids
from beliefnets.data.splits import Split, Splits, with_test
from beliefnets.data.tables.base import listing
from beliefnets.errors import BeliefnetsError, BeliefnetsWarning

# Small tables of rounded values have a few equal rows by chance.
_TOLERATED, _UNGROUPED = 0.05, 0.01
# Rows are taken for copies if equal pairs are this many times as common as independent columns would make them.
_BEYOND_CHANCE, _LEAST_KINDS = 10, 20
# Rows of few values that are each there this often are the patterns of their data, and no copies.
_OFTEN, _FEW_VALUES = 10, 12


def number_groups(names: Sequence[str]) -> Tensor:
    return torch.from_numpy(ids.numbered(names))


def number_rows(split: Split) -> NDArray[np.int_]:
    """An integer for each row, which equal rows share."""
    numbers: dict[bytes, int] = {}
    return np.array([numbers.setdefault(digest, len(numbers)) for digest in _digests(split)])


def count_repeats(split: Split) -> int:
    """The rows that are equal to an earlier one."""
    return len(split) - len(set(_digests(split)))


def with_own_test(splits: Splits, fraction: float, seed: int, *, split_repeats: bool = False) -> Splits:
    """With a test set that holds no copy of a training sample, if there are many copies."""
    splits = with_test(splits if split_repeats else with_repeats_grouped(splits, if_many=True), fraction, seed)
    warn_of_copies(splits)
    return splits


def with_repeats_grouped(splits: Splits, *, if_many: bool = False) -> Splits:
    """With each row in one group with its copies. Rows that repeat by nature, as new rows will too, are left apart."""
    kinds = _number_copies(splits)
    if len(kinds) - (kinds.max() + 1) <= if_many * _UNGROUPED * len(kinds):
        return splits
    groups = kinds if splits.groups is None else ids.link(kinds, splits.groups.unique(return_inverse=True)[1].numpy())
    return dataclasses.replace(splits, groups=torch.from_numpy(groups).long())


def _number_copies(splits: Splits) -> NDArray[np.int_]:
    """An integer for each row, which its copies share. A row that is much of the data, as zeros may be, has none."""
    kinds = number_rows(splits.train)
    if kinds.max() + 1 == len(kinds) or _repeat_by_nature(splits, kinds):
        return np.arange(len(kinds))
    is_spike = (np.bincount(kinds) > max(2 * _OFTEN, _TOLERATED * len(kinds)))[kinds]
    return np.unique(np.where(is_spike, len(kinds) + np.arange(len(kinds)), kinds), return_inverse=True)[1]


def _repeat_by_nature(splits: Splits, kinds: NDArray[np.int_]) -> bool:
    """Whether equal rows are what columns of few values give by themselves, be they independent or not."""
    rows, sizes = len(kinds), np.bincount(kinds)
    equal, is_few = (sizes * (sizes - 1)).sum(), rows - len(sizes) <= _UNGROUPED * rows
    if splits.is_table:
        chance = np.prod([((np.unique(cells, return_counts=True)[1] / rows) ** 2).sum() for cells in _columns(splits)])
        if equal <= _BEYOND_CHANCE * chance * rows**2 or len(sizes) < _LEAST_KINDS:
            return True
    if is_few:
        return False
    first = np.unique(kinds, return_index=True)[1]
    codes = [np.unique(cells[first], return_inverse=True)[1].astype(np.int32) for cells in _columns(splits)]
    if rows >= _OFTEN * len(sizes) and max(code.max() for code in codes) < _FEW_VALUES:
        return True
    # A table that was pasted under itself has hardly a row that stands alone.
    frequencies = np.bincount(sizes)
    return 3 * frequencies[1] >= frequencies.max() and equal <= _BEYOND_CHANCE * _equal_by_neighbours(codes, sizes)


def _equal_by_neighbours(codes: list[NDArray[np.int32]], sizes: NDArray[np.int_]) -> float:
    """How many pairs of equal rows the pairs that differ in just one column suggest. Copies have no such neighbours.

    ``codes`` has each column's values in the different rows, and ``sizes`` how often each of those rows is there.
    """
    random, count = np.random.default_rng(0), len(sizes)
    keys = [random.integers(2**63, size=code.max() + 1, dtype=np.uint64) for code in codes]
    whole, expected = sum(key[code] for key, code in zip(keys, codes, strict=True)), 0.0
    for key, code in zip(keys, codes, strict=True):
        alike = np.bincount(np.unique(whole - key[code], return_inverse=True)[1], sizes)
        same = (np.bincount(code) * (np.bincount(code) - 1)).sum() / max(count * (count - 1), 1)
        expected += ((alike**2).sum() - (sizes**2).sum()) * min(1, same / max(1 - same, 1e-9))
    return expected


def warn_of_copies(splits: Splits) -> None:
    if splits.test is None or splits.test.x.shape[1] != splits.train.x.shape[1]:
        return
    seen = set(_digests(splits.train))
    copies = sum(digest in seen for digest in _digests(splits.test))
    if copies <= _TOLERATED * len(splits.test):
        return
    kinds = _number_copies(dataclasses.replace(splits, train=Split(torch.cat([splits.train.x, splits.test.x]))))
    copies = int(np.isin(kinds[len(splits.train) :], kinds[: len(splits.train)]).sum())
    if copies > _TOLERATED * len(splits.test):
        warnings.warn(
            f"{copies:,} of the {len(splits.test):,} test samples are equal to a training sample. If they are copies, "
            "the test metrics are too good: remove them, or keep them together with data.group.",
            BeliefnetsWarning,
            stacklevel=2,
        )


def check_groups_apart(train: Sequence[str], test: Sequence[str], remedy: str) -> None:
    """For a test set that the user gives. ``remedy`` is the key that allows it."""
    if shared := sorted({*map(str.casefold, train)} & {*map(str.casefold, test)} - {""}):
        raise BeliefnetsError(
            f"The training set and the test set share the groups {listing(shared, 5)}, so the test metrics would be "
            f"too good. Keep each group in one set, or give {remedy} if the model will meet the same ones again."
        )


def _columns(splits: Splits) -> Iterator[Any]:
    x, first = splits.train.x.numpy(), splits.train.x.shape[1] - sum(splits.schema.sizes)
    yield from x[:, :first].T
    for size in splits.schema.sizes:
        yield x[:, first : (first := first + size)].argmax(1)


def _digests(split: Split) -> Iterator[bytes]:
    return (hashlib.blake2b(row.tobytes(), digest_size=16).digest() for row in split.x.numpy())
