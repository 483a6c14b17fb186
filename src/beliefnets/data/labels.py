"""Class names and categories: kept as they were written, and recognised when a program has respelled them."""

__all__ = ["check_classes", "distinct", "find_indices", "indices_of", "plain_values"]

import re
import unicodedata
import warnings
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from decimal import Decimal
from typing import Any

import numpy as np
from numpy.typing import NDArray

from beliefnets.data.tables.base import listing
from beliefnets.errors import BeliefnetsError, BeliefnetsWarning
from beliefnets.settings import limits

_NUMBER = re.compile(r"[+-]?\d{1,30}(?:[.,]\d{1,30})?")
_NO_CLASSES = "The label must name a class: it cannot be an id or a measurement."


def distinct(texts: Iterable[str], place: str, remedy: str) -> list[str]:
    """The different values in order: by size if all are numbers, and otherwise by their characters."""
    values = sorted(set(texts))
    if len(values) > limits.CLASSES:
        raise BeliefnetsError(f"{place} has over {limits.CLASSES:,} different values, which is the limit. {remedy}")
    for alike in _by_likeness(values).values():
        if len(alike) > 1:
            message = f"{place}: {listing(alike)} are taken as different values. If they are one, spell it one way."
            warnings.warn(message, BeliefnetsWarning, stacklevel=2)
    return sorted(values, key=_likeness) if all(map(_NUMBER.fullmatch, values)) else values


def plain_values(texts: list[str]) -> list[Any]:
    """Integers or floats if Python prints every one of them just as it was written, and otherwise the texts."""
    for kind in (int, float):
        try:
            values = [kind(text) for text in texts]
        except ValueError:
            continue
        if list(map(str, values)) == texts and all(abs(value) < 2**53 for value in values):
            return values
    return texts


def find_indices(texts: Sequence[str], known: Sequence[Any]) -> NDArray[np.int64]:
    """Each text's index among the known values, or −1. "1.0" finds 1 and "Yes" finds "yes", if nothing is as near."""
    index = {str(value): number for number, value in enumerate(known)}
    likeness = _by_likeness(index)
    for text in set(texts) - index.keys():
        alike = likeness.get(_likeness(text), [])
        index[text] = index[alike[0]] if len(alike) == 1 else -1
    return np.array([index[text] for text in texts], np.int64)


def indices_of(texts: Sequence[str], known: Sequence[Any], place: Callable[[int], str], kind: str) -> NDArray[np.int64]:
    """The same, where an unknown text is an error."""
    if ((indices := find_indices(texts, known)) < 0).any():
        row = int(indices.argmin())
        raise BeliefnetsError(
            f"{place(row)}: {listing([texts[row]])} is not a {kind} of the training data, which has {listing(known)}. "
            "Correct it, or train with examples of it."
        )
    return indices


def check_classes(
    labels: Sequence[str],
    source: str,
    place: Callable[[int], str],
    unlabelled: str,
    no_classes: str = _NO_CLASSES,
    *,
    takes_singles: bool = False,
) -> None:
    """``unlabelled`` tells how to train without labels, and ``no_classes`` what to do if most labels differ."""
    counts = Counter(labels)
    if len(counts) == 1:
        raise BeliefnetsError(f"{source} has the one class {labels[0]!r}. Add another, or {unlabelled}.")
    single = [label for label, count in counts.items() if count == 1]
    if single and not (takes_singles and 2 * len(single) <= len(counts)):
        others = f", and so do {listing(single[1:], 5)}" if single[1:] else ""
        remedy = "Add samples of it, merge it with another class, or remove it."
        if 2 * len(single) > len(counts) > 10:
            remedy = no_classes
        raise BeliefnetsError(
            f"{place(labels.index(single[0]))}: the class {single[0]!r} has only one sample{others}. {remedy}"
        )


def _likeness(text: str) -> Any:
    if _NUMBER.fullmatch(text):
        return Decimal(text.replace(",", "."))
    if text.lower() in ("false", "true"):
        return Decimal(text.lower() == "true")
    # The apostrophe is the one that our own outputs put before text like "=1+1".
    return " ".join(unicodedata.normalize("NFKC", text).removeprefix("'").casefold().split())


def _by_likeness(values: Iterable[str]) -> dict[Any, list[str]]:
    groups = defaultdict(list)
    for value in values:
        groups[_likeness(value)].append(value)
    return groups
