"""From cells to numbers and to text."""

__all__ = ["NumberReader", "cell_text", "is_missing", "looks_numeric", "numbers_among", "read_categories", "read_texts"]

import datetime
import math
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from decimal import Decimal
from typing import Any

import numpy as np
from numpy.typing import NDArray

from beliefnets.data.tables.base import Block, Cells, Table, listing
from beliefnets.data.tables.dates import days_of
from beliefnets.errors import BeliefnetsError
from beliefnets.settings.files import MISSING_CATEGORIES

_MARKS = {"point": ".", "comma": ","}
# Among categories, these others are as likely to be a value.
_MISSING = {"", *MISSING_CATEGORIES, "nat", "none", "-", "--", "–", "—", "."}
_AS_NAN = {spelling: "nan" for text in _MISSING for spelling in (text, text.upper())}
_TRUTHS = {"true": 1.0, "false": 0.0}
_TYPOGRAPHY = str.maketrans("\u2212\u2013\u00a0\u202f\u2009\u2019－＋．，", "--   '-+.,")
_ENOUGH_EVIDENCE = 200
# A number is like those of its column if it is within this factor of their sizes. Its two readings differ by 1,000.
_ALIKE = 10
_USUAL_MARKS = {";": ",", ",": "."}


def _pattern(mark: str, other: str) -> re.Pattern[str]:
    """A number with that decimal mark. Its digits may be grouped in thousands, or in the Indian way."""
    grouped = rf"[1-9]\d{{0,2}}(?P<gap>[{other} '])(?:\d{{3}}(?P=gap))*\d{{3}}|[1-9]\d?(?:,\d\d)+,\d{{3}}(?!,)"
    return re.compile(rf"[+-]?(?:(?:\d+|{grouped})(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE][+-]?\d+)?")


_PATTERNS = {".": _pattern(".", ","), ",": _pattern(",", ".")}


def _parse(text: str, mark: str) -> float | None:
    text = text.strip().translate(_TYPOGRAPHY)
    if not _PATTERNS[mark].fullmatch(text):
        return _TRUTHS.get(text.lower())
    with suppress(ValueError):
        return float(re.sub(rf"[^\deE+{mark}-]", "", text).replace(",", "."))
    return None


def looks_numeric(cell: Any) -> bool:
    if isinstance(cell, str):
        return any(_parse(cell, mark) is not None for mark in _PATTERNS)
    return isinstance(cell, int | float | Decimal | np.integer | np.floating | np.bool_)


def numbers_among(texts: Iterable[str]) -> list[float]:
    return [value for text in texts if text.lower() not in _TRUTHS and (value := _parse(text, ".")) is not None]


def is_missing(cell: Any) -> bool:
    """For a cell that should hold a number. As a label, NA is a class like any other."""
    return cell_text(cell).lower() in _MISSING


def cell_text(cell: Any) -> str:
    """A cell as the user sees it, without surrounding spaces. An empty cell or a NaN is ""."""
    if isinstance(cell, str):
        # Text that looks the same is the same: macOS writes é as two characters, and web pages have no-break spaces.
        return cell.strip() if cell.isascii() else unicodedata.normalize("NFC", cell).replace("\u00a0", " ").strip()
    if cell is None or (isinstance(cell, float | np.floating) and math.isnan(cell)):
        return ""
    if isinstance(cell, bytes):
        return cell.decode(errors="backslashreplace").strip()
    return str(cell).removesuffix(" 00:00:00") if isinstance(cell, datetime.datetime) else str(cell)


def read_texts(table: Table, block: Block, column: int, *, required: bool = True) -> list[str]:
    cells = block.columns[column]
    texts = list(map(cell_text, cells))
    if table.untyped and isinstance(cells, np.ndarray):
        texts = [text.removesuffix(".0") for text in texts]
    if required and "" in texts:
        place = table.place(block.rows[texts.index("")], column)
        raise BeliefnetsError(f"{place}: the value is missing. Fill it in, or remove the row.")
    return texts


