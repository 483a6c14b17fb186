"""A Gaussian process's kernel between rows and centres, in one pass.

Its sums are in float64, since the weights of a ridge regression can magnify rounding some thousand times.
"""

__all__ = ["complete"]

import numpy as np
from numpy.typing import NDArray

from beliefnets.projection.compiled.jit import Matrix, inlined, kernel

Array = NDArray[np.float64]
_FARTHEST, _SQUARINGS = 40.0, 10


@kernel
def complete(
    products: Array, row_lengths: Array, lengths: Array, places: Array, table: Matrix, a: Array, terms: Array
) -> None:
    """Replaces the ``products``, (B, m), with the values of ``Kernel``.

    ``a`` is the additive kernel's part from the categories, (B or 1, m). That from the numbers is interpolated in
    ``table``, (columns, knots, m), at the ``places``, (B, columns), which count knots.
    """
    matern, linear, first, second = terms[0], terms[1], terms[2], terms[3]
    own = np.empty(len(lengths))
    for i in range(len(products)):
        values, start = products[i], a[min(i, len(a) - 1)]
        for j in range(len(own)):
            own[j] = start[j]
        for column in range(len(table)):
            # A NaN, which the products pass on, must not become an index.
            knot = min(int(places[i, column]), table.shape[1] - 2) if places[i, column] > 0 else 0
            share, low, high = places[i, column] - knot, table[column, knot], table[column, knot + 1]
            for j in range(len(own)):
                own[j] += (1 - share) * low[j] + share * high[j]
        for j in range(len(own)):
            distance = np.sqrt(min(max(row_lengths[i] + lengths[j] - 6 * values[j], 1e-12), _FARTHEST**2))
            values[j] = matern * (1 + distance) * _decay(distance) + linear * values[j]
            values[j] += own[j] * (first + second * own[j])


@inlined
def _decay(s: float) -> float:
    """e⁻ˢ for 0 ≤ s ≤ 40, to 13 digits. The C library's would take one element at a time."""
    t = s * -(0.5**_SQUARINGS)
    value = 1 + t * (1 + t * (1 / 2 + t * (1 / 6 + t * (1 / 24 + t * (1 / 120 + t * (1 / 720))))))
    for _ in range(_SQUARINGS):
        value *= value
    return value
