"""Parquet files."""

__all__ = ["open_parquet"]

from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import pyarrow as pa
from pyarrow import parquet

from beliefnets.data import limits
from beliefnets.data.tables.base import Block, Cells, Form, Table, block_rows, refusing_damage
from beliefnets.data.tables.cells import cell_text

_KIND = "a Parquet file"
_BUFFER_BYTES = 2**16


@contextmanager
def open_parquet(path: Path, form: Form, expected: Sequence[str]) -> Iterator[Table]:
    with refusing_damage(path, _KIND):
        # Without a buffer, a whole group of rows is read at once, and one group may be the whole file.
        file = parquet.ParquetFile(path, buffer_size=_BUFFER_BYTES, pre_buffer=False, page_checksum_verification=True)
        names = [cell_text(name) for name in file.schema_arrow.names]

    def read(columns: Sequence[int]) -> Iterator[Block]:
        first = 1
        with refusing_damage(path, _KIND):
            for batch in file.iter_batches(block_rows(len(names)), use_threads=False):
                yield Block({c: _cells(batch.column(c)) for c in columns}, range(first, first + batch.num_rows))
                first += batch.num_rows

    with closing(file):
        limits.check_features(len(names), path)
        # pandas saves an unnamed index under such a name.
        aside = {column for column, name in enumerate(names) if name.startswith("__index_level_")}
        yield Table(str(path), names, read, form, aside=aside, length=file.metadata.num_rows)


def _cells(column: Any) -> Cells:
    numeric = pa.types.is_floating(column.type) or pa.types.is_integer(column.type)
    return column.to_numpy() if numeric and not column.null_count else column.to_pylist()
