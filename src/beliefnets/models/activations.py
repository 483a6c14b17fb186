"""Invertible activation functions f, each with log f′ for the Jacobian in equation (20)."""

__all__ = ["TED", "Activation", "activation_named"]

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from beliefnets.units.truncated_exponential import TruncatedExponential

_TED = TruncatedExponential()


@dataclass(frozen=True)
class Activation:
    data_range: str
    """The range of f, and so of the next layer's input."""
    forward: Callable[[Tensor], Tensor]
    inverse: Callable[[Tensor], Tensor]
    log_slope: Callable[[Tensor], Tensor]
    leak: float = 1.0

    def __reduce__(self) -> tuple[Any, ...]:
        # Its functions have no names that a pickle could hold.
        return activation_named, (next((name for name in _NAMED if _NAMED[name] is self), "leaky_relu"), self.leak)


class TED(nn.Module):
    """The TED non-linearity eˣ/(eˣ − 1) − 1/x, equation (3), as a layer for a feed-forward network."""

    def forward(self, x: Tensor) -> Tensor:
        return _TED.mean(x)


_NAMED = {
    "sigmoid": Activation("unit", torch.sigmoid, torch.logit, lambda u: F.logsigmoid(u) + F.logsigmoid(-u)),
    "ted": Activation("unit", _TED.mean, _TED.natural, lambda u: _TED.variance(u).log()),
    "softplus": Activation("positive", lambda u: -F.logsigmoid(-u), lambda f: f + (-(-f).expm1()).log(), F.logsigmoid),
    "linear": Activation("real", lambda u: u, lambda f: f, torch.zeros_like),
}


def activation_named(name: str, leak: float = 1.0) -> Activation:
    """The activation of that name. "leaky_relu" has the slope ``leak`` below zero."""
    if name != "leaky_relu":
        return _NAMED[name]
    return Activation(
        "real",
        lambda u: F.leaky_relu(u, leak),
        lambda f: F.leaky_relu(f, 1 / leak),
        lambda u: torch.ones_like(u).masked_fill_(u < 0, leak).log(),
        leak,
    )
