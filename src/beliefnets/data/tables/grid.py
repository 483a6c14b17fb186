"""From rows of cells, as text files and worksheets hold them, to a table: where the header is, and what is below."""

__all__ = ["HEAD_ROWS", "Merged", "Record", "count_matches", "grid_table", "usual"]

import dataclasses
import itertools
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from beliefnets.data.tables.base import Block, Form, Table, block_rows, listing, numbered_names
from beliefnets.data.tables.cells import cell_text, is_missing, looks_numeric
from beliefnets.data.tables.names import is_numbered, name_key
from beliefnets.errors import BeliefnetsError, warn
from beliefnets.settings import limits

HEAD_ROWS = 60
"""The header is looked for among this many rows."""
_MOST_HEADER_ROWS = 4
_UNIT = re.compile(r"[-–—]+|\[.*\]|\(\D.*\)")
_TOTAL = re.compile(r"(grand )?totals?:?|sum:?", re.IGNORECASE)


class Merged(NamedTuple):
    """A worksheet's merged range, which has its value in its first cell only."""

    rows: range
    """Counted from 1."""
    columns: range
    """Counted from 0."""


class Record(NamedTuple):
    """A row that is not blank. An empty cell is ""."""

    number: int
    cells: list[Any]
    merged: Sequence[Merged] = ()
    """The ranges that cross the row. Each has its value in its first column here."""

    def filled(self) -> list[Any]:
        return [cell for cell in self.cells if cell_text(cell)]

    def extent(self) -> int:
        """The number of cells up to the last filled one."""
        return next((end for end in range(len(self.cells), 0, -1) if cell_text(self.cells[end - 1])), 0)

    def is_numeric(self) -> bool:
        filled = self.filled()[:200]
        return 2 * sum(map(looks_numeric, filled)) >= len(filled)


def grid_table(
    source: str, records: Iterator[Record], form: Form, expected: Sequence[str], delimiter: str | None = None
) -> Table:
    """``expected`` holds names that the header should have. A delimiter is given for text files."""
    unit = "row" if delimiter is None else "line"
    if form.header:
        records = itertools.dropwhile(lambda record: record.number < (form.header or 0), records)
    head = []
    for record in itertools.islice(records, HEAD_ROWS):
        limits.check_features(record.extent(), f"{source}, {unit} {record.number},")
        head.append(record)
    if form.header and (not head or head[0].number != form.header):
        raise BeliefnetsError(
            f"{source} has nothing on {unit} {form.header}. Correct {form.option('header', form.header)}."
        )
    if not head:
        raise BeliefnetsError(f"{source} is empty. Give a table with one row for each sample.")

    is_data = (form.sample_shape and _lacks_header(head, expected)) or (form.numbers_first and _is_data(head[0]))
    if form.header is None and is_data:
        form = dataclasses.replace(form, header=0)
    if form.header == 0:
        names, headings = numbered_names(usual(record.extent() for record in head)), list[str]()
    else:
        start = 0 if form.header else _find_header(head, expected, source, unit, form)
        first, end = _header_rows(head, start)
        if first:
            warn(
                f"{source}: the header is on {unit} {head[first].number}, so what is above it is not read, from "
                f"{listing([cell_text(head[0].filled()[0])])} on."
            )
        (names, headings), head = _names(head[first:end]), head[end:]
        if _begins_with_units(head):
            warn(f"{source}, {unit} {head.pop(0).number} is taken for the columns' units, and is not read.")
    # Spreadsheets leave empty columns to the left of a table, and between its parts.
    empty = {
        column
        for column in range(len(names))
        if not (headings and headings[column])
        and not any(cell_text(c) for r in head for c in r.cells[column : column + 1])
    }

    def read(columns: Sequence[int]) -> Iterator[Block]:
        rest = _checked(table, itertools.chain(head, records))
        while part := list(itertools.islice(rest, block_rows(len(names)))):
            every = list(zip(*(record.cells for record in part), strict=False))
            yield Block({column: every[column] for column in columns}, [record.number for record in part])

    table = Table(source, names, read, form, unit, form.header != 0, empty, delimiter)
    return table


