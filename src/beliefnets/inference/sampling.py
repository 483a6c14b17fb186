"""A trained model's samples, with their classes and their gaps."""

__all__ = ["BY_CODE", "CLASS_SHARES", "NEARNESS", "TARGET_MEAN", "Draws", "LabelledDraws", "draw"]

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import torch
from numpy.typing import NDArray
from torch import Generator, Tensor

from beliefnets.data.rows import collect
from beliefnets.errors import NotOfferedError
from beliefnets.inference.answering import Answerer
from beliefnets.models.base import Model, Samples
from beliefnets.models.blocks import rows_at_once
from beliefnets.models.tabular.pbn import TablePBN
from beliefnets.models.tabular.synthesis import drawn_gaps
from beliefnets.models.tabular.table import table_of
from beliefnets.models.wrapper import find_wrapper

CLASS_SHARES, NEARNESS, BY_CODE = "class_shares", "nearness", "classifies_by_code"
"""The keys of a model's ``origin`` for the training rows' share of each class, for how near its samples come, and for
whether it is a reducer with a classifier on its code."""
TARGET_MEAN = "target_mean"
"""That for the mean of a regression's training targets."""

_LEAST_AT_ONCE = 1024


class Draws(NamedTuple):
    x: NDArray[Any]
    efficiency: float
    """The fraction of draws that gave a sample."""


class LabelledDraws(NamedTuple):
    x: NDArray[Any]
    y: NDArray[Any]
    efficiency: float


@torch.no_grad()
def draw(
    model: Answerer,
    count: int,
    label: int | None,
    generator: Generator,
    method: str | None,
    *,
    labels: bool,
    gaps: bool,
) -> LabelledDraws:
    """A block at a time. Without ``labels``, y has no meaning."""
    module, size = model.module, max(_LEAST_AT_ONCE, rows_at_once(model.module, math.prod(model.shape)))
    draws, classes = list[float](), list[Tensor]()

    def blocks() -> Iterator[NDArray[Any]]:
        for rows in (min(size, count - first) for first in range(0, count, size)):
            if labels:
                samples, y = _labelled_sample(module, model.origin, rows, label, generator, method)
            else:
                samples, y = module.sample(rows, label, generator, method), torch.zeros(rows, dtype=torch.long)
            draws.append(rows / samples.efficiency)
            classes.append(y)
            yield model.schema.from_fractions(
                _with_gaps(module, samples.x, y, generator) if gaps else samples.x
            ).numpy()

    x = collect(blocks(), count)
    return LabelledDraws(x, torch.cat(classes).numpy(), count / sum(draws))


def _labelled_sample(
    model: Model, origin: dict[str, Any], count: int, label: int | None, generator: Generator, method: str | None
) -> tuple[Samples, Tensor]:
    """Samples, and the index of the class that each was drawn from.

    A model that does not know its classes' shares, such as a combination, or whose
    density knows no classes, gives each sample its likeliest class.
    """
    if label is not None:
        return model.sample(count, label, generator, method), torch.full((count,), label)
    if (table := find_wrapper(model, TablePBN)) is not None:
        return table.labelled_sample(count, None, generator, method)
    if CLASS_SHARES not in origin or origin.get(BY_CODE):
        samples = model.sample(count, None, generator, method)
        return samples, model.class_scores(samples.x).argmax(1)
    y = torch.multinomial(torch.tensor(origin[CLASS_SHARES]), count, replacement=True, generator=generator)
    parts = [model.sample(size, own, generator, method) for own, size in enumerate(y.bincount().tolist()) if size]
    x = torch.cat([part.x for part in parts])[y.argsort(stable=True).argsort()]
    return Samples(x, count / sum(len(part.x) / part.efficiency for part in parts)), y


def _with_gaps(model: Model, x: Tensor, y: Tensor, generator: Generator) -> Tensor:
    if (table := table_of(model)) is None or table.profile.missingness is None:
        raise NotOfferedError(
            "This model does not know where its training rows had gaps. Only a model of a table does, if release "
            "0.4.0 or a later one trained it."
        )
    return drawn_gaps(table.profile, x, y, generator)
