"""Replacing an earlier report's files, and no others."""

__all__ = ["FILES_FOLDER", "replace_files"]

import json
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from beliefnets.errors import BeliefnetsError
from beliefnets.storage.atomic import atomic_write, write_text
from beliefnets.storage.formats import Format

FILES_FOLDER = "report"
_LIST_FILE, _LIST = f"{FILES_FOLDER}/.files.json", Format("report-files", 1)
_SUFFIXES = (".md", ".tex", ".png", ".pdf")


def replace_files(folder: Path, files: Mapping[str, bytes]) -> None:
    """Write the files, by their paths from the folder, and remove what the last report wrote and this one does not."""
    stale = [name for name in _listed(folder) if name not in files]
    # Listed before they are written, so that the next report also clears up after one that was killed.
    _write_list(folder, [*files, *stale])
    for name, content in files.items():
        with atomic_write(folder / name) as file:
            file.write(content)
    for path in (folder / name for name in stale):
        if path.suffix in _SUFFIXES and path.resolve().is_relative_to(folder) and path.is_file():
            path.unlink(missing_ok=True)
    if stale:
        _write_list(folder, files)


def _listed(folder: Path) -> list[str]:
    """Without a readable list, no file is known to be ours."""
    with suppress(BeliefnetsError, OSError, ValueError, KeyError, TypeError):
        names = _LIST.open(json.loads((folder / _LIST_FILE).read_bytes()), folder / _LIST_FILE)["files"]
        return [name for name in names if isinstance(name, str) and "\0" not in name]
    return []


def _write_list(folder: Path, names: Iterable[str]) -> None:
    write_text(folder / _LIST_FILE, json.dumps(_LIST.stamp({"files": list(names)}), indent=2) + "\n")
