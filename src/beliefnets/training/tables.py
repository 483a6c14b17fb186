"""Readying a table for any model: wild cells set aside, repeated rows grouped, gaps filled, and its density fitted."""

__all__ = ["cells_of", "count_gaps", "finish_table", "fit_profile", "screen", "screened"]

import dataclasses
from contextlib import suppress
from typing import Any

import torch
from torch import Generator, Tensor

from beliefnets.data.overlap import with_repeats_grouped
from beliefnets.data.splits import Splits
from beliefnets.errors import BeliefnetsError
from beliefnets.inference.sampling import CLASS_SHARES, NEARNESS
from beliefnets.models.base import Model
from beliefnets.models.tabular.cells import Cells
from beliefnets.models.tabular.copies import near_copies
from beliefnets.models.tabular.mixture import Shape
from beliefnets.models.tabular.profile import Profile
from beliefnets.models.tabular.synthesis import nearness
from beliefnets.models.tabular.table import table_of

_SAMPLES = 200


def cells_of(splits: Splits) -> Cells:
    sizes = splits.schema.sizes
    return Cells(splits.train.x.shape[1] - sum(sizes), sizes)


def count_gaps(splits: Splits) -> int:
    return int(cells_of(splits).by_column(splits.train.x).isnan().sum()) if splits.is_table else 0


def screened(splits: Splits) -> Splits:
    """With each wild training cell missing, and each set of repeated rows in one group."""
    splits = with_repeats_grouped(splits)
    return dataclasses.replace(splits, train=dataclasses.replace(splits.train, x=screen(splits.train.x, splits.fences)))


def screen(x: Tensor, fences: Tensor | None) -> Tensor:
    """x with NaN for each number outside its column's fences."""
    if fences is None:
        return x
    x, (low, high) = x.clone(), fences.to(x.device)
    numbers = x[:, : len(low)]
    numbers.masked_fill_((numbers < low) | (numbers > high), torch.nan)
    return x


@torch.no_grad()
def fit_profile(splits: Splits, generator: Generator, rows: Tensor | None = None) -> Profile:
    """Of all training rows, or of a fold's. It has no classes, so that what it fills in cannot give them away."""
    x, cells = splits.train.x.double(), cells_of(splits)
    if rows is not None:
        return Profile.fit(x[rows], torch.zeros(len(x), dtype=torch.long)[rows], cells, generator)
    copies, y = near_copies(x, generator.clone_state()), torch.zeros(len(x), dtype=torch.long)
    return Profile.fit(x, y, cells, generator, copies=copies).refined(x, y, copies, generator, dense=False)


@torch.no_grad()
def finish_table(model: Model, splits: Splits, shape: Shape, generator: Generator) -> dict[str, Any]:
    """Give a table's finished model its density. Returns what the model's origin is to say of its samples."""
    x, y, found = splits.train.x.double(), splits.train.labels, dict[str, Any]()
    if len(splits.classes) > 1:
        found[CLASS_SHARES] = (y.bincount().double() / len(y)).tolist()
    if (table := table_of(model)) is None:
        return found
    copies = near_copies(x, generator.clone_state())
    table.refine(table.profile.refined(x, y, copies, generator, shape))
    # A model need not offer samples.
    with suppress(BeliefnetsError):
        found[NEARNESS] = nearness(table.profile, model.sample(_SAMPLES, None, generator).x, x, copies, generator)
    return found
