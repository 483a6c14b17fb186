"""A user's array or data frame as blocks of rows, so that no step holds a second copy of it all."""

__all__ = ["as_frame", "as_rows", "collect", "counting_from", "input_blocks"]

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor

from beliefnets.data.schema import Schema
from beliefnets.data.tables.names import is_numbered
from beliefnets.errors import BeliefnetsError
from beliefnets.projection.checks import check_range
from beliefnets.units.gaussian import Gaussian


def as_rows(x: ArrayLike, shape: tuple[int, ...], dtype: torch.dtype, *, gaps: bool = False) -> Tensor:
    """A user's array as a (rows, N) tensor that is finite, but for any NaN if ``gaps`` allows them."""
    try:
        x = x.to_numpy(np.float64, na_value=np.nan) if hasattr(x, "isna") else x  # type: ignore[union-attr]
        array = np.asarray(x.detach().cpu() if isinstance(x, Tensor) else x)
        if array.dtype.kind not in "biufO":
            raise TypeError(f"its dtype is {array.dtype}")
        rows = torch.from_numpy(array.astype(np.float64 if dtype == torch.float64 else np.float32, order="C"))
    except (TypeError, ValueError) as error:
        raise _not_numbers(error) from None
    _check_shape(rows.shape, shape)
    rows = rows.flatten(1)
    check_range(rows.masked_fill(rows.isnan(), 0) if gaps else rows, Gaussian.support, "The input")
    return rows


def input_blocks(
    x: Any, schema: Schema, shape: tuple[int, ...], size: int, dtype: torch.dtype
) -> tuple[int, Iterator[Tensor]]:
    """The number of rows, and blocks of at most ``size`` of them, with NaN for each gap. There is always one block."""
    if (frame := as_frame(x, schema)) is not None and schema.inputs:
        from beliefnets.data.matching import frame_blocks  # only data frames need the readers

        count, blocks = len(frame), frame_blocks(frame, schema, "The data frame", size)
    else:
        try:
            x = frame if frame is not None else x if isinstance(x, Tensor) else np.asarray(x)
        except (TypeError, ValueError) as error:
            raise _not_numbers(error) from None
        if x.ndim == 0:
            as_rows(x, shape, dtype)
        _check_shape(x.shape, shape)
        count, blocks = len(x), (getattr(x, "iloc", x)[at : at + size] for at in range(0, max(len(x), 1), size))

    def rows() -> Iterator[Tensor]:
        for number, block in enumerate(blocks):
            with counting_from(number * size):
                given = as_rows(block, shape, dtype, gaps=True)
            yield schema.blank_codes(given)

    return count, rows()


def as_frame(x: Any, schema: Schema) -> Any:
    """x as a pandas frame if it is a frame, or a matrix that has columns which training set aside. Otherwise None."""
    if isinstance(x, np.ndarray | Tensor | list | tuple):
        names = [*schema.columns, *schema.categories, *schema.ignored, *filter(None, [schema.id])]
        if len(names) == schema.inputs or not all(map(is_numbered, names)) or np.shape(x[:1])[1:] != (len(names),):
            return None
        import pandas as pd

        return pd.DataFrame(as_rows(x, (len(names),), torch.float64, gaps=True).numpy())
    from beliefnets.data.tables.frame import as_pandas, is_frame

    return as_pandas(x) if is_frame(x) else None


@contextmanager
def counting_from(first: int) -> Iterator[None]:
    """An error names a row by its place in a block, so this adds where the block began."""
    try:
        yield
    except BeliefnetsError as error:
        raise type(error)(f"{error} (Rows are counted from row {first}.)" if first else str(error)) from None


def collect(blocks: Iterator[NDArray[Any]], count: int) -> NDArray[Any]:
    """The blocks end to end. Concatenating them would need the memory for the answer twice."""
    first = next(blocks)
    whole, end = np.empty((count, *first.shape[1:]), first.dtype), len(first)
    whole[:end] = first
    for block in blocks:
        whole[end : (end := end + len(block))] = block
    return whole


def _check_shape(given: tuple[int, ...], shape: tuple[int, ...]) -> None:
    forms = (math.prod(shape),), shape
    if given[1:] not in forms:
        wanted = " or ".join(dict.fromkeys(f"(rows, {', '.join(map(str, form))})" for form in forms))
        raise BeliefnetsError(f"The input has shape {tuple(given)}. Reshape it to {wanted}.")


def _not_numbers(error: Exception) -> BeliefnetsError:
    return BeliefnetsError(f"The input is not an array of numbers ({error}). Convert it first.")
