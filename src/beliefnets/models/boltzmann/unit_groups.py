"""One side of an RBM: groups of units, side by side."""

__all__ = ["Side", "UnitGroup", "basis_of", "register_unit"]

import math
from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

import torch
from torch import Generator, Tensor

from beliefnets.errors import BeliefnetsError
from beliefnets.models.base import Storable
from beliefnets.models.basis import Basis
from beliefnets.projection.checks import check_range
from beliefnets.settings.boltzmann import LAYER_UNITS, UNITS
from beliefnets.settings.registry import load_plugins
from beliefnets.units.base import Unit
from beliefnets.units.bernoulli import Bernoulli
from beliefnets.units.gaussian import Gaussian
from beliefnets.units.softmax import Softmax
from beliefnets.units.truncated_exponential import TruncatedExponential
from beliefnets.units.truncated_gaussian import TruncatedGaussian

U = TypeVar("U", bound=type[Unit])

# The exponential unit is left out: nothing keeps its natural parameter below 1, so no pair with it is proper.
_ELEMENTWISE: dict[str, Unit] = {
    unit.name: unit for unit in (Bernoulli(), Gaussian(), TruncatedExponential(), TruncatedGaussian())
}
# A fitted mean stays this far inside a bounded support, where its natural parameter is finite.
_MARGIN = 0.01


def register_unit(unit: U) -> U:
    """A class decorator that makes a ``Unit`` a choice of ``model.visible_unit`` and ``model.hidden_unit``.

    The class has a ``name`` and a ``support``, takes no arguments, and defines ``natural`` besides the abstract
    methods. Its log-partition must be finite everywhere. A unit whose values lie in [0, 1] may be a
    ``model.layer_unit`` too.

    Examples:
        >>> from beliefnets.lightning import RBMModule
        >>> from beliefnets.units.bernoulli import Bernoulli
        >>> @register_unit
        ... class Coin(Bernoulli):
        ...     name = "coin"
        >>> RBMModule(hidden_unit="coin").settings.hidden_unit
        'coin'
    """
    known = Softmax if unit.name == Softmax.name else type(_ELEMENTWISE.get(unit.name))
    if unit.name in UNITS and (known.__module__, known.__qualname__) != (unit.__module__, unit.__qualname__):
        raise BeliefnetsError(f"There is a unit called {unit.name!r} already. Give {unit.__qualname__} another name.")
    if unit.natural is Unit.natural or unit.natural_limit < math.inf:
        raise BeliefnetsError(
            f"An RBM's unit needs the method natural, and no natural_limit. Mend {unit.__qualname__}."
        )
    if unit.name not in UNITS:
        UNITS.append(unit.name)
        LAYER_UNITS.extend([unit.name] * ((unit.support.lower, unit.support.upper) == (0, 1)))
    _ELEMENTWISE[unit.name] = unit()
    return unit


class UnitGroup(Storable):
    """``count`` units of one family. A softmax unit takes ``states`` columns, and any other takes one."""

    kind = "unit_group"

    def __init__(self, unit: str, count: int, states: int = 1) -> None:
        states = states if unit == Softmax.name else 1
        super().__init__(unit=unit, count=count, states=states)
        if unit not in UNITS:
            load_plugins()
        if unit not in UNITS:
            raise BeliefnetsError(
                f"An RBM has no {unit!r} units. Install the plug-in that has them, or choose from: {', '.join(UNITS)}."
            )
        self.unit = Softmax(states) if unit == Softmax.name else _ELEMENTWISE[unit]
        self.count, self.states, self.size = count, states, count * states


class Side:
    """The methods of a ``Unit``, each applied to its group's columns of a (..., size) tensor."""

    def __init__(self, groups: Sequence[UnitGroup]) -> None:
        self.groups = tuple(groups)
        self._sizes = [group.size for group in groups]
        self.size = sum(self._sizes)
        self.bounded = not any(math.isinf(group.unit.support.upper - group.unit.support.lower) for group in groups)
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
        countable = self.discrete and self.bounded
        return sum(group.count * math.log2(_radix(group)) for group in self.groups) if countable else math.inf

    def states(self, block: int) -> Iterator[Tensor]:
        """Every joint state of a discrete side, in float64 blocks of (at most ``block``, size)."""
        for index in torch.arange(math.prod(_radix(group) ** group.count for group in self.groups)).split(block):
            parts = []
            for group in self.groups:
                radix = _radix(group)
                digits = index[:, None] // radix ** torch.arange(group.count) % radix
                one_hot = isinstance(group.unit, Softmax)
                values = digits + int(group.unit.support.lower)
                parts.append(torch.nn.functional.one_hot(digits, radix).flatten(1) if one_hot else values)
                index = index // radix**group.count
            yield torch.cat(parts, 1).double()

    def _join(self, function: Callable[[UnitGroup, Tensor], Tensor], x: Tensor) -> Tensor:
        if len(self.groups) == 1:
            return function(self.groups[0], x)
        return torch.cat(list(map(function, self.groups, x.split_with_sizes(self._sizes, -1))), -1)


def basis_of(groups: Sequence[UnitGroup]) -> Basis:
    """That of a model whose visible units these are."""
    discrete = [group.unit.support.discrete for group in groups]
    return Basis("all" if all(discrete) else "categories" if any(discrete) else "none")


def _radix(group: UnitGroup) -> int:
    support = group.unit.support
    return group.states if isinstance(group.unit, Softmax) else int(support.upper - support.lower) + 1
