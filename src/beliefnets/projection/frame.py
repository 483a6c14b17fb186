"""The orthonormal basis of a weight matrix, in which all the solving is done."""

__all__ = ["Frame", "full_precision", "row_blocks", "widen"]

import copy
import math
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext

import torch
from torch import Tensor

from beliefnets.errors import BeliefnetsError

CPU_BLOCK_ELEMENTS, ACCELERATOR_BLOCK_ELEMENTS = 2**21, 2**27

# glibc hands freed blocks back to the system, unless it has once seen a larger one freed. Faulting their pages in again
# would take a quarter of the solver's time. This block is never touched, and so costs nothing.
torch.empty(31 * 2**20, dtype=torch.uint8, device="cpu")


def widen(tensor: Tensor) -> Tensor:
    """The tensor in float64, moved to the CPU if its device has no such type."""
    return tensor.cpu().double() if tensor.device.type == "mps" else tensor.double()


def full_precision(device: torch.device) -> AbstractContextManager[object]:
    """Suspends a caller's autocast, under which matrix products would keep only three digits."""
    return torch.autocast(device.type, enabled=False) if torch.amp.is_autocast_available(device.type) else nullcontext()


def row_blocks(rows: int, elements_per_row: int, device: torch.device) -> Iterator[slice]:
    """Slices that bound working memory: about a cache's worth on a CPU, and enough to fill an accelerator."""
    size = max(1, (CPU_BLOCK_ELEMENTS if device.type == "cpu" else ACCELERATOR_BLOCK_ELEMENTS) // elements_per_row)
    # Equal blocks, since a small last one would cost nearly as many calls as a whole one.
    size = math.ceil(max(rows, 1) / math.ceil(max(rows, 1) / size))
    for first in range(0, max(rows, 1), size):
        yield slice(first, first + size)


class Frame:
    """A = QR, in float64.

    Projected quantities depend on A through its span, and on R only by a change of variables. That holds for any fixed
    invertible R, so R is treated as a constant and gradients reach A through Q = AR⁻¹ alone.

    Attributes:
        basis: Q, (N, M).
        log_det: log |det R|.
        dtype, device: where the bulk of the work is done.
    """

    def __init__(self, weight: Tensor, dtype: torch.dtype) -> None:
        inputs, features = weight.shape
        if not 0 < features < inputs:
            raise BeliefnetsError(
                f"The weight has {features} features for {inputs} inputs. A projection needs at least one feature, "
                "and fewer features than inputs."
            )
        if not weight.isfinite().all():
            raise BeliefnetsError(
                "The weight holds values that are not finite. If training made them, lower the learning rate."
            )
        wide = widen(weight)
        with torch.no_grad():
            self._triangle = torch.linalg.qr(wide, mode="r").R
            _check_rank(self._triangle, inputs, weight.dtype)
        self.basis = self.from_features(wide)
        self.log_det = self._triangle.diagonal().abs().log().sum()
        self.dtype = torch.promote_types(dtype, weight.dtype)
        self.device = weight.device

    def in_float64(self) -> "Frame":
        """The same frame, with all of its work done in float64."""
        wide = copy.copy(self)
        wide.dtype, wide.device = self.basis.dtype, self.basis.device
        return wide

    def project(self, x: Tensor) -> Tensor:
        """Q′x: (B, N) -> (B, M), in float64."""
        return torch.cat([widen(x[rows]) @ self.basis for rows in row_blocks(len(x), x.shape[1], x.device)])

    def from_features(self, z: Tensor) -> Tensor:
        """Q′x from z = A′x."""
        return torch.linalg.solve_triangular(self._triangle, widen(z), upper=True, left=False)

    def from_hidden(self, h: Tensor) -> Tensor:
        """The coordinates in Q of Ah."""
        return widen(h) @ self._triangle.T

    def to_hidden(self, coordinates: Tensor) -> Tensor:
        """The h for which Ah has these coordinates in Q."""
        return torch.linalg.solve_triangular(self._triangle.T, coordinates, upper=False, left=False)

    def narrow(self, tensor: Tensor) -> Tensor:
        """The tensor in the caller's precision and on the caller's device."""
        return tensor.to(self.dtype).to(self.device)


def _check_rank(triangle: Tensor, inputs: int, dtype: torch.dtype) -> None:
    # The columns' scale is free, so the test is on their directions, against what rounding the weight would blur.
    features = len(triangle)
    directions = torch.nn.functional.normalize(triangle, dim=0, eps=torch.finfo(triangle.dtype).tiny)
    blur = max(2 * torch.finfo(dtype).eps * math.sqrt(features), torch.finfo(triangle.dtype).eps * inputs)
    rank = int((torch.linalg.svdvals(directions) > blur).sum())
    if rank < features:
        raise BeliefnetsError(
            f"The weight does not have full rank: its {features} columns span only {rank} dimensions. "
            "Remove the columns that are zero or combinations of others."
        )
