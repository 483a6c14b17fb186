"""A user's table as training data."""

__all__ = ["read_table"]

import dataclasses
from functools import partial
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray

from beliefnets.data import limits
from beliefnets.data.labels import check_classes, distinct, indices_of, plain_values
from beliefnets.data.matching import Wanted, expected_names, one_hot, table_batches
from beliefnets.data.overlap import number_groups, warn_of_copies, warn_of_shared_groups
from beliefnets.data.roles import Roles, assign_roles, refuse_row_ids, refuse_text
from beliefnets.data.schema import Schema
from beliefnets.data.splits import Split, Splits, with_test
from beliefnets.data.tables.base import Form, Table
from beliefnets.data.tables.cells import NumberReader, read_texts
from beliefnets.data.tables.names import Finder
from beliefnets.data.tables.opening import open_table
from beliefnets.errors import BeliefnetsError
from beliefnets.settings.files import TableData


def read_table(settings: TableData, seed: int) -> Splits:
    path = Path(settings.path or "").expanduser()
    if path.is_dir():
        raise BeliefnetsError(f"{path} is a folder. Name the table's file, or use data=folder for images.")
    form = Form.of(settings)
    named = [settings.label, settings.id, settings.group, *settings.ignore, *settings.categorical, *settings.numeric]
    with open_table(path, form, [name for name in named if name is not None]) as table:
        roles = assign_roles(table, settings)
        numbers, texts, rows = _read_whole(table, roles)
    refuse_row_ids(table, numbers, roles)
    splits = _assemble(table, roles, numbers, texts, rows)
    if settings.test_path is None:
        splits = with_test(splits, settings.test_fraction, seed)
    else:
        groups = None if roles.group is None else (table.names[roles.group], texts[roles.group])
        test = _read_test(Path(settings.test_path).expanduser(), form, splits, groups)
        splits = dataclasses.replace(splits, test=test)
    warn_of_copies(splits)
    return splits


def _read_whole(table: Table, roles: Roles) -> tuple[NDArray[np.float64], dict[int, list[str]], list[int]]:
    """The numeric columns, the columns of text, and the rows' numbers."""
    limits.check_values(table.length or 0, len(roles.numeric), table.source)
    texts: dict[int, list[str]] = {c: [] for c in (*roles.categorical, roles.label, roles.group) if c is not None}
    read_numbers, parts, rows = NumberReader(table, roles.numeric), [], list[int]()
    for block in table.read([*roles.numeric, *texts]):
        if not rows:
            refuse_text(table, block, roles)
        rows += block.rows
        limits.check_values(len(rows), len(roles.numeric), table.source)
        parts.append(read_numbers(block))
        for column, cells in texts.items():
            cells += read_texts(table, block, column)
    if len(rows) < 2:
        found = "only one row" if rows else "no rows"
        raise BeliefnetsError(f"{table.source} has {found} of data. Give a table with one row for each sample.")
    return np.concatenate(parts), texts, rows


def _assemble(
    table: Table, roles: Roles, numbers: NDArray[np.float64], texts: dict[int, list[str]], rows: list[int]
) -> Splits:
    def place(column: int, row: int) -> str:
        return table.place(rows[row], column)

    def values(column: int, remedy: str) -> list[str]:
        return distinct(texts[column], f"{table.source}, column {table.names[column]!r}", remedy)

    def indices(column: int, known: list[str]) -> NDArray[np.int64]:
        return indices_of(texts[column], known, partial(place, column), "value")

    def name(column: int | None) -> str | None:
        return None if column is None else table.names[column]

    classes, y = [], None
    if roles.label is not None:
        classes = values(roles.label, "The label must name a class: it cannot be an id or a measurement.")
        unlabelled = "give data.label=null and put the column in data.ignore"
        check_classes(texts[roles.label], table.source, partial(place, roles.label), unlabelled)
        y = torch.from_numpy(indices(roles.label, classes))
    categories = {column: values(column, "Merge some, or put it in data.ignore.") for column in roles.categorical}
    taken = {*roles.numeric, *roles.categorical, roles.label, roles.id}
    schema = Schema(
        columns=[table.names[column] for column in roles.numeric],
        categories={table.names[column]: known for column, known in categories.items()},
        label=name(roles.label),
        id=name(roles.id),
        ignored=[table.names[column] for column in table.main_columns() if column not in taken],
    )
    limits.check_features(schema.inputs, table.source, "Keep fewer columns, or merge some categories.")
    limits.check_values(len(rows), schema.inputs, table.source)
    hot = [one_hot(indices(column, known), len(known)) for column, known in categories.items()]
    x = torch.from_numpy(np.hstack([numbers, *hot]) if hot else numbers)
    groups = None if roles.group is None else number_groups(texts[roles.group])
    return Splits(Split(x, y), None, None, plain_values(classes), (schema.inputs,), schema=schema, groups=groups)


def _read_test(path: Path, form: Form, splits: Splits, groups: tuple[str, list[str]] | None) -> Split:
    """``groups`` is the name of the training table's group column, and its cells."""
    schema, parts, found = splits.schema, [], list[str]()
    with open_table(path, form, expected_names(schema, Wanted())) as table:
        # The groups come out as the batches' ids.
        group = groups[0] if groups and Finder(table).alike(groups[0]) else None
        wanted = Wanted(splits.classes, id=group, carry=group is not None)
        for batch in table_batches(table, schema, schema.inputs, wanted):
            parts.append(batch)
            found += batch.carried.get(group or "", ())
            limits.check_values(sum(len(part.x) for part in parts), schema.inputs, path)
    warn_of_shared_groups(groups[1] if groups else (), found)
    y = torch.from_numpy(np.concatenate([part.y for part in parts if part.y is not None])) if splits.classes else None
    return Split(torch.from_numpy(np.concatenate([part.x for part in parts])), y)
