"""Filling the gaps of a user's table, images or series, and leaving all else as it was given."""

__all__ = ["drawn_copies", "filled"]

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Generator, Tensor

from beliefnets.data.rows import as_frame
from beliefnets.errors import warn
from beliefnets.inference.answering import Answerer, frames, input_dtype
from beliefnets.models.tabular.synthesis import drawn_into
from beliefnets.settings import limits

_INPAINTED_AT_ONCE = 1024


def filled(model: Answerer, x: ArrayLike) -> Any:
    if model.schema.modality == "table":
        return _filled_table(model, x, model._table("fill in missing values").profile.impute)

    def inpaint(rows: Tensor) -> Tensor:
        whole = rows.to(input_dtype(model.module), copy=True)
        # Even without gaps, a model that cannot fill them says so.
        for some in whole.isnan().any(1).nonzero()[:, 0].split(_INPAINTED_AT_ONCE):
            whole[some] = model.module.impute(whole[some]).to(whole.dtype)
        return whole

    def keep_given(whole: Tensor, given: Tensor) -> Tensor:
        return given.where(~given.isnan(), whole)

    rows, like_given = model._read(x)
    return like_given(model._apply(inpaint, rows, torch.float64, then=keep_given, quiet=True, like_input=True))


def drawn_copies(model: Answerer, x: ArrayLike, draws: int, seeds: Generator) -> list[Any]:
    profile = model._table("draw missing values").profile
    limits.check_draws(draws * len(x), math.prod(model.shape))  # type: ignore[arg-type]
    models = range(first := 2 * int(torch.randint(2**30, (), generator=seeds)), first + int(draws))
    return [_filled_table(model, x, partial(drawn_into, profile, generator=seeds, model_seed=own)) for own in models]


def _filled_table(model: Answerer, x: ArrayLike, complete: Callable[[Tensor], Tensor]) -> Any:
    profile, left = model._table("fill in missing values").profile, list[bool]()
    known = torch.cat([profile.watch.counts > 0, torch.ones(sum(profile.cells.sizes), dtype=torch.bool)])

    def fill(rows: Tensor, given: Tensor) -> Tensor:
        left.append(bool((given.isnan() & ~known).any()))
        return rows.where(given.isnan() & known, given)

    def fill_frame(frame: Any) -> Any:
        def with_mask(rows: Tensor, given: Tensor) -> Tensor:
            return torch.stack([fill(rows, given).nan_to_num(), given.isnan() & known], 1)

        rows, gaps = model._apply(complete, frame, torch.float64, then=with_mask, quiet=True).swapaxes(0, 1)
        return frames().like_frame(rows, model.schema, frame, gaps=gaps > 0)

    if (frame := as_frame(x, model.schema)) is not None:
        result = frames().like_given(frames().by_parts(fill_frame, frame, math.prod(model.shape)), x)
    else:
        result = model._apply(complete, x, torch.float64, then=fill, quiet=True).reshape(np.shape(x))
    if any(left):
        warn("A column had no values in training, so its gaps stay as they are.")
    return result
