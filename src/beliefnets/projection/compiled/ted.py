"""The unit range's objective, without leaving the cache: a = Qh, the TED's cumulants, and Q′λ.

The samples run along the last axis, which is a multiple of LANES. The formulas are the unit's own.
"""

__all__ = ["STRETCH", "evaluate"]

from beliefnets.projection.compiled.functions import Lanes, cubic, decay, log
from beliefnets.projection.compiled.jit import Matrix, inlined, kernel
from beliefnets.projection.compiled.lanes import LANES, choose, load, magnitude, spread, store
from beliefnets.units.truncated_exponential import FLOAT32_CUTOFF, SERIES, TAIL

STRETCH = 64
"""The inputs that are worked on together. Their values fill a quarter of a first-level cache."""
_GROUP = 4
"""The inputs that share one logarithm. Their product cannot underflow while |a| < 10⁹."""

_LOG_PARTITION, _MEAN, _VARIANCE, _THIRD = SERIES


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
                    terms, product = terms + log(product), spread(1.0)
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
    fall = decay(choose(s, TAIL, s, TAIL))
    rise = 1.0 - fall
    both = 1.0 / (s * rise)
    inverse, r = both * rise, both * s * fall
    low = inverse - r
    return (
        a * 0.5 + choose(s, FLOAT32_CUTOFF, square * cubic(square, _LOG_PARTITION), s * 0.5),
        choose(s, FLOAT32_CUTOFF, 1.0, rise * inverse),
        choose(s, FLOAT32_CUTOFF, 0.5 + a * cubic(square, _MEAN), choose(a, 0.0, low, 1.0 - low)),
        choose(s, FLOAT32_CUTOFF, cubic(square, _VARIANCE), inverse * inverse - r * (1.0 + r)),
        inverse,
        r,
    )


@inlined
def _third_cumulant(a: Lanes, inverse: Lanes, r: Lanes) -> Lanes:
    far = r * (1.0 + r) * (1.0 + 2.0 * r) - 2.0 * inverse * inverse * inverse
    return choose(magnitude(a), FLOAT32_CUTOFF, a * cubic(a * a, _THIRD), choose(a, 0.0, 0.0 - far, far))
