"""A data frame of any library, or a matrix in memory, as a table."""

__all__ = ["as_pandas", "frame_table", "is_frame", "matrix_table", "no_rows"]

from collections.abc import Iterator, Sequence
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import NDArray

from beliefnets.data.tables.base import Block, Cells, Form, Table, numbered_names
from beliefnets.data.tables.cells import cell_text

_SECONDS_IN_A_DAY = 86_400


def is_frame(x: Any) -> bool:
    return (hasattr(x, "iloc") and hasattr(x, "columns")) or isinstance(_wrapped(x), nw.DataFrame | nw.LazyFrame)


def as_pandas(x: Any) -> Any:
    """A frame or a column of any library that narwhals knows as that of pandas. Anything else stays as it is."""
    if hasattr(x, "iloc") or not isinstance(own := _wrapped(x), nw.DataFrame | nw.LazyFrame | nw.Series):
        return x
    if isinstance(own, nw.Series):
        return as_pandas(own.to_frame().to_native()).iloc[:, 0].rename(own.name or None)
    import pandas as pd
    import pyarrow as pa

    # NumPy's own integers cannot hold a gap, and as floats long ids would collide.
    nullable = {pa.int64(): pd.Int64Dtype(), pa.uint64(): pd.UInt64Dtype(), pa.bool_(): pd.BooleanDtype()}
    arrow = (own.collect() if isinstance(own, nw.LazyFrame) else own).to_arrow()
    return arrow.to_pandas(types_mapper=nullable.get, date_as_object=False)


def no_rows(x: Any) -> Any:
    """The columns of a frame or a matrix, in memory of their own, so that no pickle of them holds a row."""
    if hasattr(x, "iloc") or not is_frame(x):
        return getattr(x, "iloc", x)[:0].copy()
    own = _wrapped(x).lazy().head(0).collect()
    return nw.from_arrow(own.to_arrow().schema.empty_table(), backend=nw.get_native_namespace(own)).to_native()


def _wrapped(x: Any) -> Any:
    return x if isinstance(x, np.ndarray) else nw.from_native(x, pass_through=True, allow_series=True)


def frame_table(frame: Any, source: str, size: int | None = None, form: Form | None = None) -> Table:
    """Of a pandas frame. Rows are counted from 0, as ``iloc`` counts them. ``size`` is a block's.

    Each named level of the index comes after the columns.
    """
    named, width = list(frame.columns) != list(range(frame.shape[1])), frame.shape[1]
    names = [*map(cell_text, frame.columns)] if named else numbered_names(width)
    levels = [name for name in frame.index.names if name is not None and cell_text(name) not in names]

    def series(part: Any, column: int) -> Any:
        return part.iloc[:, column] if column < width else part.index.get_level_values(levels[column - width])

    def read(columns: Sequence[int]) -> Iterator[Block]:
        for first in range(0, max(len(frame), 1), step := size or len(frame) or 1):
            part = frame.iloc[first : first + step]
            yield Block({column: _cells(series(part, column)) for column in columns}, range(first, first + len(part)))

    kinds = dict(enumerate([*frame.dtypes, *(frame.index[:0].get_level_values(level).dtype for level in levels)]))
    return Table(
        source,
        [*names, *map(cell_text, levels)],
        read,
        form or Form(spelling="{key}={value!r} to pandas when reading it"),
        named=named,
        aside={*range(width, len(kinds))},
        index=[*range(width, len(kinds))],
        length=len(frame),
        has_nulls=True,
        declared={c: [*map(cell_text, kind.categories)] for c, kind in kinds.items() if hasattr(kind, "categories")},
        types={c: "date" if kind.kind == "M" else "number" for c, kind in kinds.items() if kind.kind in "Mmiuf"},
    )


def matrix_table(matrix: NDArray[Any], source: str, form: Form) -> Table:
    def read(columns: Sequence[int]) -> Iterator[Block]:
        yield Block({column: matrix[:, column] for column in columns}, range(len(matrix)), matrix)

    return Table(source, numbered_names(matrix.shape[1]), read, form, named=False, length=len(matrix), untyped=True)


def _cells(series: Any) -> Cells:
    if series.dtype.kind == "m":
        return series.to_numpy("m8[us]", na_value=np.timedelta64("NaT")) / np.timedelta64(_SECONDS_IN_A_DAY, "s")
    if series.dtype.kind in "iuf" and (isinstance(series.dtype, np.dtype) or not series.hasnans):
        return series.to_numpy(getattr(series.dtype, "numpy_dtype", None))
    return [None if missing else cell for cell, missing in zip(series.tolist(), series.isna().tolist(), strict=True)]
