"""95% intervals, and the paired test with its correction."""

__all__ = ["Interval", "Paired", "holm", "paired_test", "student_interval", "wilson_interval"]

import math
import statistics
from collections.abc import Sequence
from typing import NamedTuple

_Z = 1.959963984540054  # the normal distribution's 97.5% point
# Values this close, relative to their size, differ only by rounding: 0.3 − 0.2 is not quite 0.2 − 0.1.
_ROUNDING = 1e-12

Interval = tuple[float, float]


class Paired(NamedTuple):
    difference: float
    """The mean of first − second."""
    interval: Interval | None
    p: float | None
    """Two-sided. Like the interval, it is None unless the differences vary."""
    lower: int
    equal: int
    higher: int
    """The numbers of pairs by how the first value stands to the second."""


def wilson_interval(rate: float, count: int) -> Interval:
    """Of a binomial rate. Unlike rate ± 2σ, it holds for few samples and for a rate of 0."""
    centre = rate + _Z**2 / (2 * count)
    half = _Z * math.sqrt(rate * (1 - rate) / count + _Z**2 / (4 * count**2))
    scale = 1 + _Z**2 / count
    return (centre - half) / scale if rate > 0 else 0.0, (centre + half) / scale if rate < 1 else 1.0


def student_interval(values: Sequence[float]) -> Interval | None:
    """Of the mean: mean ± t s / √n. None unless the values vary, since an interval of no width would claim too much."""
    if max(values) - min(values) <= _ROUNDING * max(map(abs, values)):
        return None
    from scipy.special import stdtrit  # the commands that only use a model need no SciPy

    mean, half = statistics.fmean(values), float(stdtrit(len(values) - 1, 0.975)) * _standard_error(values)
    return mean - half, mean + half


def paired_test(first: Sequence[float], second: Sequence[float]) -> Paired:
    """Student's t-test of the differences."""
    noise = _ROUNDING * max(map(abs, [*first, *second]))
    differences = [a - b if abs(a - b) > noise else 0.0 for a, b in zip(first, second, strict=True)]
    counts = sum(d < 0 for d in differences), differences.count(0), sum(d > 0 for d in differences)
    mean = statistics.fmean(differences)
    mean = mean if abs(mean) > noise else 0.0
    if max(differences) - min(differences) <= 2 * noise:
        return Paired(mean, None, None, *counts)
    from scipy.special import stdtr

    p = 2 * float(stdtr(len(differences) - 1, -abs(mean) / _standard_error(differences)))
    return Paired(mean, student_interval(differences), p, *counts)


def holm(p_values: Sequence[float | None]) -> list[float | None]:
    """Holm's step-down correction, over those that are not None."""
    ranked = sorted((p, place) for place, p in enumerate(p_values) if p is not None)
    corrected: list[float | None] = [None] * len(p_values)
    least = 0.0
    for rank, (p, place) in enumerate(ranked):
        corrected[place] = least = max(least, min(1.0, (len(ranked) - rank) * p))
    return corrected


def _standard_error(values: Sequence[float]) -> float:
    return statistics.stdev(values) / math.sqrt(len(values))
