"""From a table to a trained model's inputs, with the columns matched by name."""

__all__ = ["Batch", "Source", "Wanted", "expected_names", "frame_blocks", "one_hot", "table_batches"]

import dataclasses
import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from beliefnets.data.labels import find_indices, indices_of
from beliefnets.data.schema import Schema
from beliefnets.data.tables.base import Block, Cells, Table, listing
from beliefnets.data.tables.cells import NumberReader, is_missing, numbers_among, read_categories, read_texts
from beliefnets.data.tables.frame import frame_table
from beliefnets.data.tables.names import Finder, is_numbered
from beliefnets.data.target import is_no_label
from beliefnets.errors import BeliefnetsError, BeliefnetsWarning, warn

if TYPE_CHECKING:
    import pandas as pd


class Source(NamedTuple):
    """The cells that a batch was read from."""

    block: Block
    columns: list[int]
    """The table's index of each of the model's columns."""
    decimal: str | None
    """The table's decimal mark, if its numbers have shown one."""


class Batch(NamedTuple):
    x: NDArray[Any]
    """(rows, N)."""
    carried: dict[str, Sequence[str]]
    """The id column under its name, if there is one."""
    place: Callable[[int], str]
    """Where in the user's files a row of x came from."""
    y: NDArray[Any] | None = None
    source: Source | None = None
    times: Sequence[NDArray[np.float64]] = ()
    """Of each series's points."""


@dataclass(frozen=True)
class Wanted:
    """What to read besides the inputs. The names take the place of the schema's."""

    classes: Sequence[Any] = ()
    """If there are any, the labels are read, as indices among them."""
    quantity: bool = False
    """Whether the labels are read as numbers."""
    label: str | None = None
    id: str | None = None
    ignore: Sequence[str] = ()
    carry: bool = True
    source: bool = False
    """Whether each batch keeps its ``Source``."""
    gaps: bool = False
    """Whether an image may have missing pixels. In an image file those are the transparent ones."""
    most_rows: int = 2**13
    """In one batch."""
    warns_of_unseen: bool = True


def frame_blocks(frame: "pd.DataFrame", schema: Schema, source: str, size: int) -> Iterator[NDArray[np.float64]]:
    """A frame's rows in the model's layout, ``size`` at a time. A schema without names takes all columns, in order."""
    inputs, wanted = schema.inputs or frame.shape[1], Wanted(carry=False, most_rows=size)
    if not len(frame):
        return iter([np.empty((0, inputs))])
    return (batch.x for batch in table_batches(frame_table(frame, source, size), schema, inputs, wanted))


def expected_names(schema: Schema, wanted: Wanted) -> list[str]:
    names = [*schema.columns, *schema.categories, wanted.label or schema.label, wanted.id or schema.id, *wanted.ignore]
    return [name for name in names if name]


def table_batches(table: Table, schema: Schema, inputs: int, wanted: Wanted) -> Iterator[Batch]:
    """One row for each of the table's, in order, but for those that lack a label that is wanted."""
    finder = Finder(table)
    table.form = dataclasses.replace(table.form, missing=(*table.form.missing, *schema.missing))
    numeric, categorical = _input_columns(table, finder, schema, inputs, wanted)
    used = {*numeric, *categorical}
    is_labelled = len(wanted.classes) or wanted.quantity
    label = _label_column(table, finder, wanted.label or schema.label, used) if is_labelled else None
    identifier = _id_column(table, finder, schema, wanted, used) if wanted.carry else None
    dates = [column for column, name in zip(numeric, schema.columns, strict=False) if name in schema.dates]
    sizes, empty, unseen = dict(zip(numeric, schema.magnitudes, strict=False)), True, dict[int, tuple[str, int]]()
    numbers = NumberReader(table, numeric, dates=dates, trained_mark=schema.decimal, magnitudes=sizes)
    quantities = NumberReader(table, [] if label is None else [label], trained_mark=schema.decimal)
    blocks = table.read(sorted(used | {column for column in (label, identifier) if column is not None}))
    for block in (part for whole in blocks for part in whole.split(wanted.most_rows)):
        if label is not None and not (block := _labelled(table, block, label, schema)).rows:
            continue
        parts = [schema.blank_codes(numbers(block))]
        for column, known in zip(categorical, schema.categories.values(), strict=False):
            parts.append(one_hot(texts := read_categories(table, block, column, known, schema.gap_texts), known))
            if len(rows := np.flatnonzero(parts[-1].sum(1) == 0)):
                first = f"{table.place(block.rows[rows[0]], column)}: {listing([texts[rows[0]]])}"
                first, count = unseen.get(column, (first, 0))
                unseen[column] = first, count + len(rows)
        carried: dict[str, Sequence[str]] = {}
        if identifier is not None:
            carried[wanted.id or schema.id or ""] = read_texts(table, block, identifier, required=False)
        y: NDArray[Any] | None = None
        if label is not None and wanted.quantity:
            y = quantities(block)[:, 0]
        elif label is not None:
            place = partial(_place, table, block.rows, label)
            y = indices_of(read_texts(table, block, label), wanted.classes, place, "class")
        source = Source(block, [*numeric, *categorical], numbers.mark) if wanted.source else None
        yield Batch(
            np.hstack(parts) if categorical else parts[0], carried, partial(_place, table, block.rows, None), y, source
        )
        empty = False
    if empty:
        raise BeliefnetsError(f"{table.source} has no rows of data. Give a table with one row for each sample.")
    for first, count in unseen.values() if wanted.warns_of_unseen else ():
        warn(
            f"{first} is not a category of the training data. The {count:,} row(s) with such a value in that column "
            "are answered without it, and count as novel."
        )


