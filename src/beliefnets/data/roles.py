"""What each column of a training table is for, and the checks that nothing becomes a feature by accident."""

__all__ = ["Roles", "assign_roles", "refuse_row_ids", "refuse_text"]

import re
import shlex
import warnings
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from beliefnets.data.tables.base import Block, Table, listing
from beliefnets.data.tables.cells import is_missing, looks_numeric
from beliefnets.data.tables.names import Finder
from beliefnets.errors import BeliefnetsError, BeliefnetsWarning
from beliefnets.settings.files import TableData

_ID_NAME = re.compile(r"(?i:(.*[\W_])?id|id[\W_].*|index|idx|row|unnamed: \d+)|.*[a-z]I[dD]")
# Fewer rows than these may count up by chance.
_LEAST_CONSECUTIVE, _LEAST_RISING = 8, 20
_SAMPLED_CELLS = 50


class Roles(NamedTuple):
    """Indices of columns."""

    numeric: list[int]
    categorical: list[int]
    label: int | None
    id: int | None
    group: int | None
    declared: set[int]
    """The numeric columns that the user vouches for."""


def assign_roles(table: Table, settings: TableData) -> Roles:
    finder, owners = Finder(table), dict[int, str]()

    def claim(key: str, names: Iterable[str | None]) -> list[int]:
        given = [name for name in names if name is not None]
        # Ignoring a name that two columns have ignores both.
        twins = [column for name in given for column in finder.alike(name)] if key == "ignore" else []
        rest = [name for name in given if not (twins and finder.alike(name))]
        columns = sorted({*twins, *finder.require(rest, f"data.{key} names")})
        for column in columns:
            # A patient's number may be both the id and the group, and a site both the group and a feature.
            if key != "group" and owners.setdefault(column, key) != key:
                raise BeliefnetsError(
                    f"The column {table.names[column]!r} is in both data.{owners[column]} and data.{key}. Choose one."
                )
        return columns

    label, identifier, group = (
        next(iter(claim(key, [getattr(settings, key)])), None) for key in ("label", "id", "group")
    )
    _, categorical, declared = (claim(key, getattr(settings, key)) for key in ("ignore", "categorical", "numeric"))
    numeric = sorted({*declared, *(set(table.main_columns()) - owners.keys() - {group})})
    if group is not None and group == label:
        raise BeliefnetsError("data.group is the label, so no class could be in both sets. Name another column.")
    if not numeric and not categorical:
        raise BeliefnetsError(f"{table.source} has no columns left to learn from. It has only {listing(table.names)}.")
    # Features are found again by name, so each needs one of its own.
    for column in numeric:
        finder.find(table.names[column])
    if table.untyped and (unused := sorted(table.aside - owners.keys() - {group})):
        warnings.warn(
            f"{table.source}: only the matrix is read, and not {listing(table.names[column] for column in unused)}. "
            "Name a vector in data.label or data.numeric to use it, or in data.ignore.",
            BeliefnetsWarning,
            stacklevel=2,
        )
    return Roles(numeric, categorical, label, identifier, group, set(declared))


def refuse_text(table: Table, block: Block, roles: Roles) -> None:
    """A column that is mostly numbers passes, so that the error can point at its one bad cell."""
    wordy = []
    for column in roles.numeric:
        cells = block.columns[column]
        if not isinstance(cells, np.ndarray) and not all(map(looks_numeric, cells[:3])):
            filled = [cell for cell in cells[:_SAMPLED_CELLS] if not is_missing(cell)]
            if 2 * sum(map(looks_numeric, filled)) < len(filled) or all(map(is_missing, cells)):
                wordy.append(column)
    if not wordy:
        return
    cells, names = block.columns[wordy[0]], [table.names[column] for column in wordy]
    row = next((row for row, cell in enumerate(cells) if not (is_missing(cell) or looks_numeric(cell))), None)
    found = (
        "the value is missing, and so are those below" if row is None else f"{listing([cells[row]])} is not a number"
    )
    others = f" Nor do {listing(names[1:])} hold numbers." if names[1:] else ""
    keys = [key for key in ("label", "id") if getattr(roles, key) is None] + ["categorical", "ignore"]
    choices = [_override(key, names[0]) for key in (keys if row is not None else ["ignore"])]
    raise BeliefnetsError(
        f"{table.place(block.rows[row or 0], wordy[0])}: {found}.{others} Write plain numbers, or say what the column "
        f"is: {' or '.join(choices)}."
    )


def refuse_row_ids(table: Table, x: NDArray[np.float64], roles: Roles) -> None:
    """In a table sorted by class, a row number gives the label away, and the test metrics with it."""
    for place in np.flatnonzero((x[:_SAMPLED_CELLS] % 1 == 0).all(0)):
        column, values = roles.numeric[place], x[:, place]
        name = table.names[column]
        if column in roles.declared or (values % 1).any():
            continue
        if len(values) >= _LEAST_CONSECUTIVE and (np.diff(np.sort(values)) == 1).all():
            reason = f"it counts from {values.min():.0f} to {values.max():.0f}"
        elif len(values) >= _LEAST_RISING and (np.diff(values) > 0).all():
            reason = "its whole numbers rise from each row to the next"
        elif _ID_NAME.fullmatch(name):
            reason = "it has such a name, and whole numbers"
        else:
            continue
        raise BeliefnetsError(
            f"{table.source}, column {name!r} looks like an id: {reason}. Give {_override('id', name)} to carry it "
            f"into the outputs, {_override('ignore', name)} to leave it out, or {_override('numeric', name)} if "
            "it is a feature."
        )


def _override(key: str, name: str) -> str:
    """Quoted for Hydra and then for the shell, so that it can be pasted."""
    value = name if re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII) else '"' + name.replace('"', r"\"") + '"'
    return shlex.quote(f"data.{key}={value if key in ('label', 'id') else f'[{value}]'}")
