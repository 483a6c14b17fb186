"""Products with a matrix that is mostly zeros, as sums of the other matrix's rows.

The sparse matrix is in compressed rows: row r has ``values[k]`` in ``columns[k]``, for starts[r] ≤ k < starts[r + 1].
The dense one is cut into strips, (strips, rows, LANES), of which the last overlaps the one before it. A strip is
aligned and stays in the cache while every sparse row is summed, which is twice as fast as reading the matrix itself.
"""

__all__ = ["HAS_WIDE_REGISTERS", "LANES", "compress", "cut", "move_by_product", "multiply"]

import numpy as np
from numpy.typing import NDArray

from beliefnets.projection.compiled.jit import Matrix, kernel
from beliefnets.projection.compiled.lanes import HAS_WIDE_REGISTERS, LANES, load, spread, store
from beliefnets.projection.compiled.products import add_product

Indices = NDArray[np.uint32]

_BLOCK = 64


@kernel
def compress(x: Matrix, starts: Indices, columns: Indices, values: Matrix, most: int) -> bool:
    """Fills the three arrays, unless x has more than ``most`` entries. The last two need room for one row more."""
    count = np.uint64(0)
    starts[0] = 0
    for row in range(x.shape[0]):
        for column in range(x.shape[1]):
            # Writing every entry costs less than a branch that cannot be predicted.
            value = x[row, column]
            columns[count], values[count] = column, value
            count += np.uint64(value != 0)
        if count > most:
            return False
        starts[row + 1] = count
    return True


@kernel
def cut(dense: Matrix, strips: Matrix) -> None:
    """``dense`` has at least LANES columns."""
    for row in range(len(dense)):
        for strip in range(len(strips)):
            store(strips[strip], row, 0, load(dense, row, min(strip * LANES, dense.shape[1] - LANES)))


@kernel
def multiply(
    starts: Indices,
    columns: Indices,
    values: Matrix,
    x: Matrix,
    dense: Matrix,
    transposed: bool,
    bias: Matrix,
    strip: Matrix,
    out: Matrix,
) -> None:
    """out = bias + x · dense, or x · dense′, with a bias of one row. If there are ``starts``, x is in compressed rows.

    ``strip`` is room for one. Cutting each as it is needed spares the cache a second copy of the weights.
    """
    sums = np.empty((len(out), LANES), np.float32)
    for top in range(0, out.shape[1], LANES):
        first = min(top, out.shape[1] - LANES)
        if transposed:
            rows = dense[first:]
            for column in range(len(strip)):
                for lane in range(LANES):
                    strip[column, lane] = rows[lane, column]
        else:
            for row in range(len(strip)):
                store(strip, row, 0, load(dense, row, first))
        if len(starts):
            _sum_rows(starts, columns, values, strip, 0, sums)
        else:
            sums.fill(0)
            add_product(x, 0, strip, 0, sums)
        for row in range(len(out)):
            store(out, row, first, load(sums, row, 0) + load(bias, 0, first))


@kernel
def _sum_rows(starts: Indices, columns: Indices, values: Matrix, strip: Matrix, first: int, out: Matrix) -> None:
    """sparse · strip, into the columns of out from ``first`` on."""
    one, two = np.uint64(1), np.uint64(2)
    for row in range(len(out)):
        # Two sums, so that one addition need not wait for the last.
        even, odd = spread(0.0), spread(0.0)
        k, end = np.uint64(starts[row]), np.uint64(starts[row + 1])
        while k + one < end:
            even = even + values[k] * load(strip, columns[k], 0)
            odd = odd + values[k + one] * load(strip, columns[k + one], 0)
            k += two
        if k < end:
            even = even + values[k] * load(strip, columns[k], 0)
        store(out, row, first, even + odd)


@kernel
def move_by_product(
    starts: Indices,
    columns: Indices,
    values: Matrix,
    strips: Matrix,
    offsets: Matrix,
    totals: Matrix,
    velocity: Matrix,
    weight: Matrix,
    factors: Matrix,
) -> None:
    """A step of momentum along G = sparse · dense − offsets totals′, in one pass over the weights.

    With the factors (rate, momentum, shrinkage): velocity ← momentum · velocity + rate · G, and then
    weight ← shrinkage · weight + velocity.
    """
    width, rate, momentum, shrinkage = weight.shape[1], factors[0], factors[1], factors[2]
    product = np.empty((_BLOCK, width), np.float32)
    for first in range(0, len(weight), _BLOCK):
        count = min(_BLOCK, len(weight) - first)
        for strip in range(len(strips)):
            _sum_rows(
                starts[first:], columns, values, strips[strip], min(strip * LANES, width - LANES), product[:count]
            )
        for row in range(count):
            sums, steps, weights = product[row], velocity[first + row], weight[first + row]
            offset = offsets[first + row]
            for column in range(width):
                step = momentum * steps[column] + rate * (sums[column] - offset * totals[column])
                steps[column], weights[column] = step, shrinkage * weights[column] + step
