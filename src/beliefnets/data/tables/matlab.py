"""MATLAB's mat files: through SciPy up to version 7, and as the HDF5 that they are from 7.3."""

__all__ = ["open_mat"]

import math
import struct
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import io, sparse

from beliefnets.data.tables.arrays import Array, array_table, sparse_array
from beliefnets.data.tables.base import Form, Table, refusing_damage
from beliefnets.errors import BeliefnetsError

_KIND = "a MATLAB file"
_HEADER_BYTES = 128
_NUMERIC = {"double", "single", "logical", *(f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64))}
_PLAIN = _NUMERIC | {"char", "cell"}


class _Unreadable(NamedTuple):
    """A variable such as a struct or a table."""

    kind: str
    size: Callable[[], float]
    """Gives how many values it holds, or infinity if the file does not show that."""


_Variables = dict[str, Array | _Unreadable]


@contextmanager
def open_mat(path: Path, form: Form, expected: Sequence[str]) -> Iterator[Table]:
    with refusing_damage(path, _KIND), path.open("rb") as file:
        layout = io.matlab.matfile_version(file)[0]
        if layout == 1:
            _check_whole(file, path.stat().st_size)
        variables = None if layout == 2 else _variables(file, path)
    if variables is not None:
        yield _table(path, variables, form, expected)
        return
    import h5py

    with refusing_damage(path, _KIND):
        store = h5py.File(path, "r")
    with store:
        with refusing_damage(path, _KIND):
            # MATLAB keeps the contents of cells and objects under #refs# and #subsystem#.
            variables = {name: _hdf5_variable(store, name, path) for name in store if not name.startswith("#")}
        yield _table(path, variables, form, expected)


def _check_whole(file: IO[bytes], size: int) -> None:
    """SciPy lists the variables of a cut-off file as if there had been no more. Each begins with its length."""
    file.seek(_HEADER_BYTES - 2)
    order, end = "<" if file.read(2) == b"IM" else ">", _HEADER_BYTES
    while end < size:
        file.seek(end)
        end += 8 + struct.unpack(f"{order}II", file.read(8))[1]
    if end > size:
        raise EOFError("it ends within a variable")


def _table(path: Path, variables: _Variables, form: Form, expected: Sequence[str]) -> Table:
    """A variable that cannot be read is passed over only if it is too small to be the data, or the data is named."""
    arrays = {name: each for name, each in variables.items() if isinstance(each, Array)}
    others = {name: each for name, each in variables.items() if isinstance(each, _Unreadable)}

    def refusal(name: str, choice: str = "") -> BeliefnetsError:
        return BeliefnetsError(
            f"{path}: the variable {name!r} is {others[name].kind}, which cannot be read. Save a struct with "
            f"save(FILE, '-struct', NAME), a table with writetable, and strings or categories after cellstr.{choice}"
        )

    for name in others:
        if name in expected or name == form.array or not arrays:
            raise refusal(name)
    table = array_table(str(path), arrays, form, expected)
    for name, other in others.items() if form.array is None else ():
        if other.size() >= (table.length or 0) > 1:
            matrix = f"name the matrix with {form.option('array', 'NAME')}"
            raise refusal(name, f" If it is not the data, {matrix if table.sample_shape else 'leave it out'}.")
    return table


def _variables(file: IO[bytes], path: Path) -> _Variables:
    """Up to version 7."""
    try:
        listed = io.whosmat(file)
    except TypeError:
        # SciPy cannot list a file that holds an object, which has no shape.
        raise BeliefnetsError(
            f"{path} holds an object such as a table or a string, which cannot be read. Save the file without it, or "
            "with '-v7.3'. Save a table with writetable, and strings or categories after cellstr."
        ) from None
    variables: _Variables = {}
    for name, shape, kind in listed:
        load = partial(_load, path, name)
        if kind == "sparse":
            variables[name] = sparse_array(shape, load)
        elif kind in _PLAIN:
            variables[name] = Array(shape, partial(_dense, load, shape, f"{path}: the cell array {name!r}"))
        elif kind != "function" and not name.startswith("__"):
            variables[name] = _Unreadable(_described(kind), partial(_count_variable, path, name))
    return variables


def _described(kind: str) -> str:
    return "a struct" if kind == "struct" else f"of the class {kind}"


def _load(path: Path, name: str) -> Any:
    with refusing_damage(path, _KIND), path.open("rb") as file:
        value = io.loadmat(file, variable_names=[name])[name]
        if hasattr(value, "check_format"):
            value.check_format()
    return value