def usual(values: Iterable[int]) -> int:
    """The commonest value, and the largest of those that tie."""
    counts = Counter(values)
    return max(counts, key=lambda value: (counts[value], value), default=0)


def count_matches(cells: Iterable[Any], keys: set[str]) -> int:
    """How many of the keys these cells name. Numbers count only all together, since a row of data may hold a few."""
    found = keys.intersection(name_key(cell_text(cell)) for cell in cells) if keys else keys
    return len(found) if found == keys and len(keys) > 1 else sum(not looks_numeric(key) for key in found)


def _is_data(record: Record) -> bool:
    """Numbers and gaps alone, unless they just count the columns."""
    cells = [cell_text(cell) for cell in record.filled()]
    counts = any(cells == [str(first + n) for n in range(max(3, len(cells)))] for first in (0, 1))
    return not counts and all(looks_numeric(cell) or is_missing(cell) for cell in cells[:200])


def _lacks_header(head: list[Record], expected: Sequence[str]) -> bool:
    """New data for a model whose training file had no header has none either, unless its first row is unlike data."""
    if not expected or not all(map(is_numbered, expected)) or any(is_numbered(cell_text(c)) for c in head[0].cells):
        return False
    first = [*map(cell_text, head[0].filled())]
    numbers = [any(map(looks_numeric, record.cells)) for record in head]
    whole = head[0].extent() >= usual(record.extent() for record in head) - 1
    return whole and (numbers[0] or not any(numbers)) and first != [str(n) for n in range(max(3, len(first)))]


def _find_header(head: list[Record], expected: Sequence[str], source: str, unit: str, form: Form) -> int:
    keys = set(map(name_key, expected))
    width, extent = usual(len(record.filled()) for record in head), usual(record.extent() for record in head)
    wide = [2 * len(record.filled()) > width for record in head]
    matches = []
    for record, is_wide in zip(head, wide, strict=True):
        matches.append(count_matches(record.cells, keys))
        if is_wide and matches[-1] == len(keys):
            break
    if any(matches):
        start = max(range(len(matches)), key=lambda index: (matches[index], wide[index]))
    else:
        start = next((index for index, record in enumerate(head) if wide[index] and record.extent() >= extent), 0)

    # pandas numbers unnamed columns from 0.
    counting = list(map(cell_text, head[start].filled())) == [str(n) for n in range(max(3, len(head[start].filled())))]
    for index, record in enumerate(head[: start + (not any(matches) and not counting)]):
        if (index == start or len(record.filled()) >= width) and record.is_numeric():
            raise BeliefnetsError(
                f"{source}, {unit} {record.number} looks like data, where a header should be. If the table has no "
                f"header, give {form.option('header', 0)}; its columns are then column_1, column_2 and so on. "
                f"If it has one, give its {unit}: {form.option('header', head[start].number)}, say."
            )
    return start


def _header_rows(head: list[Record], start: int) -> tuple[int, int]:
    """The bounds in ``head`` of a header that merged ranges extend over several rows."""
    first, end = start, start + 1
    while first and _heads(head[first - 1], head[first]):
        first -= 1
    while end < len(head) and _heads(head[end - 1], head[end]):
        end += 1
    return first, end


def _heads(upper: Record, lower: Record) -> bool:
    """Whether a heading reaches into the lower row, or that row holds subheadings of the upper one's wide ranges."""
    if len(upper.filled()) < 2:
        return False
    if any(lower.number in merged.rows and len(merged.rows) <= _MOST_HEADER_ROWS for merged in upper.merged):
        return True
    wide = [lower.cells[merged.columns.start : merged.columns.stop] for merged in upper.merged if merged.columns[1:]]
    below = [cell for cells in wide for cell in cells]
    parted = bool(wide) and all(len(cells) > 1 for cells in wide) and all(map(cell_text, below))
    # A first row of data would have values under the other headings too, or else numbers.
    others = (pair for pair in zip(upper.cells, lower.cells, strict=False) if all(map(cell_text, pair)))
    return parted and len(list(others)) == len(wide) and not any(map(looks_numeric, below))


