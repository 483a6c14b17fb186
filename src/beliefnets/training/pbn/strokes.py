"""Bolder and lighter versions of the training images, made without knowing where any pixel lies."""

__all__ = ["with_strokes"]

import dataclasses

import torch

from beliefnets.data.splits import Split, Splits
from beliefnets.errors import BeliefnetsError
from beliefnets.settings import limits

# Added to each pixel's deviation, so that one which is nearly always blank has no strong ties by chance.
_LEAST_DEVIATION = 0.05
# The power of the correlation. It leaves weight on only the nearest few.
_SHARPNESS = 3


def with_strokes(splits: Splits, strength: float) -> Splits:
    """The training set, then all of it bolder, then all of it lighter.

    A pixel's neighbours are those that it correlates with in the training set. So if every image's pixels are shuffled
    alike, the result is shuffled in the same way and is otherwise unchanged.
    """
    if not strength:
        return splits
    x, y = splits.train.x, splits.train.y
    if splits.is_table:
        raise BeliefnetsError("model.strokes needs pixels, and this data is a table. Set model.strokes=0.")
    if max(x.shape[1], 3 * len(x)) * x.shape[1] > limits.VALUES:
        raise BeliefnetsError(f"model.strokes would take over {limits.VALUES:,} values of memory. Set it to 0.")
    standard = (x - x.mean(0)) / (x.std(0) + _LEAST_DEVIATION)
    ties = (standard.T @ standard / len(x)).clamp_(min=0).pow_(_SHARPNESS)
    ties.diagonal().add_(1e-6)
    around = x @ ties / ties.sum(0)
    versions = torch.cat([x, x + strength * around * (1 - x), x - strength * (1 - around) * x]).clamp_(0, 1)
    train = Split(versions, None if y is None else y.repeat(3))
    return dataclasses.replace(splits, train=train, groups=None, copies=splits.copies + 2 * len(x))
