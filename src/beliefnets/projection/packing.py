"""Symmetric matrices as vectors, which turns a batch of weighted sums of outer products into one matrix product."""

__all__ = ["Packing", "packing"]

from functools import lru_cache

import torch
from torch import Tensor


class Packing:
    """Keeps a symmetric M×M matrix as the P = M(M+1)/2 elements of its lower triangle, row by row."""

    # One is kept for later calls, which may need a graph even if this one does not.
    @torch.inference_mode(False)
    def __init__(self, size: int, device: torch.device) -> None:
        self.size = size
        rows, columns = torch.tril_indices(size, size, device=device)
        self.multiplicity = 1 + (rows != columns)
        """How often each packed element stands in the matrix."""
        places = torch.empty(size, size, dtype=torch.long, device=device)
        places[rows, columns] = places[columns, rows] = torch.arange(len(rows), device=device)
        self._pack, self._unpack = rows * size + columns, places.flatten()

    def products(self, vectors: Tensor) -> Tensor:
        """The packed outer product of each column with itself: (M, n) -> (P, n)."""
        return vectors.index_select(0, self._pack // self.size).mul_(vectors.index_select(0, self._pack % self.size))

    def pack(self, matrices: Tensor) -> Tensor:
        """(..., M, M) -> (..., P)."""
        return matrices.flatten(-2).gather(-1, self._pack.expand(*matrices.shape[:-2], -1))

    def unpack(self, packed: Tensor) -> Tensor:
        """(..., P) -> (..., M, M)."""
        return packed.gather(-1, self._unpack.expand(*packed.shape[:-1], -1)).unflatten(-1, (self.size, self.size))


packing = lru_cache(maxsize=16)(Packing)
