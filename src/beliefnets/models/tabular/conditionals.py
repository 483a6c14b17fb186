"""Gaussians of full covariance, given the cells that a row has."""

__all__ = [
    "MOST_PRODUCTS",
    "Conditional",
    "conditionals",
    "lots_of",
    "predictions",
    "products_of",
    "second_moments",
    "whole_log_prob",
]

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import torch
from torch import Generator, Tensor

from beliefnets.projection.packing import packing

MOST_PRODUCTS, _LOT_VALUES = 4_000_000, 2**18


class Lot(NamedTuple):
    """Rows that all have m gaps."""

    rows: Tensor
    gaps: Tensor
    """(m, B): the columns of each row's gaps."""
    z: Tensor
    """(B, D), with 0 in the gaps."""


class Conditional(NamedTuple):
    """What each of K Gaussians says of a lot."""

    lot: Lot
    squares: Tensor
    """(B, K): the squared Mahalanobis distance of the cells that are present."""
    log_det: Tensor
    """(B, K): of their covariance."""
    centred: Tensor
    """(K, B, D): the row less the Gaussian's mean, with each gap at its conditional mean."""
    covariances: Tensor
    """(m, m, B, K): of the gaps."""

    @property
    def log_prob(self) -> Tensor:
        """Up to a constant in each row."""
        return -(self.squares + self.log_det) / 2

    def draw(self, chosen: Tensor, generator: Generator) -> Tensor:
        """(B, D): each row with its gaps drawn from one Gaussian, less that Gaussian's mean."""
        rows, gaps = torch.arange(len(chosen), device=chosen.device), self.lot.gaps.T
        factors = torch.linalg.cholesky(self.covariances[:, :, rows, chosen].permute(2, 0, 1))
        white = torch.randn(*gaps.shape, 1, dtype=factors.dtype, generator=generator).to(factors.device)
        return self.centred[chosen, rows].scatter_add(1, gaps, (factors @ white)[..., 0])


def lots_of(z: Tensor, gaussians: int) -> Iterator[Lot]:
    """The rows by their number of gaps, in lots that so many Gaussians can work on within the cache."""
    gaps = z.isnan()
    counts = gaps.sum(1)
    for count in counts.unique().tolist():
        for rows in _parts(counts == count, gaussians * (z.shape[1] + count**2 // 4 + 1)):
            yield Lot(rows, gaps[rows].nonzero()[:, 1].view(len(rows), count).T, z[rows].nan_to_num())


def conditionals(lots: Iterable[Lot], means: Tensor, covariances: Tensor) -> Iterator[Conditional]:
    """With the precision Λ and the gaps m, those have the covariance Λₘₘ⁻¹ and the mean μₘ − Λₘₘ⁻¹ Λₘₒ (zₒ − μₒ)."""
    factors = torch.linalg.cholesky(covariances)
    precisions, log_dets = torch.cholesky_inverse(factors), 2 * factors.diagonal(dim1=1, dim2=2).log().sum(1)
    by_pair = precisions.permute(1, 2, 0).contiguous()
    for lot in lots:
        centred, rows = lot.z - means[:, None], torch.arange(len(lot.z), device=means.device)
        centred[:, rows, lot.gaps] = 0
        slopes = centred @ precisions
        inverse, log_det = _inverted(by_pair[lot.gaps[:, None], lot.gaps])
        pulls = slopes[:, rows, lot.gaps].permute(1, 2, 0)
        shifts = -(inverse * pulls).sum(1)
        squares = torch.linalg.vecdot(centred, slopes).T + (shifts * pulls).sum(0)
        centred[:, rows, lot.gaps] = shifts.permute(2, 0, 1)
        yield Conditional(lot, squares, log_det + log_dets, centred, inverse)


def products_of(z: Tensor) -> Tensor:
    """(D(D + 1)/2, n): the product of each pair of a row's cells. With them, a step of EM is two matrix products."""
    return packing(z.shape[1], z.device).products(z.T.contiguous())


def second_moments(products: Tensor, shares: Tensor, columns: int) -> Tensor:
    """Σ share · zz′ for each of the (n, K) shares: (K, D, D)."""
    return packing(columns, products.device).unpack((products @ shares).T)


def whole_log_prob(z: Tensor, products: Tensor, means: Tensor, covariances: Tensor) -> Tensor:
    """Of rows without gaps, up to a constant: (n, K), with the rows side by side in memory."""
    factors, pairs = torch.linalg.cholesky(covariances), packing(z.shape[1], z.device)
    precisions = torch.cholesky_inverse(factors)
    pulls = (precisions @ means[..., None])[..., 0]
    constants = (pulls * means).sum(1) / 2 + factors.diagonal(0, 1, 2).log().sum(1)
    linear = torch.addmm(-constants[:, None], pulls, z.T)
    return linear.addmm_(pairs.pack(precisions) * pairs.multiplicity, products, alpha=-0.5).T


def predictions(z: Tensor, means: Tensor, covariances: Tensor) -> Iterator[tuple[Tensor, Tensor, Tensor]]:
    """Each cell's mean and deviation given the cells before it that are present, by lots: rows, and two (B, K, D)."""
    (count, columns), gaps = means.shape, z.isnan()
    factors, identity = torch.linalg.cholesky(covariances), torch.eye(columns, dtype=z.dtype, device=z.device)
    for rows in _parts(~gaps.any(1), count * columns):
        white = torch.linalg.solve_triangular(factors, z[rows].T - means[..., None], upper=False).permute(2, 0, 1)
        deviations = factors.diagonal(0, 1, 2).expand_as(white)
        yield rows, z[rows, None] - white * deviations, deviations
    for rows in _parts(gaps.any(1), count * columns**2 // 4):
        # Each pattern of gaps has factors of its own, in which a missing cell is apart from all others.
        patterns, kinds = (~gaps[rows]).unique(dim=0, return_inverse=True)
        own = covariances.where(patterns[:, None, None] & patterns[:, None, :, None], identity)
        factors, centred = torch.linalg.cholesky(own)[kinds], (z[rows, None] - means).nan_to_num()
        white = torch.linalg.solve_triangular(factors, centred[..., None], upper=False)[..., 0]
        yield rows, z[rows, None] - white * factors.diagonal(0, 2, 3), factors.diagonal(0, 2, 3)


def _parts(mask: Tensor, row_values: int) -> tuple[Tensor, ...]:
    return mask.nonzero()[:, 0].split(max(8, _LOT_VALUES // (row_values + 1))) if mask.any() else ()


def _inverted(matrices: Tensor) -> tuple[Tensor, Tensor]:
    """The inverses and log-determinants of (m, m, ...) positive matrices, by Gauss–Jordan elimination in place.

    LAPACK takes about a microsecond to begin each matrix, which is many times what these small ones need.
    """
    log_det = matrices.new_zeros(matrices.shape[2:])
    for place, row in enumerate(matrices):
        column = matrices[:, place].clone()
        matrices[:, place], row[place] = 0, 1
        row /= column[place]
        log_det += column[place].log()
        column[place] = 0
        matrices.addcmul_(column[:, None], row.clone(), value=-1)
    return matrices, log_det
