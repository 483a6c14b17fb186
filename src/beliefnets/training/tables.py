"""Readying a table for any model: wild cells set aside, repeated rows grouped, gaps filled, and its density fitted."""

__all__ = ["cells_of", "count_gaps", "finish_table", "fit_profile", "screen", "screened"]

import dataclasses
from contextlib import suppress
from typing import Any

import torch
from torch import Generator, Tensor

from beliefnets.data.overlap import with_repeats_grouped
from beliefnets.data.splits import Split, Splits
from beliefnets.errors import BeliefnetsError
from beliefnets.inference.sampling import CLASS_SHARES, NEARNESS
from beliefnets.models.base import Model
from beliefnets.models.blocks import class_by_class
from beliefnets.models.tabular.cells import Cells
from beliefnets.models.tabular.copies import near_copies
from beliefnets.models.tabular.mixture import Shape
from beliefnets.models.tabular.profile import Profile
from beliefnets.models.tabular.synthesis import nearness
from beliefnets.models.tabular.table import table_of

_SAMPLES = 200
_LEAST_ROWS, _MOST_VALUES = 5000, 2**22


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
    x, cells = _enough(splits.train if rows is None else splits.train[rows], generator).x.double(), cells_of(splits)
    y = torch.zeros(len(x), dtype=torch.long)
    if rows is not None:
        return Profile.fit(x, y, cells, generator)
    copies = near_copies(x, generator.clone_state())
    return Profile.fit(x, y, cells, generator, copies=copies).refined(x, y, copies, generator, dense=False)


@torch.no_grad()
def finish_table(model: Model, splits: Splits, shape: Shape, generator: Generator) -> dict[str, Any]:
    """Give a table's finished model its density. Returns what the model's origin is to say of its samples."""
    y, found = splits.train.labels, dict[str, Any]()
    if len(splits.classes) > 1:
        found[CLASS_SHARES] = (y.bincount().double() / len(y)).tolist()
    if (table := table_of(model)) is None:
        return found
    # A table's own PBN is there to be its density, and takes every row.
    train = splits.train if table.sums_out else _enough(splits.train, generator)
    x, y = train.x.double(), train.labels
    copies = near_copies(x, generator.clone_state())
    table.refine(table.profile.refined(x, y, copies, generator, shape))
    # A model need not offer samples.
    with suppress(BeliefnetsError):
        found[NEARNESS] = nearness(table.profile, model.sample(_SAMPLES, None, generator).x, x, copies, generator)
    return found


def _enough(train: Split, generator: Generator) -> Split:
    """Of a very large table, random rows, with some of every class and those that hold each column's extremes."""
    if len(train) <= (count := max(_LEAST_ROWS, _MOST_VALUES // train.x.shape[1])):
        return train
    own, some = generator.clone_state(), 5 * (int(train.labels.max()) + 1)
    rows = [torch.randperm(len(train), generator=own)[:count], class_by_class(train.labels, own)[:some]]
    for columns in train.x.split(max(1, _MOST_VALUES // len(train)), 1):
        rows += [columns.nan_to_num(torch.inf).argmin(0), columns.nan_to_num(-torch.inf).argmax(0)]
    return train[torch.cat(rows).unique()]
