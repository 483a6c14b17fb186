"""What a log-density is of. Two models' figures can be ranked only where this is the same."""

__all__ = ["Basis"]

import dataclasses
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, Self

from torch import Tensor

_NAMED, _WHOLE = 10, 1e-3


@dataclass(frozen=True)
class Basis:
    """The base measure, the columns and the preprocessing behind a model's log-density.

    Pixels take few values, so a density can gain any amount by a peak on each of them. How much it gains is decided
    by the preprocessing, unless the pixels are dequantised. Where a table's numeric columns are taken as
    continuous, any scaling whose Jacobian is included gives a figure that compares.
    """

    counted: Literal["none", "categories", "all"] = "none"
    """The inputs that get a probability. The others get a density."""
    steps: tuple[str, ...] = ()
    """The preprocessing, in words."""
    levels: int | None = None
    """If the pixels are dequantised, the number of steps from black to white."""
    states: int | None = None
    """If the inputs are rounded, the number of values that are left."""
    dropped: tuple[int, ...] = ()
    """The inputs that are left out, since the others determine them."""
    sums_out: bool = False
    """Whether missing values are summed out, and not filled in."""
    is_bound: bool = False
    """Whether the figure is a variational lower bound on what the rest describes."""
    has_fractions: bool = False
    """Whether the data has values between those that ``counted`` or ``states`` allows."""
    has_gaps: bool = False
    has_atoms: bool = False
    """Whether a table's whole numbers, allowed values and spikes get a probability, and not a density."""

    def but(self, **changes: object) -> Self:
        return dataclasses.replace(self, **changes)  # type: ignore[arg-type]

    def seeing(self, x: Tensor) -> Self:
        """With what these rows show of the data. Pixels lie in [0, 1]."""
        fractions = False
        if self.counted == "all" and not self.has_atoms:
            scaled = x * ((self.states or 2) - 1)
            fractions = bool(((scaled - scaled.round()).abs() > _WHOLE).any())
        return self.but(has_fractions=self.has_fractions or fractions, has_gaps=self.has_gaps or bool(x.isnan().any()))

    def joined(self, other: "Basis") -> Self:
        """With what another part of the data has shown."""
        return self.but(
            has_fractions=self.has_fractions or other.has_fractions, has_gaps=self.has_gaps or other.has_gaps
        )

    def bits_per_dim(self, log_density: float, dimensions: int) -> float | None:
        """The bits that code one pixel or column, or None where a log-density implies no code.

        Dequantised pixels k/L give an upper bound, log₂ L − log p(x)/(N ln 2), since each value has a width of 1/L.
        """
        if self.has_gaps or not (self.levels or self._is_probability):
            return None
        return math.log2(self.levels or 1) - log_density / (dimensions * math.log(2))

    def describe_bits(self, names: Sequence[str] | None) -> str:
        """What ``bits_per_dim`` codes. A density of dequantised pixels compares with a probability of the same."""
        return f"code length of the {self._data(names)}"

    def describe(self, names: Sequence[str] | None) -> str:
        """A phrase that is equal for figures that compare. ``names`` is None for images, and may be empty."""
        if self._is_probability:
            words = f"log-probability of the {self._data(names)}"
        elif self.counted == "all":
            words = f"lower bound on the mean log-probability of random binarisations of the {self._data(names)}"
        elif self.levels:
            words = "log-density of the dequantised pixels"
        elif names is None:
            words = f"log-density of the pixels{' after ' * bool(self.steps)}{', '.join(self.steps)}"
        elif self.has_atoms:
            words = "log-density of the continuous cells plus log-probability of the discrete ones"
        elif self.counted == "categories":
            words = "log-density of the numeric columns plus log-probability of the categories"
        else:
            words = "log-density of the columns"
        if self.dropped:
            left = [names[place] if names else f"input {place}" for place in self.dropped]
            more = f" and {len(left) - _NAMED} more (set {sum(place**2 for place in self.dropped)})"
            words += f", without {', '.join(left[:_NAMED])}{more * (len(left) > _NAMED)}"
        return words + f", with gaps {'summed out' if self.sums_out else 'filled in'}" * self.has_gaps

    @property
    def _is_probability(self) -> bool:
        return self.counted == "all" and bool(self.states or not self.has_fractions)

    def _data(self, names: Sequence[str] | None) -> str:
        rounded = f" rounded to {self.states} levels" if self.states and self.has_fractions else ""
        return ("pixels" if names is None else "columns") + rounded
