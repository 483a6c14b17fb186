"""MATLAB's mat files: through SciPy up to version 7, and as the HDF5 that they are from 7.3."""

__all__ = ["open_mat"]

import struct
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray
from scipy import io, sparse

from beliefnets.data.tables.arrays import Array, array_table
from beliefnets.data.tables.base import Form, Table, refusing_damage
from beliefnets.errors import BeliefnetsError

_KIND = "a MATLAB file"
_HEADER_BYTES = 128
_NUMERIC = {"double", "single", "logical", *(f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64))}


@contextmanager
def open_mat(path: Path, form: Form, expected: Sequence[str]) -> Iterator[Table]:
    with refusing_damage(path, _KIND), path.open("rb") as file:
        layout = io.matlab.matfile_version(file)[0]
        if layout == 1:
            _check_whole(file, path.stat().st_size)
        variables = None if layout == 2 else io.whosmat(file)
    if variables is not None:
        readable = _NUMERIC | {"char", "cell", "sparse"}
        arrays = {name: Array(shape, partial(_load, path, name)) for name, shape, kind in variables if kind in readable}
        yield _table(path, arrays, form, expected)
        return
    import h5py

    with refusing_damage(path, _KIND):
        store = h5py.File(path, "r")
    with store:
        with refusing_damage(path, _KIND):
            # Links and external storage would lead to other files.
            nodes = {name: store[name] for name in store if isinstance(store.get(name, getlink=True), h5py.HardLink)}
            arrays = {
                name: _hdf5_array(node, path)
                for name, node in nodes.items()
                if isinstance(node, h5py.Dataset)
                and _matlab_class(node) in _NUMERIC | {"char", "cell"}
                and not (node.external or node.is_virtual or node.attrs.get("MATLAB_empty"))
            }
        yield _table(path, arrays, form, expected)


def _check_whole(file: IO[bytes], size: int) -> None:
    """SciPy lists the variables of a cut-off file as if there had been no more. Each begins with its length."""
    file.seek(_HEADER_BYTES - 2)
    order, end = "<" if file.read(2) == b"IM" else ">", _HEADER_BYTES
    while end < size:
        file.seek(end)
        end += 8 + struct.unpack(f"{order}II", file.read(8))[1]
    if end > size:
        raise EOFError("it ends within a variable")


def _table(path: Path, arrays: dict[str, Array], form: Form, expected: Sequence[str]) -> Table:
    if not arrays:
        raise BeliefnetsError(
            f"{path} holds no plain matrix, and MATLAB's structs and tables cannot be read. Save a struct with "
            "save(FILE, '-struct', NAME), or a table with writetable."
        )
    return array_table(str(path), arrays, form, expected)


def _load(path: Path, name: str) -> NDArray[Any]:
    with refusing_damage(path, _KIND), path.open("rb") as file:
        value = io.loadmat(file, variable_names=[name])[name]
    if sparse.issparse(value):
        return value.toarray()
    return _unwrap(value) if value.dtype == object else value


def _unwrap(cells: NDArray[Any]) -> NDArray[Any]:
    """Each element of a cell array is an array itself."""
    unwrapped = np.empty(cells.shape, object)
    for index, cell in np.ndenumerate(cells):
        value = np.asarray(cell)
        unwrapped[index] = value.item() if value.size == 1 else None
    return unwrapped


def _matlab_class(node: Any) -> str:
    kind = node.attrs.get("MATLAB_class", "double")
    return kind.decode() if isinstance(kind, bytes) else str(kind)


def _hdf5_array(node: Any, path: Path) -> Array:
    """HDF5 holds a MATLAB array with its axes reversed."""
    kind, shape = _matlab_class(node), node.shape[::-1]

    def part(rows: slice) -> NDArray[Any]:
        with refusing_damage(path, _KIND):
            values = node[..., rows].T
            if kind == "char":
                return np.array([_text(row) for row in values])
            if kind != "cell":
                return values
            cells = [node.file[reference] for reference in values.flat]
            plain = [_text(cell[()]) if _matlab_class(cell) == "char" else cell[()].item() for cell in cells]
            return np.array(plain, object).reshape(values.shape)

    def stream(size: int) -> Iterator[NDArray[Any]]:
        return (part(slice(first, first + size)) for first in range(0, shape[0], size))

    return Array(shape[:1] if kind == "char" else shape, partial(part, slice(None)), stream)


def _text(codes: NDArray[Any]) -> str:
    return codes.astype("<u2").tobytes().decode("utf-16-le").strip("\0")
