"""Cross-fitting: what models that were each trained without one fold of the training rows say of that fold."""

__all__ = ["Answers", "HeldOut", "cross_fit", "deal", "distinct_fraction", "even_sample", "folds_of", "group_folds"]

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

import torch
from torch import Generator, Tensor

from beliefnets.data.splits import LEAST_PER_CLASS, Splits
from beliefnets.errors import BeliefnetsError, BeliefnetsWarning, warn
from beliefnets.models.blocks import Folds, class_by_class
from beliefnets.storage.atomic import WriteError
from beliefnets.training.collectives import Strategy, all_gather

_GROUP_FOLDS = 8

M = TypeVar("M")
Answers = dict[str, Any]
"""What one fold's model says of the rows that it has not seen, by name."""


@dataclass
class HeldOut:
    """The answers of each fold that could be trained. ``held[name]`` is one of them for the rows of all the folds."""

    folds: list[Answers]
    cause: str | None = None
    """Why there are none, if some were asked for."""
    answers: tuple[Tensor, Tensor] | None = None
    """Once the model is calibrated: its log-probabilities or predictions for held-out rows, and their true targets."""

    def __contains__(self, name: str) -> bool:
        return bool(self.folds) and name in self.folds[0]

    def __getitem__(self, name: str) -> Tensor:
        return torch.cat([fold[name] for fold in self.folds])

    def warn_if_failed(self, *, classifies: bool) -> None:
        if self.cause is not None:
            warn(f"The {'probabilities' if classifies else 'test of novelty'} could not be calibrated: {self.cause}.")


def cross_fit(
    refit: Callable[[Tensor], M],
    answer: Callable[[M, Tensor], Answers],
    splits: Splits,
    count: int,
    generator: Generator,
    strategy: Strategy,
) -> HeldOut:
    """For each of ``count`` folds, ``refit`` gets a mask of the other rows, and ``answer`` its result and the fold's.

    A fold that cannot be trained is passed over. The processes take the folds in turn.
    """
    if not count:
        return HeldOut([])
    left_out, tested = deal(splits, count, generator)
    own: dict[int, Answers | str] = {}
    for fold in range(strategy.global_rank, len(tested), strategy.world_size):
        try:
            with warnings.catch_warnings(action="ignore", category=BeliefnetsWarning):
                own[fold] = answer(refit(~left_out[fold]), tested[fold])
        except WriteError:
            raise
        except BeliefnetsError as error:
            own[fold] = str(error).rstrip(".")
    outcomes = [outcome for _, outcome in sorted(item for part in all_gather(strategy, own) for item in part.items())]
    causes = ["some class has too few samples or groups", *(cause for cause in outcomes if isinstance(cause, str))]
    answers = [outcome for outcome in outcomes if not isinstance(outcome, str)]
    return HeldOut(answers, None if answers else causes[-1])


def folds_of(y: Tensor, groups: Tensor | None, count: int, generator: Generator) -> Tensor:
    """Each sample's fold. Every class is spread as evenly as keeping each group whole allows."""
    groups = torch.arange(len(y)) if groups is None else groups.unique(return_inverse=True)[1]
    # Each group's commonest class, and the first of those that tie.
    classes = int(y.max()) + 1
    pairs, counts = (groups * classes + y).unique(return_counts=True)
    merits = torch.zeros(int(groups.max()) + 1, dtype=torch.long)
    usual = -merits.scatter_reduce(0, pairs // classes, counts * classes - pairs % classes, "amax") % classes
    order = torch.randperm(len(usual), generator=generator)
    order = order[usual[order].argsort(stable=True)]
    return torch.empty_like(order).scatter_(0, order, torch.arange(len(order)) % count)[groups]


def deal(splits: Splits, count: int, generator: Generator) -> Folds:
    """At most so many folds, unless the data has its own. Distorted copies of images are never tested.

    No fold takes rows without which their class would have too few to be trained, so there may be no fold at all.
    """
    if splits.folds is not None:
        return splits.folds
    y, groups = splits.train.labels, torch.arange(len(splits.train)) if splits.groups is None else splits.groups
    numbers = folds_of(y, splits.groups, count, generator)
    held, sizes = numbers == numbers.unique()[:, None], y.bincount()
    for rows in held:
        is_needed = (sizes - y[rows].bincount(minlength=len(sizes)) < LEAST_PER_CLASS)[y] & rows
        rows &= ~torch.isin(groups, groups[is_needed])
    held = held[held.any(1)]
    return Folds(held, held & (torch.arange(len(y)) < len(y) - splits.copies))


def group_folds(splits: Splits, generator: Generator) -> Folds | None:
    """For a member that leaves rows out in closed form. None says that it may leave them out one by one."""
    if splits.groups is None and splits.folds is None:
        return None
    return folds if len((folds := deal(splits, _GROUP_FOLDS, generator)).tested) else None


def distinct_fraction(splits: Splits) -> float:
    """How much one training sample counts as evidence: 1/(1 + (m − 1)ρ), for groups of m samples on average.

    ρ is the labels' correlation within a group. So a patient whose rows all have one label counts as one row, and
    each patient of a hospital counts in full. Distorted copies of images are left out, since they are never tested.
    """
    if splits.groups is None:
        return 1.0
    y = splits.train.labels[: len(splits.train) - splits.copies]
    _, groups, sizes = splits.groups[: len(y)].unique(return_inverse=True, return_counts=True)
    alike = (groups * (int(y.max()) + 1) + y).unique(return_counts=True)[1]
    chance = float((y.bincount() / len(y)).square().sum())
    if len(sizes) == len(y) or chance == 1:
        return 1.0
    agreement = int((alike * (alike - 1)).sum()) / int((sizes * (sizes - 1)).sum())
    return 1 / (1 + (len(y) / len(sizes) - 1) * max(0.0, (agreement - chance) / (1 - chance)))


def even_sample(y: Tensor, count: int, generator: Generator) -> Tensor:
    """A mask of at most ``count`` samples, in which a rare class keeps all of its own."""
    return torch.zeros(len(y), dtype=torch.bool).index_fill_(0, class_by_class(y, generator)[:count], True)
