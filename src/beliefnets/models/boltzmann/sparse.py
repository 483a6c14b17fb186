"""Matrix products with sampled units. Most of those are off, so on a CPU it pays to sum the rows of the others."""

__all__ = ["Affine", "SparseRows", "sparse_rows"]

import math
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from beliefnets.projection.backend import can_compile

LEAST_WORK = 2**22
"""Multiplications in the dense product. Smaller ones would not win back the half second of loading the kernels."""
MOST_SHARE = 0.4
"""Of units that are on. The kernels use one thread, so it is divided by the number that a dense product would use."""
_PROBED_ROWS = 16


class SparseRows(NamedTuple):
    """A matrix in compressed rows."""

    starts: NDArray[np.uint32]
    columns: NDArray[np.uint32]
    values: NDArray[np.float32]

    def move(self, offsets: Tensor, dense: Tensor, velocity: Tensor, weight: Tensor, *factors: float) -> None:
        """The step of ``move_by_product`` along (this matrix − a column of offsets) · dense, in place."""
        arrays = _strips(dense), _array(offsets), _array(dense.sum(0)), velocity.numpy(), weight.detach().numpy()
        _kernels().move_by_product(*self, *arrays, np.array(factors, np.float32))


_NO_ROWS = SparseRows(np.empty(0, np.uint32), np.empty(0, np.uint32), np.empty(0, np.float32))


def sparse_rows(x: Tensor, width: int) -> SparseRows | None:
    """x, if the kernels are the faster way to multiply it by a matrix of that width.

    The choice depends on x and the number of threads alone, and never on a timing, so that results repeat.
    """
    most = int(x.numel() * MOST_SHARE / torch.get_num_threads())
    # The sum of a few rows of sampled units shows how many are on, and saves compressing them in vain.
    if not _suits_kernels(x, width) or float(x[:_PROBED_ROWS].sum()) * len(x) > most * _PROBED_ROWS:
        return None
    room = most + x.shape[1]
    rows = SparseRows(np.empty(len(x) + 1, np.uint32), np.empty(room, np.uint32), np.empty(room, np.float32))
    return rows if _kernels().compress(x.detach().numpy(), *rows, most) else None


def _suits_kernels(x: Tensor, width: int) -> bool:
    return x.numel() * width >= LEAST_WORK and x.numel() < 2**32 and can_compile(x) and width >= _kernels().LANES


class Affine:
    """x ↦ bias + xW, or bias + xW′ if ``transposed``, with no gradient."""

    def __init__(self, weight: Tensor, bias: Tensor, *, transposed: bool = False) -> None:
        self.weight, self.bias, self.transposed = weight.detach(), bias.detach(), transposed

    def __call__(self, x: Tensor) -> Tensor:
        if x.dtype == self.weight.dtype and _suits_kernels(x, len(self.bias)):
            kernels, rows = _kernels(), sparse_rows(x, len(self.bias))
            # torch's own dense product is MKL's, which on AMD's processors takes three times as long.
            if rows is not None or (kernels.HAS_WIDE_REGISTERS and torch.get_num_threads() == 1):
                strip, out = x.new_empty(x.shape[1], kernels.LANES), x.new_empty(len(x), len(self.bias))
                given = _array(x), _array(self.weight), self.transposed, _array(self.bias)[None]
                kernels.multiply(*(rows or _NO_ROWS), *given, strip.numpy(), out.numpy())
                return out
        return nn.functional.linear(x, self.weight if self.transposed else self.weight.T, self.bias)


def _strips(dense: Tensor) -> NDArray[np.float32]:
    lanes = _kernels().LANES
    # torch aligns its memory to the lines of the cache, and NumPy does not.
    strips = dense.new_empty(math.ceil(dense.shape[1] / lanes), len(dense), lanes).numpy()
    _kernels().cut(_array(dense), strips)
    return strips


def _array(tensor: Tensor) -> NDArray[np.float32]:
    return tensor.detach().contiguous().numpy()


def _kernels() -> Any:
    from beliefnets.projection.compiled import sparse  # numba is slow to import, and small models never need it

    return sparse
