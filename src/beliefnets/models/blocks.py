"""Taking rows in parts: in blocks that bound a model's working memory, class by class, or fold by fold."""

__all__ = ["Folds", "by_class", "class_by_class", "rows_at_once"]

from typing import NamedTuple

import torch
from torch import Generator, Tensor, nn

_VALUES, _MOST_ROWS = 2**21, 2**14


class Folds(NamedTuple):
    """Masks of (folds, rows). A fold's model is trained without ``left_out``, and tested on some of those."""

    left_out: Tensor
    tested: Tensor

    def rows(self, rows: Tensor | slice) -> "Folds":
        return Folds(self.left_out[:, rows], self.tested[:, rows])


def rows_at_once(model: nn.Module, inputs: int) -> int:
    """By the model's widest step: a part's own ``row_values``, or else the longest side of any weight."""
    declared = (getattr(part, "row_values", 0) for part in model.modules())
    widest = max([*declared, *(max(weight.shape, default=0) for weight in model.parameters())])
    return max(1, min(_MOST_ROWS, _VALUES // (inputs + widest)))


def by_class(rows: Tensor, y: Tensor, classes: int) -> tuple[Tensor, ...]:
    """Each class's rows, in their order. A mask for each class would take time in the square of the classes."""
    return rows[y.argsort(stable=True)].split(y.bincount(minlength=classes).tolist())


def class_by_class(y: Tensor, generator: Generator) -> Tensor:
    """A random order of the rows in which the classes take turns, so that any first part keeps all of a rare class."""
    order, sizes = torch.randperm(len(y), generator=generator), y.bincount()
    turns = torch.arange(len(y)) - (sizes.cumsum(0) - sizes).repeat_interleave(sizes)
    return order[torch.empty_like(turns).scatter_(0, y[order].argsort(stable=True), turns).argsort(stable=True)]
