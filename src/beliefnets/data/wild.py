"""Finding wild cells: the few values that lie so far from all others in their column that they would rule a fit."""

__all__ = ["find_fences"]

from collections.abc import Callable, Collection
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from beliefnets.errors import warn

# The gap to a wild value is this many times the range of the values on its near side.
_GAP = 20
_MOST_SHARE, _LEAST_ROWS, _LEAST_DISTINCT, _SHOWN = 0.05, 20, 5, 5


def find_fences(
    numbers: NDArray[Any],
    y: NDArray[Any] | None,
    place: Callable[[int, int], str],
    remedy: str,
    trusted: Collection[int] = (),
) -> Tensor | None:
    """The least and the greatest ordinary value of each column, (2, columns), if any cell is wild. It warns of those.

    ``place`` names a row and a column.
    """
    fences = np.tile([[-np.inf], [np.inf]], numbers.shape[1])
    for column, cells in enumerate(numbers.T if len(numbers) >= _LEAST_ROWS else ()):
        values = np.sort(cells[~np.isnan(cells)])
        for side, sign in enumerate((-1, 1) if column not in trusted else ()):
            fence = _last_ordinary(sign * values[::sign])
            if fence < np.inf and not _marks_a_class(sign * cells > fence, y):
                fences[side, column] = sign * fence
    if not len(wild := np.argwhere((numbers < fences[0]) | (numbers > fences[1]))):
        return None
    shown = "; ".join(f"{place(row, column)} ({numbers[row, column]:g})" for row, column in wild[:_SHOWN])
    more = f"; and {len(wild) - _SHOWN:,} more" if len(wild) > _SHOWN else ""
    warn(
        f"Training takes {len(wild):,} wild value(s) as missing, since they lie far from all others: "
        f"{shown}{more}. {remedy}"
    )
    return torch.from_numpy(fences)


def _last_ordinary(values: NDArray[Any]) -> float:
    """Of rising values. Infinity if none is wild."""
    tail = max(1, int(_MOST_SHARE * len(values)))
    if len(values) < _LEAST_ROWS:
        return np.inf
    top = values[-tail - 1 :]
    jumps = np.flatnonzero(np.diff(top) / _GAP > top[:-1] - values[tail])
    return top[jumps[0]] if len(jumps) and len(np.unique(values[tail:-tail])) >= _LEAST_DISTINCT else np.inf


def _marks_a_class(far: NDArray[np.bool_], y: NDArray[Any] | None) -> bool:
    """Huge values may be just what a rare class is known by."""
    if y is None:
        return False
    counts = np.bincount(y, far)
    return bool(((counts > 1) & (2 * counts >= np.bincount(y))).any())
