"""Which columns are ids, and the groups that ids make. No rule depends on the order of the rows.

In a table that is sorted by class, a row number gives the label away. An id that repeats does so in any table, and
the rows that share it are so alike that testing on some after training on others would flatter any model.
"""

__all__ = [
    "LEAST_ENTITIES",
    "counts_rows",
    "follows_label",
    "has_id_name",
    "judge_by_name",
    "link",
    "may_be_id",
    "numbered",
]

import re
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

Verdict = Literal["id", "category"] | None

_ENTITY = (
    "pat|patient|subj|subject|participant|respondent|person|individual|volunteer|proband|donor|customer|client|user|"
    "member|employee|student|speaker|player|driver|animal|mouse|rat|household|family|specimen|device|machine|account"
)
_THING = f"{_ENTITY}|case|record|rec|sample|serial|visit|session|encounter|order|item|obs|observation|row|line"
_ID = re.compile(
    rf"(.* )?(id|uu?id|guid|identifier|mrn|ssn)|id .*|(u?subj|[pse]|{_THING})id|index|idx|row( ?names?)?|unnamed \d+"
    rf"|(.* )?({_THING}) ?(no|nr|num|nbr|number|code|key|ref)|(.* )?({_ENTITY}) ?name"
)
# These may also name a kind or an amount, as a school subject or the size of a household does.
_MAYBE_ID = re.compile(rf"{_ENTITY}|case|record|sample|serial|name|no|nr")
_FRACTION = re.compile(r"[+-]?\d*[.,]\d+(e[+-]?\d+)?")
LEAST_ENTITIES, _FEW_VALUES, _LEAST_CONSECUTIVE, _LEAST_DENSE = 5, 12, 8, 20
# Serial numbers with holes fill at least one place in so many.
_DENSE = 3
# Chance would have given this many ties, or this many rows whose label differs from that of their fellows.
_TELLING = 10
_AGREEING = 0.9


def has_id_name(name: str) -> bool:
    return bool(_ID.fullmatch(words := _words(name)) or _MAYBE_ID.fullmatch(words))


def judge_by_name(name: str | None, cells: list[str], y: NDArray[Any] | None) -> Verdict:
    """For a column that has an id's name, or for a frame's index. A verdict of None leaves it to the other rules."""
    values = set(cells) - {""}
    if values <= {"0", "1"} or 2 * sum(map(bool, map(_FRACTION.fullmatch, values))) > len(values):
        return None
    words = "id" if name is None else _words(name)
    is_sure = _ID.fullmatch(words) is not None
    if len(values) <= _FEW_VALUES and 2 * len(values) <= len(cells) - cells.count(""):
        # A handful of patients, each with one diagnosis, are still no feature of the next patient.
        is_entity = len(values) >= LEAST_ENTITIES and re.match(rf"({_ENTITY})(id)?\b", words)
        return "id" if is_entity and follows_label(numbered(cells), y) else "category" if is_sure else None
    is_coded = all(any(map(str.isdigit, value)) for value in values)
    return "id" if is_sure or is_coded or follows_label(numbered(cells), y) else None


def counts_rows(values: NDArray[np.float64], rows: Sequence[int], length: int) -> bool:
    """Whether whole numbers are serial numbers, of a table that has ``length`` rows. ``rows`` are those that were read.

    They are if they all differ and leave few holes. A measurement that is as dense as that has ties.
    """
    present = values[~np.isnan(values)]
    count, span = len(present), np.ptp(present) + 1
    if count < _LEAST_CONSECUTIVE or span < count or span > _DENSE * length * count / len(values):
        return False
    if span == count or (count == len(values) and not np.ptp(values - rows)):
        return len(np.unique(present)) == count
    has_evidence = count >= _LEAST_DENSE if length == len(values) else count**2 >= 2 * _TELLING * span
    return bool(has_evidence) and len(np.unique(present)) == count


def may_be_id(cells: NDArray[np.float64] | list[str], y: NDArray[Any]) -> bool:
    """Whether the rows that share a value also share their label, for many values that look like no measurement."""
    if isinstance(cells, list):
        return len(set(cells)) > _FEW_VALUES and follows_label(numbered(cells), y)
    known = ~np.isnan(cells)
    cells, y, values = cells[known], y[known], np.unique(cells[known])
    if len(values) <= _FEW_VALUES or np.ptp(values) >= _DENSE * len(values):
        return False
    if not follows_label((cells - values[0]).astype(np.int64), y):
        return False
    # A measurement that decides the label gives neighbouring values the same one.
    labels = y[np.unique(cells, return_index=True)[1]]
    chance = ((np.unique(labels, return_counts=True)[1] / len(labels)) ** 2).sum()
    return bool(np.mean(labels[1:] == labels[:-1]) < (1 + chance) / 2)


def follows_label(numbers: NDArray[np.int64], y: NDArray[Any] | None) -> bool:
    """Whether rows with the same number nearly always have the same label, which is −1 for a row without one."""
    if y is None or not (known := y >= 0).any():
        return False
    pairs, counts = np.unique(numbers[known] * (classes := int(y.max()) + 1) + y[known], return_counts=True)
    sizes = np.bincount(pairs // classes, counts)[pairs // classes]
    if not (shared := sizes > 1).any():
        return False
    # Each number counts once, or else one common value would speak for the column.
    labels, counts, sizes = pairs[shared] % classes, counts[shared], sizes[shared]
    entities = (counts / sizes).sum()
    agreement = (counts * (counts - 1) / (sizes * (sizes - 1))).sum() / entities
    chance = ((np.bincount(labels, counts / sizes) / entities) ** 2).sum()
    return bool((counts.sum() - entities) * (1 - chance) >= _TELLING and agreement - chance >= _AGREEING * (1 - chance))


def numbered(names: Sequence[str]) -> NDArray[np.int64]:
    """An integer for each name, whatever its case. Each empty name has one of its own."""
    numbers: dict[str | int, int] = {}
    keys = (name.casefold() or row for row, name in enumerate(names))
    return np.array([numbers.setdefault(key, len(numbers)) for key in keys], np.int64)


def link(first: NDArray[np.int64], second: NDArray[np.int64]) -> NDArray[np.int64]:
    """The smallest groups that keep together the rows of each group of either kind."""
    from scipy.sparse import coo_array, csgraph

    size = 2 * (offset := int(max(first.max(), second.max())) + 1)
    links = coo_array((np.ones(len(first)), (first, offset + second)), (size, size))
    return csgraph.connected_components(links, directed=False)[1][first].astype(np.int64)


def _words(name: str) -> str:
    """The name "patientID#" gives "patient id no"."""
    return " ".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name.replace("#", " no ")))).lower()
