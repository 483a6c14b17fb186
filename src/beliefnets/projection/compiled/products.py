"""Between n vectors, (M, n), and n packed symmetric matrices, (M(M+1)/2, n)."""

__all__ = ["add_applied", "outer"]

from beliefnets.projection.compiled.jit import Matrix, kernel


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
