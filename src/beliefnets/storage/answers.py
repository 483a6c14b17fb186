"""A model's answers as a CSV, TSV, npy or npz file, written block by block and either whole or not at all."""

__all__ = ["ARRAY_ENDINGS", "TEXT_ENDINGS", "Answers", "Layout", "whole_output", "write_answers"]

import itertools
import json
import shutil
import sys
import tempfile
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from beliefnets.data.tables.dates import times_of
from beliefnets.storage.atomic import atomic_write
from beliefnets.storage.spreadsheet import as_text, csv_text

TEXT_ENDINGS = (".csv", ".tsv")
ARRAY_ENDINGS = (".npy", ".npz")


class Answers(NamedTuple):
    """A block of rows."""

    values: NDArray[Any]
    text: dict[str, Sequence[str]]
    """Columns that go before the values, such as the id. An npy file has no place for them."""
    last: dict[str, Sequence[str]] | None = None
    """Columns that go after the values, in a text file."""


@dataclass(frozen=True)
class Layout:
    """What the values are called."""

    array: str
    """Their name in an npz file."""
    columns: Sequence[str] = ()
    """Their headings. By default they are numbered from 1, after ``prefix``."""
    prefix: str = "column_"
    categories: dict[str, list[str]] = field(default_factory=dict)
    """One-hot groups that follow ``columns``. A text file holds each group's largest member, by name."""
    dates: Sequence[str] = ()
    """The columns that a text file holds as dates."""
    whole: Sequence[int] = ()
    """The places of the columns that it holds without decimals."""


def write_answers(target: Path | None, blocks: Iterable[Answers], layout: Layout) -> int:
    """Write one block or more in the format of the target's ending, or CSV to stdout. Returns the number of rows."""
    ending = ".csv" if target is None else target.suffix.lower()
    with whole_output(target) as file:
        if ending == ".npy":
            return _write_npy(file, (block.values for block in blocks))
        if ending == ".npz":
            return _write_npz(file, blocks, layout)
        return _write_text(file, blocks, layout, "\t" if ending == ".tsv" else ",")


def whole_output(target: Path | None) -> AbstractContextManager[IO[bytes]]:
    """The file, or stdout, which gets all that is written or nothing."""
    return _whole_stdout() if target is None else atomic_write(target)


@contextmanager
def _whole_stdout() -> Iterator[IO[bytes]]:
    """Rows wait in a temporary file, so that `> out.csv` never holds the first part of an input that was refused."""
    with tempfile.TemporaryFile() as file:
        yield file
        file.seek(0)
        sys.stdout.flush()
        shutil.copyfileobj(file, sys.stdout.buffer)
        sys.stdout.buffer.flush()


def _write_text(file: IO[bytes], blocks: Iterable[Answers], layout: Layout, delimiter: str) -> int:
    count = 0
    for values, text, last in blocks:
        values = values.reshape(len(values), -1)
        width = values.shape[1] - sum(map(len, layout.categories.values()))
        columns = [list(map(as_text, cells)) for cells in text.values()]
        # NumPy prints the shortest digits that give a float32 back, where Python would print seventeen.
        columns += (values[:, :width].T if values.dtype == np.float64 else values[:, :width].T.astype(str)).tolist()
        for place in layout.whole:
            columns[len(text) + place] = np.nan_to_num(values[:, place]).astype(np.int64).tolist()
        for place in map(layout.columns.index, layout.dates):
            times = times_of(np.nan_to_num(values[:, place]))
            columns[len(text) + place] = (
                times.astype("M8[D]" if place in layout.whole else "M8[s]").astype(str).tolist()
            )
        first, gaps = width, [*np.isnan(values[:, :width]).T] if values.dtype.kind == "f" else []
        for members in layout.categories.values():
            columns.append([as_text(members[best]) for best in values[:, first : first + len(members)].argmax(1)])
            gaps.append(np.isnan(values[:, first]))
            first += len(members)
        for cells, missing in zip(columns[len(text) :], gaps, strict=False):
            for row in np.flatnonzero(missing):
                cells[row] = ""
        columns += [list(map(as_text, cells)) for cells in (last or {}).values()]
        rows: list[Iterable[Any]] = []
        if not count:
            names = [*(layout.columns or (f"{layout.prefix}{n + 1}" for n in range(width))), *layout.categories]
            rows.append(map(as_text, [*(_apart(name, names) for name in text), *names, *(last or ())]))
        rows += zip(*columns, strict=True)
        file.write(csv_text(rows, delimiter).encode(errors="backslashreplace"))
        count += len(values)
    return count


def _apart(name: str, taken: Sequence[str]) -> str:
    """A carried column gives way to values that have the same name."""
    return f"input_{name}" if name in taken else name


def _write_npy(file: IO[bytes], blocks: Iterable[NDArray[Any]]) -> int:
    """NumPy pads its header so that the first axis can grow, which lets the length be filled in at the end."""
    count, header = 0, None
    for values in blocks:
        if header is None:
            header = {"descr": npy.dtype_to_descr(values.dtype), "fortran_order": False, "shape": values.shape}
            npy.write_array_header_1_0(file, header)
        file.write(values.tobytes())
        count += len(values)
    file.seek(0)
    npy.write_array_header_1_0(file, {**(header or {}), "shape": (count, *values.shape[1:])})
    return count


def _write_npz(file: IO[bytes], blocks: Iterable[Answers], layout: Layout) -> int:
    """A member's header needs its length and its widest text, so the members wait in temporary files."""
    widths: dict[str, int] = {}

    def values(waiting: IO[str]) -> Iterator[NDArray[Any]]:
        for block in blocks:
            for name, cells in block.text.items():
                widths[name] = max(itertools.chain([widths.get(name, 1)], map(len, cells)))
            waiting.write(json.dumps(block.text) + "\n")
            yield block.values

    with zipfile.ZipFile(file, "w") as archive, tempfile.TemporaryFile("w+") as waiting:
        count = _add_member(archive, layout.array, values(waiting))
        for name, width in widths.items():
            waiting.seek(0)
            parts = (np.array(json.loads(line)[name], f"U{width}") for line in waiting)
            _add_member(archive, _apart(name, [layout.array]), parts)
    return count


def _add_member(archive: zipfile.ZipFile, name: str, blocks: Iterable[NDArray[Any]]) -> int:
    with tempfile.TemporaryFile() as whole:
        count = _write_npy(whole, blocks)
        whole.seek(0)
        with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
            shutil.copyfileobj(whole, member)
    return count
