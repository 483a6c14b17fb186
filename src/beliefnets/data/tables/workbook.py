"""Excel workbooks. A formula counts as the value that was saved with it."""

__all__ = ["open_workbook"]

import itertools
import warnings
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import IO, Any
from xml.etree import ElementTree
from xml.parsers import expat

from openpyxl.reader.excel import ExcelReader
from openpyxl.utils.cell import coordinate_to_tuple, range_boundaries

from beliefnets.data.tables.base import Block, Form, Table, listing, refusing_damage
from beliefnets.data.tables.cells import cell_text
from beliefnets.data.tables.grid import HEAD_ROWS, Merged, Record, count_matches, grid_table
from beliefnets.data.tables.names import name_key
from beliefnets.errors import BeliefnetsError
from beliefnets.settings import limits

_KIND = "an xlsx workbook"


class _Error(str):
    """A cell that holds an error such as #REF!, and no text."""


class _Unsaved(str):
    """A formula that was saved without its value."""


_UNSAVED = _Unsaved("a formula without a value")


@contextmanager
def open_workbook(path: Path, form: Form, expected: Sequence[str]) -> Iterator[Table]:
    # Opened here, since openpyxl would go by the file's ending.
    with path.open("rb") as file:
        # Its warnings are about styles and extensions, which do not touch the values.
        warnings.filterwarnings("ignore", module="openpyxl")
        with refusing_damage(path, _KIND):
            reader = ExcelReader(file, read_only=True, data_only=True, keep_links=False)
            reader.read()
        with closing(reader.wb) as book:
            sheet = _choose_sheet(book.worksheets, path, form, expected)
            with refusing_damage(path, _KIND):
                part = next(link.target for entry, link in reader.parser.find_sheets() if entry.name == sheet.title)
                options = ElementTree.fromstring(reader.archive.read(reader.parser.workbook_part_name))
                stale = any(each.get("fullCalcOnLoad") in ("1", "true") for each in options.iterfind("{*}calcPr"))
                with reader.archive.open(part) as content:
                    layout = _Layout(content, stale=stale)
            records = _merged_down(_records(sheet, path, layout.unsaved), layout.merged)
            table = grid_table(f"{path}, sheet {sheet.title!r}", records, form, expected)
            table.format, table.sheet = "workbook", part
            yield _refusing_unknowns(table)


class _Layout:
    """What openpyxl does not tell of a sheet that it streams: the merged ranges, and the formulas that lack a value.

    XlsxWriter saves 0 for every formula, and marks the workbook as ``stale``, to be calculated when it is opened.
    """

    def __init__(self, content: IO[bytes], *, stale: bool) -> None:
        self.merged: list[Merged] = []
        self.unsaved: dict[int, list[int]] = defaultdict(list)
        """The columns, counted from 0, for each row's number."""
        self._zeros: dict[int, list[int]] = defaultdict(list)
        self._calculated: set[int] = set()
        self._row = self._column = 0
        self._cell: dict[str, str] = {}
        self._formula: dict[str, str] | None = None
        self._value: str | None = None
        self._parser = expat.ParserCreate(namespace_separator=" ")
        self._parser.StartElementHandler = self._start
        self._parser.ParseFile(content)
        for column in self._zeros.keys() - self._calculated if stale else ():
            for row in self._zeros[column]:
                self.unsaved[row].append(column)

    def _start(self, tag: str, attributes: dict[str, str]) -> None:
        match tag.rpartition(" ")[2]:
            case "row":
                self._row, self._column = int(float(attributes.get("r", self._row + 1))), 0
            case "c":
                self._column = coordinate_to_tuple(attributes["r"])[1] if "r" in attributes else self._column + 1
                self._cell = attributes
            # Rules of formatting, after the cells, have formulas too.
            case "f" if "/office/excel/" not in tag:
                self._formula, self._value, self._parser.EndElementHandler = attributes, None, self._end
            case "v" | "is" if self._formula is not None:
                self._value, self._parser.CharacterDataHandler = "", self._text
            case "mergeCell":
                left, top, right, bottom = range_boundaries(attributes["ref"])
                self.merged.append(Merged(range(top, bottom + 1), range(left - 1, right)))

    def _text(self, text: str) -> None:
        self._value = f"{self._value}{text.strip()}"

    def _end(self, tag: str) -> None:
        """Is called only from a formula to the end of its cell."""
        if not tag.endswith(" c"):
            return
        if self._value is None or not (self._value or self._cell.get("t") in ("str", "inlineStr")):
            formula = self._formula or {}
            # An array's formula stands in its first cell only.
            last = range_boundaries(formula["ref"])[2] if formula.get("t") == "array" else self._column
            self.unsaved[self._row] += range(self._column - 1, last)
        elif self._value == "0":
            self._zeros[self._column - 1].append(self._row)
        else:
            self._calculated.add(self._column - 1)
        self._formula = self._parser.EndElementHandler = self._parser.CharacterDataHandler = None