def _dense(load: Callable[[], Any], shape: tuple[int, ...], source: str) -> NDArray[Any]:
    # A sparse matrix of logical values is listed as a logical one.
    if sparse.issparse(value := load()):
        return value.toarray()
    if value.dtype.kind == "U" and not value.size:
        return np.full(shape, "")
    return _unwrap([*value.flat], shape, source) if value.dtype == object else value


def _count_variable(path: Path, name: str) -> float:
    return _count(_load(path, name))


def _count(value: Any) -> float:
    """A text counts as one value."""
    if isinstance(value, io.matlab.MatlabOpaque):
        return math.inf
    if value.dtype.names:
        return sum(_count(value[field]) for field in value.dtype.names)
    return sum(map(_count, value.flat)) if value.dtype == object else math.prod(value.shape)


def _unwrap(cells: list[Any], shape: tuple[int, ...], source: str) -> NDArray[Any]:
    """Each element of a cell array is an array itself. An empty one is a missing value."""
    unwrapped = np.empty(len(cells), object)
    for index, cell in enumerate(cells):
        if not isinstance(cell, np.ndarray) or cell.size > 1 or cell.dtype.kind in "OV":
            raise BeliefnetsError(
                f"{source} has more than a number or a text in a cell. Join its cells into a matrix, as cell2mat does."
            )
        unwrapped[index] = cell.item() if cell.size else None
    return unwrapped.reshape(shape)


def _hdf5_variable(store: Any, name: str, path: Path) -> Array | _Unreadable:
    import h5py

    if not _is_inside(store, name):
        return _Unreadable("a link to another place", lambda: math.inf)
    node = store[name]
    kind = _matlab_class(node)
    if node.attrs.get("MATLAB_empty"):
        return Array((0, 0), partial(np.empty, (0, 0)))
    if isinstance(node, h5py.Dataset) and kind in _PLAIN:
        return _hdf5_array(node, path)
    if "MATLAB_sparse" in node.attrs and all(_is_inside(node, part) for part in node):
        shape = int(node.attrs["MATLAB_sparse"]), node["jc"].size - 1
        return sparse_array(shape, partial(_hdf5_sparse, node, shape, path))

    def count() -> float:
        with refusing_damage(path, _KIND):
            return _hdf5_count(node)

    return _Unreadable(_described(kind), count)


def _is_inside(group: Any, name: str) -> bool:
    """Links and external storage would lead to other files."""
    import h5py

    if not isinstance(group.get(name, getlink=True), h5py.HardLink):
        return False
    return not (isinstance(node := group[name], h5py.Dataset) and (node.external or node.is_virtual))


def _hdf5_count(node: Any) -> float:
    """As ``_count``."""
    import h5py

    if (kind := _matlab_class(node)) in ("char", "function_handle") or node.attrs.get("MATLAB_empty"):
        return 1
    if kind not in _PLAIN | {"struct"}:
        return math.inf
    if isinstance(node, h5py.Group):
        return sum(_hdf5_count(node[name]) if _is_inside(node, name) else math.inf for name in node)
    if h5py.check_ref_dtype(node.dtype):
        return sum(_hdf5_count(node.file[reference]) for reference in node[()].flat)
    return node.size


def _hdf5_sparse(node: Any, shape: tuple[int, int], path: Path) -> Any:
    """Compressed by column: ``data`` has the values, ``ir`` their rows, and ``jc`` where each column begins.

    A matrix of zeros has ``jc`` alone.
    """
    with refusing_damage(path, _KIND):
        values, rows, starts = (
            node[part][()].ravel() if part in node else np.empty(0) for part in ("data", "ir", "jc")
        )
        matrix = sparse.csc_array((_numbers(values), rows.astype(np.int64), starts.astype(np.int64)), shape)
        matrix.check_format()
    return matrix


def _numbers(values: NDArray[Any]) -> NDArray[Any]:
    return values["real"] + 1j * values["imag"] if values.dtype.names else values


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
                return _numbers(values)
            cells = [_hdf5_cell(node.file[reference]) for reference in values.flat]
            return _unwrap(cells, values.shape, f"{path}: the cell array {node.name[1:]!r}")

    def stream(size: int) -> Iterator[NDArray[Any]]:
        return (part(slice(first, first + size)) for first in range(0, shape[0], size))

    return Array(shape[:1] if kind == "char" else shape, partial(part, slice(None)), stream)


def _hdf5_cell(node: Any) -> NDArray[Any] | None:
    """None for a struct or a sparse matrix."""
    if node.attrs.get("MATLAB_empty"):
        return np.empty(0)
    if not hasattr(node, "dtype"):
        return None
    return np.array(_text(node[()])) if _matlab_class(node) == "char" else np.asarray(node[()])


def _text(codes: NDArray[Any]) -> str:
    return codes.astype("<u2").tobytes().decode("utf-16-le").strip("\0")
