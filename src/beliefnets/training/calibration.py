"""Calibrating a classifier's probabilities by cross-validation within the training data."""

__all__ = ["calibrate", "folds_of"]

import warnings
from collections.abc import Callable

import torch
from torch import Generator, Tensor

from beliefnets.data.splits import Splits
from beliefnets.errors import BeliefnetsError, BeliefnetsWarning
from beliefnets.models.base import Model
from beliefnets.models.calibrated import Calibrated


def folds_of(y: Tensor, groups: Tensor | None, count: int, generator: Generator) -> Tensor:
    """Each sample's fold. Every class is spread as evenly as keeping each group whole allows."""
    groups = torch.arange(len(y)) if groups is None else groups.unique(return_inverse=True)[1]
    members = torch.zeros(int(groups.max()) + 1, int(y.max()) + 1).index_put_(
        (groups, y), torch.ones(()), accumulate=True
    )
    order = torch.randperm(len(members), generator=generator)
    order = order[members.argmax(1)[order].argsort(stable=True)]
    return torch.empty_like(order).scatter_(0, order, torch.arange(len(order)) % count)[groups]


def calibrate(
    model: Model, splits: Splits, count: int, generator: Generator, refit: Callable[[Tensor], Model]
) -> Model:
    """The model with calibrated scores. ``refit`` gives it as trained on the rows of a mask alone.

    A fold that cannot be trained, as when a class has too few samples outside it, is passed over.
    """
    x, y = splits.train.x, splits.train.y
    assert y is not None
    folds, sizes = folds_of(y, splits.groups, count, generator), torch.bincount(y, minlength=len(splits.classes))
    scores, labels, cause = [], [], "some class has too few samples or groups"
    for fold in folds.unique():
        held = folds == fold
        if (torch.bincount(y[~held], minlength=len(sizes)) < 2).any():
            continue
        try:
            with warnings.catch_warnings(action="ignore", category=BeliefnetsWarning):
                fitted = refit(~held)
            with torch.no_grad():
                scores.append(torch.cat([fitted.class_scores(part) for part in x[held].split(4096)]))
            labels.append(y[held])
        except BeliefnetsError as error:
            cause = str(error).rstrip(".")
    if not scores:
        warnings.warn(f"The probabilities could not be calibrated: {cause}.", BeliefnetsWarning, stacklevel=2)
        return model
    return Calibrated(model, len(sizes)).fit(torch.cat(scores), torch.cat(labels), sizes / len(y))
