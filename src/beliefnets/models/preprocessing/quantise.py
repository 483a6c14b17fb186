"""Turning values into the few states that an RBM's discrete units take."""

__all__ = ["Quantise", "TwoStates", "has_two_states"]

import torch
from torch import Tensor

from beliefnets.errors import BeliefnetsError
from beliefnets.models.basis import Basis
from beliefnets.models.preprocessing.transforms import Transform

# Fewer rows than these may have two values in each column by chance.
_LEAST_ROWS = 20


class Quantise(Transform):
    """Rounds each value in [0, 1] to one of ``states`` even levels, written one-hot: (B, N) -> (B, N · states).

    It has no Jacobian: a model behind it gives the probability of the rounded data. The inverse is the mean level.
    """

    kind = "quantise"

    def __init__(self, states: int) -> None:
        super().__init__(states=states)
        self.states = states

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        level = (x * (self.states - 1)).round().long()
        return x.new_zeros(*x.shape, self.states).scatter_(2, level[..., None], 1.0).flatten(1), x.new_zeros(len(x))

    def inverse(self, y: Tensor) -> Tensor:
        levels = torch.linspace(0, 1, self.states, dtype=y.dtype, device=y.device)
        return y.unflatten(1, (y.shape[1] // self.states, self.states)) @ levels

    def basis(self, inner: Basis) -> Basis:
        return inner.but(states=self.states)


def has_two_states(x: Tensor) -> bool:
    """Whether every column holds at most two values, and whole ones."""
    low, high = x.aminmax(dim=0)
    is_usual = bool(((x == 0) | (x == 1)).all() or (x.abs() == 1).all())
    return is_usual or (len(x) >= _LEAST_ROWS and bool((((x == low) | (x == high)) & (x % 1 == 0)).all()))


class TwoStates(Transform):
    """Takes each column's lower value to 0 and its higher one to 1. A probability has no Jacobian."""

    kind = "two_states"
    low: Tensor
    high: Tensor

    def __init__(self, inputs: int) -> None:
        super().__init__(inputs=inputs)
        self.register_buffer("low", torch.zeros(inputs, dtype=torch.float64))
        self.register_buffer("high", torch.ones(inputs, dtype=torch.float64))

    def fit(self, x: Tensor) -> "TwoStates":
        """A constant column gets the other value of the table's commonest coding, or else its neighbour."""
        low, high = x.double().aminmax(dim=0)
        if (varies := low < high).any():
            pairs, counts = torch.stack([low, high], 1)[varies].unique(dim=0, return_counts=True)
            usual = pairs[counts.argmax()]
            fits = ~varies & torch.isin(low, usual)
            low, high = low.where(~fits, usual[0]), high.where(~fits, usual[1])
        self.low, self.high = low, high.where(low < high, low + 1)
        return self

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        if len(beyond := ((x < self.low) | (x > self.high)).nonzero()):
            row, column = beyond[0].tolist()
            raise BeliefnetsError(
                f"The input has {float(x[row, column]):g} in row {row}, column {column}, where the training data had "
                f"only {float(self.low[column]):g} and {float(self.high[column]):g}. Code it as that data was."
            )
        return (x - self.low) / (self.high - self.low), x.new_zeros(len(x))

    def inverse(self, y: Tensor) -> Tensor:
        return self.low + (self.high - self.low) * y

    def basis(self, inner: Basis) -> Basis:
        return inner