def _choose_sheet(sheets: list[Any], path: Path, form: Form, expected: Sequence[str]) -> Any:
    """The one that is named, the only one in use, or the only one with all the expected columns."""
    if form.sheet is not None:
        for sheet in sheets:
            if name_key(sheet.title) == name_key(form.sheet):
                return sheet
        raise BeliefnetsError(f"{path} has no sheet {form.sheet!r}. Choose one of {listing(s.title for s in sheets)}.")
    visible = [sheet for sheet in sheets if sheet.sheet_state == "visible"]
    if len(visible) == 1:
        return visible[0]
    heads = {sheet: list(itertools.islice(_records(sheet, path, {}), HEAD_ROWS)) for sheet in visible}
    used = [sheet for sheet, head in heads.items() if head]
    if not used:
        raise BeliefnetsError(f"{path} is empty. Give a table with one row for each sample.")
    keys = set(map(name_key, expected))
    matches = {s: max(count_matches(r.cells, keys) * (len(r.filled()) > 1) for r in heads[s]) for s in used}
    # A column that only some sheets have, such as the label, must not pick one of two sheets of data.
    fitting = [sheet for sheet in used if 2 * matches[sheet] >= max(matches.values())]
    if len(fitting) > 1:
        raise BeliefnetsError(
            f"{path} has several sheets that may hold the data: {listing(sheet.title for sheet in fitting)}. "
            f"Choose one with {form.option('sheet', 'NAME')}."
        )
    return fitting[0]


def _records(sheet: Any, path: Path, unsaved: dict[int, list[int]]) -> Iterator[Record]:
    with refusing_damage(path, _KIND):
        # Some programs record a wrong size for the sheet, and the rows beyond it would be lost.
        sheet.reset_dimensions()
        for number, row in enumerate(sheet.iter_rows(), 1):
            if number > limits.SHEET_ROWS:
                raise BeliefnetsError(
                    f"{path}, sheet {sheet.title!r} has a cell below row {limits.SHEET_ROWS:,}, which is Excel's last. "
                    "Save the table as CSV or Parquet."
                )
            cells = ["" if c.value is None else _Error(c.value) if c.data_type == "e" else c.value for c in row]
            for column in unsaved.get(number, ()):
                cells += [""] * (column + 1 - len(cells))
                cells[column] = _UNSAVED
            if any(map(cell_text, cells)):
                yield Record(number, cells)


def _merged_down(records: Iterable[Record], ranges: list[Merged]) -> Iterator[Record]:
    """Each range's value in its first column, in all its rows. What its other cells hide is dropped."""
    waiting, current = sorted(ranges, key=lambda merged: -merged.rows.start), dict[Merged, Any]()
    for number, cells, _ in records:
        while waiting and (merged := waiting[-1]).rows.start <= number:
            is_here = merged.rows.start == number and merged.columns.start < len(cells)
            current[waiting.pop()] = cells[merged.columns.start] if is_here else ""
        current = {merged: value for merged, value in current.items() if number in merged.rows}
        for (_, columns), value in current.items():
            cells += [""] * (columns.start + 1 - len(cells))
            cells[columns.start : columns.stop] = [value] + [""] * len(cells[columns.start + 1 : columns.stop])
        if not current or any(map(cell_text, cells)):
            yield Record(number, cells, [merged for merged, value in current.items() if cell_text(value)])


def _refusing_unknowns(table: Table) -> Table:
    """Errors and formulas without a value stop the reading only in the columns that are read."""
    read_all = table.read
    remedy = "Open the workbook in Excel or LibreOffice and save it, so that its formulas are calculated."

    def known(cell: Any, row: int, column: int) -> Any:
        if cell is _UNSAVED:
            raise BeliefnetsError(f"{table.place(row, column)} is a formula that was saved without its value. {remedy}")
        if not isinstance(cell, _Error):
            return cell
        if cell.casefold() in {"#n/a", *(text.casefold() for text in table.form.missing)}:
            return ""
        raise BeliefnetsError(
            f"{table.place(row, column)} holds the error {cell}. Correct its formula, or clear the cell to leave a gap."
        )

    def read(columns: Sequence[int]) -> Iterator[Block]:
        for column in columns:
            if table.names[column] == _UNSAVED:
                raise BeliefnetsError(
                    f"{table.source}: the heading of column {column + 1} is a formula that was saved without its "
                    f"value. {remedy}"
                )
        for block in read_all(range(len(table.names))):
            if all({_Error, _Unsaved}.isdisjoint(map(type, cells)) for cells in block.columns.values()):
                yield Block({column: block.columns[column] for column in columns}, block.rows)
                continue
            # Formulas are often copied down past the last sample.
            kept = [
                place
                for place, cells in enumerate(zip(*block.columns.values(), strict=True))
                if any(cell_text(cell) for cell in cells if not isinstance(cell, _Error | _Unsaved))
                or any(cell_text(cells[column]) for column in columns)
            ]
            if rows := [block.rows[place] for place in kept]:
                yield Block({c: [known(block.columns[c][p], block.rows[p], c) for p in kept] for c in columns}, rows)

    table.read = read
    return table
