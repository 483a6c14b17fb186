"""Reading a training table's columns, and working out from its cells what each one is."""

__all__ = ["AN_ID", "DATES", "TOO_MANY", "Columns", "id_text", "read_columns"]

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np
from numpy.typing import NDArray

from beliefnets.data import ids
from beliefnets.data.roles import Roles, override
from beliefnets.data.tables.base import Block, Cells, Table, listing
from beliefnets.data.tables.cells import NumberReader, cell_text, is_missing, looks_numeric, read_texts
from beliefnets.data.tables.dates import are_numbered_dates, days_of, looks_like_date
from beliefnets.data.target import is_no_label
from beliefnets.errors import BeliefnetsError
from beliefnets.settings import limits
from beliefnets.settings.files import MISSING_CATEGORIES

_WITH_UNIT = re.compile(r"[-+(]?\s*[$€£¥₹]\s*-?[\d., ]+\)?|[-+]?[\d., ]*\d\s*([%$€£¥₹]|°?[A-Za-zµ/]{1,4})")
# Fewer rows than these may all differ, or mostly differ, by chance.
_LEAST_UNIQUE, _LEAST_VARIED = 8, 20
_SAMPLED_CELLS, _FEW_VALUES, _SHOWN = 200, 12, 10
_TRUTHS = "false", "true"
AN_ID, DATES, TOO_MANY = "an id", "dates", "free text, or too many different values"
# In a value of fewer letters the case may be the point, as in the genotypes AA, Aa and aa.
_WORD, _RARE = 3, 0.1
_ANSWERS = {"m", "f", "y", "n", "t", "yes", "no", "ok"}


@dataclass
class Columns:
    """By their index in the table."""

    rows: list[int] = field(default_factory=list)
    numbers: dict[int, NDArray[np.float64]] = field(default_factory=dict)
    """NaN is a missing value."""
    categories: dict[int, list[str]] = field(default_factory=dict)
    """An empty text is a missing value."""
    texts: dict[int, list[str]] = field(default_factory=dict)
    """Of the label, and of each column that may name a row or a group."""
    dates: set[int] = field(default_factory=set)
    aside: dict[int, str] = field(default_factory=dict)
    """What each column that is not learnt from was taken for."""
    decimal: str | None = None
    gap_texts: set[str] = field(default_factory=set)
    """The spellings of a missing value that the table uses, in lower case."""
    target_codes: Sequence[float] = ()
    respelt: dict[str, str] = field(default_factory=dict)
    """The usual spelling of each category or label that was also typed in another way."""

    def keep(self, rows: NDArray[np.intp]) -> None:
        self.numbers = {column: cells[rows] for column, cells in self.numbers.items()}
        self.rows = [self.rows[row] for row in rows]
        self.categories = {column: [cells[row] for row in rows] for column, cells in self.categories.items()}
        self.texts = {column: [cells[row] for row in rows] for column, cells in self.texts.items()}


def read_columns(table: Table, roles: Roles, y: NDArray[np.int64] | None, length: int | None = None) -> Columns:
    """Raises once for all columns that may be either numbers or categories.

    ``y`` is given if no column holds the labels, and ``length`` if the rows are a sample of so many.
    """
    found, reader = _read(table, roles)
    if roles.label is not None:
        blanks = [text for text in set(found.texts[roles.label]) if is_no_label(text, roles.unlabelled)]
        y = np.where(np.isin(found.texts[roles.label], blanks), -1, ids.numbered(found.texts[roles.label]))
    for column in roles.open:
        if column not in table.declared and column not in table.types:
            _settle_type(column, found, reader)
    _blank_gaps(table, found, reader.gaps)
    for column in (
        column for column in (*roles.open, roles.label) if column is not None and column not in table.declared
    ):
        found.respelt |= unify(found.texts[column] if column == roles.label else found.categories.get(column, []))
    ambiguous: dict[int, tuple[int, str]] = {}
    for column in (*roles.open, *roles.index):
        if column in found.texts:
            _settle_by_name(table, column, found, y)
        if column in found.aside:
            continue
        if column in found.categories and column not in table.declared:
            _settle_text(column, found)
        elif column in found.numbers and reader.words[column]:
            _settle_mixed(column, found, reader.words[column], ambiguous)
        elif column in found.numbers:
            _settle_numbers(table.names[column], column, found, length or len(found.rows))
        if column in found.categories and not any(found.categories[column]):
            found.aside[column] = "empty"
    if ambiguous:
        raise _ambiguous(table, ambiguous)
    # A table whose only column counts upwards can mean nothing else by it.
    if found.aside.keys() == {*found.numbers} and not (found.categories or found.texts.keys() - {roles.label}):
        found.aside = {column: cause for column, cause in found.aside.items() if cause != AN_ID}
    for column in (column for column, cause in found.aside.items() if cause in (AN_ID, TOO_MANY)):
        found.texts[column] = found.texts.get(column) or found.categories.get(column) or _spelt(found.numbers[column])
    found.numbers = {c: cells for c, cells in sorted(found.numbers.items()) if c not in found.aside}
    found.categories = {c: cells for c, cells in sorted(found.categories.items()) if c not in found.aside}
    found.aside, found.decimal = dict(sorted(found.aside.items())), reader.mark
    return found


