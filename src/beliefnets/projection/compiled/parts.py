"""The kernels behind the interfaces that the solver and EM know."""

__all__ = ["CompiledCurvature", "CompiledSamples", "CompiledTedObjective"]

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn.functional import pad

from beliefnets.projection.compiled import cholesky, em, products, ted
from beliefnets.projection.compiled.lanes import LANES
from beliefnets.projection.curvature import Curvature, Factors
from beliefnets.projection.descent import Objective
from beliefnets.units.base import ContinuousUnit


class CompiledTedObjective(Objective):
    """The unit range's, with no offset. Its tensors are transposed views, since the kernel has the samples last."""

    def __init__(self, basis: Tensor, unit: ContinuousUnit) -> None:
        super().__init__(basis.contiguous(), unit)

    def sums(self, h: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        total, image, variance, _, _ = self._evaluate(h, 0)
        return total[:, 0], image, variance

    def moments(self, h: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        _, _, variance, mean, third = self._evaluate(h, self.basis.inputs)
        return mean, variance, third

    def _evaluate(self, h: Tensor, moment_rows: int) -> list[Tensor]:
        (count, features), width = h.shape, _padded(len(h))
        columns, image = h.new_zeros(features, width), h.new_zeros(features, width)
        columns[:, :count] = h.T
        moments = (h.new_empty(rows, width) for rows in (self.basis.inputs, moment_rows, moment_rows))
        results = [h.new_empty(1, width), image, *moments]
        ted.evaluate(
            count, *(part.numpy() for part in (self.basis.values, columns, *results, h.new_empty(ted.STRETCH, LANES)))
        )
        return [result[:, :count].T for result in results]


class CompiledCurvature(Curvature):
    """Keeps the Hessians packed, with the samples along the last axis. The matrix products are still torch's."""

    table: Tensor

    def __init__(self, basis: Tensor) -> None:
        self._columns = basis.T.contiguous()
        super().__init__(basis)
        self.elements_per_row = len(self.table) + len(basis)

    def factorise(self, variance: Tensor) -> Factors:
        count, width = len(variance), _padded(len(variance))
        hessians = variance.new_empty(len(self.table), width)
        torch.mm(self.table, variance.T, out=hessians[:, :count])
        hessians[:, count:] = hessians[:, :1]
        factors = variance.new_empty(hessians.numel() // LANES, LANES)
        pivots, cancellation = variance.new_empty(len(self._columns), width), variance.new_empty(1, width)
        cholesky.factorise(count, hessians.numpy(), factors.numpy(), pivots.numpy(), cancellation.numpy())
        return Factors(factors, pivots[:, :count].log().sum(0), cancellation[0, :count])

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
        features = len(self._columns)
        inverses, spare = (
            weights.new_empty(len(self.table), _padded(len(weights))),
            weights.new_empty(features**2, LANES),
        )
        cholesky.invert(len(weights), features, factors.stored.numpy(), inverses.numpy(), spare.numpy())
        inverses, total = inverses[:, : len(weights)], torch.zeros_like(self._columns)
        products.add_applied((inverses @ weights).numpy(), self._columns.numpy(), total.numpy())
        return (self.table.T @ inverses.mul_(self.packing.multiplicity[:, None].to(weights))).T, total.T

    def _products(self) -> Tensor:
        table = self._columns.new_empty(len(self.packing.multiplicity), len(self.basis))
        products.outer(self._columns.numpy(), table.numpy())
        return table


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


def _padded(count: int) -> int:
    """An odd multiple of LANES. Rows that are a power of two apart would compete for the same few cache lines."""
    return (-(-count // LANES) | 1) * LANES
