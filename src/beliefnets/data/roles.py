"""The columns of a training table that the config names, and what it names them as."""

__all__ = ["Roles", "assign_roles", "form_of", "override"]

import dataclasses
import re
import shlex
from collections.abc import Iterable
from typing import NamedTuple

from beliefnets.data.tables.base import Form, Table, listing
from beliefnets.data.tables.names import Finder
from beliefnets.errors import BeliefnetsError, warn
from beliefnets.settings.files import TableData


class Roles(NamedTuple):
    """Indices of columns."""

    open: list[int]
    """Those whose cells must tell what they are."""
    numeric: list[int]
    categorical: list[int]
    ignored: list[int]
    index: list[int]  # type: ignore[assignment]
    """The levels of a data frame's index, which may be ids and are never features."""
    label: int | None
    id: int | None
    group: int | None
    weight: int | None
    splits_ids: bool
    task: str | None
    unlabelled: str | None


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

    label, identifier, group, weight = (
        next(iter(claim(key, [getattr(settings, key)])), None) for key in ("label", "id", "group", "sample_weight")
    )
    ignored, categorical, numeric = (claim(key, getattr(settings, key)) for key in ("ignore", "categorical", "numeric"))
    if group is not None and group == label:
        raise BeliefnetsError("data.group is the label, so no class could be in both sets. Name another column.")
    if table.untyped and (unused := sorted(table.aside - owners.keys() - {group})):
        warn(
            f"{table.source}: only the matrix is read, and not {listing(table.names[column] for column in unused)}. "
            "Name a vector in data.label or data.numeric to use it, or in data.ignore."
        )
    weight = table.weight if weight is None and table.weight not in owners else weight
    rest = sorted(set(table.main_columns()) - owners.keys() - {group})
    index = [column for column in table.index if column not in owners and column != group]
    keys = settings.split_ids, settings.task, settings.unlabelled
    return Roles(rest, numeric, categorical, ignored, index, label, identifier, group, weight, *keys)


def form_of(settings: TableData) -> Form:
    return dataclasses.replace(Form.of(settings), missing=tuple(settings.missing), values=tuple(settings.not_missing))


def override(table: Table, key: str, *values: str) -> str:
    """A key with these values, to be pasted: as Python, or quoted for Hydra and then for the shell."""
    if table.form.in_python:
        return table.form.in_python.format(key=key, value=values[0] if key == "group" else list(values))
    plain = re.compile(r"[A-Za-z_]\w*", re.ASCII)
    quoted = ",".join(value if plain.fullmatch(value) else '"' + value.replace('"', r"\"") + '"' for value in values)
    return shlex.quote(f"data.{key}={quoted if key == 'group' else f'[{quoted}]'}")
