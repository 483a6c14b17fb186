"""Values far from all others in their column: codes for gaps such as −999, wild values, and those that mark a class."""

__all__ = ["FarValues", "find_far_values", "looks_like_code"]

import math
import re
from collections import defaultdict
from collections.abc import Collection
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

# The gap to a wild value is this many times the range of the values on its near side. A code needs a smaller one.
_GAP, _CODE_GAP = 20, 3
_MOST_SHARE, _LEAST_ROWS, _LEAST_DISTINCT = 0.05, 20, 5
_REPEATED, _MANY_DISTINCT, _MOST_CODES = 3, 10, 4
# Nines, the surveys' neighbours of them, and the largest integers of 16 and 32 bits.
_CODE = re.compile(r"-?(9{2,}(\.9+)?|9+[678]|8{3,}|7{3,}|9\.9+|3276[78]|65535|214748364[78])|-[19]")
# Far values tell a class if they are this many times as common in it as elsewhere, and so rarely by chance.
_ENRICHED, _CHANCE = 3, 0.02


class FarValues(NamedTuple):
    cells: NDArray[np.intp]
    """(count, 2): the row and the column of each cell that training takes as missing."""
    codes: dict[float, list[int]]
    """Each code for a gap, with the columns in which it is one."""
    fences: NDArray[np.float64]
    """(2, columns): the least and the greatest ordinary value, on each side that has wild ones."""
    bounds: dict[int, list[float]]
    """For each column that has wild values, the bounds beyond which a later value is one."""


def find_far_values(
    numbers: NDArray[np.float64], y: NDArray[Any] | None, trusted: Collection[int], values: Collection[float]
) -> FarValues:
    """``trusted`` columns are taken as they are, and ``values`` are never codes."""
    fences, bounds = np.tile([[-np.inf], [np.inf]], numbers.shape[1]), {}
    own, ranges = defaultdict[float, list[int]](list), dict[int, tuple[float, float]]()
    for column, cells in enumerate(numbers.T):
        if column in trusted or not len(ordered := np.sort(cells[~np.isnan(cells)])):
            continue
        for code in _codes(ordered):
            if code not in values and not _tells_a_class(cells == code, y):
                own[code].append(column)
                ordered = ordered[ordered != code]
        for side, sign in enumerate((-1, 1)):
            fence = _last_ordinary(sign * ordered[::sign])
            if fence < np.inf and not _tells_a_class(np.isin(cells, ordered[sign * ordered > fence]), y):
                fences[side, column] = sign * fence
        wild = (ordered < fences[0, column]) | (ordered > fences[1, column])
        low, high = ranges[column] = ordered[~wild][[0, -1]].tolist()
        if wild.any():
            bounds[column] = [low - _GAP / 2 * (high - low), high + _GAP / 2 * (high - low)]
            for code, count in zip(*np.unique(ordered[wild], return_counts=True), strict=True):
                if count >= _REPEATED and code not in values:
                    own[float(code)].append(column)
    codes = {code: sorted({*columns, *_also_in(code, ranges)}) for code, columns in sorted(own.items())}
    far = (numbers < fences[0]) | (numbers > fences[1])
    for code, columns in codes.items():
        far[:, columns] |= numbers[:, columns] == code
    return FarValues(np.argwhere(far), codes, fences, bounds)


def looks_like_code(value: float) -> bool:
    """In float32 the code −99.9 is −99.900002."""
    return _CODE.fullmatch(f"{value:.{12 if value % 1 == 0 else 7}g}") is not None


def _codes(ordered: NDArray[np.float64]) -> list[float]:
    """The outermost of rising values, if they stand for gaps. They may be most of the column."""
    distinct, counts = np.unique(ordered, return_counts=True)
    ends = []
    for way in (range(len(distinct)), range(len(distinct) - 1, -1, -1)):
        # A value that has not the look of a code can be one only at the very end.
        ends.append(next((n for n, at in enumerate(way[:_MOST_CODES]) if not looks_like_code(distinct[at])), 1) or 1)
    found = []
    for at in {*range(ends[0]), *range(max(0, len(distinct) - ends[1]), len(distinct))}:
        code, is_low = float(distinct[at]), at < ends[0]
        other = ends[is_low] * looks_like_code(distinct[-1 if is_low else 0])
        rest = slice(ends[0], len(distinct) - other) if is_low else slice(other, max(0, len(distinct) - ends[1]))
        if len(others := distinct[rest]) > 1 and counts[rest].sum() >= _LEAST_DISTINCT:
            gap = max(others[0] - code, code - others[-1]) / (others[-1] - others[0])
            if _is_code(code, gap, counts[at] >= _REPEATED, others):
                found.append(code)
    return found


def _is_code(value: float, gap: float, is_repeated: bool, others: NDArray[np.float64]) -> bool:
    """``gap`` is its distance from the other distinct values, over their range."""
    is_spike = is_repeated and len(others) >= _MANY_DISTINCT
    if not looks_like_code(value):
        # A spike at zero is a value like any other.
        return bool(is_spike and value and gap > _GAP)
    if value == -1:
        return bool(is_spike and others[0] > 0)
    if value < 0 <= others[0]:
        return is_repeated or value <= -99
    return (abs(value) > 10 or is_repeated) and (gap > _CODE_GAP or (is_spike and gap > 1))


def _also_in(code: float, ranges: dict[int, tuple[float, float]]) -> list[int]:
    """A table has one convention, so a code is also one in each column that has nothing like it."""
    if not looks_like_code(code) or abs(code) < 99:
        return []
    return [c for c, (low, high) in ranges.items() if max(low - code, code - high) > high - low or code < 0 <= low]


def _last_ordinary(values: NDArray[Any]) -> float:
    """Of rising values. Infinity if none is wild."""
    tail = max(1, int(_MOST_SHARE * len(values)))
    if len(values) < _LEAST_ROWS:
        return np.inf
    top = values[-tail - 1 :]
    jumps = np.flatnonzero(np.diff(top) / _GAP > top[:-1] - values[tail])
    return top[jumps[0]] if len(jumps) and len(np.unique(values[tail:-tail])) >= _LEAST_DISTINCT else np.inf


def _tells_a_class(far: NDArray[np.bool_], y: NDArray[Any] | None) -> bool:
    """By Fisher's exact test, for each class against the others."""
    if y is None:
        return False
    from scipy.stats import hypergeom  # it is slow to import, and most tables have no far value

    far, y = far[y >= 0], y[y >= 0]
    sizes, counts, total = np.bincount(y), np.bincount(y, far), int(far.sum())
    enriched = (counts > 1) & (counts * (len(y) - sizes) >= _ENRICHED * (total - counts) * sizes)
    chances = hypergeom.sf(counts[enriched] - 1, len(y), sizes[enriched], total)
    return bool(chances.min(initial=math.inf) * len(sizes) <= _CHANCE)
