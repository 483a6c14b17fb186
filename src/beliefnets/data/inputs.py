"""New data for a trained model, read a batch at a time."""

__all__ = ["Batch", "read_inputs"]

import math
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from beliefnets.errors import BeliefnetsError


class Batch(NamedTuple):
    x: NDArray[Any]
    carried: dict[str, Sequence[str]]
    place: Callable[[int], str]


def read_inputs(paths: Sequence[Path], shape: tuple[int, ...]) -> Iterator[Batch]:
    for path in paths:
        try:
            array = np.lib.format.open_memmap(path, "r")
        except ValueError as error:
            raise BeliefnetsError(f"{path} is not a whole .npy file of numbers ({error}). Save it again.") from None
        if array.shape[1:] not in (shape, (math.prod(shape),)) or not len(array):
            raise BeliefnetsError(f"{path} has shape {array.shape}. Give one row or more, each of shape {shape}.")
        for first in range(0, len(array), 1024):
            x = array[first : first + 1024].reshape(-1, math.prod(shape))
            yield Batch(x, {}, lambda row, start=first, path=path: f"{path}, row {start + row + 1}")  # type: ignore[misc]
