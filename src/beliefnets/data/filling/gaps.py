"""Where a table's gaps are, and the values that fill them, as the table would hold them."""

__all__ = ["Fills", "Gaps", "spelt"]

import datetime
from collections import defaultdict
from typing import Any

import numpy as np
from numpy.typing import NDArray

from beliefnets.data.labels import find_indices
from beliefnets.data.matching import Batch
from beliefnets.data.schema import Schema
from beliefnets.data.tables.cells import cell_text
from beliefnets.data.tables.dates import times_of

Fills = dict[int, dict[int, Any]]
"""By row, as the user's editor numbers them, and by column: a number, a truth, a time or a text."""

_TRUTHS = {"False": False, "True": True}


class Gaps:
    """Keeps the rows that have a gap, and learns how the table writes the columns' other cells."""

    def __init__(self, schema: Schema) -> None:
        self._schema, self._parts, self._rows = schema, list[NDArray[Any]](), list[int]()
        self._names, self._columns = [*schema.columns, *schema.categories], list[int]()
        self._cells: dict[int, dict[str, Any]] = defaultdict(dict)
        """For a column of categories or truths, a cell that holds each value."""
        self._timed: set[int] = set()
        self.mark: str | None = None
        """The table's decimal mark, if its numbers show one."""

    @property
    def x(self) -> NDArray[Any]:
        return np.concatenate(self._parts)

    def add(self, batch: Batch) -> None:
        assert batch.source is not None
        block, self._columns, self.mark = batch.source
        gappy = np.flatnonzero(np.isnan(batch.x).any(1))
        self._parts.append(batch.x[gappy])
        self._rows += [block.rows[row] for row in gappy.tolist()]
        for column, name in self._named():
            cells = block.columns[column]
            if name in self._schema.dates and any(":" in cell_text(cell) for cell in cells):
                self._timed.add(column)
            if name in self._schema.categories or not isinstance(cells, np.ndarray):
                known = self._schema.categories.get(name) or [*_TRUTHS]
                own = {cell_text(cell): cell for cell in dict.fromkeys(cells)}
                # Among numbers, a 1 is no truth.
                texts = [text for text in own if name in self._schema.categories or text.title() in _TRUTHS]
                for text, index in zip(texts, find_indices(texts, known), strict=True):
                    if index >= 0:
                        self._cells[column].setdefault(known[index], text if isinstance(own[text], str) else own[text])

    def fills(self, filled: NDArray[Any]) -> Fills:
        """From ``x`` with its gaps filled in."""
        fills, gaps, first = defaultdict[int, dict[int, Any]](dict), np.isnan(self.x) & ~np.isnan(filled), 0
        for column, name in self._named():
            known, rows = self._schema.categories.get(name), np.flatnonzero(gaps[:, first])
            values = self._values(column, name, filled[rows, first : (first := first + len(known or [name]))])
            for row, value in zip(rows.tolist(), values, strict=True):
                fills[self._rows[row]][column] = value
        return dict(fills)

    def _named(self) -> list[tuple[int, str]]:
        names = self._names if len(self._names) == len(self._columns) else [""] * len(self._columns)
        return list(zip(self._columns, names, strict=True))

    def _values(self, column: int, name: str, part: NDArray[Any]) -> list[Any]:
        own = self._cells[column]
        if known := self._schema.categories.get(name):
            usual = _TRUTHS if known == [*_TRUTHS] else {}
            return [own.get(text, usual.get(text, text)) for text in np.array(known, object)[part.argmax(1)]]
        if name in self._schema.dates:
            times = times_of(part[:, 0] if column in self._timed else part[:, 0].round())
            return (times if column in self._timed else times.astype("datetime64[D]")).tolist()
        if own:
            return [own.get(str(truth), truth) for truth in (part[:, 0] > 0.5).tolist()]
        return part[:, 0].tolist()


def spelt(value: Any, mark: str) -> str:
    if isinstance(value, float):
        return repr(value + 0.0).removesuffix(".0").replace(".", mark)
    return value.isoformat() if isinstance(value, datetime.date) else str(value)
