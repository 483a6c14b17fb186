"""The groups of a training table: rows that share an id, which no split or fold may part."""

__all__ = ["check_unnamed_ids", "find_groups"]

import numpy as np
from numpy.typing import NDArray

from beliefnets.data import ids
from beliefnets.data.columns import AN_ID, TOO_MANY, Columns
from beliefnets.data.roles import Roles, override
from beliefnets.data.tables.base import Table
from beliefnets.errors import BeliefnetsError

_LOOKED_AT_FIRST = 4000


def find_groups(
    table: Table, roles: Roles, columns: Columns, y: NDArray[np.int64] | None
) -> tuple[NDArray[np.int64] | None, list[int]]:
    """Each row's group, if some id repeats; and the ids that no split may part, whether they repeat or not.

    Ids that cross, as patients and their doctors do, would chain all rows into one group. Then those count that follow
    the label, and next those with the most values.
    """
    numbers = {column: ids.numbered(columns.texts[column]) for column in _id_columns(table, roles, columns, y)}
    telling = {column for column, own in numbers.items() if ids.follows_label(own, y)}
    groups, used = None, list[int]()
    for column in sorted(numbers, key=lambda c: (c != roles.group, c not in telling, -numbers[c].max())):
        own = numbers[column]
        if own.max() + 1 < len(own) or column == roles.group:
            linked = own if groups is None else ids.link(groups, own)
            if groups is not None and 2 * np.bincount(linked).max() > len(linked):
                if column in telling and roles.group is None:
                    raise _crossed(table, used[-1], column)
                continue
            groups = linked
        used.append(column)
    return groups, used


def check_unnamed_ids(
    table: Table, roles: Roles, columns: Columns, y: NDArray[np.int64], kinds: NDArray[np.int64]
) -> None:
    """Raises if a feature behaves as an id that repeats. ``kinds`` numbers the rows, alike for copies."""
    rows = np.unique(kinds, return_index=True)[1]
    rows = rows[y[rows] >= 0]
    for column in (column for column in roles.open if column not in table.declared):
        if column in columns.categories:
            cells: NDArray[np.float64] | list[str] = [columns.categories[column][row] for row in rows]
        elif column in columns.numbers and not (columns.numbers[column][:_LOOKED_AT_FIRST] % 1 > 0).any():
            cells = columns.numbers[column][rows]
        else:
            continue
        if ids.may_be_id(cells, y[rows]):
            name, key = table.names[column], "numeric" if column in columns.numbers else "categorical"
            raise BeliefnetsError(
                f"{table.source}: the rows that share a value of {name!r} also share their label. If it names "
                "something that new rows will not share, such as a patient, a model would only learn it by heart: "
                f"give {override(table, 'group', name)}. If it is a feature, give {override(table, key, name)}."
            )


def _id_columns(table: Table, roles: Roles, columns: Columns, y: NDArray[np.int64] | None) -> list[int]:
    if roles.splits_ids:
        return [] if roles.group is None else [roles.group]

    def is_id(column: int, cells: list[str]) -> bool:
        if column == roles.id:
            return len(set(cells)) >= ids.LEAST_ENTITIES
        # A user who leaves an id out has not asked for its rows to be split.
        if column in roles.ignored:
            return ids.judge_by_name(table.names[column], cells, y) == "id"
        cause = columns.aside.get(column)
        return cause == AN_ID or (cause == TOO_MANY and ids.follows_label(ids.numbered(cells), y))

    return [column for column, cells in columns.texts.items() if column == roles.group or is_id(column, cells)]


def _crossed(table: Table, first: int, second: int) -> BeliefnetsError:
    return BeliefnetsError(
        f"{table.source}: {table.names[first]!r} and {table.names[second]!r} are both ids that repeat, and no split "
        "can keep the rows of both together. Name the one that new rows will not share, as in "
        f"{override(table, 'group', table.names[first])}."
    )
