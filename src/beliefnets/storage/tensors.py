"""Files of tensors and plain values, which open without running any code from them."""

__all__ = ["read_tensors", "write_tensors"]

import io
import zipfile
from pathlib import Path
from typing import Any

import torch

from beliefnets.errors import BeliefnetsError
from beliefnets.storage.atomic import atomic_write


def write_tensors(path: Path, content: object) -> None:
    # In memory first: torch reports a full disk as an obscure RuntimeError.
    buffer = io.BytesIO()
    torch.save(content, buffer)
    with atomic_write(path) as file:
        file.write(buffer.getbuffer())


def read_tensors(path: Path, damaged: BeliefnetsError) -> Any:
    """The file's content, on the CPU. Raises ``damaged`` if the file can be read but is not whole."""
    with path.open("rb") as file:
        try:
            # torch does not check the archive's checksums, and would load damaged weights without a word.
            if zipfile.ZipFile(file).testzip() is not None:
                raise zipfile.BadZipFile
            file.seek(0)
            return torch.load(file, map_location="cpu", weights_only=True)
        except Exception:
            raise damaged from None
