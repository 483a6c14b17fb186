"""The files of a folder that holds one sample in each: which they are, and what their places and names say of them."""

__all__ = ["class_names", "find_files", "group_names"]

import os
import re
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

from beliefnets.data.tables.base import listing
from beliefnets.data.tables.cells import cell_text
from beliefnets.errors import BeliefnetsError, warn

_SYSTEM_FILES = {"thumbs.db", "desktop.ini", "__macosx", "@eadir", "icon\r"}


def find_files(folder: Path, *endings: Collection[str], kind: str) -> list[Path]:
    """Those at or below the folder with the commonest of these sets of endings, with 2 before 10.

    Hidden and system files are passed over in silence.
    """
    files = sorted(_walk(folder, frozenset()), key=_natural_order)
    usual = max(endings, key=lambda own: sum(path.suffix.lower() in own for path in files))
    if not (found := [path for path in files if path.suffix.lower() in usual]):
        raise BeliefnetsError(f"{folder} holds no {kind}. Give a folder of {', '.join([*usual][:7])} files.")
    if others := [path.relative_to(folder) for path in files if path.suffix.lower() not in usual]:
        warn(f"{folder}: these files are not read, as they lack the ending of {kind}: {listing(others, 5)}.")
    return found


def class_names(root: Path, paths: Sequence[Path]) -> list[str]:
    """For each file, the name of the folder directly under the root that holds it, or "" if it lies in the root."""
    return ["" if path.parent == root else cell_text(path.relative_to(root).parts[0]) for path in paths]


def group_names(paths: Sequence[Path], pattern: str | None) -> list[str]:
    """What the pattern's first parentheses match in each file's name, or else its whole match."""
    names = []
    for path in paths if pattern else ():
        try:
            match = re.search(pattern or "", path.name)
        except re.error as error:
            raise BeliefnetsError(f"data.group is not a regular expression ({error}). Correct it.") from None
        if match is None or not (name := match[min(1, match.re.groups)]):
            raise BeliefnetsError(f"data.group, {pattern}, finds nothing in the name of {path}. Correct one of them.")
        names.append(name)
    return names


def _walk(folder: Path, above: frozenset[Path]) -> Iterator[Path]:
    """Links are followed, except those that lead back up."""
    if folder.resolve() in above:
        return
    with os.scandir(folder) as entries:
        kept = [e for e in entries if not e.name.startswith(".") and e.name.lower() not in _SYSTEM_FILES]
    for entry in kept:
        yield from _walk(Path(entry), above | {folder.resolve()}) if entry.is_dir() else [Path(entry)]


def _natural_order(path: Path) -> tuple[str, str]:
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), "\0".join(path.parts)).casefold(), str(path)
