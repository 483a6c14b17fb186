"""The kernels behind the interfaces that the solver and EM know."""

__all__ = ["CompiledCurvature", "CompiledSamples", "CompiledTedObjective"]

from collections.abc import Callable, Iterator
from functools import cached_property

import torch
from torch import Tensor
from torch.nn.functional import pad

from beliefnets.projection.compiled import cholesky, descent, em, hessians, products, ted
from beliefnets.projection.compiled.jit import in_threads
from beliefnets.projection.compiled.lanes import LANES
from beliefnets.projection.curvature import Factors, Hessians
from beliefnets.projection.descent import Objective, Point
from beliefnets.projection.packing import packing
from beliefnets.units.base import ContinuousUnit

_PIECE = 2**21
"""The most values of the table of products that the gradient holds at once."""


class CompiledTedObjective(Objective):
    """The unit range's, with no offset. Its tensors are transposed views, since the kernel has the samples last."""

    def __init__(self, basis: Tensor, unit: ContinuousUnit) -> None:
        super().__init__(basis.contiguous(), unit)
        self._weights = self.basis.values, _columns(basis)

    def sums(self, h: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        total, image, variance, _, _ = self._evaluate(h, 0)
        return total[:, 0], image, variance

    def moments(self, h: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        _, _, variance, mean, third = self._evaluate(h, self.basis.inputs)
        return mean, variance, third

    def approach(self, z: Tensor, guess: Tensor | None, goal: float) -> Point:
        (count, features), inputs, target = z.shape, self.basis.inputs, _by_lane(z)
        h = torch.empty_like(target) if guess is None else _by_lane(guess)
        residual = target - self._weights[1].sum(1, keepdim=True) / 2
        value, variance = (z.new_empty(rows, _padded(count)) for rows in (1, inputs))
        given = *self._weights, goal, guess is not None, target, h, residual, value, variance
        _launch(
            descent.approach, count, inputs * features * (features + 20), descent.room_needed(inputs, features), *given
        )
        return Point(z, h[:, :count].T, value[0, :count], residual[:, :count].T, variance[:, :count].T)

    def _evaluate(self, h: Tensor, moment_rows: int) -> list[Tensor]:
        (count, features), inputs = h.shape, self.basis.inputs
        results = [h.new_empty(rows, _padded(count)) for rows in (1, features, inputs, moment_rows, moment_rows)]
        room = ted.STRETCH + 2 * features
        _launch(ted.evaluate_all, count, 2 * inputs * features, room, *self._weights, _by_lane(h), *results)
        return [result[:, :count].T for result in results]


class CompiledCurvature(Hessians):
    """Keeps the Hessians packed, with the samples along the last axis. The gradient's matrix products are torch's."""

    def __init__(self, basis: Tensor) -> None:
        self._columns, self._inputs = _columns(basis), len(basis)
        self._multiplicity = packing(basis.shape[1], basis.device).multiplicity[:, None].to(basis)
        self._length = len(self._multiplicity)
        self.elements_per_row = self._length + self._inputs

    def factorise(self, variance: Tensor) -> Factors:
        count = len(variance)
        factors, sums = (
            variance.new_empty(-(-count // LANES) * self._length, LANES),
            variance.new_empty(2, _padded(count)),
        )
        given = self._columns, _as_evaluated(variance), factors, sums
        _launch(cholesky.factorise, count, self._length * self._inputs, 0, *given)
        return Factors(factors, sums[1, :count], sums[0, :count])

    def solver(self, factors: Factors, rows: Tensor | None = None) -> Callable[[Tensor], Tensor]:
        # Solving for the whole batch costs less than gathering some of its factors.
        count = len(factors.cancellation)
        chosen = slice(count) if rows is None else rows

        def solve(right: Tensor) -> Tensor:
            columns = right.new_zeros(len(self._columns), _padded(count))
            columns.T[chosen] = right
            cholesky.solve(count, factors.stored.numpy(), columns.numpy())
            return columns.T[chosen]

        return solve

    def contractions(self, factors: Factors, weights: Tensor) -> tuple[Tensor, Tensor]:
        count, features = len(weights), len(self._columns)
        inverses, spare = weights.new_empty(self._length, _padded(count)), weights.new_empty(features**2, LANES)
        cholesky.invert(count, features, factors.stored.numpy(), inverses.numpy(), spare.numpy())
        inverses = inverses[:, :count]
        counted, q, totals = inverses * self._multiplicity, weights.new_empty(self._inputs, count), []
        for inputs, columns, table in self._whole_table or self._pieces():
            totals.append(torch.zeros_like(columns))
            products.add_applied((inverses @ weights[:, inputs]).numpy(), columns.numpy(), totals[-1].numpy())
            torch.mm(table.T, counted, out=q[inputs])
        return q.T, torch.cat(totals, 1).T

    @cached_property
    def _whole_table(self) -> list[tuple[slice, Tensor, Tensor]]:
        """Kept for the next block of rows, if it is one piece."""
        return list(self._pieces()) if self._length * self._inputs <= _PIECE else []

    def _pieces(self) -> Iterator[tuple[slice, Tensor, Tensor]]:
        """Some of the inputs, their part of Q′, and the packed products of its rows."""
        step = max(LANES, _PIECE // self._length)
        for top in range(0, self._inputs, step):
            inputs = slice(top, min(top + step, self._inputs))
            columns = self._columns[:, inputs].contiguous()
            table = columns.new_empty(self._length, columns.shape[1])
            products.outer(columns.numpy(), table.numpy())
            yield inputs, columns, table


class CompiledSamples:
    """EM's passes over u, (groups, D + 1, n), which is zero where it is padding."""

    def __init__(self, u: Tensor) -> None:
        _, self._size, self._count = u.shape
        self._columns = pad(u, (0, _padded(self._count) - self._count)).contiguous()
        self._rows = pad(u.mT, (0, -self._size % LANES)).contiguous()

    def expect(self, groups: Tensor, whitening: Tensor, constants: Tensor) -> tuple[Tensor, Tensor]:
        width = self._columns.shape[-1]
        shares, likelihoods = (self._rows.new_empty(len(groups), rows, width) for rows in (constants.shape[1], 1))
        parts = whitening.flatten(1, 2).float().contiguous(), constants[..., None].float(), shares, likelihoods
        for group, *arrays in zip(groups.tolist(), *(part.numpy() for part in parts), strict=True):
            em.expect(self._columns[group].numpy(), *arrays)
        return (likelihoods[:, 0] * self._columns[groups, 0]).sum(1, dtype=torch.float64), shares

    def moments(self, groups: Tensor, shares: Tensor) -> Tensor:
        size, width = self._size, self._rows.shape[-1]
        moments = shares.new_zeros(len(groups), shares.shape[1] * (size + size % 2), width)
        room = groups.new_empty(em.STRETCH).numpy(), shares.new_empty(em.STRETCH, width).numpy()
        for group, own, sums in zip(groups.tolist(), shares.numpy(), moments.numpy(), strict=True):
            em.accumulate(self._rows[group].numpy(), own, sums, *room)
        return moments.unflatten(1, (shares.shape[1], -1))[..., :size, :size].double()


def _launch(kernel: Callable[..., None], count: int, work: int, room: int, *given: object) -> None:
    """Share the samples, of ``work`` multiplications each, among the threads. That changes no result."""
    arguments = [part.numpy() if isinstance(part, Tensor) else part for part in given]

    def run(begin: int, end: int) -> None:
        # torch aligns its memory to the cache's lines, and NumPy does not.
        shapes = (room, LANES), (hessians.GROUP, hessians.STRETCH)
        rooms = (torch.empty(shape, dtype=torch.float32, device="cpu").numpy() for shape in shapes)
        kernel(begin * LANES, end * LANES, *rooms, *arguments)

    in_threads(run, -(-count // LANES), LANES * work)


def _columns(basis: Tensor) -> Tensor:
    """Q′, with zeros to fill its last lanes."""
    return pad(basis.T, (0, _padded(len(basis)) - len(basis))).contiguous()


def _by_lane(rows: Tensor) -> Tensor:
    """(B, K) -> (K, B padded). The spare lanes repeat the last sample, and so need no more steps than it does."""
    count, size = rows.shape
    width = _padded(count)
    lanes = rows.new_empty(size, width)
    lanes[:, :count], lanes[:, count:] = rows.T, rows[-1:].T
    return lanes


def _as_evaluated(variance: Tensor) -> Tensor:
    """``_by_lane``, without the copy if this is a view of what a kernel has written."""
    shape = variance.shape[1], _padded(len(variance))
    if variance.stride() == (1, shape[1]) and variance.untyped_storage().nbytes() == 4 * shape[0] * shape[1]:
        return variance.as_strided(shape, (shape[1], 1), 0)
    return _by_lane(variance)


def _padded(count: int) -> int:
    """An odd multiple of LANES. Rows that are a power of two apart would compete for the same few cache lines."""
    return (-(-count // LANES) | 1) * LANES
