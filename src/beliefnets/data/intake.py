"""The intake: the one set of rules by which a file, a data frame or an array becomes a training set."""

__all__ = ["Given", "Intake", "take_in"]

import dataclasses
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from beliefnets.data.columns import AN_ID, Columns, read_columns
from beliefnets.data.far_values import FarValues, find_far_values, looks_like_code
from beliefnets.data.groups import check_unnamed_ids, find_groups
from beliefnets.data.labels import check_classes, distinct, indices_of, plain_values
from beliefnets.data.matching import one_hot
from beliefnets.data.overlap import number_rows
from beliefnets.data.roles import Roles, override
from beliefnets.data.schema import Schema
from beliefnets.data.splits import Split, Splits
from beliefnets.data.tables.base import Table, listing
from beliefnets.data.tables.cells import numbers_among
from beliefnets.data.tables.names import Finder
from beliefnets.errors import BeliefnetsError, warn
from beliefnets.settings import limits
from beliefnets.settings.files import MISSING_CATEGORIES

_SHOWN = 5


class Given(NamedTuple):
    """What a caller holds beside the table."""

    y: NDArray[np.int64] | None = None
    """Each row's index among the classes."""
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
    columns = read_columns(table, roles, given.y, given.length)
    y, classes, weights = _labels_and_weights(table, roles, columns, given)
    numeric, known = list(columns.numbers), _categories(table, columns, given)
    schema = _schema(table, roles, columns, known)
    limits.check_features(schema.inputs, table.source, "Keep fewer columns, or merge some categories.")
    limits.check_values(len(columns.rows), schema.inputs, table.source)
    x = np.column_stack([*columns.numbers.values(), *(one_hot(columns.categories[c], known[c]) for c in known)])
    train = Split(torch.from_numpy(x), *(None if part is None else torch.from_numpy(part) for part in (y, weights)))

    groups, id_columns = find_groups(table, roles, columns, y)
    if groups is None and y is not None and not roles.splits_ids:
        check_unnamed_ids(table, roles, columns, y, number_rows(train))
    ids = {table.names[column]: columns.texts[column] for column in id_columns}

    numbers, trusted = x[:, : len(numeric)], {numeric.index(column) for column in roles.numeric}
    far = find_far_values(numbers, y, trusted, numbers_among(table.form.values))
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
        notes=_notes(table, roles, schema, columns, x, far, groups),
        row_names=names,
    )
    aside = {table.names[column]: cause for column, cause in columns.aside.items()}
    return Intake(splits, columns.rows, ids, aside, len(far.cells), names.get("id", ()))


def _labels_and_weights(
    table: Table, roles: Roles, columns: Columns, given: Given
) -> tuple[NDArray[np.int64] | None, Sequence[Any], NDArray[np.float64] | None]:
    """Also takes the rows that have no label, or that are given no weight, out of ``columns``."""

    def place(column: int, row: int) -> str:
        return table.place(columns.rows[row], column)

    y, classes, weights = given.y, given.classes, given.weights
    if weights is not None and not weights.all():
        columns.keep(kept := np.flatnonzero(weights))
        y, weights = None if y is None else y[kept], weights[kept]
    if roles.label is not None:
        labels, where = _labelled(table, roles.label, columns), f"{table.source}, column {table.names[roles.label]!r}"
        names = distinct(labels, where, "The label must name a class: it cannot be an id or a measurement.")
        unlabelled = "give data.label=null and put the column in data.ignore"
        check_classes(labels, table.source, partial(place, roles.label), unlabelled)
        y, classes = indices_of(labels, names, partial(place, roles.label), "class"), plain_values(names)
    if roles.weight is not None:
        weights = np.array(columns.numbers.pop(roles.weight))
        if not (valid := weights >= 0).all():
            where = place(roles.weight, int(valid.argmin()))
            raise BeliefnetsError(f"{where}: the weight is missing or negative. Give at least 0.")
    return y, classes, weights


def _labelled(table: Table, label: int, columns: Columns) -> list[str]:
    labels = columns.texts[label]
    gaps, values = ({text.casefold() for text in texts} for texts in (table.form.missing, table.form.values))
    for text in sorted(set(labels)):
        is_spelt = text.casefold() in MISSING_CATEGORIES and not table.has_nulls
        is_coded = any(value <= -99 and looks_like_code(value) for value in numbers_among([text]))
        if (is_spelt or is_coded) and text.casefold() not in gaps | values:
            raise BeliefnetsError(
                f"{table.place(columns.rows[labels.index(text)], label)}: the label {text!r} may be a class, or may "
                f"mean that the row has none. Give {override(table, 'not_missing', text)} if it is a class, or "
                f"{override(table, 'missing', text)} to leave such rows out."
            )
    has_label = np.array([bool(text) and text.casefold() not in gaps for text in labels])
    if not has_label.all():
        first = table.place(columns.rows[has_label.argmin()], label)
        if has_label.sum() < 2:
            raise BeliefnetsError(f"{first}: the label is missing, and so are the others. Name another column.")
        warn(f"{first}: the label is missing. The {(~has_label).sum():,} row(s) without one are left out.")
        columns.keep(np.flatnonzero(has_label))
    return columns.texts[label]


def _categories(table: Table, columns: Columns, given: Given) -> dict[int, list[str]]:
    known = {}
    for column, cells in columns.categories.items():
        values, where = set(cells) - {""}, f"{table.source}, column {table.names[column]!r}"
        if not values:
            raise BeliefnetsError(f"{where} has no values. Give {override(table, 'ignore', table.names[column])}.")
        values |= {"False", "True"} if values <= {"False", "True"} else set()
        values |= set(table.declared.get(column, ()) if given.all_categories else ())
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
