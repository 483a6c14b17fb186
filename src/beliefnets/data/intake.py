"""The intake: the one set of rules by which a file, a data frame or an array becomes a training set."""

__all__ = ["Given", "Intake", "take_in"]

import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from beliefnets.data.columns import AN_ID, Columns, read_columns
from beliefnets.data.far_values import FarValues, find_far_values
from beliefnets.data.groups import check_unnamed_ids, find_groups
from beliefnets.data.labels import distinct
from beliefnets.data.matching import one_hot
from beliefnets.data.overlap import number_rows
from beliefnets.data.roles import Roles, override
from beliefnets.data.schema import Schema
from beliefnets.data.splits import UNLABELLED, Split, Splits
from beliefnets.data.tables.base import Table, listing
from beliefnets.data.tables.cells import numbers_among
from beliefnets.data.tables.names import Finder
from beliefnets.data.target import read_target, task_note
from beliefnets.data.unlabelled import set_apart
from beliefnets.errors import BeliefnetsError, warn
from beliefnets.settings import limits

_SHOWN = 5


class Given(NamedTuple):
    """What a caller holds beside the table."""

    y: NDArray[Any] | None = None
    """Each row's index among the classes or ``UNLABELLED``. Floats are a quantity, and a row with NaN is left out."""
    classes: Sequence[Any] = ()
    weights: NDArray[np.float64] | None = None
    """A row whose weight is 0 is left out."""
    all_categories: bool = False
    """Whether a column keeps the categories that it declares and no row has, since more rows will come."""
    length: int | None = None
    """The number of rows, if the table gives only a sample of them."""


class Intake(NamedTuple):
    splits: Splits
    """All rows as a training set."""
    rows: list[int]
    """Each sample's number, as the user's editor shows it."""
    ids: dict[str, list[str]]
    """The cells of each id by which rows are kept together, whether it repeats or not."""
    aside: dict[str, str]
    """What each column that is not learnt from was taken for."""
    far_cells: int
    """How many are taken as missing, as wild values or as codes for a gap."""
    names: Sequence[str] = ()
    """Each sample's id, if the table has a column of them."""


def take_in(table: Table, roles: Roles, given: Given | None = None) -> Intake:
    given = given or Given()
    columns = read_columns(table, roles, _numbered(given.y), given.length)
    y, classes, weights = _target_and_weights(table, roles, columns, given)
    numeric, known = list(columns.numbers), _categories(table, columns, given)
    schema = _schema(table, roles, columns, known)
    limits.check_features(schema.inputs, table.source, "Keep fewer columns, or merge some categories.")
    limits.check_values(len(columns.rows), schema.inputs, table.source)
    x = np.column_stack([*columns.numbers.values(), *(one_hot(columns.categories[c], known[c]) for c in known)])
    train = Split(torch.from_numpy(x), *(None if part is None else torch.from_numpy(part) for part in (y, weights)))

    groups, id_columns = find_groups(table, roles, columns, labels := _numbered(y))
    if groups is None and labels is not None and not roles.splits_ids:
        check_unnamed_ids(table, roles, columns, labels, number_rows(train))
    ids = {table.names[column]: columns.texts[column] for column in id_columns}

    numbers, trusted = x[:, : len(numeric)], {numeric.index(column) for column in roles.numeric}
    far = find_far_values(numbers, y if classes else None, trusted, numbers_among(table.form.values))
    _warn_of_far_values(table, columns, far, numbers)
    codes = far.codes | {code: [*range(len(numeric))] for code in numbers_among(table.form.missing)}
    repeating = [name for name, cells in ids.items() if len(set(cells) - {""}) < len(cells) - cells.count("")]
    schema = dataclasses.replace(schema, gap_codes=codes, wild=far.bounds, groups=repeating)
    coded = np.column_stack([far.cells, numbers[tuple(far.cells.T)]])
    coded = coded[~np.isin(coded[:, 2], [*numbers_among(table.form.missing)])]
    schema.blank_codes(x)
    coded = coded[np.isnan(x[tuple(coded[:, :2].astype(int).T)])]
    schema = dataclasses.replace(schema, magnitudes=[_magnitudes(cells) for cells in numbers.T])

    names: dict[str, Sequence[Any]] = {"row": columns.rows}
    names |= {} if schema.id is None else {"id": columns.texts[table.names.index(schema.id)]}
    splits = Splits(
        train,
        None,
        None,
        list(classes),
        (schema.inputs,),
        schema=schema,
        groups=None if groups is None else torch.from_numpy(groups),
        fences=torch.from_numpy(far.fences) if far.bounds else None,
        coded=torch.from_numpy(coded) if len(coded) else None,
        notes=task_note(schema.label, y, classes) | _notes(table, roles, schema, columns, x, far, groups),
        row_names=names,
    )
    aside = {table.names[column]: cause for column, cause in columns.aside.items()}
    names = dict((splits := set_apart(splits)).row_names or {})
    return Intake(splits, [*names["row"]], ids, aside, len(far.cells), names.get("id", ()))


def _target_and_weights(
    table: Table, roles: Roles, columns: Columns, given: Given
) -> tuple[NDArray[Any] | None, Sequence[Any], NDArray[np.float64] | None]:
    """Also takes the rows that have no quantity, or that are given no weight, out of ``columns``."""
    y, classes, weights = given.y, given.classes, given.weights
    if roles.label is not None:
        texts, keys = columns.texts[roles.label], (roles.task, roles.unlabelled, columns.decimal)
        y, classes, mark, columns.target_codes = read_target(table, roles.label, texts, columns.rows, *keys)
        columns.decimal = columns.decimal or mark
    is_kept = np.ones(len(columns.rows), bool) if weights is None else weights > 0
    if not (is_kept := is_kept if y is None else is_kept & ~np.isnan(y)).all():
        columns.keep(kept := np.flatnonzero(is_kept))
        y, weights = (None if part is None else part[kept] for part in (y, weights))
    if roles.weight is not None:
        weights = np.array(columns.numbers.pop(roles.weight))
        if not (valid := weights >= 0).all():
            where = table.place(columns.rows[int(valid.argmin())], roles.weight)
            raise BeliefnetsError(f"{where}: the weight is missing or negative. Give at least 0.")
    return y, classes, weights


