"""The unit range's objective, without leaving the cache: a = Qh, the TED's cumulants, and Q′λ.

The samples run along the last axis, which is a multiple of LANES. The formulas are the unit's own.
"""

__all__ = ["STRETCH", "evaluate", "evaluate_all"]

from beliefnets.projection.compiled.functions import BITS, Lanes, cubic, halved, log
from beliefnets.projection.compiled.jit import Matrix, inlined, kernel
from beliefnets.projection.compiled.lanes import LANES, choose, load, magnitude, spread, store
from beliefnets.projection.compiled.products import add_product
from beliefnets.units.truncated_exponential import FLOAT32_CUTOFF, SERIES, TAIL

STRETCH = 64
"""The inputs that are worked on together. Their values fill a quarter of a first-level cache."""
_GROUP = 4
"""The inputs that share one logarithm. Their product cannot underflow while |a| < 10⁹."""

_LOG_PARTITION, _MEAN, _VARIANCE, _THIRD = SERIES


@kernel
def evaluate_all(
    begin: int,
    end: int,
    room: Matrix,
    _: Matrix,
    basis: Matrix,
    columns: Matrix,
    points: Matrix,
    total: Matrix,
    images: Matrix,
    variance: Matrix,
    mean: Matrix,
    third: Matrix,
) -> None:
    """``evaluate`` for the samples of h, (M, B), from ``begin`` to ``end``. ``room`` has STRETCH + 2M rows."""
    size = len(points)
    h, image, work = room[:size], room[size : 2 * size], room[2 * size :]
    for first in range(begin, end, LANES):
        for j in range(size):
            store(h, j, 0, load(points, j, first))
        store(total, 0, first, evaluate(basis, columns, h, image, first, variance, mean, third, work))
        for j in range(size):
            store(images, j, first, load(image, j, 0))


@kernel
def evaluate(
    basis: Matrix,
    columns: Matrix,
    h: Matrix,
    image: Matrix,
    first: int,
    variance: Matrix,
    mean: Matrix,
    third: Matrix,
    work: Matrix,
) -> Lanes:
    """From Q, Q′ and h, (M, LANES): ΣK, which is returned; Q′λ, (M, LANES); and K″, into (N, B) from ``first`` on.

    ``mean`` and ``third`` take λ and K‴ in the same way, unless they have no rows. ``work`` is (STRETCH, LANES).
    """
    sum_of_all = spread(0.0)
    image.fill(0)
    for top in range(0, len(basis), STRETCH):
        stretch = work[: min(STRETCH, len(basis) - top)]
        stretch.fill(0)
        add_product(basis[top:], 0, h, 0, stretch)
        terms, product = spread(0.0), spread(1.0)
        for i in range(len(stretch)):
            a = load(stretch, i, 0)
            term, factor, average, second, inverse, r = _cumulants(a)
            terms, product = terms + term, product * factor
            if i % _GROUP == _GROUP - 1 or i == len(stretch) - 1:
                terms, product = terms + log(product), spread(1.0)
            store(stretch, i, 0, average)
            store(variance, top + i, first, second)
            if len(third):
                store(mean, top + i, first, average)
                store(third, top + i, first, _third_cumulant(a, inverse, r))
        sum_of_all = sum_of_all + terms
        add_product(columns, top, stretch, 0, image)
    return sum_of_all


@inlined
def _cumulants(a: Lanes) -> tuple[Lanes, ...]:
    """K as term + log(factor), K′, K″, 1/s and r."""
    s, square = magnitude(a), a * a
    fall = halved(choose(s, TAIL, s, TAIL) * BITS)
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
