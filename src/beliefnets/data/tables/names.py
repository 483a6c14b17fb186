"""Finding columns by name. Case, spaces and underscores count only where they tell two columns apart."""

__all__ = ["Finder", "is_numbered", "name_key"]

import difflib
import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence

from beliefnets.data.tables.base import Table, listing
from beliefnets.errors import BeliefnetsError


def name_key(name: str) -> str:
    # The apostrophe is the one that our own outputs put before a heading like "=x".
    return re.sub(r"[\s_]+", " ", unicodedata.normalize("NFKC", name).strip().removeprefix("'")).casefold()


def is_numbered(name: str) -> bool:
    """Whether it is a name that a column gets for want of a header."""
    return re.fullmatch(r"column_\d+", name) is not None


class Finder:
    def __init__(self, table: Table) -> None:
        self._table = table
        self._alike: dict[str, list[int]] = defaultdict(list)
        for index, name in enumerate(table.names):
            self._alike[name_key(name)].append(index)

    def alike(self, name: str) -> list[int]:
        """Every column that the name may stand for."""
        alike = self._alike.get(name_key(name), [])
        return [index for index in alike if self._table.names[index] == name] or alike

    def find(self, name: str | None) -> int | None:
        alike = [] if name is None else self.alike(name)
        if len(alike) > 1:
            places = " and ".join(str(index + 1) for index in alike[:2])
            raise BeliefnetsError(f"{self._table.source}: columns {places} are both called {name!r}. Rename one.")
        return alike[0] if alike else None

    def require(self, names: Sequence[str], asker: str, remedy: str = "") -> list[int]:
        """The index of each name. ``asker`` finishes the sentence "no column 'x', which ..."."""
        table, owners = self._table, {}
        # Exact names go first, so that one column "a" never stands in for both "A" and "a".
        found = {name: self.find(name) for name in names}
        for name, index in found.items():
            if index is not None and (index not in owners or table.names[index] == name):
                owners[index] = name
        if missing := [name for name, index in found.items() if index is None or owners[index] != name]:
            spare = [name for index, name in enumerate(table.names) if index not in owners]
            close = difflib.get_close_matches(missing[0], spare[:5000], 1) if table.named else []
            hint = f"Is it {close[0]!r}?" if close else f"Its columns are {listing(table.names)}."
            noun = "column" if len(missing) == 1 else "columns"
            raise BeliefnetsError(
                f"{table.source} has no {noun} {listing(missing)}, which {asker}. {hint} {remedy}".strip()
            )
        indices = {name: index for index, name in owners.items()}
        return [indices[name] for name in names]
