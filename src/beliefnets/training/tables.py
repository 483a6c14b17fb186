"""Readying a table for any model: wild cells set aside, repeated rows grouped, and gaps filled."""

__all__ = ["cells_of", "count_gaps", "fit_profile", "screen", "screened"]

import dataclasses

import torch
from torch import Generator, Tensor

from beliefnets.data.overlap import with_repeats_grouped
from beliefnets.data.splits import Splits
from beliefnets.tabular.cells import Cells
from beliefnets.tabular.profile import Profile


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
def fit_profile(splits: Splits, generator: Generator, rows: Tensor | slice = slice(None)) -> Profile:
    """It knows nothing of the labels, so that what it fills in cannot give them away."""
    x = splits.train.x[rows]
    return Profile.fit(x, torch.zeros(len(x), dtype=torch.long), cells_of(splits), generator)
