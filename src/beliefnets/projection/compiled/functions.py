"""exp and log on lanes, to float32's precision. The C library's would take one element at a time."""

__all__ = ["BITS", "Lanes", "cubic", "decay", "halved", "log"]

import math
from typing import Any

from numpy.polynomial import Chebyshev, Polynomial

from beliefnets.projection.compiled.jit import inlined
from beliefnets.projection.compiled.lanes import exponent, floor, power_of_two

Lanes = Any
BITS = 1 / math.log(2)
"""In a nat."""

_EXP_LOW, _EXP_HIGH = (tuple(1 / math.factorial(k) for k in range(first, first + 4)) for first in (0, 4))
_HALVED = tuple(map(float, Chebyshev.interpolate(lambda t: 2.0**-t, 5, (-0.5, 0.5)).convert(kind=Polynomial).coef))
_HALVED_HIGH = _HALVED[2:]
_TWICE_ATANH = tuple(2 / k for k in (1, 3, 5, 7))
# The first part of ln 2 has so few bits that its multiples are exact.
_LN2, _LN2_HIGH, _ROOT2 = math.log(2), 355 / 512, math.sqrt(2)


@inlined
def decay(s: Lanes) -> Lanes:
    """e⁻ˢ for 0 ≤ s < 87, as 2ᵏeᵗ with |t| ≤ ½ ln 2."""
    k = floor(0.5 - s * (1 / _LN2))
    t = k * -_LN2_HIGH - s + k * (_LN2_HIGH - _LN2)
    return power_of_two(k) * (cubic(t, _EXP_LOW) + (t * t) * (t * t) * cubic(t, _EXP_HIGH))


@inlined
def halved(s: Lanes) -> Lanes:
    """2⁻ˢ for 0 ≤ s < 126, in fewer operations than ``decay``, and a little less exactly."""
    k = floor(0.5 - s)
    t = k + s
    return power_of_two(k) * (_HALVED[0] + t * (_HALVED[1] + t * cubic(t, _HALVED_HIGH)))


@inlined
def log(x: Lanes) -> Lanes:
    """ln x = k ln 2 + 2 atanh((m − 1)/(m + 1)), with x = 2ᵏm and m within a factor of √2 of 1."""
    k = exponent(x * _ROOT2)
    m = x * power_of_two(0.0 - k)
    u = (m - 1.0) / (m + 1.0)
    return k * _LN2 + u * cubic(u * u, _TWICE_ATANH)


@inlined
def cubic(x: Lanes, c: tuple[float, ...]) -> Lanes:
    return c[0] + x * (c[1] + x * (c[2] + x * c[3]))
