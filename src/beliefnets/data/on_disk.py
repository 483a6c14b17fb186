"""A table that stays on disk: a random sample of it in memory, and all its training rows as a stream."""

__all__ = ["DiskRows", "is_too_large", "sampled"]

import dataclasses
import tempfile
import weakref
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from numpy.typing import DTypeLike, NDArray
from torch import Generator

from beliefnets.data.columns import id_text
from beliefnets.data.download import cache_folder
from beliefnets.data.matching import Wanted, expected_names, table_batches
from beliefnets.data.pixels import PixelScale
from beliefnets.data.splits import Split, Splits, seeded_generator
from beliefnets.data.tables.base import Form, Table
from beliefnets.data.tables.cells import read_texts
from beliefnets.data.tables.opening import open_table
from beliefnets.data.target import is_no_label
from beliefnets.errors import BeliefnetsError
from beliefnets.settings import limits
from beliefnets.settings.files import TableData

# A disk gives one row hardly sooner than a run of them.
RUN_CELLS, _RUNS_AT_ONCE = 2**13, 64
SAMPLE_VALUES, SAMPLE_ROWS = 2**23, 100_000
_LEAST_ROWS, _LEAST_OF_A_CLASS = 500, 10
# With 15 degrees of freedom, chance passes that χ² less than once in a million columns.
_STRETCHES, _TELLING = 16, 60
_NEEDING_MEMORY = "sample_weight", "class_weight", "folds"


