"""Weights of samples and of classes, for models that know nothing of weights."""

__all__ = ["with_weights"]

import dataclasses
import math
from collections.abc import Mapping
from numbers import Real
from typing import Any

import torch
from torch import Tensor

from beliefnets.data.labels import indices_of
from beliefnets.data.splits import Split, Splits
from beliefnets.errors import BeliefnetsError

# The most that a class's rows are repeated on average, and the repeats that stand for a mean weight that is no count.
_MOST_REPEATS, _STEPS = 10, 3


def with_weights(splits: Splits, class_weight: str | Mapping[Any, float] | None) -> Splits:
    """Within a class, rows are repeated in proportion to their weights. A class's total weight shifts its prior."""
    train, weights = splits.train, splits.train.weights
    if weights is None and class_weight is None:
        return splits
    weights, y = torch.ones(len(train), dtype=torch.float64) if weights is None else weights.double(), train.labels
    if not (weights.isfinite() & (weights >= 0)).all():
        raise BeliefnetsError("A sample's weight is negative, infinite or missing. Give numbers of at least 0.")
    counts, totals = torch.zeros(len(y), dtype=torch.long), y.bincount(weights)
    for label in range(len(totals)):
        counts[y == label] = _repeats(weights[y == label])
    if (sizes := y.bincount(counts.double())).min() < 2:
        name = f" of the class {splits.classes[int(sizes.argmin())]!r}" if splits.classes else ""
        raise BeliefnetsError(f"Nearly all samples{name} have a weight of zero. Give two a weight, or remove them all.")
    rows = torch.arange(len(y)).repeat_interleave(counts)
    shift = (totals * _factors(class_weight, totals, splits.classes) / sizes).log()
    groups = splits.groups if splits.groups is not None or counts.max() == 1 else torch.arange(len(y))
    return dataclasses.replace(
        splits,
        train=Split(train.x[rows], None if train.y is None else train.y[rows]),
        groups=None if groups is None else groups[rows],
        prior_shift=shift - shift.mean() if shift.max() - shift.min() > 1e-9 else None,
    )


def _repeats(weights: Tensor) -> Tensor:
    """Small whole weights are counts. Others are scaled, and rounded so that the errors do not add up."""
    positive = weights[weights > 0]
    if not (weights % 1).any() and weights.sum() <= _MOST_REPEATS * len(positive):
        return weights.long()
    if positive.min() == positive.max():
        return (weights > 0).long()
    reached = (weights.cumsum(0) * (_STEPS / positive.mean())).round()
    return reached.diff(prepend=reached.new_zeros(1)).long()


def _factors(class_weight: str | Mapping[Any, float] | None, totals: Tensor, classes: list[Any]) -> Tensor:
    factors = torch.ones_like(totals)
    if class_weight is None:
        return factors
    if not classes:
        raise BeliefnetsError("class_weight needs classes, and the data has no labels. Leave it out.")
    if class_weight == "balanced":
        return 1 / totals
    if not isinstance(class_weight, Mapping) or not all(
        isinstance(weight, Real) and 0 < float(weight) < math.inf for weight in class_weight.values()
    ):
        raise BeliefnetsError(f"class_weight is {class_weight!r}. Give balanced, or a weight above 0 for some classes.")
    places = indices_of([*map(str, class_weight)], classes, lambda _: "class_weight", "class")
    factors[torch.from_numpy(places)] = totals.new_tensor([float(weight) for weight in class_weight.values()])
    return factors
