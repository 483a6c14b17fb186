"""NumPy's npy and npz files. Arrays of Python objects are refused, since loading one runs code from the file."""

__all__ = ["open_npy", "open_npz"]

import math
import zipfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache, partial
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from beliefnets.data.tables.arrays import Array, array_table, sparse_array
from beliefnets.data.tables.base import Form, Table, refusing_damage
from beliefnets.errors import BeliefnetsError

_KIND = "a NumPy file"


@contextmanager
def open_npy(path: Path, form: Form, expected: Sequence[str]) -> Iterator[Table]:
    array, holds_objects = _array(lambda: path.open("rb"), path.stat().st_size, str(path))

    @cache
    def mapped() -> Any:
        return np.load(path, mmap_mode="r")

    def take(rows: Any) -> NDArray[Any]:
        # Mapped anew each time, so that the pages that have been read do not count as this process's memory.
        with refusing_damage(path, _KIND):
            like = mapped()
            order: Any = "C" if like.flags.c_contiguous else "F"
            return np.array(np.memmap(path, like.dtype, "r", like.offset, like.shape, order)[rows])

    def stream(size: int) -> Iterator[NDArray[Any]]:
        return (take(slice(first, first + size)) for first in range(0, array.shape[0], size))

    array = array if holds_objects else array._replace(stream=stream, take=take)
    yield array_table(str(path), {"": array}, form, expected)


@contextmanager
def open_npz(path: Path, form: Form, expected: Sequence[str]) -> Iterator[Table]:
    with refusing_damage(path, _KIND):
        archive = zipfile.ZipFile(path)
    with archive:
        members = {item.filename[:-4]: item for item in archive.infolist() if item.filename.endswith(".npy")}
        arrays = {
            name: _array(partial(archive.open, item), item.file_size, f"{path}, array {name!r},")[0]
            for name, item in members.items()
        }
        if {"format", "shape", "data"} <= arrays.keys() and arrays.keys() & {"indptr", "row", "coords", "offsets"}:
            arrays = {"": _sparse(path)}
        yield array_table(str(path), arrays, form, expected)


def _sparse(path: Path) -> Array:
    """SciPy saves a sparse matrix as vectors of its values and their indices, which are no columns of a table."""
    from scipy import sparse

    with refusing_damage(path, _KIND):
        matrix = sparse.load_npz(path)
        if hasattr(matrix, "check_format"):
            matrix.check_format()
    return sparse_array(matrix.shape, lambda: matrix)


def _array(open_file: Callable[[], IO[bytes]], size: int, source: str) -> tuple[Array, bool]:
    """Also tells whether the array holds Python objects."""
    with refusing_damage(source, _KIND), open_file() as file:
        read_header = npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0
        shape, by_column, dtype = read_header(file)
        start, width = file.tell(), math.prod(shape[1:])
        if not dtype.hasobject and size < start + math.prod(shape) * dtype.itemsize:
            raise EOFError(f"it is too short for its shape {shape}")

    @contextmanager
    def opened() -> Iterator[IO[bytes]]:
        if dtype.hasobject:
            raise BeliefnetsError(
                f"{source} holds Python objects, and loading them could run code from the file. Save it again after "
                ".astype(float), or .astype(str) for labels."
            )
        with refusing_damage(source, _KIND), open_file() as file:
            yield file

    def load() -> NDArray[Any]:
        with opened() as file:
            return npy.read_array(file, allow_pickle=False)

    def stream(rows: int) -> Iterator[NDArray[Any]]:
        # A member of an archive cannot be mapped.
        with opened() as file:
            file.read(start)
            for first in range(0, shape[0], rows):
                count = min(rows, shape[0] - first)
                yield np.frombuffer(file.read(count * width * dtype.itemsize), dtype).reshape(count, *shape[1:])

    return Array(shape, load, None if by_column else stream, dtype.names or ()), dtype.hasobject