def _begins_with_units(rows: list[Record]) -> bool:
    """Such as [mm], (kg) or a dash, above numbers. A row of dashes would pass for a sample that is all gaps."""
    if len(rows) < 2 or len(rows[0].filled()) < 2 or not all(_UNIT.fullmatch(cell_text(c)) for c in rows[0].filled()):
        return False
    return any(map(looks_numeric, rows[1].cells))


def _names(header: list[Record]) -> tuple[list[str], list[str]]:
    """Each column's name, and the heading that is its own: the lowest.

    Headings above it are added only to tell columns apart. The columns that share a wide one are numbered.
    """
    width = max(record.extent() for record in header)
    if merged := header[-1].merged:
        width = max(width, min(max(each.columns.stop for each in merged), limits.FEATURES))
    own, above = [""] * width, [list[str]() for _ in range(width)]
    for record in header:
        for column, text in enumerate(map(cell_text, record.cells[:width])):
            own[column] = text or own[column]
        for column, text in enumerate(map(cell_text, _spread(record, width, ()))):
            if text and text not in above[column]:
                above[column].append(text)
    names = [texts[-1] if texts else name for texts, name in zip(above, numbered_names(width), strict=True)]
    counts = Counter(map(name_key, filter(None, own)))
    names = [" ".join(above[c]) if own[c] and counts[name_key(own[c])] > 1 else name for c, name in enumerate(names)]
    for start, *others in (each.columns[: width - each.columns.start] for each in merged):
        for number, column in enumerate(others, 2):
            names[column] = f"{names[start]} {number}"
    return names, own


def _spread(record: Record, width: int, spared: Collection[int]) -> list[Any]:
    """``width`` cells, with each merged range's value in all of its columns but the spared ones."""
    cells = record.cells[:width] + [""] * (width - len(record.cells))
    for merged in record.merged:
        for column in range(merged.columns.start, min(merged.columns.stop, width)):
            if column not in spared:
                cells[column] = cells[merged.columns.start]
    return cells


def _checked(table: Table, records: Iterable[Record]) -> Iterator[Record]:
    """Rows whose cells stand under their headings. A row with a cell too many or too few would be read shifted."""
    width, last = len(table.names), None
    alone = width - len(table.aside) == 1
    for record in records:
        number, cells, merged = record
        if len(cells) < width and table.delimiter is None:
            cells += [""] * (width - len(cells))
        elif len(cells) < width or (len(cells) > width and record.extent() > width):
            remedy = "Remove any note or total from the table"
            if table.delimiter is not None:
                remedy += f", put quotes around cells that hold {table.delimiter!r}, and check that the file is whole"
            count = len(cells) if len(cells) < width else record.extent()
            raise BeliefnetsError(
                f"{table.place(number)} has {count} cell{'s' * (count != 1)}, but the table has {width} "
                f"column{'s' * (width != 1)}. {remedy}."
            )
        for column in table.aside:
            if cell_text(cells[column]):
                raise BeliefnetsError(
                    f"{table.place(number, column)} has a value but no heading. Add one, or clear it."
                )
        if alone and last is not None and number > last + 1:
            raise BeliefnetsError(f"{table.place(last + 1)}: the value is missing. Fill it in, or remove the row.")
        last = number
        # A range that only widens a column must not copy it, the label perhaps, into a column without a heading.
        yield Record(number, _spread(record, width, table.aside)) if merged else record
    # With its gaps filled in, a spreadsheet's line of sums would pass for a sample.
    if (
        last is not None
        and len(filled := record.filled()) < width - len(table.aside)
        and _TOTAL.fullmatch(cell_text(filled[0]))
    ):
        raise BeliefnetsError(f"{table.place(last)} is a total, and not a sample. Remove it from the table.")
