"""Matrix products with one sample in each lane, and between n vectors, (M, n), and n packed symmetric matrices."""

__all__ = ["add_applied", "add_product", "outer"]

from beliefnets.projection.compiled.functions import Lanes
from beliefnets.projection.compiled.jit import Matrix, inlined, kernel
from beliefnets.projection.compiled.lanes import HAS_WIDE_REGISTERS, load, spread, store

_ROWS = 4 if HAS_WIDE_REGISTERS else 2
"""Those of a product that are summed together. Their sums fill eight registers, or with AVX-512 sixteen at first."""


@kernel
def add_product(left: Matrix, start: int, right: Matrix, column: int, out: Matrix) -> None:
    """out += left[:, start : start + len(right)] @ right[:, column : column + LANES], for the rows that out has."""
    last, eights = len(out) - 1, len(out) // 8 * 8 if HAS_WIDE_REGISTERS else 0
    for i in range(0, eights, 8):
        a = b = c = d = e = f = g = h = spread(0.0)
        for n in range(len(right)):
            lanes, place = load(right, n, column), max(start + n, 0)
            a, b = a + lanes * left[i, place], b + lanes * left[i + 1, place]
            c, d = c + lanes * left[i + 2, place], d + lanes * left[i + 3, place]
            e, f = e + lanes * left[i + 4, place], f + lanes * left[i + 5, place]
            g, h = g + lanes * left[i + 6, place], h + lanes * left[i + 7, place]
        _add_four(out, i, a, b, c, d)
        _add_four(out, i + 4, e, f, g, h)
    for i in range(eights, len(out), _ROWS):
        # Where the rows run out, the last one is taken more than once.
        j, k, m = min(i + 1, last), min(i + 2, last), min(i + 3, last)
        a = b = c = d = spread(0.0)
        for n in range(len(right)):
            lanes, place = load(right, n, column), max(start + n, 0)
            a, b = a + lanes * left[i, place], b + lanes * left[j, place]
            if _ROWS == 4:
                c, d = c + lanes * left[k, place], d + lanes * left[m, place]
        # Added last, since a long sum that went on from out would gather more rounding.
        a, b = a + load(out, i, 0), b + load(out, j, 0)
        if _ROWS == 4:
            c, d = c + load(out, k, 0), d + load(out, m, 0)
            store(out, k, 0, c)
            store(out, m, 0, d)
        store(out, i, 0, a)
        store(out, j, 0, b)


@inlined
def _add_four(out: Matrix, top: int, a: Lanes, b: Lanes, c: Lanes, d: Lanes) -> None:
    store(out, top, 0, a + load(out, top, 0))
    store(out, top + 1, 0, b + load(out, top + 1, 0))
    store(out, top + 2, 0, c + load(out, top + 2, 0))
    store(out, top + 3, 0, d + load(out, top + 3, 0))


@kernel
def outer(vectors: Matrix, matrices: Matrix) -> None:
    """Each vector's product with itself."""
    for i in range(len(vectors)):
        for j in range(i + 1):
            place = i * (i + 1) // 2 + j
            for n in range(vectors.shape[1]):
                matrices[place, n] = vectors[i, n] * vectors[j, n]


@kernel
def add_applied(matrices: Matrix, vectors: Matrix, totals: Matrix) -> None:
    """Adds each matrix times its vector."""
    for i in range(len(vectors)):
        for j in range(len(vectors)):
            place = max(i, j) * (max(i, j) + 1) // 2 + min(i, j)
            for n in range(vectors.shape[1]):
                totals[i, n] += matrices[place, n] * vectors[j, n]
