"""One-of-K units: the multinomial visibles of §2.3 of the dimensionality paper, and a DBN's labels."""

__all__ = ["Softmax"]

import torch
from torch import Generator, Tensor

from beliefnets.units.base import Support, Unit, uniform_like


class Softmax(Unit):
    """Each run of ``states`` elements is one unit, of which one element is 1: p(k; a) = exp(aₖ)/Σ exp(a)."""

    name = "softmax"
    support = Support(0.0, 1.0, discrete=True)

    def __init__(self, states: int) -> None:
        self.states = states

    def log_partition(self, a: Tensor) -> Tensor:
        """One term for each unit: (..., units · states) -> (..., units)."""
        return self._by_unit(a).logsumexp(-1)

    def mean(self, a: Tensor) -> Tensor:
        return self._by_unit(a).softmax(-1).flatten(-2)

    def variance(self, a: Tensor) -> Tensor:
        """The diagonal of K″. A unit's elements are not independent."""
        mean = self.mean(a)
        return mean * (1 - mean)

    def natural(self, mean: Tensor) -> Tensor:
        """One of the a whose mean this is, for positive means."""
        return mean.log()

    @torch.no_grad()
    def sample(self, a: Tensor, generator: Generator | None = None) -> Tensor:
        cumulative = self._by_unit(a).softmax(-1).cumsum(-1)
        # The last sum is left out, because it can round to less than 1.
        state = (cumulative[..., :-1] <= uniform_like(cumulative[..., :1], generator)).sum(-1, keepdim=True)
        return torch.zeros_like(cumulative).scatter_(-1, state, 1.0).flatten(-2)

    def _by_unit(self, a: Tensor) -> Tensor:
        return a.unflatten(-1, (a.shape[-1] // self.states, self.states))