def _numbered(y: NDArray[Any] | None) -> NDArray[np.int64] | None:
    """What the rules for ids go by: a row's class, or a number that equal quantities share."""
    if y is None or y.dtype.kind != "f":
        return y
    return np.where(np.isnan(y), UNLABELLED, np.unique(y, return_inverse=True)[1])


def _categories(table: Table, columns: Columns, given: Given) -> dict[int, list[str]]:
    known = {}
    for column, cells in columns.categories.items():
        values, where = set(cells) - {""}, f"{table.source}, column {table.names[column]!r}"
        if not values:
            raise BeliefnetsError(f"{where} has no values. Give {override(table, 'ignore', table.names[column])}.")
        values |= {"False", "True"} if values <= {"False", "True"} else set()
        values |= set(table.declared.get(column, ()) if given.all_categories or table.keeps_declared else ())
        known[column] = distinct(values, where, "Merge some, or put it in data.ignore.")
    return known


def _schema(table: Table, roles: Roles, columns: Columns, known: dict[int, list[str]]) -> Schema:
    if not columns.numbers and not known:
        aside = [f" {table.names[column]!r} was taken for {cause}." for column, cause in columns.aside.items()]
        raise BeliefnetsError(
            f"{table.source} has no columns left to learn from. It has only {listing(table.names)}."
            + "".join(aside[:_SHOWN])
        )
    finder = Finder(table)
    # Features are found again by name, so each needs one of its own.
    for column in (*columns.numbers, *known):
        finder.find(table.names[column])
    ids = (c for c, cause in columns.aside.items() if cause == AN_ID and len(finder.alike(table.names[c])) == 1)
    identifier = next(ids, None) if roles.id is None else roles.id
    taken = {*columns.numbers, *known, roles.label, identifier}
    return Schema(
        columns=[table.names[column] for column in columns.numbers],
        categories={table.names[column]: values for column, values in known.items()},
        label=None if roles.label is None else table.names[roles.label],
        id=None if identifier is None else table.names[identifier],
        ignored=[table.names[column] for column in table.main_columns() if column not in taken],
        missing=list(table.form.missing),
        dates=[table.names[column] for column in sorted(columns.dates)],
        decimal=columns.decimal,
        unlabelled=roles.unlabelled,
        target_codes=[*columns.target_codes],
        gap_texts=sorted(columns.gap_texts),
    )


def _magnitudes(cells: NDArray[np.float64]) -> list[float]:
    """To one digit, so that they are no training row's values."""
    sizes = np.abs(cells)
    sizes = sizes[sizes > 0]
    return [float(f"{size:.0e}") for size in (sizes.min(), sizes.max())] if len(sizes) else [0.0, 0.0]


def _warn_of_far_values(table: Table, columns: Columns, far: FarValues, numbers: NDArray[np.float64]) -> None:
    if not len(far.cells):
        return
    numeric = list(columns.numbers)
    shown = [f"{table.place(columns.rows[row], numeric[at])} ({numbers[row, at]:g})" for row, at in far.cells[:_SHOWN]]
    more = f"; and {len(far.cells) - _SHOWN:,} more" if len(far.cells) > _SHOWN else ""
    codes = ", ".join(f"{code:.10g}" for code in [*far.codes][:_SHOWN])
    later = f" In later inputs too, {codes} will stand for a gap." if codes else ""
    warn(
        f"Training takes {len(far.cells):,} wild value(s) as missing, since they lie far from all others: "
        f"{'; '.join(shown)}{more}.{later} To keep a column as it is, give "
        f"{override(table, 'numeric', table.names[numeric[far.cells[0, 1]]])}."
    )


def _notes(
    table: Table,
    roles: Roles,
    schema: Schema,
    columns: Columns,
    x: NDArray[Any],
    far: FarValues,
    groups: NDArray[Any] | None,
) -> dict[str, Any]:
    firsts = np.cumsum([0, *[1] * len(schema.columns), *schema.sizes])[:-1]
    gaps = dict(zip([*columns.numbers, *columns.categories], np.isnan(x).sum(0)[firsts].tolist(), strict=True))
    places = [f"{table.names[column]} ({count:,})" for column, count in sorted(gaps.items()) if count]
    notes = {
        "numeric columns": schema.columns,
        "categorical columns": [f"{name} ({len(values)} values)" for name, values in schema.categories.items()],
        "columns set aside": [f"{table.names[column]} ({cause})" for column, cause in columns.aside.items()],
        "rows kept together by": groups is not None and [*schema.groups, f"in {len(np.unique(groups)):,} groups"],
        "spellings taken as one": [f"{text!r} as {usual!r}" for text, usual in columns.respelt.items()],
        "weights": roles.weight is not None and [table.names[roles.weight]],
        "decimal mark": schema.decimal == "," and ["comma"],
        "missing values": places and [f"{sum(gaps.values()):,} in all", *places],
        "codes for gaps": [f"{code:.10g}" for code in far.codes],
        "columns with wild values": [schema.columns[place] for place in far.bounds],
    }
    return {heading: names for heading, names in notes.items() if names}
