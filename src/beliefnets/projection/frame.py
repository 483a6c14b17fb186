"""The well-scaled basis of a layer's weights, in which all the solving is done."""

__all__ = ["Frame", "row_blocks", "widen"]

import copy
import math
from collections.abc import Iterator

import torch
from torch import Tensor

from beliefnets.errors import BeliefnetsError
from beliefnets.projection.banded import Banded
from beliefnets.projection.maps import Dense, LinearMap, WithSum

CPU_BLOCK_ELEMENTS, ACCELERATOR_BLOCK_ELEMENTS = 2**21, 2**27
_LANES = 32
"""The compiled kernels take so many rows at once, and a part of that costs as much as the whole."""
# A band is solved through A′A, which squares its condition. At this singular value float64 still keeps six digits.
_LEAST_BANDED_SINGULAR_VALUE = 1e-5

# glibc hands freed blocks back to the system, unless it has once seen a larger one freed. Faulting their pages in again
# would take a quarter of the solver's time. This block is never touched, and so costs nothing.
torch.empty(31 * 2**20, dtype=torch.uint8, device="cpu")


def widen(tensor: Tensor) -> Tensor:
    """The tensor in float64, moved to the CPU if its device has no such type."""
    return tensor.cpu().double() if tensor.device.type == "mps" else tensor.double()


def row_blocks(rows: int, elements_per_row: int, device: torch.device) -> Iterator[slice]:
    """Slices that bound working memory: about a cache's worth on a CPU, and enough to fill an accelerator."""
    elements = CPU_BLOCK_ELEMENTS if device.type == "cpu" else ACCELERATOR_BLOCK_ELEMENTS
    size = max(1, elements // max(elements_per_row, 1))
    # Equal blocks, since a small last one would cost nearly as many calls as a whole one.
    size = math.ceil(max(rows, 1) / math.ceil(max(rows, 1) / size))
    if size > _LANES // 4 and size < rows:
        size += -size % _LANES
    for first in range(0, max(rows, 1), size):
        yield slice(first, first + size)


class Frame:
    """A = QR, in float64.

    Projected quantities depend on A through its span, and on R only by a change of variables. That holds for any fixed
    invertible R, so R is treated as a constant and gradients reach A through Q = AR⁻¹ alone.

    For a dense A, Q is orthonormal. That would destroy a band, so there R only takes out the columns' lengths.

    Attributes:
        basis: Q, a map of N inputs by M features.
        log_det: log |det R|.
        dtype, device: the caller's.
        is_orthonormal: whether Q is, as it must be for float32 to serve.
    """

    basis: LinearMap

    def __init__(self, weight: Tensor | LinearMap, dtype: torch.dtype) -> None:
        weight = Dense(weight) if isinstance(weight, Tensor) else weight
        if not 0 < weight.features < weight.inputs:
            raise BeliefnetsError(
                f"The weight has {weight.features} features for {weight.inputs} inputs. A projection needs at least "
                "one feature, and fewer features than inputs."
            )
        if not weight.values.isfinite().all():
            raise BeliefnetsError(
                "The weight holds values that are not finite. If training made them, lower the learning rate."
            )
        self.dtype, self.device = torch.promote_types(dtype, weight.values.dtype), weight.values.device
        wide = weight.holding(widen(weight.values))
        inner = wide.inner if isinstance(wide, WithSum) else wide
        self.is_orthonormal = not isinstance(inner, Banded)
        if isinstance(inner, Banded):
            lengths = inner.holding(inner.values.detach()).lengths()
            self.basis = scaled = inner.scale_features(lengths.reciprocal())
            _check_banded_rank(scaled.holding(scaled.values.detach()))
            if inner is not wide:
                self.basis, lengths = WithSum(scaled), torch.cat([lengths, lengths.new_ones(1)])
            self._triangle, self.log_det = lengths, lengths.log().sum()
        else:
            matrix = wide.matrix()
            self._triangle = torch.linalg.qr(matrix.detach(), mode="r").R
            _check_rank(self._triangle, wide.inputs, weight.values.dtype)
            self.basis = Dense(self.from_features(matrix))
            self.log_det = self._triangle.diagonal().abs().log().sum()

    def in_float64(self) -> "Frame":
        """The same frame, with all of its work done in float64."""
        wide = copy.copy(self)
        wide.dtype, wide.device = self.basis.values.dtype, self.basis.values.device
        return wide

    def project(self, x: Tensor) -> Tensor:
        """Q′x: (B, N) -> (B, M), in float64."""
        # Each widened block is used while it is still in the cache.
        blocks = row_blocks(len(x), min(32 * x.shape[1], max(x.shape[1], 2**15)), x.device)
        return torch.cat([self.basis.project_by_column(widen(x[rows])) for rows in blocks])

    def from_features(self, z: Tensor) -> Tensor:
        """Q′x from z = A′x."""
        if not self.is_orthonormal:
            return widen(z) / self._triangle
        return torch.linalg.solve_triangular(self._triangle, widen(z), upper=True, left=False)

    def from_hidden(self, h: Tensor) -> Tensor:
        """The coordinates in Q of Ah."""
        return widen(h) @ self._triangle.T if self.is_orthonormal else widen(h) * self._triangle

    def to_hidden(self, coordinates: Tensor) -> Tensor:
        """The h for which Ah has these coordinates in Q."""
        if not self.is_orthonormal:
            return coordinates / self._triangle
        return torch.linalg.solve_triangular(self._triangle.T, coordinates, upper=False, left=False)

    def narrow(self, tensor: Tensor) -> Tensor:
        """The tensor in the caller's precision and on the caller's device."""
        return tensor.to(self.dtype).to(self.device)


def _check_rank(triangle: Tensor, inputs: int, dtype: torch.dtype) -> None:
    # The columns' scale is free, so the test is on their directions, against what rounding the weight would blur.
    features = len(triangle)
    directions = torch.nn.functional.normalize(triangle, dim=0, eps=torch.finfo(triangle.dtype).tiny)
    blur = max(2 * torch.finfo(dtype).eps * math.sqrt(features), torch.finfo(triangle.dtype).eps * inputs)
    # The inverse's norm bounds the least singular value, and is quicker to find.
    inverse = torch.linalg.solve_triangular(directions, directions.new_ones(features).diag(), upper=True)
    if inverse.norm() < 1 / blur:
        return
    rank = int((torch.linalg.svdvals(directions) > blur).sum())
    if rank < features:
        raise BeliefnetsError(
            f"The weight does not have full rank: its {features} columns span only {rank} dimensions. "
            "Remove the columns that are zero or combinations of others."
        )


def _check_banded_rank(basis: Banded) -> None:
    # Q′Q − σ²I has a Cholesky factor exactly when every singular value of Q is above σ.
    factors = basis.factorise(basis.values.new_ones(1, basis.inputs), -(_LEAST_BANDED_SINGULAR_VALUE**2))
    if not factors.cancellation.isfinite().all():
        raise BeliefnetsError(
            "The weight does not have full rank: some outputs are zero, or all but combinations of others. Use fewer "
            "output channels, a longer stride or less padding, and filters that differ."
        )
