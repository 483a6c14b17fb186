"""The columns of a training table that the config names, and what it names them as."""

__all__ = ["Roles", "assign_roles", "override"]

import re
import shlex
import warnings
from collections.abc import Iterable
from typing import NamedTuple

from beliefnets.data.tables.base import Table, listing
from beliefnets.data.tables.names import Finder
from beliefnets.errors import BeliefnetsError, BeliefnetsWarning
from beliefnets.settings.files import TableData


class Roles(NamedTuple):
    """Indices of columns."""

    open: list[int]
    """Those whose cells must tell what they are."""
    numeric: list[int]
    categorical: list[int]
    label: int | None = None
    id: int | None = None
    group: int | None = None
    weight: int | None = None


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
    _, categorical, numeric = (claim(key, getattr(settings, key)) for key in ("ignore", "categorical", "numeric"))
    if group is not None and group == label:
        raise BeliefnetsError("data.group is the label, so no class could be in both sets. Name another column.")
    if table.untyped and (unused := sorted(table.aside - owners.keys() - {group})):
        warnings.warn(
            f"{table.source}: only the matrix is read, and not {listing(table.names[column] for column in unused)}. "
            "Name a vector in data.label or data.numeric to use it, or in data.ignore.",
            BeliefnetsWarning,
            stacklevel=2,
        )
    rest = sorted(set(table.main_columns()) - owners.keys() - {group})
    return Roles(rest, numeric, categorical, label, identifier, group, weight)


def override(key: str, *values: str) -> str:
    """A list's key with these values, quoted for Hydra and then for the shell, so that it can be pasted."""
    plain = re.compile(r"[A-Za-z_]\w*", re.ASCII)
    quoted = (value if plain.fullmatch(value) else '"' + value.replace('"', r"\"") + '"' for value in values)
    return shlex.quote(f"data.{key}=[{','.join(quoted)}]")
