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
from beliefnets.storage.atomic import WriteError
from beliefnets.training.team import Team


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
    model: Model,
    splits: Splits,
    count: int,
    generator: Generator,
    refit: Callable[[Tensor], Model],
    team: Team,
    *,
    priors: bool = True,
) -> Model:
    """The model with calibrated scores. ``refit`` gives it as trained on the rows of a mask alone.

    A fold that cannot be trained, as when a class has too few samples outside it, is passed over. The processes of a
    team take the folds in turn. ``priors`` says whether the model's scores include the classes' log-priors.
    """
    x, y = splits.train.x, splits.train.y
    assert y is not None
    folds, sizes = folds_of(y, splits.groups, count, generator), torch.bincount(y, minlength=len(splits.classes))
    own: dict[int, Tensor | str] = {}
    for fold in folds.unique().tolist()[team.rank :: team.size]:
        held = folds == fold
        if (torch.bincount(y[~held], minlength=len(sizes)) < 2).any():
            continue
        try:
            with warnings.catch_warnings(action="ignore", category=BeliefnetsWarning):
                fitted = refit(~held)
            with torch.no_grad(), team.holding(fitted) as device:
                own[fold] = torch.cat([fitted.class_scores(part.to(device)) for part in x[held].split(4096)]).cpu()
        except WriteError:
            raise
        except BeliefnetsError as error:
            own[fold] = str(error).rstrip(".")
    outcomes = dict(sorted(outcome for part in team.from_all(own) for outcome in part.items()))
    scores = {fold: outcome for fold, outcome in outcomes.items() if isinstance(outcome, Tensor)}
    if not scores:
        cause = ["some class has too few samples or groups", *outcomes.values()][-1]
        warnings.warn(f"The probabilities could not be calibrated: {cause}.", BeliefnetsWarning, stacklevel=2)
        return model
    labels = torch.cat([y[folds == fold] for fold in scores])
    shares = sizes / len(y) if priors else torch.ones(len(sizes)) / len(sizes)
    return Calibrated(model, len(sizes)).fit(torch.cat([*scores.values()]), labels, shares)
