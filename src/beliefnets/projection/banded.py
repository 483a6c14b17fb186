"""A convolution as a linear map. Its S = A′ diag(v) A is block-tridiagonal, so neither A nor S is ever dense."""

__all__ = ["Banded"]

from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad

from beliefnets.projection.curvature import Factors, Hessians
from beliefnets.projection.maps import LinearMap
from beliefnets.projection.windows import Band, Windows, band_of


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


class Banded(LinearMap):
    """Inputs and features keep torch's flattened order. Only ``values`` is in the band's.

    ``values`` is (2, groups, members, size): the weights from each group of inputs to the block of features before it,
    and to its own.
    """

    def __init__(self, values: Tensor, band: Band) -> None:
        self.values, self.band = values, band
        self.inputs, self.features = len(band.input_places), len(band.feature_places)
        # The band is shared in NumPy's form, since a tensor would keep the device and the mode that it was made in.
        self._inputs, self._input_places, self._features, self._feature_places = (
            torch.as_tensor(indices, device=values.device) for indices in band[:4]
        )

    @classmethod
    def of_kernel(cls, kernel: Tensor, windows: Windows) -> "Banded":
        """The map of a convolution with this weight, (output channels, input channels of a group, *window)."""
        band = band_of(windows)
        taps, places = (torch.as_tensor(indices, device=kernel.device) for indices in (band.taps, band.tap_places))
        values = kernel.new_zeros(2 * band.inputs.size * band.features.shape[1])
        return cls(values.index_add(0, places, kernel.flatten()[taps]).view(2, *band.inputs.shape, -1), band)

    def holding(self, values: Tensor) -> "Banded":
        return Banded(values, self.band)

    def project(self, x: Tensor) -> Tensor:
        return self.unblocked(_onto_blocks(self.values.mT @ self.grouped(x)))

    def expand(self, h: Tensor) -> Tensor:
        return self.ungrouped((self.values @ _beside_groups(self.blocked(h))).sum(0))

    def outer(self, x: Tensor, h: Tensor) -> Tensor:
        return self.grouped(x) @ _beside_groups(self.blocked(h)).mT

    def hessians(self) -> Hessians:
        return _BandedHessians(self)

    def least_squares(self, z: Tensor) -> Tensor:
        return self.unblocked(self._gram.stored.solve(self.blocked(z).mT[:, None])[:, 0].mT)

    def log_volume(self) -> Tensor:
        return self._gram.half_log_det[0]

    def scale_inputs(self, scales: Tensor) -> "Banded":
        """diag(scales) A."""
        return self.holding(self.values * self.grouped(scales[None]))

    def scale_features(self, scales: Tensor) -> "Banded":
        """A diag(scales)."""
        return self.holding(self.values * _beside_groups(self.blocked(scales[None])).mT)

    def lengths(self) -> Tensor:
        """Of A's columns, (M,)."""
        return self.unblocked(_onto_blocks(self.values.square().sum(2)[..., None]))[0].sqrt()

    def factorise(self, variance: Tensor, shift: float = 0.0) -> Factors:
        """Of A′ diag(v) A + shift·I, for each row of v, (B, N). An empty place in a block stands for a 1."""
        (before, own), scales = self.values, self.grouped(variance)[..., None]

        def product(left: Tensor, right: Tensor) -> Tensor:
            return (left.flatten(2).mT @ right).unflatten(1, (len(variance), -1))

        scaled = scales[1:] * before[1:, :, None]
        diagonal = product(scales[:-1] * own[:-1, :, None], own[:-1]) + product(scaled, before[1:])
        added = (self._features == self.features).to(diagonal.dtype) + shift * (self._features < self.features).to(
            diagonal.dtype
        )
        return Factors(*Tridiagonal.factorise(diagonal + added.diag_embed()[:, None], product(scaled[:-1], own[1:-1])))

    def grouped(self, x: Tensor) -> Tensor:
        """(B, N) -> (groups, members, B)."""
        return pad(x.T, (0, 0, 0, 1))[self._inputs]

    def ungrouped(self, groups: Tensor) -> Tensor:
        return groups.flatten(0, 1)[self._input_places].T

    def blocked(self, h: Tensor) -> Tensor:
        """(B, M) -> (blocks, size, B)."""
        return pad(h.T, (0, 0, 0, 1))[self._features]

    def unblocked(self, blocks: Tensor) -> Tensor:
        return blocks.flatten(0, 1)[self._feature_places].T

    @cached_property
    def _gram(self) -> Factors:
        return self.factorise(self.values.new_ones(1, self.inputs))


class _BandedHessians(Hessians):
    def __init__(self, basis: Banded) -> None:
        self.basis = basis
        # The factor's own size. The work takes several times that, but smaller blocks of rows would be slowed by calls.
        self.elements_per_row = 3 * basis.band.features.size * basis.band.features.shape[1] + 8 * basis.inputs

    def factorise(self, variance: Tensor) -> Factors:
        return self.basis.factorise(variance)

    def solver(self, factors: Factors, rows: Tensor | None = None) -> Callable[[Tensor], Tensor]:
        chosen, basis = factors.stored if rows is None else factors.stored.of_rows(rows), self.basis
        return lambda right: basis.unblocked(chosen.solve(basis.blocked(right).mT[:, :, None])[:, :, 0].mT)

    def contractions(self, factors: Factors, weights: Tensor) -> tuple[Tensor, Tensor]:
        """An input's row of A meets only the blocks of S⁻¹ that S has too, so the rest of the inverse is not needed."""
        diagonal, upper = factors.stored.inverse()
        (before, own), weights = self.basis.values, self.basis.grouped(weights)

        def applied(values: Tensor, blocks: Tensor, first: int) -> Tensor:
            """Each group from ``first`` on times one block, and zero for the rest: (groups, members, B, size)."""
            product = torch.einsum("gnk,gbkl->gnbl", values[first : first + len(blocks)], blocks)
            return pad(product, (0, 0, 0, 0, 0, 0, first, len(values) - first - len(blocks)))

        solved = (
            applied(before, diagonal, 1) + applied(own, upper.mT, 1),
            applied(own, diagonal, 0) + applied(before, upper, 1),
        )
        q = (solved[0] * before[:, :, None]).sum(3) + (solved[1] * own[:, :, None]).sum(3)
        return self.basis.ungrouped(q), torch.stack([(side * weights[..., None]).sum(2) for side in solved])


def _beside_groups(blocks: Tensor) -> Tensor:
    """The two blocks that each group reaches: (blocks, size, B) -> (2, groups, size, B)."""
    padded = pad(blocks, (0, 0, 0, 0, 1, 1))
    return torch.stack([padded[:-1], padded[1:]])


def _onto_blocks(sides: Tensor) -> Tensor:
    """The adjoint of ``_beside_groups``."""
    return sides[0, 1:] + sides[1, :-1]
