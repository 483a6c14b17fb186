"""How a metric's values are written."""

__all__ = ["NOTHING", "Scale"]

import statistics
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

from beliefnets.reporting.intervals import Interval

NOTHING = "–"
_SHORT_UNITS = {
    "fraction": "%",
    "nats per sample": "nats",
    "squared error per sample": "",
    "area": "",
    "units of the target": "",
    "share of variance": "",
    "bits per dimension": "",
}


@dataclass(frozen=True)
class Scale:
    """Fractions are percentages, and the values of one column have the same number of places."""

    unit: str
    places: int = 2

    @classmethod
    def fitting(cls, unit: str, means: Iterable[float]) -> Self:
        means = list(means)
        if unit in ("count", "samples") and all(float(mean).is_integer() for mean in means):
            return cls(unit, 0)
        small = unit in ("area", "bits per dimension") or statistics.median(map(abs, means)) < 1
        return cls(unit, 4 if small and unit not in ("fraction", "seconds") else 2)

    @property
    def factor(self) -> int:
        return 100 if self.unit == "fraction" else 1

    @property
    def words(self) -> str:
        return "%" if self.unit == "fraction" else self.unit

    def heading(self, metric: str) -> str:
        unit = _SHORT_UNITS.get(self.unit, self.unit)
        return f"{metric} ({unit})" if unit else metric

    def number(self, value: float | None, sign: str = "") -> str:
        if value is None:
            return NOTHING
        value *= self.factor
        if value == 0:
            return f"{0:.{self.places}f}"
        # What is not zero must not read as zero.
        form = ".2g" if round(value, self.places) == 0 else ".3e" if abs(value) >= 1e9 else f".{self.places}f"
        return f"{value:{sign}{form}}"

    def with_unit(self, value: float) -> str:
        return f"{self.number(value)}%" if self.unit == "fraction" else f"{self.number(value)} {self.unit}"

    def spread(self, mean: float, deviation: float | None) -> str:
        return self.number(mean) + ("" if deviation is None else f" ± {self.number(deviation)}")

    def interval(self, interval: Interval | None, sign: str = "") -> str:
        return NOTHING if interval is None else f"[{self.number(interval[0], sign)}, {self.number(interval[1], sign)}]"
