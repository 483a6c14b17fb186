"""From a table to a trained model's inputs, with the columns matched by name."""

__all__ = ["Batch", "Wanted", "expected_names", "frame_to_rows", "one_hot", "table_batches"]

import re
import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from beliefnets.data.labels import indices_of
from beliefnets.data.schema import Schema
from beliefnets.data.tables.base import Block, Table
from beliefnets.data.tables.cells import NumberReader, read_texts
from beliefnets.data.tables.frame import frame_table
from beliefnets.data.tables.names import Finder
from beliefnets.errors import BeliefnetsError, BeliefnetsWarning

if TYPE_CHECKING:
    import pandas as pd

_NUMBERED = re.compile(r"column_\d+")


class Batch(NamedTuple):
    x: NDArray[Any]
    """(rows, N)."""
    carried: dict[str, Sequence[str]]
    """The id column under its name, if there is one."""
    place: Callable[[int], str]
    """Where in the user's files a row of x came from."""
    y: NDArray[np.int64] | None = None


@dataclass(frozen=True)
class Wanted:
    """What to read besides the inputs. The names take the place of the schema's."""

    classes: Sequence[Any] = ()
    """If there are any, the labels are read, as indices among them."""
    label: str | None = None
    id: str | None = None
    ignore: Sequence[str] = ()
    carry: bool = True


def frame_to_rows(frame: "pd.DataFrame", schema: Schema, source: str) -> NDArray[np.float64]:
    """A frame's rows in the model's layout, by the rules for files. A schema without names takes all, in order."""
    inputs = schema.inputs or frame.shape[1]
    if not len(frame):
        return np.empty((0, inputs))
    return next(table_batches(frame_table(frame, source), schema, inputs, Wanted(carry=False))).x


def expected_names(schema: Schema, wanted: Wanted) -> list[str]:
    names = [*schema.columns, *schema.categories, wanted.label or schema.label, wanted.id or schema.id, *wanted.ignore]
    return [name for name in names if name]


def table_batches(table: Table, schema: Schema, inputs: int, wanted: Wanted) -> Iterator[Batch]:
    """One row for each of the table's, in order. A table without rows is refused."""
    finder = Finder(table)
    numeric, categorical = _input_columns(table, finder, schema, inputs, wanted)
    used = {*numeric, *categorical}
    label = _label_column(table, finder, wanted.label or schema.label, used) if len(wanted.classes) else None
    identifier = _id_column(table, finder, schema, wanted, used) if wanted.carry else None
    numbers, empty = NumberReader(table, numeric), True

    def indices(block: Block, column: int, known: Sequence[Any], kind: str) -> NDArray[np.int64]:
        return indices_of(read_texts(table, block, column), known, partial(_place, table, block.rows, column), kind)

    for block in table.read([column for column in (*numeric, *categorical, label, identifier) if column is not None]):
        parts = [numbers(block)]
        for column, known in zip(categorical, schema.categories.values(), strict=False):
            parts.append(one_hot(indices(block, column, known, "category"), len(known)))
        carried: dict[str, Sequence[str]] = {}
        if identifier is not None:
            carried[wanted.id or schema.id or ""] = read_texts(table, block, identifier, required=False)
        y = None if label is None else indices(block, label, wanted.classes, "class")
        yield Batch(np.hstack(parts), carried, partial(_place, table, block.rows, None), y)
        empty = False
    if empty:
        raise BeliefnetsError(f"{table.source} has no rows of data. Give a table with one row for each sample.")


def one_hot(indices: NDArray[np.int64], count: int) -> NDArray[np.float64]:
    return (indices[:, None] == np.arange(count)).astype(np.float64)


def _place(table: Table, rows: Sequence[int], column: int | None, row: int) -> str:
    return table.place(rows[row], column)


def _input_columns(
    table: Table, finder: Finder, schema: Schema, inputs: int, wanted: Wanted
) -> tuple[list[int], list[int]]:
    """The numeric columns and the categorical ones. Where either side has no names, they go by position."""
    names = [*schema.columns, *schema.categories]
    has_names = not all(map(_NUMBERED.fullmatch, names))
    if not (table.named and (has_names or (names and all(map(finder.alike, names))))):
        given = [name for name in (wanted.label, wanted.id, *wanted.ignore) if name]
        finder.require(given, "the command names")
        known = [name for name in (schema.label, schema.id, *schema.ignored) if name]
        # Numbered names mean the same as in training only in a table as wide as the one it had.
        as_trained = table.named or all(finder.alike(name) for name in known + names if _NUMBERED.fullmatch(name))
        for others in (given, given + known)[: 1 + as_trained]:
            taken = {column for name in others for column in finder.alike(name)}
            rest = [column for column in table.main_columns() if column not in taken]
            if len(rest) == inputs and not (schema.categories and others is not given):
                return rest, []
        if not (schema.categories and as_trained and len(rest) == len(names) and all(map(finder.alike, names))):
            remedy = (
                "Add a header with the training data's names" if has_names else "Give just those, in the same order"
            )
            raise BeliefnetsError(
                f"{table.source} has {len(table.main_columns()):,} columns, but the model takes {inputs:,} inputs, and "
                f"there are no names to match them by. {remedy}."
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
