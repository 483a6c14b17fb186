"""A scratch copy of a file's rows, from which they can be read in any order."""

__all__ = ["ScratchCopy"]

import tempfile
import weakref
from collections.abc import Iterable, Iterator

import numpy as np
import torch
from numpy.typing import DTypeLike

from beliefnets.data.download import cache_folder
from beliefnets.data.splits import Split
from beliefnets.errors import BeliefnetsError

# A disk gives one row hardly sooner than a run of them.
RUN_CELLS, _RUNS_AT_ONCE = 2**13, 64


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
