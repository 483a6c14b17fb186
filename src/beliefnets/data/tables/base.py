"""What every format's reader takes and gives."""

__all__ = [
    "SCANNED_CELLS",
    "Block",
    "Cells",
    "Form",
    "RowFilter",
    "Table",
    "Text",
    "block_rows",
    "listing",
    "numbered_names",
    "refusing_damage",
]

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import IO, Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from beliefnets.errors import BeliefnetsError

_BLOCK_CELLS, _BLOCK_ROWS = 2**18, 2**13

Cells = Sequence[Any] | NDArray[Any]
"""Part of one column: an array of numbers, or else Python values, mostly text."""
RowFilter = Callable[[NDArray[np.int64]], NDArray[np.bool_]]
"""From the numbers of rows, counted from 1, to whether each is wanted."""
SCANNED_CELLS = 2**20


@dataclass(frozen=True)
class Form:
    """What a user can say about a file, where the file itself leaves it open. None is worked out from the file."""

    delimiter: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    header: int | None = None
    sheet: str | None = None
    array: str | None = None
    transpose: bool = False
    sample_shape: tuple[int, ...] | None = None
    """A trained model's. An array of just that shape is one sample."""
    numbers_first: bool = False
    """Whether a first row of nothing but numbers is data, as it is in the usual files of series."""
    missing: tuple[str, ...] = ()
    """More spellings of a missing value."""
    values: tuple[str, ...] = ()
    """Usual spellings of one that are categories here."""
    spelling: str = "data.{key}={value}"
    """How the user gives such an option, for messages."""
    in_python: str | None = None
    """The same for a key that names columns, if the table is in memory."""

    @classmethod
    def of(cls, options: object, spelling: str = spelling) -> "Form":
        """From settings or parsed arguments that have these names."""
        keys = "delimiter", "decimal", "encoding", "header", "sheet", "array", "transpose"
        return cls(**{key: getattr(options, key) for key in keys}, spelling=spelling)

    def option(self, key: str, value: object) -> str:
        return self.spelling.format(key=key, value=value)


class Block(NamedTuple):
    columns: dict[int, Cells]
    """By their index in ``Table.names``."""
    rows: Sequence[int]
    """Each row's number, as the user's editor shows it."""
    matrix: NDArray[Any] | None = None
    """The table's first columns again, if the file holds them as one matrix of numbers."""

    def split(self, size: int) -> Iterator["Block"]:
        for rows in (slice(first, first + size) for first in range(0, len(self.rows), size)):
            columns = {column: cells[rows] for column, cells in self.columns.items()}
            yield Block(columns, self.rows[rows], None if self.matrix is None else self.matrix[rows])


class Text(NamedTuple):
    """A text file just as it is, with any byte-order mark and its own line ends."""

    open: Callable[[], IO[str]]
    encoding: str


@dataclass
class Table:
    source: str
    names: list[str]
    read: Callable[[Sequence[int]], Iterator[Block]]
    """Gives the chosen columns. It can be called once."""
    form: Form
    unit: str = "row"
    named: bool = True
    """False if the columns have numbered names, for want of a header."""
    aside: set[int] = field(default_factory=set)
    """Columns that are used only when asked for by name, such as the vectors beside a matrix."""
    delimiter: str | None = None
    length: int | None = None
    """The number of rows, if the format tells it in advance."""
    untyped: bool = False
    """Whether whole numbers are stored as floats for want of another type, so that a label 3.0 means 3."""
    sample_shape: tuple[int, ...] = ()
    """Of one sample in an array, before it was flattened to a row."""
    declared: dict[int, list[str]] = field(default_factory=dict)
    """The values of the columns that the format declares to be categorical."""
    keeps_declared: bool = False
    """Whether such a column also keeps the values that no row has."""
    types: dict[int, Literal["number", "text", "date"]] = field(default_factory=dict)
    """What the format declares other columns to be."""
    weight: int | None = None
    """The column, among those ``aside``, in which the format gives the rows' weights."""
    index: list[int] = field(default_factory=list)
    """The columns, among those ``aside``, that are the named levels of a data frame's index."""
    has_nulls: bool = False
    """Whether the format has a gap of its own, so that text such as NA is a value."""
    scan: Callable[[Sequence[int], RowFilter, np.random.Generator | None], Iterator[Block]] | None = None
    """For a format that can be read in parts: as ``read``, of some rows only, and shuffled by any generator."""

    seeks: bool = True
    """Whether ``scan`` shuffles short runs of rows. Otherwise it shuffles only parts that may be the whole file."""

    format: Literal["text", "workbook", "parquet", "other"] = "other"
    """Those that can be written again in their own form."""
    text: Text | None = None
    sheet: str = ""
    """The member of a workbook's archive that holds the table."""

    def part(self, keep: RowFilter, generator: np.random.Generator | None = None) -> "Table":
        scan = self.scan
        assert scan is not None
        return replace(self, read=lambda columns: scan(columns, keep, generator))

    def place(self, row: int, column: int | None = None) -> str:
        return f"{self.source}, {self.unit} {row}" + ("" if column is None else f", column {self.names[column]!r}")

    def main_columns(self) -> list[int]:
        return [index for index in range(len(self.names)) if index not in self.aside]


def block_rows(width: int) -> int:
    return max(1, min(_BLOCK_ROWS, _BLOCK_CELLS // max(width, 1)))


def numbered_names(count: int) -> list[str]:
    return [f"column_{number}" for number in range(1, count + 1)]


def listing(names: Iterable[object], most: int = 12) -> str:
    """Names for a message: quoted, and cut short if they are many or long."""
    texts = [str(name) for name in names]
    shown = ", ".join(repr(text if len(text) <= 60 else f"{text[:57]}...") for text in texts[:most])
    return shown + (f" and {len(texts) - most:,} more" if len(texts) > most else "")


@contextmanager
def refusing_damage(source: object, kind: str) -> Iterator[None]:
    """The formats' libraries raise all manner of errors for a damaged file."""
    try:
        yield
    except (BeliefnetsError, MemoryError):
        raise
    except Exception as error:
        cause = " ".join(str(error).split())[:160] or type(error).__name__
        raise BeliefnetsError(f"{source} is cut off, damaged or not {kind} ({cause}). Save it again.") from None