def _read(table: Table, roles: Roles) -> tuple[Columns, NumberReader]:
    """The first block decides which columns are held as numbers, which is only a matter of speed and memory."""
    named = [*roles.numeric, *([] if roles.weight is None else [roles.weight])]
    limits.check_values(table.length or 0, len(roles.open) + len(named), table.source)
    found = Columns(aside={column: DATES for column in roles.open if table.types.get(column) == "date"})
    # Long ids would collide as floats, so any column that may be one is kept as text too.
    maybe = [c for c in (*roles.open, *roles.ignored) if table.named and ids.has_id_name(table.names[c])]
    naming = (c for c in (roles.id, roles.group, *maybe, *roles.index) if table.types.get(c) != "date")  # type: ignore[arg-type]
    found.texts = {column: [] for column in (roles.label, *naming) if column is not None}
    free = [column for column in roles.open if column not in found.aside]
    parts, numeric, reader = list[NDArray[np.float64]](), list[int](), NumberReader(table, [])
    for block in table.read(sorted({*free, *named, *roles.categorical, *found.texts})):
        if not found.rows:
            wordy = {column for column in free if not _holds_numbers(table, column, block.columns[column])}
            numeric = sorted({*free, *named} - wordy)
            found.categories = {column: [] for column in (*wordy, *roles.categorical)}
            found.dates = {c for c in roles.numeric if _begins_with_date(block.columns[c])}
            reader = NumberReader(table, numeric, dates=found.dates, lenient=set(free) - table.types.keys())
        found.rows += block.rows
        limits.check_values(len(found.rows), len(numeric) + len(found.categories), table.source)
        parts.append(reader(block).T)
        for column, cells in (*found.categories.items(), *found.texts.items()):
            cells += read_texts(table, block, column, required=column == roles.group)
    if len(found.rows) < 2:
        count = "only one row" if found.rows else "no rows"
        raise BeliefnetsError(f"{table.source} has {count} of data. Give a table with one row for each sample.")
    found.numbers = dict(zip(numeric, parts[0] if len(parts) == 1 else np.concatenate(parts, 1), strict=True))
    for column in found.texts.keys() - {roles.label}:
        found.texts[column] = [id_text(cell) for cell in found.texts[column]]
    return found, reader


def id_text(cell: str) -> str:
    """A gap is empty, and a column of whole numbers that has gaps is often saved as floats."""
    return "" if is_missing(cell) else re.sub(r"^(\d+)\.0$", r"\1", cell) if cell.endswith(".0") else cell


