"""One side of an RBM: groups of units, side by side."""

__all__ = ["Side", "UnitGroup"]

import math
from collections.abc import Callable, Iterator, Sequence

import torch
from torch import Generator, Tensor

from beliefnets.errors import BeliefnetsError
from beliefnets.models.base import Storable
from beliefnets.projection.checks import check_range
from beliefnets.units.bernoulli import Bernoulli
from beliefnets.units.gaussian import Gaussian
from beliefnets.units.softmax import Softmax
from beliefnets.units.truncated_exponential import TruncatedExponential

Family = Bernoulli | Gaussian | Softmax | TruncatedExponential

# The exponential unit is left out: nothing keeps its natural parameter below 1, so no pair with it is proper.
_ELEMENTWISE: dict[str, Family] = {unit.name: unit for unit in (Bernoulli(), Gaussian(), TruncatedExponential())}
# A fitted mean stays this far inside a bounded support, where its natural parameter is finite.
_MARGIN = 0.01


class UnitGroup(Storable):
    """``count`` units of one family. A softmax unit takes ``states`` columns, and any other takes one."""

    kind = "unit_group"

    def __init__(self, unit: str, count: int, states: int = 1) -> None:
        states = states if unit == Softmax.name else 1
        super().__init__(unit=unit, count=count, states=states)
        if unit != Softmax.name and unit not in _ELEMENTWISE:
            raise BeliefnetsError(f"An RBM has no {unit!r} units. Choose one of: {', '.join(_ELEMENTWISE)}, softmax.")
        self.unit = Softmax(states) if unit == Softmax.name else _ELEMENTWISE[unit]
        self.count, self.states, self.size = count, states, count * states


class Side:
    """The methods of a ``Unit``, each applied to its group's columns of a (..., size) tensor."""

    def __init__(self, groups: Sequence[UnitGroup]) -> None:
        self.groups = tuple(groups)
        self._sizes = [group.size for group in groups]
        self.size = sum(self._sizes)
        self.bounded = not any(math.isinf(group.unit.support.upper) for group in groups)
        self.discrete = all(group.unit.support.discrete for group in groups)

    def mean(self, a: Tensor) -> Tensor:
        return self._join(lambda group, part: group.unit.mean(part), a)

    def sample(self, a: Tensor, generator: Generator | None) -> Tensor:
        return self._join(lambda group, part: group.unit.sample(part, generator), a)

    def mean_and_sample(self, a: Tensor, generator: Generator | None) -> tuple[Tensor, Tensor]:
        if len(self.groups) == 1:
            return self.groups[0].unit.mean_and_sample(a, generator)
        return self.mean(a), self.sample(a, generator)

    def log_partition(self, a: Tensor) -> Tensor:
        """Σ K(a): (..., size) -> (...)."""
        return self._join(lambda group, part: group.unit.log_partition(part), a).sum(-1)

    def log_base(self, x: Tensor) -> Tensor:
        """Σ log p₀(x): (..., size) -> (...)."""
        return self._join(lambda group, part: group.unit.log_base(part), x).sum(-1)

    def log_prob(self, x: Tensor, a: Tensor) -> Tensor:
        """log p(x; a): (..., size), (..., size) -> (...)."""
        return (a * x).sum(-1) + self.log_base(x) - self.log_partition(a)

    def natural(self, mean: Tensor) -> Tensor:
        """The natural parameters of independent units with about these means."""

        def fit(group: UnitGroup, part: Tensor) -> Tensor:
            support, margin = group.unit.support, _MARGIN / group.states
            return group.unit.natural(part.clamp(support.lower + margin, support.upper - margin))

        return self._join(fit, mean)

    def per_unit(self, weights: Tensor) -> Tensor:
        """One column for each unit, for pictures. That of a softmax unit is its last state's less its first's."""
        return self._join(
            lambda group, part: (
                part if group.states == 1 else part[..., group.states - 1 :: group.states] - part[..., :: group.states]
            ),
            weights,
        )

    def check(self, x: Tensor, name: str, remedy: str) -> None:
        """Require each column of (B, size) data to be within its unit's support."""
        first = 0
        for group, part in zip(self.groups, x.split(self._sizes, 1), strict=True):
            advice = f"That is the range of {group.unit.name} units. {remedy}"
            check_range(part, group.unit.support, f"{name}, from column {first} on," if first else name, advice)
            first += group.size

    def log_state_count(self) -> float:
        """log₂ of the number of joint states, which is infinite if any unit is continuous."""
        return sum(group.count * math.log2(_radix(group)) for group in self.groups) if self.discrete else math.inf

    def states(self, block: int) -> Iterator[Tensor]:
        """Every joint state of a discrete side, in float64 blocks of (at most ``block``, size)."""
        for index in torch.arange(math.prod(_radix(group) ** group.count for group in self.groups)).split(block):
            parts = []
            for group in self.groups:
                radix = _radix(group)
                digits = index[:, None] // radix ** torch.arange(group.count) % radix
                one_hot = isinstance(group.unit, Softmax)
                parts.append(torch.nn.functional.one_hot(digits, radix).flatten(1) if one_hot else digits)
                index = index // radix**group.count
            yield torch.cat(parts, 1).double()

    def _join(self, function: Callable[[UnitGroup, Tensor], Tensor], x: Tensor) -> Tensor:
        if len(self.groups) == 1:
            return function(self.groups[0], x)
        return torch.cat(list(map(function, self.groups, x.split_with_sizes(self._sizes, -1))), -1)


def _radix(group: UnitGroup) -> int:
    return group.states if isinstance(group.unit, Softmax) else 2
