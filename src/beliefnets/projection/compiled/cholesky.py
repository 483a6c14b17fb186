"""Cholesky factors of many small matrices, with one sample in each lane of the vector registers.

A batch of symmetric matrices is (M(M+1)/2, B): element (i, j), j ≤ i, of sample b is at [i(i+1)/2 + j, b]. B is a
multiple of LANES, and the first ``count`` samples are wanted. A factor L has the same order, with 1/Lᵢᵢ in place of
Lᵢᵢ, and each LANES samples' block lies below the last, so that it is contiguous.
"""

__all__ = ["factorise", "invert", "solve"]

from beliefnets.projection.compiled.jit import Matrix, kernel
from beliefnets.projection.compiled.lanes import LANES, load, root, spread, store


@kernel
def factorise(count: int, matrices: Matrix, factors: Matrix, pivots: Matrix, cancellation: Matrix) -> None:
    """Also gives Lᵢᵢ, (M, B), and Σ Sᵢᵢ/Lᵢᵢ², (1, B). Those are not finite for a matrix that has no factor."""
    for first in range(0, count, LANES):
        top, lost = first // LANES * len(matrices), spread(0.0)
        for i in range(len(pivots)):
            row = i * (i + 1) // 2
            for j in range(i + 1):
                above, total = j * (j + 1) // 2, load(matrices, row + j, first)
                for k in range(top, top + j):
                    total = total - load(factors, row + k, 0) * load(factors, above + k, 0)
                if j < i:
                    store(factors, top + row + j, 0, total * load(factors, top + above + j, 0))
                else:
                    pivot = root(total)
                    store(pivots, i, first, pivot)
                    store(factors, top + row + i, 0, spread(1.0) / pivot)
                    lost = lost + load(matrices, row + i, first) / (pivot * pivot)
        store(cancellation, 0, first, lost)


@kernel
def solve(count: int, factors: Matrix, right: Matrix) -> None:
    """Replaces each column b of (M, B) with S⁻¹b."""
    size = len(right)
    for first in range(0, count, LANES):
        top = first // LANES * (size * (size + 1) // 2)
        for i in range(size):
            row, total = top + i * (i + 1) // 2, load(right, i, first)
            for k in range(i):
                total = total - load(factors, row + k, 0) * load(right, k, first)
            store(right, i, first, total * load(factors, row + i, 0))
        for i in range(size - 1, -1, -1):
            total = load(right, i, first)
            for k in range(i + 1, size):
                total = total - load(factors, top + k * (k + 1) // 2 + i, 0) * load(right, k, first)
            store(right, i, first, total * load(factors, top + i * (i + 1) // 2 + i, 0))


@kernel
def invert(count: int, size: int, factors: Matrix, inverses: Matrix, spare: Matrix) -> None:
    """S⁻¹ = L⁻ᵀL⁻¹. ``spare``, (M², LANES), takes the columns of L⁻¹ one after another."""
    for first in range(0, count, LANES):
        top = first // LANES * len(inverses)
        for j in range(size):
            for i in range(j, size):
                row, total = top + i * (i + 1) // 2, spread(1.0 if i == j else 0.0)
                for k in range(j, i):
                    total = total - load(factors, row + k, 0) * load(spare, j * size + k, 0)
                store(spare, j * size + i, 0, total * load(factors, row + i, 0))
        for i in range(size):
            for j in range(i + 1):
                total = spread(0.0)
                for k in range(i, size):
                    total = total + load(spare, i * size + k, 0) * load(spare, j * size + k, 0)
                store(inverses, i * (i + 1) // 2 + j, first, total)