def _holds_numbers(table: Table, column: int, cells: Cells) -> bool:
    if column in table.declared or column in table.types:
        return table.types.get(column) == "number"
    return isinstance(cells, np.ndarray) or _share_of_numbers(cells[:: len(cells) // _SAMPLED_CELLS + 1]) > 0.5


def _share_of_numbers(cells: Cells) -> float:
    """True and False count as words."""
    counts = Counter(map(cell_text, cells))
    counts = Counter({text: count for text, count in counts.items() if not is_missing(text)})
    numbers = sum(count for text, count in counts.items() if text.lower() not in _TRUTHS and looks_numeric(text))
    return numbers / max(counts.total(), 1)


def _begins_with_date(cells: Cells) -> bool:
    first = next((cell for cell in cells if not is_missing(cell)), 0)
    return not looks_numeric(first) and days_of(first) is not None


def _sample(cells: list[str]) -> list[str]:
    """Some of the different values, and the same ones in any order of the rows."""
    values = sorted(set(cells) - {""})
    return values[:: len(values) // _SAMPLED_CELLS + 1]


def _settle_type(column: int, found: Columns, reader: NumberReader) -> None:
    """A column is one of numbers if most of its cells are, or if many different values are numbers with units."""
    if reader.words[column] and len(reader.words[column]) >= np.count_nonzero(~np.isnan(found.numbers[column])):
        _to_categories(column, found, reader.words.pop(column))
    if column in found.categories:
        cells = found.categories[column]
        sample = [text for text in _sample(cells) if not is_missing(text) and text.lower() not in _TRUTHS]
        measured = sum(looks_numeric(text) or bool(_WITH_UNIT.fullmatch(text)) for text in sample)
        has_units = 10 * measured > 8 * len(sample) and len(sample) > _FEW_VALUES
        if has_units or (any(map(looks_numeric, sample)) and _share_of_numbers(cells) > 0.5):
            found.numbers[column] = reader.also(Block({column: found.categories.pop(column)}, found.rows), column)


def _blank_gaps(table: Table, found: Columns, in_numbers: set[str]) -> None:
    """Empties each cell of a categorical column that spells a gap. ``in_numbers`` has the numeric columns' spellings.

    NA is also a region, a country and an element. It is a gap if the numbers use it so, and not if empty cells are.
    """
    own, values = ({text.casefold() for text in texts} for texts in (table.form.missing, table.form.values))
    usual = set[str]() if table.has_nulls else {*MISSING_CATEGORIES} - values
    has_empty = "" in in_numbers or any("" in cells for cells in found.categories.values())
    found.gap_texts = usual & in_numbers
    for cells in found.categories.values():
        spellings = set(cells)
        gaps = {text for text in spellings if text.casefold() in usual}
        if "na" not in in_numbers:
            gaps -= {text for text in gaps if text.casefold() == "na" and (has_empty or _fits(text, spellings - gaps))}
        found.gap_texts |= {text.casefold() for text in gaps}
        gaps |= {text for text in spellings if text.casefold() in own}
        new = dict.fromkeys(gaps, "")
        if all(text.lower() in _TRUTHS for text in spellings - gaps - {""}):
            new = {text: text.title() for text in spellings} | new
        cells[:] = map(new.get, cells, cells)


def _fits(text: str, others: set[str]) -> bool:
    """Whether the others are codes that are written as it is: EU and APAC beside NA, or K and Ca beside Na."""
    shape = r"[A-Z]{2,5}" if text.isupper() else r"[A-Z][a-z]?" if text.istitle() else r"[a-z]{2}"
    codes = [other for other in others if re.fullmatch(shape, other)]
    return 2 * len(codes) > len(others - {""}) and any(len(code) == 2 for code in codes) and "YES" not in codes


def _settle_by_name(table: Table, column: int, found: Columns, y: NDArray[np.int64] | None) -> None:
    is_index, cells = column in table.index, found.texts[column]
    verdict = ids.judge_by_name(None if is_index else table.names[column], cells, y)
    if verdict == "id":
        found.aside[column] = AN_ID
    elif verdict == "category" and not is_index and found.numbers.pop(column, None) is not None:
        found.categories[column] = list(cells)


def _settle_text(column: int, found: Columns) -> None:
    cells = found.categories[column]
    sample, count, filled = _sample(cells), len(set(cells) - {""}), len(cells) - cells.count("")
    if 10 * sum(map(looks_like_date, sample)) > 8 * len(sample):
        found.aside[column] = DATES
    elif count > limits.CLASSES or 2 * count > filled >= _LEAST_VARIED or count == filled >= _LEAST_UNIQUE:
        is_id = 10 * count > 9 * filled and sum(" " in text for text in sample) < len(sample) / 2
        found.aside[column] = AN_ID if is_id else TOO_MANY


def _settle_mixed(column: int, found: Columns, words: dict[int, str], ambiguous: dict[int, tuple[int, str]]) -> None:
    """2, 3, 4 and "5 or more" are categories. A word among many numbers may be a mistake, a gap or a category."""
    values, counts = found.numbers[column], Counter(words.values())
    if len(np.unique(values[~np.isnan(values)])) + len(counts) <= _FEW_VALUES and min(counts.values()) > 1:
        _to_categories(column, found, words)
    else:
        ambiguous[column] = next(iter(words.items()))


def _settle_numbers(name: str, column: int, found: Columns, length: int) -> None:
    values = found.numbers[column]
    if np.isnan(values).all():
        found.aside[column] = "empty"
    elif not ((values[:_SAMPLED_CELLS] % 1 > 0).any() or (values % 1 > 0).any()):
        if are_numbered_dates(name, values):
            found.aside[column] = DATES
        elif ids.counts_rows(values, found.rows, length):
            found.aside[column] = AN_ID


def _to_categories(column: int, found: Columns, words: dict[int, str]) -> None:
    found.categories[column] = list(map(words.get, found.rows, _spelt(found.numbers.pop(column))))


def _spelt(values: NDArray[np.float64]) -> list[str]:
    return [text.removesuffix(".0") for text in map(cell_text, values.tolist())]


def _ambiguous(table: Table, ambiguous: dict[int, tuple[int, str]]) -> BeliefnetsError:
    places = [
        f"{table.place(row, column)}: {listing([word])} is not a number" for column, (row, word) in ambiguous.items()
    ]
    names, (_, word) = [table.names[column] for column in ambiguous], next(iter(ambiguous.values()))
    more, key = f", and likewise in {listing(names[_SHOWN:], 200)}" if names[_SHOWN:] else "", partial(override, table)
    return BeliefnetsError(
        f"{'; '.join(places[:_SHOWN])}{more}. Write plain numbers, or give {key('missing', word)} if that marks a "
        f"gap, {key('categorical', *names[:_SHOWN])} for categories, or {key('ignore', *names[:_SHOWN])}."
    )


def unify(cells: list[str]) -> dict[str, str]:
    """Gives every cell, in place, the commonest spelling of its value. Returns what each other spelling became."""
    counts, alike = Counter(filter(None, cells)), defaultdict(list)
    for text in sorted(counts, key=lambda text: (-counts[text], text)):
        words = " ".join(unicodedata.normalize("NFKC", text).casefold().split())
        alike[re.sub(r"^(-?\d+)\.0+$", r"\1", words)].append(text)
    new = {
        text: usual
        for key, (usual, *others) in alike.items()
        for text in others
        if len(key) >= _WORD or key.isdigit() or alike.keys() <= _ANSWERS or counts[text] < _RARE * counts[usual]
    }
    cells[:] = map(new.get, cells, cells)
    return new