def one_hot(texts: Sequence[str], known: Sequence[str]) -> NDArray[np.float64]:
    """NaN throughout for an empty text, and 0 throughout for an unknown one."""
    hot = (find_indices(texts, known)[:, None] == np.arange(len(known))).astype(np.float64)
    hot[[not text for text in texts]] = np.nan
    return hot


def _labelled(table: Table, block: Block, label: int, schema: Schema) -> Block:
    texts, own = read_texts(table, block, label, required=False), {text.casefold() for text in table.form.missing}
    gaps = {text for text in set(texts) if is_no_label(text, schema.unlabelled) or text.casefold() in own}
    if schema.target == "number":
        codes = {*schema.target_codes, *numbers_among(own)}
        gaps |= {text for text in set(texts) if is_missing(text) or codes.intersection(numbers_among([text]))}
    kept = [row for row, text in enumerate(texts) if text not in gaps]
    if len(kept) == len(block.rows):
        return block
    warn(f"{table.source}: the rows whose label is missing in the column {table.names[label]!r} are left out.")
    columns: dict[int, Cells] = {
        column: cells[kept] if isinstance(cells, np.ndarray) else [cells[row] for row in kept]
        for column, cells in block.columns.items()
    }
    return Block(columns, [block.rows[row] for row in kept])


def _place(table: Table, rows: Sequence[int], column: int | None, row: int) -> str:
    return table.place(rows[row], column)


def _input_columns(
    table: Table, finder: Finder, schema: Schema, inputs: int, wanted: Wanted
) -> tuple[list[int], list[int]]:
    """The numeric columns and the categorical ones. Where either side has no names, they go by position."""
    names = [*schema.columns, *schema.categories]
    has_names = not all(map(is_numbered, names))
    if not (table.named and (has_names or (names and all(map(finder.alike, names))))):
        given = [name for name in (wanted.label, wanted.id, *wanted.ignore) if name]
        finder.require(given, "the command names")
        known = [name for name in (schema.label, schema.id, *schema.ignored) if name]
        # Numbered names mean the same as in training only in a table as wide as the one it had.
        as_trained = table.named or all(finder.alike(name) for name in known + names if is_numbered(name))
        for others in (given, given + known)[: 1 + as_trained]:
            taken = {column for name in others for column in finder.alike(name)}
            rest = [column for column in table.main_columns() if column not in taken]
            if len(rest) == inputs and not (
                schema.categories and (others is not given or (table.delimiter and not has_names))
            ):
                return rest, []
        if schema.categories and not has_names and all(map(is_numbered, known)):
            # The numbers give the training file's order. The new one may lack the label, or all but the features.
            rest = [column for column in table.main_columns() if column not in {*map(finder.find, given)}]
            for layout in ({*names, *known}, {*names, *known} - {schema.label}, {*names}):
                if len(layout) == len(rest):
                    places = dict(zip(sorted(layout, key=lambda name: (len(name), name)), rest, strict=True))
                    return [places[name] for name in schema.columns], [places[name] for name in schema.categories]
        if not (schema.categories and as_trained and len(rest) == len(names) and all(map(finder.alike, names))):
            remedy = (
                "Add a header with the training data's names" if has_names else "Give just those, in the same order"
            )
            raise BeliefnetsError(
                f"{table.source} has {len(table.main_columns()):,} columns, but the model takes "
                f"{inputs:,} inputs, and there are no names to match them by. {remedy}."
            )
    columns = finder.require(names, "the training data had")
    return columns[: len(schema.columns)], columns[len(schema.columns) :]


def _label_column(table: Table, finder: Finder, name: str | None, used: set[int]) -> int:
    remedy = f"Name the labels' column with {table.form.option('label', 'NAME')}."
    column = None if name is None else finder.require([name], "should hold the labels", remedy)[0]
    if column is None or column in used:
        raise BeliefnetsError(f"{table.source} has no column known to hold the labels. {remedy}")
    return column


def _id_column(table: Table, finder: Finder, schema: Schema, wanted: Wanted, used: set[int]) -> int | None:
    if wanted.id is not None:
        return finder.require([wanted.id], "should hold the ids")[0]
    column = finder.find(schema.id)
    if schema.id is not None and (column is None or column in used):
        message = (
            f"{table.source} has no column {schema.id!r}, so the output has no ids. Its rows are in the same order."
        )
        warnings.warn(message, BeliefnetsWarning, stacklevel=2)
        return None
    return column
