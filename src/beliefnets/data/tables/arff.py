"""Weka's ARFF files, dense or sparse. SciPy's reader refuses text attributes, and does not tell an error's line."""

__all__ = ["arff_table", "is_arff"]

import datetime
import itertools
import math
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any, Literal, NamedTuple

import numpy as np

from beliefnets.data.tables.base import Block, Cells, Form, Table, block_rows, listing
from beliefnets.data.tables.cells import cell_text
from beliefnets.data.tables.names import name_key
from beliefnets.errors import BeliefnetsError
from beliefnets.settings import limits

_QUOTED = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""
# A quote within a word, as in O'Neil, opens nothing.
_OPENED = rf"(?<![^\s,{{])(?:{_QUOTED})"
_BEFORE_COMMENT = re.compile(rf"(?:{_OPENED}|[^%])*+")
_ATTRIBUTE = re.compile(rf"@attribute\s+({_QUOTED}|[^\s{{]+)\s*(.+)", re.IGNORECASE)
_BRACED = re.compile(rf"\{{((?:{_OPENED}|[^}}])*+)\}}")
_WEIGHT = re.compile(r"(?<=[\s,}])\{([^{}]*)\}$")
_UP_TO_COMMA = re.compile(rf"((?:{_OPENED}|[^,])*+)(,|$)")
_WORD = re.compile(rf"{_QUOTED}|[^\s,]+")
_TYPES: dict[str, Literal["number", "text", "date"]] = {
    "numeric": "number",
    "real": "number",
    "integer": "number",
    "string": "text",
    "date": "date",
}
# From the fields of Java's SimpleDateFormat to those of strptime.
_DATE_FIELDS = {
    **{"yyyy": "%Y", "yy": "%y", "MMMM": "%B", "MMM": "%b", "MM": "%m", "M": "%m", "dd": "%d", "d": "%d"},
    **{"HH": "%H", "H": "%H", "hh": "%I", "h": "%I", "mm": "%M", "ss": "%S", "SSS": "%f", "a": "%p"},
    **{"EEEE": "%A", "EEE": "%a", "Z": "%z", "X": "%z", "XXX": "%z"},
}


class _Attribute(NamedTuple):
    name: str
    kind: str
    """``nominal``, or a key of ``_TYPES``."""
    values: list[str]
    """Of a nominal attribute."""
    date_format: str = ""
    """As strptime takes it. Without one, dates are in ISO's spelling."""

    def zero(self) -> str:
        """What a sparse row leaves out. Weka numbers strings as it meets them, so its string 0 may be any."""
        if self.kind == "date":
            return datetime.datetime(1970, 1, 1).strftime(self.date_format or "%Y-%m-%d")
        return self.values[0] if self.values else "" if self.kind == "string" else "0"


def is_arff(head: Iterable[str]) -> bool:
    return next((line for _, line in _content(head)), "").lower().startswith("@relation")


def arff_table(source: str, lines: Callable[[], Iterable[str]], form: Form) -> Table:
    """``lines`` starts from the file's top at each call: only the last row may show that the rows have weights."""
    rest = _content(lines())
    attributes = _attributes(source, rest)
    names, zeros = [each.name for each in attributes], [each.zero() for each in attributes]
    places = {str(column): column for column in range(len(names))}
    weighted = any(_WEIGHT.search(line) for _, line in _content(lines()) if line[-1] == "}" and line[0] != "@")
    gaps = {"", *(text.casefold() for text in form.missing)}

    def row(number: int, line: str) -> list[Any]:
        weight = 1.0
        if line[-1] == "}" and (found := _WEIGHT.search(line)):
            line, weight = line[: found.start()].rstrip().removesuffix(","), _weight(found[1], table.place(number))
        if line.startswith("{"):
            return [*_sparse_cells(line.rstrip(), zeros, places, table.place(number)), weight]
        # Weka parts values at spaces too, but other programs write a value with a space in it without quotes.
        if len(cells := _between_commas(line)) != len(names) and len(cells := _WORD.findall(line)) != len(names):
            raise BeliefnetsError(
                f"{table.place(number)} has {len(cells)} values, but there are {len(names)} attributes. Correct it."
            )
        return [*map(_value, cells), weight]

    def as_declared(column: int, cells: Sequence[Any], rows: list[int]) -> Cells:
        if column == table.weight:
            return np.array(cells)
        if (attribute := attributes[column]).kind == "date":
            return [_date(cell, attribute.date_format) for cell in cells]
        if attribute.kind == "nominal" and (
            strays := {cell for cell in set(cells).difference(attribute.values) if cell.casefold() not in gaps}
        ):
            first = min(map(cells.index, strays))
            raise BeliefnetsError(
                f"{table.place(rows[first], column)}: {listing([cells[first]])} is not among the attribute's values, "
                f"{listing(attribute.values)}. Correct it, or add it to them."
            )
        return cells

    def read(columns: Sequence[int]) -> Iterator[Block]:
        while part := list(itertools.islice(rest, block_rows(len(names)))):
            every, rows = list(zip(*itertools.starmap(row, part), strict=True)), [number for number, _ in part]
            yield Block({column: as_declared(column, every[column], rows) for column in columns}, rows)

    table = Table(
        source,
        [*names, _weight_name(names)] if weighted else names,
        read,
        form,
        "line",
        aside={len(names)} if weighted else set(),
        delimiter=",",
        has_nulls=True,
        declared={column: each.values for column, each in enumerate(attributes) if each.kind == "nominal"},
        types={column: _TYPES[each.kind] for column, each in enumerate(attributes) if each.kind != "nominal"},
        weight=len(names) if weighted else None,
    )
    return table