def read_categories(
    table: Table, block: Block, column: int, known: Collection[str], gap_texts: Collection[str]
) -> list[str]:
    """A missing value is "". No ``known`` category is taken for one, unless the user has said that it is.

    Where the format has a gap of its own, only the ``gap_texts`` that training met are gaps too.
    """
    usual = {*(gap_texts if table.has_nulls else MISSING_CATEGORIES)} - {value.casefold() for value in known}
    gaps = usual | {text.casefold() for text in table.form.missing}
    return ["" if text.casefold() in gaps else text for text in read_texts(table, block, column, required=False)]


class NumberReader:
    """Reads one table's numeric columns. The first block that shows the decimal mark settles it for all.

    In a ``lenient`` column a word is not refused. It is read as missing, and noted in ``words`` by column and row.
    For a trained model, ``trained_mark`` is the training file's, and ``magnitudes`` are the sizes of its values.
    """

    def __init__(
        self,
        table: Table,
        columns: Sequence[int],
        *,
        dates: Collection[int] = (),
        lenient: Collection[int] = (),
        trained_mark: str | None = None,
        magnitudes: Mapping[int, Sequence[float]] | None = None,
    ) -> None:
        self._table, self._columns, self._dates, self._lenient = table, columns, set(dates), set(lenient)
        self._missing = _MISSING | {text.strip().lower() for text in table.form.missing}
        self._sentinels, self._trained_mark = numbers_among(table.form.missing), trained_mark
        self._magnitudes = magnitudes or {}
        self.words: dict[int, dict[int, str]] = defaultdict(dict)
        self.gaps: set[str] = set()
        """The spellings of a missing value that have been met, in lower case."""
        self.mark = _MARKS.get(table.form.decimal or "")

    def __call__(self, block: Block) -> NDArray[np.float64]:
        """(rows, columns): finite, or NaN where the value is missing."""
        self.mark = self.mark or self._find_mark(block)
        x = self._numbers(block)
        for place in np.flatnonzero(~np.isfinite(x).all(0)).tolist():
            self._check_gaps(block, self._columns[place], x[:, place])
        for sentinel in self._sentinels:
            x[x == sentinel] = np.nan
        return x

    def also(self, block: Block, column: int) -> NDArray[np.float64]:
        """One more lenient column, read with the same mark."""
        self._columns, self._lenient = [column], {column}
        return self(block)[:, 0]

    def _check_gaps(self, block: Block, column: int, values: NDArray[np.float64]) -> None:
        cells = block.columns[column]
        if isinstance(cells, np.ndarray) and cells.dtype.kind == "f" and not np.isinf(values).any():
            self.gaps.add("")
            return
        for row in np.flatnonzero(~np.isfinite(values)).tolist():
            if (text := cell_text(cell := cells[row])).lower() in self._missing:
                self.gaps.add(text.lower())
            elif column not in self._lenient or looks_numeric(cell) or np.isinf(values[row]):
                raise self._refusal(cell, self._table.place(block.rows[row], column), column in self._dates)
            else:
                self.words[column][block.rows[row]] = text
            values[row] = np.nan

    def _numbers(self, block: Block) -> NDArray[np.float64]:
        if block.matrix is not None and not self._dates and max(self._columns, default=0) < block.matrix.shape[1]:
            is_whole = list(self._columns) == [*range(block.matrix.shape[1])]
            return (block.matrix if is_whole else block.matrix.take(self._columns, 1)).astype(np.float64, order="C")
        # By column, since a column of a wide block in the other order would touch a line of the cache for each cell.
        x = np.empty((len(block.rows), len(self._columns)), order="F")
        for place, column in enumerate(self._columns):
            cells = block.columns[column]
            x[:, place] = [*map(days_of, cells)] if column in self._dates else self._convert(cells)
        return np.ascontiguousarray(x)

    def _convert(self, cells: Cells) -> Cells:
        """NaN stands for whatever is not a number."""
        if isinstance(cells, np.ndarray) and cells.dtype.kind in "biuf":
            return cells
        mark = self.mark or "."
        with suppress(TypeError, ValueError):
            joined = "\0".join(cells)
            # Python would read 1_000, which in a table is more likely a code than a number.
            if "_" not in joined and (mark == "." or "." not in joined):
                plain = cells if mark == "." else joined.replace(",", ".").split("\0")
                return np.fromiter(map(float, map(_AS_NAN.get, plain, plain)), np.float64, len(cells))
        values = (_parse(c, mark) if isinstance(c, str) else float(c) if looks_numeric(c) else None for c in cells)
        return [math.nan if value is None else value for value in values]

    def _find_mark(self, block: Block) -> str | None:
        """1,5 and 1.234,5 show the mark. 1,234 does not, since it is a number under either."""
        evidence: Counter[str] = Counter()
        ambiguous: dict[tuple[int, str], int] = {}
        for row, column, cell in self._marked_cells(block):
            fitting = [mark for mark in _PATTERNS if _parse(cell, mark) is not None]
            if len(fitting) == 1:
                evidence[fitting[0]] += 1
            elif fitting:
                ambiguous.setdefault((column, "," if "," in cell else "."), row)
            if evidence.total() >= _ENOUGH_EVIDENCE:
                break
        shown = max(".,", key=evidence.__getitem__) if evidence else None
        mark = shown or self._trained_mark or ("." if ambiguous else None)
        for (column, own), row in ambiguous.items() if not shown or shown != (self._trained_mark or shown) else ():
            cell, option = block.columns[column][row].strip(), self._table.form.option
            fits, other_fits = (self._fits(cell, way, column) for way in ((".", ",") if mark == "." else (",", ".")))
            if self._trained_mark is None:
                is_open = own == "," or self._point_may_group(block.columns[column])
            else:
                is_open = not shown and other_fits and _USUAL_MARKS.get(self._table.delimiter or "", mark) != mark
            if is_open or (other_fits and not fits):
                raise BeliefnetsError(
                    f"{self._table.place(block.rows[row], column)}: {cell!r} may be {_parse(cell, '.'):g} or "
                    f"{_parse(cell, ','):g}, and no other number settles the decimal mark. Give "
                    f"{option('decimal', 'point')} or {option('decimal', 'comma')}."
                )
        return mark if shown or ambiguous else None

    def _fits(self, cell: str, mark: str, column: int) -> bool:
        """Whether the number, read with that mark, is of a size that the column had in training."""
        least, greatest = self._magnitudes.get(column, (0, math.inf))
        return least / _ALIKE <= abs(_parse(cell, mark) or 0) <= greatest * _ALIKE

    def _marked_cells(self, block: Block) -> Iterator[tuple[int, int, str]]:
        """Row by row, so that no one column outvotes the others."""
        columns = [c for c in self._columns if not (isinstance(block.columns[c], np.ndarray) or c in self._dates)]
        for row, cells in enumerate(zip(*(block.columns[column] for column in columns), strict=True)):
            for column, cell in zip(columns, cells, strict=True):
                if isinstance(cell, str) and ("." in cell or "," in cell):
                    yield row, column, cell

    def _point_may_group(self, cells: Cells) -> bool:
        """Semicolons come from the locales that write 1.234 for a thousand. With tabs, 850 beside it suggests one."""
        if self._table.delimiter in (None, ","):
            return False
        return self._table.delimiter == ";" or any(cell.strip().isdigit() for cell in cells)

    def _refusal(self, cell: Any, place: str, is_date: bool) -> BeliefnetsError:
        text = cell_text(cell)
        if is_date:
            return BeliefnetsError(f"{place}: {listing([text])} does not fit. Write all its dates as in 2024-12-31.")
        for name, mark in _MARKS.items():
            if self.mark not in (None, mark) and math.isfinite(_parse(text, mark) or math.nan):
                return BeliefnetsError(
                    f"{place}: {text!r} has a decimal {name}, unlike the table's other numbers. Correct it, or if it "
                    f"is right give {self._table.form.option('decimal', name)}."
                )
        kind = "a finite number" if looks_numeric(cell) or "inf" in text.lower() else "a number"
        return BeliefnetsError(f"{place}: {listing([text])} is not {kind}. Correct it, or remove the row.")
