"""Finds what a test set has in common with the training set, which would make its metrics too good."""

__all__ = ["number_groups", "warn_of_copies", "warn_of_shared_groups"]

import hashlib
import warnings
from collections.abc import Iterator, Sequence

import torch
from torch import Tensor

from beliefnets.data.splits import Split, Splits
from beliefnets.data.tables.base import listing
from beliefnets.errors import BeliefnetsWarning

# Small tables of rounded values have a few equal rows by chance.
_TOLERATED = 0.05


def number_groups(names: Sequence[str]) -> Tensor:
    """An integer for each name, whatever its case."""
    numbers: dict[str, int] = {}
    return torch.tensor([numbers.setdefault(name.casefold(), len(numbers)) for name in names])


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


def _digests(split: Split) -> Iterator[bytes]:
    return (hashlib.blake2b(row.tobytes(), digest_size=16).digest() for row in split.x.numpy())