def _content(lines: Iterable[str]) -> Iterator[tuple[int, str]]:
    """Each line that holds more than a comment, without the comment, and with its number."""
    for number, line in enumerate(lines, 1):
        if "%" in line and (found := _BEFORE_COMMENT.match(line)):
            line = found[0]
        if line := line.strip():
            yield number, line


def _attributes(source: str, content: Iterator[tuple[int, str]]) -> list[_Attribute]:
    """Reads up to the line ``@data``."""
    attributes = []
    for number, line in itertools.takewhile(lambda entry: not entry[1].lower().startswith("@data"), content):
        if found := _ATTRIBUTE.fullmatch(line):
            attributes.append(_attribute(_unquoted(found[1]), found[2], f"{source}, line {number}"))
            limits.check_features(len(attributes), source)
        elif not line.lower().startswith("@relation"):
            raise BeliefnetsError(
                f"{source}, line {number}: {listing([line])} is neither @attribute nor @data. Correct it."
            )
    return attributes


def _attribute(name: str, declaration: str, place: str) -> _Attribute:
    if found := _BRACED.match(declaration):
        values = parts if len(parts := _between_commas(found[1])) > 1 else _WORD.findall(found[1])
        return _Attribute(name, "nominal", [_unquoted(value) for value in values if value])
    kind, *more = [*_WORD.findall(declaration), ""]
    if (kind := kind.lower().partition("[")[0]) == "relational":
        raise BeliefnetsError(
            f"{place}: the attribute {name!r} is relational, and so holds a table in each cell. Flatten it first, as "
            "Weka's filter MultiInstanceToPropositional does."
        )
    if kind not in _TYPES:
        raise BeliefnetsError(
            f"{place}: the attribute {name!r} has the type {listing([declaration])}. Give numeric, string, date or "
            "values in braces, and put quotes around a name with spaces."
        )
    pattern = " ".join(map(_unquoted, more)).strip() if kind == "date" else ""
    parts = [found[0] for found in re.finditer(r"'[^']*'|(.)\1*", pattern)]
    return _Attribute(name, kind, [], "".join(_DATE_FIELDS.get(p, p.strip("'").replace("%", "%%")) for p in parts))


def _between_commas(line: str) -> list[str]:
    if "'" not in line and '"' not in line:
        return [cell.strip() for cell in line.split(",")]
    cells = []
    for found in _UP_TO_COMMA.finditer(line):
        cells.append(found[1].strip())
        if not found[2]:
            break
    return cells


def _sparse_cells(line: str, zeros: list[str], places: dict[str, int], place: str) -> list[str]:
    """From a row such as {0 1.5, 3 yes}. ``places`` has each attribute's index under its spelling."""
    found = _BRACED.fullmatch(line)
    pairs = [cell.split(None, 1) for cell in _between_commas(found[1]) if cell] if found else []
    if found and (len(pairs) == 1 or any(len(pair) != 2 for pair in pairs)):
        words = _WORD.findall(found[1])
        pairs = [words[first : first + 2] for first in range(0, len(words), 2)]
    given = {places[pair[0]]: pair[1] for pair in pairs if len(pair) == 2 and pair[0] in places}
    if not found or len(given) < len(pairs):
        raise BeliefnetsError(
            f"{place} is not a sparse row such as {{0 1.5, 3 yes}}, with each index once and from 0 to "
            f"{len(zeros) - 1}. Correct it."
        )
    cells = zeros.copy()
    for column, cell in given.items():
        cells[column] = _value(cell)
    return cells


def _weight(text: str, place: str) -> float:
    with suppress(ValueError):
        if 0 <= (weight := float(text)) < math.inf:
            return weight
    raise BeliefnetsError(f"{place}: the weight in braces is {listing([text])}. Give a number that is at least 0.")


def _weight_name(names: list[str]) -> str:
    taken = set(map(name_key, names))
    choices = itertools.chain(["row weight"], (f"row weight {number}" for number in itertools.count(2)))
    return next(name for name in choices if name not in taken)


def _date(cell: str, date_format: str) -> datetime.datetime | str:
    """A cell that does not fit stays text, and is refused only if the column is learnt from."""
    with suppress(ValueError, re.error):
        return datetime.datetime.strptime(cell, date_format) if date_format else datetime.datetime.fromisoformat(cell)
    return cell


def _value(cell: str) -> str:
    return "" if cell == "?" else _unquoted(cell)


def _unquoted(cell: str) -> str:
    quoted = cell.startswith(("'", '"')) and re.fullmatch(_QUOTED, cell)
    return cell_text(re.sub(r"\\(.)", r"\1", cell[1:-1]) if quoted else cell)
