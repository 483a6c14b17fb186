"""A Parquet file with some cells replaced. Each column keeps its type, and the file keeps what pandas noted in it."""

__all__ = ["fill_parquet"]

import datetime
from collections.abc import Sequence
from decimal import Decimal
from pathlib import Path
from typing import IO, Any

import pyarrow as pa
from pyarrow import compute, parquet

from beliefnets.data.filling.gaps import Fills, spelt
from beliefnets.errors import BeliefnetsError


def fill_parquet(path: Path, copies: Sequence[Fills], counter: str | None, target: IO[bytes]) -> None:
    """One copy of the rows for each of the fills, numbered from 1 in the column ``counter`` if that is given."""
    with parquet.ParquetFile(path) as file:
        schema, some = file.schema_arrow, {c: value for row in copies[0].values() for c, value in row.items()}
        # A column without any value has no type to keep.
        for column in (column for column in some if pa.types.is_null(schema.types[column])):
            schema = schema.set(column, schema.field(column).with_type(pa.scalar(some[column]).type))
        with parquet.ParquetWriter(target, schema.append(pa.field(counter, pa.int64())) if counter else schema) as out:
            for number, fills in enumerate(copies, 1):
                first = 1
                for batch in file.iter_batches():
                    rows = range(first, first := first + batch.num_rows)
                    own = {place: fills[row] for place, row in enumerate(rows) if row in fills}
                    columns = [_filled(cells, c, own, schema.field(c), path) for c, cells in enumerate(batch.columns)]
                    counts = [pa.repeat(number, len(rows))] if counter else []
                    out.write_batch(pa.record_batch([*columns, *counts], schema=out.schema))


def _filled(cells: Any, column: int, fills: Fills, field: Any, path: Path) -> Any:
    if not (new := {place: row[column] for place, row in fills.items() if column in row}):
        return cells.cast(field.type)
    kind = field.type.value_type if pa.types.is_dictionary(field.type) else field.type
    try:
        values = pa.array([_typed(value, kind) for value in new.values()]).cast(kind)
    except (pa.ArrowException, ValueError) as error:
        raise BeliefnetsError(
            f"{path}, column {field.name!r} is of the type {kind}, which cannot hold the values to fill in ({error}). "
            "Write a .csv file."
        ) from None
    places = [*range(len(cells))]
    for number, place in enumerate(new, len(cells)):
        places[place] = number
    whole = pa.concat_arrays([cells.cast(kind), values]).take(places)
    if not pa.types.is_dictionary(field.type):
        return whole
    # The categories keep their order, which an ordered column means something by.
    known = pa.concat_arrays([cells.dictionary, values]).unique()
    codes = compute.index_in(whole, known).cast(field.type.index_type)
    return pa.DictionaryArray.from_arrays(codes, known, ordered=field.type.ordered)


def _typed(value: Any, kind: Any) -> Any:
    if pa.types.is_string(kind) or pa.types.is_large_string(kind):
        return spelt(value, ".")
    if pa.types.is_decimal(kind):
        return round(Decimal(value), kind.scale)
    if pa.types.is_duration(kind):
        return datetime.timedelta(seconds=round(value * 86_400, 0 if kind.unit == "s" else 3))
    if pa.types.is_floating(kind):
        return float(value)
    return round(float(value)) if pa.types.is_integer(kind) else value
