"""Writes that either finish or leave the target as it was."""

__all__ = ["WriteError", "atomic_write", "remove_partial_files", "write_text"]

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from beliefnets.errors import BeliefnetsError


class WriteError(BeliefnetsError):
    """The disk is at fault, and not the data or the model."""


@contextmanager
def atomic_write(target: Path) -> Iterator[BinaryIO]:
    """A file beside the target, and so on its filesystem, which takes the target's place if the block succeeds."""
    temporary = target.with_name(f".{target.name}.{uuid.uuid4().hex[:8]}.partial")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with temporary.open("xb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        temporary.replace(target)
    except OSError as error:
        raise WriteError(
            f"Could not write {target}: {error.strerror or error}. Free some space, or choose another place."
        ) from None
    finally:
        with suppress(OSError):
            temporary.unlink()


def write_text(target: Path, text: str) -> None:
    with atomic_write(target) as file:
        file.write(text.encode())


def remove_partial_files(folder: Path) -> None:
    """What writes below the folder left behind when their process was killed. None may be under way."""
    for path in folder.rglob(".*.partial"):
        path.unlink(missing_ok=True)