class ScratchCopy:
    """It lies in the cache's folder, since the temporary one may be memory. It has no name, and so is never left."""

    def __init__(self, blocks: Iterable[Split], inputs: int, dtype: DTypeLike) -> None:
        self._row, self._count, self._labelled = np.dtype([("x", dtype, (inputs,)), ("y", np.int16)]), 0, False
        try:
            cache_folder().mkdir(parents=True, exist_ok=True)
            self._file = tempfile.TemporaryFile(dir=cache_folder())  # noqa: SIM115
            weakref.finalize(self, self._file.close)
            for block in blocks:
                rows = np.empty(len(block), self._row)
                rows["x"], rows["y"], self._labelled = block.x.numpy(), block.labels.numpy(), block.y is not None
                self._count += self._file.write(rows.tobytes()) // self._row.itemsize
            self._file.flush()
        except OSError as error:
            raise BeliefnetsError(
                f"The table's rows are sorted, and shuffling them needs a scratch copy in {cache_folder()}: "
                f"{error.strerror}. Make room there, set BELIEFNETS_CACHE to another folder, or shuffle the file."
            ) from None

    def blocks(self, generator: np.random.Generator) -> Iterator[Split]:
        """Every row once, in short runs that come in a random order."""
        run = max(1, RUN_CELLS // self._row["x"].shape[0])
        starts = generator.permutation(np.arange(0, self._count, run))
        for first in range(0, len(starts), _RUNS_AT_ONCE):
            parts = []
            for start in np.sort(starts[first : first + _RUNS_AT_ONCE]).tolist():
                self._file.seek(start * self._row.itemsize)
                parts.append(self._file.read(run * self._row.itemsize))
            rows = np.frombuffer(b"".join(parts), self._row)
            x, y = torch.from_numpy(rows["x"].astype(np.float64)), torch.from_numpy(rows["y"].astype(np.int64))
            yield Split(x, y if self._labelled else None)


@dataclass(frozen=True)
class DiskRows:
    """The training rows of a file. Rows are numbered from 1."""

    path: Path
    form: Form
    length: int
    left_out: NDArray[np.int64]
    """The rows that are held out, or that have no label."""
    ids: tuple[NDArray[np.uint64], ...] = ()
    """For each id that repeats, a hash of its value in every row."""
    needs_copy: bool = False
    """Whether the rows are sorted, in a format that can only be read in order. A model that met one class after
    another would forget all but the last."""
    _copy: list[ScratchCopy] = dataclasses.field(default_factory=list, init=False, compare=False)

    def __len__(self) -> int:
        return self.length - len(self.left_out)

    def without(self, *held: Split | None) -> "DiskRows":
        rows = [part.rows.numpy() for part in held if part is not None and part.rows is not None]
        rows += [1 + np.flatnonzero(np.isin(own, own[some - 1])) for own in self.ids for some in rows]
        return dataclasses.replace(self, left_out=np.unique(np.concatenate([self.left_out, *rows])))

    def knowing(self, table: Table, sample: Split, ids: Iterable[str]) -> "DiskRows":
        """With what the intake found in the sample. A held-out row takes with it all that share an id."""
        hashes = (_hash_ids(table, table.names.index(name)) for name in ids)
        repeating = tuple(own for own in hashes if len(np.unique(own)) < len(own))
        return dataclasses.replace(self, ids=repeating, needs_copy=not table.seeks and _is_sorted(sample))

    def blocks(self, splits: Splits, generator: Generator) -> Iterator[Split]:
        if not self.needs_copy:
            return self._read(splits, _numpy(generator))
        if not self._copy:
            x = splits.train.x.nan_to_num()
            self._copy.append(
                ScratchCopy(self._read(splits, None), x.shape[1], "f4" if (x.float() == x).all() else "f8")
            )
        return self._copy[0].blocks(_numpy(generator))

    def _read(self, splits: Splits, generator: np.random.Generator | None) -> Iterator[Split]:
        wanted, schema, count = Wanted(splits.classes, carry=False, warns_of_unseen=False), splits.schema, 0
        inputs, scale = splits.train.x.shape[1], PixelScale(schema)
        with open_table(self.path, self.form, expected_names(schema, wanted)) as table:
            table = table.part(lambda rows: ~_among(rows, self.left_out), generator)
            for batch in table_batches(table, schema, inputs, wanted):
                count += len(batch.x)
                yield Split(scale(torch.from_numpy(batch.x)), None if batch.y is None else torch.from_numpy(batch.y))
        if count != len(self):
            raise BeliefnetsError(f"{self.path} has changed during training. Restore it, or train again.")


def is_too_large(table: Table) -> bool:
    return table.scan is not None and (table.length or 0) * len(table.main_columns()) > limits.VALUES


def sampled(table: Table, label: int | None, settings: TableData, seed: int) -> tuple[Table, DiskRows]:
    """The table cut down to a random sample, which has some rows of every class, and the whole of it as a stream."""
    if table.scan is None or table.length is None:
        raise BeliefnetsError(
            f"{table.source} cannot be read in parts, so data.on_disk cannot be used. Save it as Parquet, or as one "
            "matrix in an npy file with a row for each sample."
        )
    for key in (key for key in _NEEDING_MEMORY if getattr(settings, key) is not None):
        raise BeliefnetsError(f"data.{key} needs all rows in memory, but {table.source} stays on disk. Leave it out.")
    size = min(table.length, SAMPLE_ROWS, max(_LEAST_ROWS, SAMPLE_VALUES // len(table.main_columns())))
    chosen = 1 + _numpy(seeded_generator(seed, "sample")).choice(table.length, size, replace=False)
    first, unlabelled = ([], []) if label is None else _scan_labels(table, label, settings.unlabelled)
    chosen = np.union1d(chosen, np.array(first, np.int64))
    rows = DiskRows(Path(settings.path or "").expanduser(), table.form, table.length, np.array(unlabelled, np.int64))
    return dataclasses.replace(table.part(lambda rows: _among(rows, chosen)), length=len(chosen)), rows


def _scan_labels(table: Table, label: int, marker: str | None) -> tuple[list[int], list[int]]:
    """The first few rows of each class, and the rows that have no label. A quantity has neither."""
    counts, first, unlabelled = Counter[str](), list[int](), list[int]()
    gaps = {text.casefold() for text in table.form.missing}
    for block in table.part(lambda rows: rows > 0).read([label]):
        for row, text in zip(block.rows, read_texts(table, block, label, required=False), strict=True):
            if text not in counts and (text.casefold() in gaps or is_no_label(text, marker)):
                unlabelled.append(row)
            elif counts[text] < _LEAST_OF_A_CLASS:
                counts[text] += 1
                first.append(row)
        if len(counts) > limits.CLASSES:
            return [], []
    return first, unlabelled


def _is_sorted(sample: Split) -> bool:
    """Whether a class or a column differs between the stretches of the file, by an analysis of variance."""
    x = sample.x.double()
    ranks = (x > x.nanmedian(0).values).float(), (x < x.nanmedian(0).values).float()
    signs = torch.cat([*ranks, sample.labels[:, None] == sample.labels.bincount().argsort()[-_STRETCHES:]], 1)
    between = sum(len(part) * (part.mean(0) - signs.mean(0)).square() for part in signs.tensor_split(_STRETCHES))
    return bool((between > _TELLING * signs.var(0)).any())


def _hash_ids(table: Table, column: int) -> NDArray[np.uint64]:
    import pandas as pd

    parts = []
    for block in table.part(lambda rows: rows > 0).read([column]):
        texts = zip(read_texts(table, block, column, required=False), block.rows, strict=True)
        parts.append(
            pd.util.hash_array(np.array([id_text(text).casefold() or f" {row}" for text, row in texts], object))
        )
    return np.concatenate(parts)


def _among(rows: NDArray[np.int64], ordered: NDArray[np.int64]) -> NDArray[np.bool_]:
    """Unlike that of ``np.isin``, its cost hardly grows with ``ordered``."""
    return np.asarray(ordered.searchsorted(rows, "right") > ordered.searchsorted(rows))


def _numpy(generator: Generator) -> np.random.Generator:
    return np.random.default_rng(int(torch.randint(2**62, (), generator=generator)))
