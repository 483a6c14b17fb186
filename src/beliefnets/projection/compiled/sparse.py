"""Products with a matrix that is mostly zeros, as sums of the other matrix's rows.

The sparse matrix is in compressed rows: row r has ``values[k]`` in ``columns[k]``, for starts[r] ≤ k < starts[r + 1].
The dense one is cut into strips, (strips, rows, LANES), of which the last overlaps the one before it. A strip is
aligned and stays in the cache while every sparse row is summed, which is twice as fast as reading the matrix itself.
"""

__all__ = [
    "HAS_WIDE_REGISTERS",
    "LANES",
    "add_dense_product",
    "add_product",
    "compress",
    "cut",
    "cut_transposed",
    "move_by_product",
]

import numpy as np
from numpy.typing import NDArray

from beliefnets.projection.compiled import products
from beliefnets.projection.compiled.jit import Matrix, kernel
from beliefnets.projection.compiled.lanes import HAS_WIDE_REGISTERS, LANES, load, spread, store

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
def cut_transposed(dense: Matrix, strips: Matrix) -> None:
    """The strips of the transpose."""
    for strip in range(len(strips)):
        rows = dense[min(strip * LANES, len(dense) - LANES) :]
        for column in range(dense.shape[1]):
            for lane in range(LANES):
                strips[strip, column, lane] = rows[lane, column]


@kernel
def add_product(starts: Indices, columns: Indices, values: Matrix, strips: Matrix, bias: Matrix, out: Matrix) -> None:
    """out = bias + sparse · dense, with a bias of one row."""
    one, two = np.uint64(1), np.uint64(2)
    for strip in range(len(strips)):
        dense, first = strips[strip], min(strip * LANES, out.shape[1] - LANES)
        for row in range(len(out)):
            # Two sums, so that one addition need not wait for the last.
            even, odd = load(bias, 0, first), spread(0.0)
            k, end = np.uint64(starts[row]), np.uint64(starts[row + 1])
            while k + one < end:
                even = even + values[k] * load(dense, columns[k], 0)
                odd = odd + values[k + one] * load(dense, columns[k + one], 0)
                k += two
            if k < end:
                even = even + values[k] * load(dense, columns[k], 0)
            store(out, row, first, even + odd)


@kernel
def add_dense_product(left: Matrix, strips: Matrix, bias: Matrix, out: Matrix) -> None:
    """The same for a matrix that is not sparse."""
    sums = np.empty((len(out), LANES), np.float32)
    for strip in range(len(strips)):
        first = min(strip * LANES, out.shape[1] - LANES)
        for row in range(len(out)):
            store(sums, row, 0, load(bias, 0, first))
        products.add_product(left, 0, strips[strip], 0, sums)
        for row in range(len(out)):
            store(out, row, first, load(sums, row, 0))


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
    zeros, product = np.zeros((1, width), np.float32), np.empty((_BLOCK, width), np.float32)
    for first in range(0, len(weight), _BLOCK):
        count = min(_BLOCK, len(weight) - first)
        add_product(starts[first:], columns, values, strips, zeros, product[:count])
        for row in range(count):
            sums, steps, weights = product[row], velocity[first + row], weight[first + row]
            offset = offsets[first + row]
            for column in range(width):
                step = momentum * steps[column] + rate * (sums[column] - offset * totals[column])
                steps[column], weights[column] = step, shrinkage * weights[column] + step
