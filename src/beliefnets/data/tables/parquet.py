"""Parquet files."""

__all__ = ["open_parquet"]

from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import parquet

from beliefnets.data.tables.base import SCANNED_CELLS, Block, Cells, Form, RowFilter, Table, block_rows, refusing_damage
from beliefnets.data.tables.cells import cell_text
from beliefnets.errors import BeliefnetsError
from beliefnets.settings import limits

_KIND = "a Parquet file"
_BUFFER_BYTES = 2**16


@contextmanager
def open_parquet(path: Path, form: Form, expected: Sequence[str]) -> Iterator[Table]:
    with refusing_damage(path, _KIND):
        # Without a buffer, a whole group of rows is read at once, and one group may be the whole file.
        # Text is read as a dictionary, or else a long label would be copied for every row that has it.
        texts = [leaf.path for leaf in parquet.read_metadata(path).schema if leaf.physical_type == "BYTE_ARRAY"]
        file = parquet.ParquetFile(
            path, read_dictionary=texts, buffer_size=_BUFFER_BYTES, pre_buffer=False, page_checksum_verification=True
        )
        names = [cell_text(name) for name in file.schema_arrow.names]

    def block_of(batch: Any, columns: Sequence[int], rows: Sequence[int]) -> Block:
        return Block({c: _cells(batch.column(c), f"{path}, column {names[c]!r}") for c in columns}, rows)

    def read(columns: Sequence[int]) -> Iterator[Block]:
        first = 1
        with refusing_damage(path, _KIND):
            for batch in file.iter_batches(block_rows(len(names)), use_threads=False):
                yield block_of(batch, columns, range(first, first := first + batch.num_rows))

    def scan(columns: Sequence[int], keep: RowFilter, generator: np.random.Generator | None) -> Iterator[Block]:
        groups, size = np.arange(file.num_row_groups), max(1, min(2**16, 4 * SCANNED_CELLS // len(names)))
        firsts = np.cumsum([1, *(file.metadata.row_group(group).num_rows for group in groups)])
        with refusing_damage(path, _KIND):
            for group in (groups if generator is None else generator.permutation(groups)).tolist():
                first = firsts[group]
                for batch in file.iter_batches(size, [group], use_threads=False):
                    kept = keep(rows := np.arange(first, first := first + batch.num_rows))
                    if kept.any():
                        yield block_of(batch if kept.all() else batch.filter(kept), columns, rows[kept].tolist())

    with closing(file):
        limits.check_features(len(names), path)
        length = file.metadata.num_rows
        table = Table(
            str(path), names, read, form, length=length, has_nulls=True, scan=scan, seeks=False, format="parquet"
        )
        with refusing_damage(path, _KIND):
            _declare(table, parquet.read_schema(path))
        yield table


def _declare(table: Table, schema: Any) -> None:
    """Parquet has no index, and no categories of numbers, so pandas notes those beside the columns."""
    notes = schema.pandas_metadata or {}
    categorical = {own.get("field_name") for own in notes.get("columns", ()) if own["pandas_type"] == "categorical"}
    for column, (name, kind) in enumerate(zip(schema.names, schema.types, strict=True)):
        # pandas saves an unnamed index under such a name.
        if (is_unnamed := name.startswith("__index_level_")) or name in notes.get("index_columns", ()):
            table.aside.add(column)
            table.index += [] if is_unnamed else [column]
        if name in categorical or pa.types.is_dictionary(kind):
            table.declared[column] = []
        elif pa.types.is_timestamp(kind) or pa.types.is_date(kind):
            table.types[column] = "date"


def _cells(column: Any, place: str) -> Cells:
    if pa.types.is_dictionary(column.type):
        used = column.indices.unique().drop_null()
        values = dict(zip(used.to_pylist(), column.dictionary.take(used).to_pylist(), strict=True))
        if any(isinstance(value, str | bytes) and len(value) > limits.CELL_CHARACTERS for value in values.values()):
            raise BeliefnetsError(
                f"{place} has a cell of over {limits.CELL_CHARACTERS:,} characters, which is the limit. Shorten it, "
                "or leave the column out."
            )
        return [values.get(index) for index in column.indices.to_pylist()]
    if pa.types.is_duration(column.type):
        return column.to_numpy(zero_copy_only=False) / np.timedelta64(1, "D")
    numeric = pa.types.is_floating(column.type) or pa.types.is_integer(column.type)
    return column.to_numpy() if numeric and not column.null_count else column.to_pylist()
