"""Ridge members on named blocks of a model's features, as series and textures have them."""

__all__ = ["classifying_members", "fit_regression", "slices"]

import itertools
from collections.abc import Mapping, Sequence

import torch
from torch import Generator, Tensor

from beliefnets.data.splits import Splits
from beliefnets.models.base import Model
from beliefnets.models.kernel.regression import Regression
from beliefnets.models.kernel.ridge import PENALTIES, Ridge, Slice
from beliefnets.training.cross_fit import group_folds

# With more features than rows, less than this leaves each row out no differently.
_PENALTIES = PENALTIES[2:]


def slices(widths: Mapping[str, int]) -> dict[str, Slice]:
    """For named blocks that lie end to end."""
    ends = [0, *itertools.accumulate(widths.values())]
    return dict(zip(widths, map(Slice, ends, ends[1:]), strict=True))


def classifying_members(
    blocks: Mapping[str, Slice], features: Tensor, splits: Splits, generator: Generator
) -> tuple[list[Ridge], Tensor]:
    """Also their held-out evidence, (n, members, classes)."""
    folds, y = group_folds(splits, generator), splits.train.labels
    fitted = [Ridge.of_classes(name, block, features, y, folds, _PENALTIES) for name, block in blocks.items()]
    return [member for member, _ in fitted], torch.stack([evidence for _, evidence in fitted], 1)


def fit_regression(
    model: Model,
    blocks: Mapping[str, Slice],
    weights: Sequence[float],
    features: Tensor,
    y: Tensor,
    splits: Splits,
    generator: Generator,
) -> tuple[Regression, Tensor]:
    """``weights`` are the members' first ones. Also gives the held-out predictions."""
    folds = group_folds(splits, generator)
    fitted = [Ridge.of_numbers(name, block, features, y[:, None], folds, _PENALTIES) for name, block in blocks.items()]
    return Regression.fit(model, fitted, weights, features, y, folds, [])
