"""Fingerprints of what a job reads, which tell whether other jobs and later attempts read the same."""

__all__ = ["changed_data", "data_paths", "digest_of", "file_digests", "split_digests"]

import hashlib
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from beliefnets.settings.job import JobSettings
from beliefnets.settings.mnist import BinarizedMnist, Mnist

if TYPE_CHECKING:
    from beliefnets.data.splits import Splits


def split_digests(splits: "Splits") -> dict[str, str]:
    names = "train", "validation", "test", "unlabelled"
    return {name: split.digest() for name in names if (split := getattr(splits, name))}


def changed_data(before: Mapping[str, str], now: Mapping[str, str]) -> str | None:
    """A phrase for the first split whose digest differs."""
    changed = (name for name in before if now.get(name) != before[name])
    return next((f"the digest of its {name} set was {before[name]} and is {now.get(name)}" for name in changed), None)


def data_paths(settings: JobSettings) -> list[str]:
    """The values of the ``data`` keys that end in "path", unless those files are held to published checksums."""
    keys = () if isinstance(settings.data, Mnist | BinarizedMnist) else settings.data.values()
    return [path for key, path in keys if key.endswith("path") and isinstance(path, str) and path]


def file_digests(settings: JobSettings) -> dict[str, str]:
    """Of the data's files and of ``start_from``. Unlike a split's digest, these are alike for every seed.

    A file that cannot be read is left out, for its reader to report.
    """
    paths = {path: Path(path).expanduser() for path in data_paths(settings)}
    if settings.start_from is not None:
        paths[settings.start_from] = _start_file(settings.start_from)
    digests = {}
    for name, path in paths.items():
        with suppress(OSError):
            # Reading a pipe here would leave nothing for the reader.
            if path.is_file() or path.is_dir():
                digests[name] = digest_of(path)
    return digests


def _start_file(start_from: str) -> Path:
    from beliefnets.storage.model_file import MODEL_FILE  # torch is slow to import

    path = Path(start_from).expanduser()
    return path / MODEL_FILE if path.is_dir() else path


def digest_of(path: Path) -> str:
    """Of a file, or of the names and contents of a folder's files that are not hidden."""
    names = [file.relative_to(path) for file in path.rglob("*")] if path.is_dir() else [Path()]
    digest = hashlib.sha256()
    for name in sorted(names):
        if (path / name).is_file() and not any(part.startswith(".") for part in name.parts):
            with (path / name).open("rb") as file:
                digest.update(bytes(name) + hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()[:16]
