"""A text file with some cells replaced. Every other character stays, quotes and line ends included."""

__all__ = ["fill_text"]

import codecs
import re
from collections.abc import Callable, Iterator
from typing import IO, Any

from beliefnets.data.filling.gaps import Fills
from beliefnets.data.tables.base import Table
from beliefnets.errors import BeliefnetsError


def fill_text(table: Table, fills: Fills, spell: Callable[[Any], str], target: IO[bytes]) -> None:
    assert table.text is not None
    assert table.delimiter is not None
    encoder, mark = codecs.getincrementalencoder(table.text.encoding)(), re.escape(table.delimiter)
    # As Python's reader of CSV parts a row: spaces may come before a quote, and text after it.
    field = re.compile(rf'( *)((?:"(?:[^"]|"")*+(?:"|\Z))?[^{mark}\r\n]*)({mark}?)')
    with table.text.open() as lines:
        numbered = enumerate(lines, 1)
        for number, line in numbered:
            if number in fills:
                cells = {column: _quoted(spell(value), table.delimiter) for column, value in fills[number].items()}
                line = _replaced(_whole_row(line, numbered, field), cells, field)
            try:
                target.write(encoder.encode(line))
            except UnicodeEncodeError as error:
                raise BeliefnetsError(
                    f"{table.place(number)}: the value to fill in has the letter {error.object[error.start]!r}, which "
                    f"{table.text.encoding} lacks. Save the table in UTF-8."
                ) from None


def _fields(row: str, field: re.Pattern[str]) -> Iterator[re.Match[str]]:
    for found in field.finditer(row, len(row) - len(row.lstrip("\ufeff"))):
        yield found
        if not found[3]:
            return


def _whole_row(line: str, rest: Iterator[tuple[int, str]], field: re.Pattern[str]) -> str:
    """A quoted cell may hold line breaks."""
    while [*_fields(line, field)][-1].end() == len(line) and (more := next(rest, None)):
        line += more[1]
    return line


def _replaced(row: str, cells: dict[int, str], field: re.Pattern[str]) -> str:
    for column, found in reversed([*enumerate(_fields(row, field))]):
        if column in cells:
            row = row[: found.start(2)] + cells[column] + row[found.end(2) :]
    return row


def _quoted(text: str, delimiter: str) -> str:
    return '"' + text.replace('"', '""') + '"' if set(text) & {delimiter, '"', "\r", "\n"} else text
