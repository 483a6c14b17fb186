"""What a model's page is made of. All text is plain, and the template escapes it."""

__all__ = ["Chart", "Line", "Section", "Table", "number", "percent"]

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

_MOST_POINTS = 600


class Line(NamedTuple):
    name: str
    x: NDArray[Any]
    y: NDArray[Any]
    style: str = "line"
    """Or "dots", "both", or "guide" for a dashed line to compare with."""


@dataclass
class Chart:
    title: str
    explanation: str
    across: str
    up: str
    lines: Sequence[Line]
    are_shares: bool = True
    """Whether both axes run from 0 to 100%."""

    def ticks(self, axis: int) -> list[tuple[float, str]]:
        """Each one's place from 0 to 1, and its text. The first and the last are the axis's ends."""
        values = self._tick_values(axis)
        texts = [f"{value:.0%}" if self.are_shares else f"{value:,.7g}" for value in values]
        return [*zip(np.linspace(0, 1, len(values)).tolist(), texts, strict=True)]

    def points(self, line: Line) -> list[tuple[float, float]]:
        """Places from 0 to 1, of evenly spaced points if there are many."""
        kept = np.linspace(0, len(line.x) - 1, min(len(line.x), _MOST_POINTS)).round().astype(int)
        x, y = (np.interp(own[kept], self._tick_values(axis)[[0, -1]], (0, 1)) for axis, own in enumerate(line[1:3]))
        return [*zip(x.round(4).tolist(), y.round(4).tolist(), strict=True)]

    def _tick_values(self, axis: int) -> NDArray[Any]:
        if self.are_shares:
            return np.linspace(0, 1, 5)
        from matplotlib.ticker import MaxNLocator  # it is slow to import

        values = np.concatenate([(line.x, line.y)[axis] for line in self.lines])
        return np.asarray(MaxNLocator(4).tick_values(values.min(), values.max()))


@dataclass
class Table:
    headings: Sequence[str]
    rows: Sequence[Sequence[str]]
    words: int = 1
    """How many columns, from the left, hold words and not figures."""
    shades: Sequence[Sequence[float]] = ()
    """For each cell after those, how dark it is, from 0 to 1."""
    bars: Sequence[float] = ()
    """For each row, the length of a bar, from 0 to 1."""
    fold: str = ""
    """If given, the table is folded away under these words."""


@dataclass
class Section:
    title: str
    paragraphs: Sequence[str]
    tables: Sequence[Table] = field(default_factory=list)
    charts: Sequence[Chart] = field(default_factory=list)


def percent(part: float, whole: float = 1) -> str:
    return f"{part / whole:.1%}" if whole else "–"


def number(value: float) -> str:
    """To three digits, and without an exponent unless it is very large or very small."""
    if not 1e-4 <= abs(value) < 1e12:
        return f"{value:.3g}"
    return f"{value:,.{max(0, 2 - math.floor(math.log10(abs(value))))}f}"
