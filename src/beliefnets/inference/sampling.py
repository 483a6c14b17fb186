"""A trained model's samples, with their classes and their gaps."""

__all__ = ["CLASS_SHARES", "NEARNESS", "labelled_sample", "with_gaps"]

from typing import Any

import torch
from torch import Generator, Tensor

from beliefnets.errors import NotOfferedError
from beliefnets.models.base import Model, Samples
from beliefnets.models.tabular.pbn import TablePBN
from beliefnets.models.tabular.synthesis import drawn_gaps
from beliefnets.models.tabular.table import table_of
from beliefnets.models.wrapper import find_wrapper

CLASS_SHARES, NEARNESS = "class_shares", "nearness"
"""The keys of a model's ``origin`` for the training rows' share of each class, and for how near its samples come."""


def labelled_sample(
    model: Model, origin: dict[str, Any], count: int, label: int | None, generator: Generator, method: str | None
) -> tuple[Samples, Tensor]:
    """Samples, and the index of the class that each was drawn from.

    A model that does not know its classes' shares, such as a combination, gives each sample its likeliest class.
    """
    if label is not None:
        return model.sample(count, label, generator, method), torch.full((count,), label)
    if (table := find_wrapper(model, TablePBN)) is not None:
        return table.labelled_sample(count, None, generator, method)
    if CLASS_SHARES not in origin:
        samples = model.sample(count, None, generator, method)
        return samples, model.class_scores(samples.x).argmax(1)
    y = torch.multinomial(torch.tensor(origin[CLASS_SHARES]), count, replacement=True, generator=generator)
    parts = [model.sample(size, own, generator, method) for own, size in enumerate(y.bincount().tolist()) if size]
    x = torch.cat([part.x for part in parts])[y.argsort(stable=True).argsort()]
    return Samples(x, count / sum(len(part.x) / part.efficiency for part in parts)), y


def with_gaps(model: Model, x: Tensor, y: Tensor, generator: Generator) -> Tensor:
    if (table := table_of(model)) is None or table.profile.missingness is None:
        raise NotOfferedError(
            "This model does not know where its training rows had gaps. Only a model of a table does, if release "
            "0.4.0 or a later one trained it."
        )
    return drawn_gaps(table.profile, x, y, generator)
