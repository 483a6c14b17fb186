"""The IDX format of MNIST and its relatives."""

__all__ = ["idx_bytes", "parse_idx"]

import gzip
import math
import struct
import zlib
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from beliefnets.errors import BeliefnetsError

_REMEDY = "Replace it with a whole copy."
_UNSIGNED_BYTE = 8


def idx_bytes(path: Path) -> bytes:
    """The file's contents, unpacked if they are gzipped, whatever the file is called."""
    content = path.read_bytes()
    if not content.startswith(b"\x1f\x8b"):
        return content
    try:
        return gzip.decompress(content)
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise BeliefnetsError(f"{path} is cut off or damaged ({error}). {_REMEDY}") from None


def parse_idx(content: bytes, axes: int, path: Path) -> NDArray[np.uint8]:
    """An array of unsigned bytes with the expected number of axes. ``path`` is for the messages."""
    header = 4 + 4 * axes
    if len(content) < 4 or content[:3] != bytes([0, 0, _UNSIGNED_BYTE]):
        raise BeliefnetsError(f"{path} is not an IDX file of bytes: it begins with {content[:8]!r}. {_REMEDY}")
    if content[3] != axes:
        raise BeliefnetsError(
            f"{path} has {content[3]} axes, where {axes} are expected. Check that images and labels are not swapped."
        )
    if len(content) < header:
        raise BeliefnetsError(f"{path} is cut off inside its header. {_REMEDY}")
    shape = struct.unpack(f">{axes}I", content[4:header])
    size, promised = len(content) - header, math.prod(shape)
    if size != promised:
        problem = "is cut off" if size < promised else "is too long"
        raise BeliefnetsError(f"{path} {problem}: it holds {size} of the {promised} bytes it promises. {_REMEDY}")
    return np.frombuffer(content, np.uint8, offset=header).reshape(shape)
