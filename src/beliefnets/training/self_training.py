"""Self-training: a model labels the unlabelled rows that it is surest of, and is trained again with those."""

__all__ = ["self_trained"]

import dataclasses
import math
import warnings
from collections.abc import Callable

import torch
from torch import Generator, Tensor

from beliefnets.data.overlap import with_repeats_grouped
from beliefnets.data.splits import UNLABELLED, Split, Splits
from beliefnets.errors import BeliefnetsError, BeliefnetsWarning
from beliefnets.models.blocks import Folds
from beliefnets.settings.rules import known
from beliefnets.storage.atomic import WriteError
from beliefnets.training.cross_fit import deal

Scorer = Callable[[Tensor], Tensor]

_SHARES, _FOLDS, _SURE = (0.3, 0.6, 0.9), 3, 0.1
_LEAST_UNLABELLED = 0.5
"""Of the labelled rows. Fewer are not worth a dozen more fits."""


def self_trained(splits: Splits, fit: Callable[[Splits], Scorer], generator: Generator) -> tuple[Splits, str]:
    """The training set with guessed labels first, unless the labelled rows object to them, and a note of which.

    ``fit`` trains a quick model, and gives its class scores. It is all done again without each fold of the labelled
    rows, which are then the judges. Calibration takes the same folds, each with only the guesses that it made itself.
    """
    pool, plain = known(splits.unlabelled), with_repeats_grouped(dataclasses.replace(splits, unlabelled=None))
    folds, y = deal(plain, _FOLDS, generator), plain.train.labels
    if len(pool) < _LEAST_UNLABELLED * (len(y) - plain.copies):
        return plain, f"{len(pool):,}, too few beside the labelled ones to be learnt from"
    wrong, guesses = [], []
    try:
        with warnings.catch_warnings(action="ignore", category=BeliefnetsWarning):
            for left_out, tested in zip(*folds, strict=True):
                own, scorers = _guess(plain.fold(~left_out), pool.x, fit)
                wrong.append(torch.stack([score(plain.train.x[tested]).argmax(1) != y[tested] for score in scorers]))
                guesses.append(own)
            before, after = (errors := torch.cat(wrong, 1)).sum(1).tolist()
            verdict = (
                f"errors on {int(folds.tested.sum()):,} held-out labelled rows: {before:,} without them, {after:,} with"
            )
            # Guesses that are often wrong must gain by a standard error. Good ones need only not lose by more.
            chance, is_sure = max(1, math.sqrt((errors[0] != errors[1]).sum())), after <= _SURE * errors.shape[1]
            if before - after < (-chance if is_sure else chance):
                return plain, f"{len(pool):,}, not learnt from ({verdict})"
            final = _guess(plain.fold(torch.ones_like(folds.tested[0])), pool.x, fit)[0]
    except WriteError:
        raise
    except BeliefnetsError as error:
        return (
            plain,
            f"{len(pool):,}, not learnt from, since that could not be tested ({str(error).partition('. ')[0]})",
        )
    differ = (torch.stack(guesses) != final)[:, final != UNLABELLED]
    own_folds = Folds(torch.cat([differ, folds.left_out], 1), torch.cat([torch.zeros_like(differ), folds.tested], 1))
    note = f"{len(pool):,}, of which {differ.shape[1]:,} got the model's own guess for a label ({verdict})"
    return dataclasses.replace(_with_guesses(plain, pool.x, final), folds=own_folds), note


def _guess(splits: Splits, pool: Tensor, fit: Callable[[Splits], Scorer]) -> tuple[Tensor, tuple[Scorer, Scorer]]:
    """The last round's labels, the model of the labelled rows alone, and the model that gave those labels."""
    first = last = fit(splits)
    for share in _SHARES:
        labels = _surest(last(pool), share)
        last = last if share == _SHARES[-1] else fit(_with_guesses(splits, pool, labels))
    return labels, (first, last)


def _surest(scores: Tensor, share: float) -> Tensor:
    """Each row's likeliest class, for that share of each class with the widest margins."""
    top, labels = scores.topk(2), torch.full((len(scores),), UNLABELLED)
    order = (top.values[:, 0] - top.values[:, 1]).argsort(descending=True, stable=True)
    for label in range(scores.shape[1]):
        own = order[top.indices[order, 0] == label]
        labels[own[: int(share * len(own))]] = label
    return labels


def _with_guesses(splits: Splits, pool: Tensor, labels: Tensor) -> Splits:
    kept, train = labels != UNLABELLED, splits.train
    groups = None if splits.groups is None else torch.cat([-1 - torch.arange(int(kept.sum())), splits.groups])
    train = Split(torch.cat([pool[kept].to(train.x), train.x]), torch.cat([labels[kept], train.labels]))
    return dataclasses.replace(splits, train=train, groups=groups)
