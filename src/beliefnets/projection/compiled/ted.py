"""The unit range's objective, without leaving the cache: a = Qh, the TED's cumulants, and Q′λ.

The samples run along the last axis, which is a multiple of LANES. The formulas are the unit's own, with exp
and log written out, since the C library's would take one element at a time.
"""

__all__ = ["STRETCH", "evaluate"]

import math
from typing import Any

from beliefnets.projection.compiled.jit import Matrix, inlined, kernel
from beliefnets.projection.compiled.lanes import (
    LANES,
    choose,
    exponent,
    floor,
    load,
    magnitude,
    power_of_two,
    spread,
    store,
)
from beliefnets.units.truncated_exponential import FLOAT32_CUTOFF, SERIES, TAIL

Lanes = Any

STRETCH = 64
"""The inputs that are worked on together. Their values fill a quarter of a first-level cache."""
_GROUP = 4
"""The inputs that share one logarithm. Their product cannot underflow while |a| < 10⁹."""

_LOG_PARTITION, _MEAN, _VARIANCE, _THIRD = SERIES
_EXP_LOW, _EXP_HIGH = (tuple(1 / math.factorial(k) for k in range(first, first + 4)) for first in (0, 4))
_TWICE_ATANH = tuple(2 / k for k in (1, 3, 5, 7))
# The first part of ln 2 has so few bits that its multiples are exact.
_LN2, _LN2_HIGH, _ROOT2 = math.log(2), 355 / 512, math.sqrt(2)


@kernel
def evaluate(
    samples: int,
    basis: Matrix,
    h: Matrix,
    total: Matrix,
    image: Matrix,
    variance: Matrix,
    mean: Matrix,
    third: Matrix,
    work: Matrix,
) -> None:
    """From Q, (N, M), and h, (M, B): ΣK, (1, B); Q′λ, added to (M, B); and K″, (N, B).

    ``mean`` and ``third`` take λ and K‴, unless they have no rows. ``work`` is (STRETCH, LANES).
    """
    inputs, features = basis.shape
    for first in range(0, samples, LANES):
        sum_of_all = spread(0.0)
        for top in range(0, inputs, STRETCH):
            count = min(STRETCH, inputs - top)
            # Both products take two rows at a time, which shares the loads. An odd last row is taken twice.
            for i in range(0, count, 2):
                other, a, b = min(i + 1, count - 1), spread(0.0), spread(0.0)
                for j in range(features):
                    hidden = load(h, j, first)
                    a, b = a + hidden * basis[top + i, j], b + hidden * basis[top + other, j]
                store(work, i, 0, a)
                store(work, other, 0, b)

            terms, product = spread(0.0), spread(1.0)
            for i in range(count):
                a = load(work, i, 0)
                term, factor, average, second, inverse, r = _cumulants(a)
                terms, product = terms + term, product * factor
                if i % _GROUP == _GROUP - 1 or i == count - 1:
                    terms, product = terms + _log(product), spread(1.0)
                store(work, i, 0, average)
                store(variance, top + i, first, second)
                if len(third):
                    store(mean, top + i, first, average)
                    store(third, top + i, first, _third_cumulant(a, inverse, r))
            sum_of_all = sum_of_all + terms

            for j in range(0, features, 2):
                other, a, b = min(j + 1, features - 1), spread(0.0), spread(0.0)
                for i in range(count):
                    average = load(work, i, 0)
                    a, b = a + average * basis[top + i, j], b + average * basis[top + i, other]
                a, b = a + load(image, j, first), b + load(image, other, first)
                store(image, j, first, a)
                store(image, other, first, b)
        store(total, 0, first, sum_of_all)


@inlined
def _cumulants(a: Lanes) -> tuple[Lanes, ...]:
    """K as term + log(factor), K′, K″, 1/s and r."""
    s, square = magnitude(a), a * a
    decay = _decay(choose(s, TAIL, s, TAIL))
    rise = 1.0 - decay
    both = 1.0 / (s * rise)
    inverse, r = both * rise, both * s * decay
    low = inverse - r
    return (
        a * 0.5 + choose(s, FLOAT32_CUTOFF, square * _cubic(square, _LOG_PARTITION), s * 0.5),
        choose(s, FLOAT32_CUTOFF, 1.0, rise * inverse),
        choose(s, FLOAT32_CUTOFF, 0.5 + a * _cubic(square, _MEAN), choose(a, 0.0, low, 1.0 - low)),
        choose(s, FLOAT32_CUTOFF, _cubic(square, _VARIANCE), inverse * inverse - r * (1.0 + r)),
        inverse,
        r,
    )


@inlined
def _third_cumulant(a: Lanes, inverse: Lanes, r: Lanes) -> Lanes:
    far = r * (1.0 + r) * (1.0 + 2.0 * r) - 2.0 * inverse * inverse * inverse
    return choose(magnitude(a), FLOAT32_CUTOFF, a * _cubic(a * a, _THIRD), choose(a, 0.0, 0.0 - far, far))


@inlined
def _decay(s: Lanes) -> Lanes:
    """e⁻ˢ = 2ᵏ eᵗ, with |t| ≤ ½ ln 2."""
    k = floor(0.5 - s * (1 / _LN2))
    t = k * -_LN2_HIGH - s + k * (_LN2_HIGH - _LN2)
    return power_of_two(k) * (_cubic(t, _EXP_LOW) + (t * t) * (t * t) * _cubic(t, _EXP_HIGH))


@inlined
def _log(x: Lanes) -> Lanes:
    """ln x = k ln 2 + 2 atanh((m − 1)/(m + 1)), with x = 2ᵏm and m within a factor of √2 of 1."""
    k = exponent(x * _ROOT2)
    m = x * power_of_two(0.0 - k)
    u = (m - 1.0) / (m + 1.0)
    return k * _LN2 + u * _cubic(u * u, _TWICE_ATANH)


@inlined
def _cubic(x: Lanes, c: tuple[float, ...]) -> Lanes:
    return c[0] + x * (c[1] + x * (c[2] + x * c[3]))
