"""A file's named arrays as a table: one matrix gives the numbered columns, and each vector beside it a named one."""

__all__ = ["Array", "array_table", "sparse_array"]

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from beliefnets.data.tables.base import (
    SCANNED_CELLS,
    Block,
    Cells,
    Form,
    RowFilter,
    Table,
    block_rows,
    listing,
    numbered_names,
)
from beliefnets.errors import BeliefnetsError, warn
from beliefnets.settings import limits

# A scan reads runs of neighbouring rows, since a disk gives one row hardly sooner than many.
_RUN_CELLS = 2**14


class Array(NamedTuple):
    """An array that has not been read yet."""

    shape: tuple[int, ...]
    load: Callable[[], NDArray[Any]]
    stream: Callable[[int], Iterator[NDArray[Any]]] | None = None
    """Gives that many rows at a time, where the format allows it."""
    fields: tuple[str, ...] = ()
    """Of a structured array."""
    take: Callable[[NDArray[np.int64]], NDArray[Any]] | None = None
    """Gives the rows of these indices, where the format allows it."""

    def is_vector(self) -> bool:
        return len(self.shape) in (1, 2) and math.prod(self.shape) == max(self.shape) and not self.fields


def sparse_array(shape: tuple[int, ...], load: Callable[[], Any]) -> Array:
    """``load`` gives one of SciPy's sparse matrices. It is made dense a few rows at a time."""

    def stream(size: int) -> Iterator[NDArray[Any]]:
        matrix = load().tocsr()
        return (matrix[first : first + size].toarray() for first in range(0, shape[0], size))

    return Array(shape, lambda: load().toarray(), stream)


