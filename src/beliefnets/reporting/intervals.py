"""The 95% interval of a mean, and the paired test with its correction."""

__all__ = ["Interval", "Paired", "holm", "paired_test", "student_interval"]

import statistics
from collections.abc import Sequence
from typing import NamedTuple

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


def student_interval(values: Sequence[float]) -> Interval | None:
    """Of the mean: mean ± t s / √n. None unless the values vary, since an interval of no width would claim too much."""
    if max(values) - min(values) <= _ROUNDING * max(map(abs, values)):
        return None
    from scipy.special import stdtrit  # every sweep needs this, and scipy.stats takes a second to import

    reach = float(stdtrit(len(values) - 1, 0.975)) * statistics.stdev(values) / len(values) ** 0.5
    return statistics.fmean(values) - reach, statistics.fmean(values) + reach


def paired_test(first: Sequence[float], second: Sequence[float]) -> Paired:
    """Student's t-test of the differences."""
    noise = _ROUNDING * max(map(abs, [*first, *second]))
    differences = [a - b if abs(a - b) > noise else 0.0 for a, b in zip(first, second, strict=True)]
    counts = sum(d < 0 for d in differences), differences.count(0), sum(d > 0 for d in differences)
    mean = statistics.fmean(differences)
    mean = mean if abs(mean) > noise else 0.0
    if max(differences) - min(differences) <= 2 * noise:
        return Paired(mean, None, None, *counts)
    from scipy.stats import ttest_rel

    test = ttest_rel(first, second)
    low, high = test.confidence_interval()
    return Paired(mean, (float(low), float(high)), float(test.pvalue), *counts)


def holm(p_values: Sequence[float | None]) -> list[float | None]:
    """Holm's step-down correction, over those that are not None."""
    ranked = sorted((p, place) for place, p in enumerate(p_values) if p is not None)
    corrected: list[float | None] = [None] * len(p_values)
    least = 0.0
    for rank, (p, place) in enumerate(ranked):
        corrected[place] = least = max(least, min(1.0, (len(ranked) - rank) * p))
    return corrected
