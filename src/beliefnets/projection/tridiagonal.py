"""The Cholesky factorisation of block-tridiagonal matrices, by cyclic reduction.

Every other block is eliminated at once, which leaves a block-tridiagonal matrix of half the size. So n blocks take
log₂ n rounds of batched products, and not n steps in turn. Tensors are (blocks, batch, rows, columns) throughout.
"""

__all__ = ["Tridiagonal"]

from typing import NamedTuple

import torch
from torch import Tensor


class _Round(NamedTuple):
    """The elimination of the even blocks, each of which is LL′."""

    root: Tensor
    """L⁻¹."""
    left: Tensor
    """L⁻¹ times the block that joins it to the one before, for all but the first."""
    right: Tensor
    """The same for the one after, for those that have one."""


class Tridiagonal(NamedTuple):
    """A batch of factorised matrices S."""

    rounds: list[_Round]

    @classmethod
    def factorise(cls, diagonal: Tensor, upper: Tensor) -> tuple["Tridiagonal", Tensor, Tensor]:
        """From the n blocks Sⱼⱼ and the n − 1 blocks Sⱼ,ⱼ₊₁.

        Also returns ½ log det S and Σ Sᵢᵢ/Lᵢᵢ², each (batch,). The latter is infinite where S has no factor.
        """
        identity = torch.eye(diagonal.shape[-1], dtype=diagonal.dtype, device=diagonal.device)
        rounds, original = [], diagonal.detach().diagonal(dim1=2, dim2=3)
        half_log_det = cancellation = diagonal.new_zeros(diagonal.shape[1])
        while len(diagonal):
            lower, broken = torch.linalg.cholesky_ex(diagonal[0::2])
            pivots = lower.diagonal(dim1=2, dim2=3)
            half_log_det = half_log_det + pivots.log().sum((0, 2))
            lost = (original[0::2] / pivots.detach().square()).sum(2).masked_fill(broken != 0, torch.inf)
            cancellation = cancellation + lost.sum(0)

            root, kept = torch.linalg.solve_triangular(lower, identity, upper=False), len(diagonal) // 2
            left, right = root[1:] @ upper[1::2].mT, root[:kept] @ upper[0::2]
            rounds.append(_Round(root, left, right))
            diagonal = diagonal[1::2] - right.mT @ right - _placed(left.mT @ left, 0, kept)
            upper, original = -left[: max(kept - 1, 0)].mT @ right[1:], original[1::2]
        return cls(rounds), half_log_det, cancellation

    def of_rows(self, rows: Tensor) -> "Tridiagonal":
        """The chosen matrices of the batch."""
        return Tridiagonal([_Round(*(part[:, rows] for part in parts)) for parts in self.rounds])

    def solve(self, sides: Tensor) -> Tensor:
        """b′S⁻¹, for any number of rows b′. A batch of rows times matrices is several times as fast as of columns."""
        halves = []
        for root, left, right in self.rounds:
            halves.append(half := sides[0::2] @ root.mT)
            sides = sides[1::2] - half[: len(right)] @ right - _placed(half[1:] @ left, 0, len(right))
        for (root, left, right), half in zip(reversed(self.rounds), reversed(halves), strict=True):
            half = half - _placed(sides @ right.mT, 0, len(root)) - _placed(sides[: len(left)] @ left.mT, 1, len(root))
            sides = _interleaved(half @ root, sides)
        return sides

    def inverse(self) -> tuple[Tensor, Tensor]:
        """Those blocks of S⁻¹ that S has too: the diagonal ones and the upper ones."""
        diagonal = upper = self.rounds[-1].right
        for root, left, right in reversed(self.rounds):
            # An eliminated block's row of the inverse follows from the rows of its two neighbours.
            left, right, both = root[1:].mT @ left, root[: len(right)].mT @ right, len(upper)
            to_left = -left @ diagonal[: len(left)] - _placed(right[1:] @ upper.mT, 0, len(left))
            to_right = -right @ diagonal - _placed(left[:both] @ upper, 1, len(right))
            own = root.mT @ root - _placed(to_left @ left.mT, 1, len(root)) - _placed(to_right @ right.mT, 0, len(root))
            diagonal, upper = _interleaved(own, diagonal), _interleaved(to_right, to_left.mT)
        return diagonal, upper


def _placed(blocks: Tensor, first: int, count: int) -> Tensor:
    """``count`` blocks that are zero but for these, which begin at ``first``."""
    if len(blocks) == count:
        return blocks
    zeros = blocks.new_zeros(()).expand(count, *blocks.shape[1:])
    return torch.cat([zeros[:first], blocks, zeros[first + len(blocks) :]])


def _interleaved(even: Tensor, odd: Tensor) -> Tensor:
    return torch.stack([even, _placed(odd, 0, len(even))], 1).flatten(0, 1)[: len(even) + len(odd)]