def array_table(source: str, arrays: dict[str, Array], form: Form, expected: Sequence[str]) -> Table:
    name = _choose_matrix(source, arrays, form, expected)
    vectors = {key: array for key, array in arrays.items() if key != name and array.is_vector()}
    if name is None:
        shape: tuple[int, ...] = (max(max(array.shape) for array in vectors.values()),)
        length, names = shape[0], []
    else:
        matrix = arrays[name]
        if matrix.shape == form.sample_shape and not (matrix.fields or form.transpose):
            matrix = arrays[name] = Array((1, *matrix.shape), partial(_as_one_row, matrix))
        shape = matrix.shape[::-1] if form.transpose else matrix.shape
        length, width = shape[0], len(matrix.fields) or math.prod(shape[1:])
        turn = f"If each of its columns is a sample, give {form.option('transpose', 'true').removesuffix(' true')}."
        limits.check_features(width, source, turn)
        names = list(matrix.fields) or numbered_names(width)
    for key in set(expected) & (arrays.keys() - {name}):
        if key not in vectors or max(vectors[key].shape) != length:
            raise BeliefnetsError(
                f"{source}: the array {key!r} has shape {arrays[key].shape}, but must hold one value for each of "
                f"{length:,} rows. " + (turn if name is not None and key in vectors else "Save it as a vector.")
            )
    beside = {key: array for key, array in vectors.items() if max(array.shape) == length}
    if name is None and (short := [key for key, array in vectors.items() if 1 < max(array.shape) < length]):
        if len(short) > len(beside) and not beside.keys() & set(expected):
            raise BeliefnetsError(
                f"{source} holds vectors of several lengths: {listing(beside)} of {length:,}, and the shorter "
                f"{listing(short)}. Save only the table's columns."
            )
        warn(f"{source}: {listing(short)} are not read, as they are shorter than the table's {length:,} rows.")
    size = block_rows(len(names) + len(beside))

    def read(columns: Sequence[int]) -> Iterator[Block]:
        streams = {
            c: _stream(a, size, source, flat=True) for c, a in enumerate(beside.values(), len(names)) if c in columns
        }
        parts = None if name is None else _stream(arrays[name], size, source, transpose=form.transpose)
        for first in range(0, length, size):
            cells = {column: _cells(next(stream).ravel(), source) for column, stream in streams.items()}
            rows = range(first + 1, min(first + size, length) + 1)
            yield Block(cells, rows) if parts is None else block_of(next(parts), columns, rows, cells)

    def block_of(part: NDArray[Any], columns: Sequence[int], rows: Sequence[int], cells: dict[int, Cells]) -> Block:
        matrix = part.reshape(len(part), -1)
        every = [part[key].ravel() for key in names] if part.dtype.names else matrix.T
        cells |= {column: _cells(every[column], source) for column in columns if column < len(names)}
        return Block(cells, rows, matrix if part.dtype.kind in "biuf" else None)

    take = None if name is None or beside or form.transpose else arrays[name].take

    def scan(columns: Sequence[int], keep: RowFilter, generator: np.random.Generator | None) -> Iterator[Block]:
        assert take is not None
        run = max(1, _RUN_CELLS // len(names))
        starts = np.arange(0, length, run)
        starts = starts if generator is None else generator.permutation(starts)
        for some in np.array_split(starts, math.ceil(len(starts) * _RUN_CELLS / SCANNED_CELLS)):
            rows = (np.sort(some)[:, None] + np.arange(1, run + 1)).ravel()
            if len(rows := rows[(rows <= length) & keep(rows)]):
                yield block_of(take(rows - 1), columns, rows.tolist(), {})

    aside = set() if name is None else set(range(len(names), len(names) + len(beside)))
    named = name is None or bool(arrays[name].fields)
    return Table(
        source,
        [*names, *beside],
        read,
        form,
        named=named,
        aside=aside,
        length=length,
        untyped=True,
        sample_shape=shape[1:],
        scan=take and scan,
    )


def _choose_matrix(source: str, arrays: dict[str, Array], form: Form, expected: Sequence[str]) -> str | None:
    """None if the file has only vectors, which are then the table's columns."""
    usable = {name: array for name, array in arrays.items() if min(array.shape, default=0)}
    found = listing(f"{name} {'×'.join(map(str, array.shape))}".strip() for name, array in usable.items())
    if not usable:
        raise BeliefnetsError(f"{source} holds no array with rows. Save a matrix with one row for each sample.")
    if form.array is not None and "" not in usable:
        if form.array not in usable:
            raise BeliefnetsError(f"{source} has no array {form.array!r}. Choose one of {found}.")
        return form.array
    free = {name: array for name, array in usable.items() if name not in expected}
    matrices = [name for name, array in free.items() if not array.is_vector()]
    if not matrices and len(free) == 1:
        # A matrix of one sample or of one feature has the shape of a vector.
        matrices = [name for name, array in free.items() if len(array.shape) == 2 or len(usable) == 1]
    if len(matrices) > 1:
        raise BeliefnetsError(
            f"{source} holds several matrices among {found}. Choose one with {form.option('array', 'NAME')}."
        )
    return matrices[0] if matrices else None


def _stream(
    array: Array, size: int, source: str, *, flat: bool = False, transpose: bool = False
) -> Iterator[NDArray[Any]]:
    if array.stream is not None and not transpose and not (flat and array.shape[0] == 1):
        yield from array.stream(size)
        return
    limits.check_values(array.shape[0], math.prod(array.shape[1:]), source)
    whole = array.load()
    whole = whole.ravel() if flat else whole.T if transpose else whole
    yield from (whole[first : first + size] for first in range(0, len(whole), size))


def _as_one_row(array: Array) -> NDArray[Any]:
    return array.load()[None]


def _cells(values: NDArray[Any], source: str) -> Cells:
    if values.dtype.kind == "c":
        raise BeliefnetsError(f"{source} holds complex numbers. Save their magnitudes, or their two parts as columns.")
    if values.dtype.kind in "biuf":
        return values
    return values.astype(str).tolist() if values.dtype.kind in "mM" else values.tolist()
