"""Gaussians that sum out missing values exactly, at a cost that is linear in the columns.

Each covariance is W W′ + diag(ψ), where W has at most ``RANK`` columns. With no more columns than that, it is any
covariance. With more, W spans the table's leading principal directions: the features of a PBN on the real range.
"""

__all__ = ["RANK", "Gaussians", "Moments", "principal_basis"]

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from beliefnets.models.base import Storable
from beliefnets.models.blocks import by_class
from beliefnets.models.memo import memoised
from beliefnets.models.tabular.conditionals import conditionals, lots_of, second_moments
from beliefnets.projection.frame import row_blocks

RANK = 64
_MOST_BASIS_ROWS = 4000


class Moments(NamedTuple):
    """Of K weighted groups of rows, with each covariance split into its part within a basis and a diagonal rest."""

    counts: Tensor
    means: Tensor
    basis: Tensor
    covariances: Tensor
    """(K, rank, rank)."""
    rests: Tensor
    """(K, D)."""

    @classmethod
    def of(cls, z: Tensor, shares: Tensor, basis: Tensor) -> "Moments":
        """From complete rows, (n, D), and each one's weight in each group, (n, K)."""
        counts = shares.sum(0).clamp(min=1e-9)
        means, features = shares.T @ z / counts[:, None], z @ basis
        rest, covariances = z - features @ basis.T, []
        for weights, mean in zip((shares / counts).T.contiguous(), means @ basis, strict=True):
            centred = features.index_select(0, members := weights.nonzero()[:, 0]).sub_(mean)
            covariances.append((centred * weights[members, None]).T @ centred)
        rests = (shares.T @ rest.square() - (shares.T @ rest).square() / counts[:, None]) / counts[:, None]
        return cls(counts, means, basis, torch.stack(covariances), rests.clamp(min=0))

    @classmethod
    def of_products(cls, z: Tensor, products: Tensor, shares: Tensor) -> "Moments":
        """The same at full rank, from the products of each row's pairs of cells."""
        counts, columns = shares.sum(0).clamp(min=1e-9), z.shape[1]
        means = (weights := shares / counts).T @ z
        covariances = second_moments(products, weights, columns) - means[..., None] * means[:, None]
        return cls(counts, means, torch.eye(columns, dtype=z.dtype), covariances, torch.zeros_like(means))

    @classmethod
    def of_classes(cls, z: Tensor, y: Tensor, basis: Tensor) -> "Moments":
        """From complete rows, (n, D), and their classes."""
        parts = [cls.of(own, own.new_ones(len(own), 1), basis) for own in by_class(z, y, 1)]
        return cls.joined(parts)

    @classmethod
    def joined(cls, parts: Sequence["Moments"]) -> "Moments":
        """The groups of them all, which must have one basis."""
        counts, means, bases, covariances, rests = zip(*parts, strict=True)
        return cls(torch.cat(counts), torch.cat(means), bases[0], torch.cat(covariances), torch.cat(rests))

    def pooled(self) -> "Moments":
        """With one covariance for all: the mean of the groups'."""
        weights = self.counts / self.counts.sum()
        return self._replace(
            covariances=torch.tensordot(weights, self.covariances, 1)[None], rests=(weights @ self.rests)[None]
        )

    def widened(self, variances: Tensor) -> "Moments":
        return self._replace(rests=self.rests + variances)

    def shrunk(self, rows: float, share: float = 0.0) -> "Moments":
        """Each covariance moved that ``share`` of the way to the pooled one, and as if by so many more ``rows``."""
        pooled, own = self.pooled(), (1 - share) * (self.counts - 1).clamp(min=0) / (self.counts + rows)
        covariances = pooled.covariances.lerp(self.covariances, own[:, None, None])
        return self._replace(covariances=covariances, rests=pooled.rests.lerp(self.rests, own[:, None]))


class Gaussians(Storable):
    """``count`` Gaussians on ``columns`` values. They have one covariance between them if ``shared``."""

    kind = "gaussians"
    means: Tensor
    loadings: Tensor
    noise: Tensor

    def __init__(self, count: int, columns: int, rank: int, shared: bool) -> None:
        super().__init__(count=count, columns=columns, rank=rank, shared=shared)
        self.register_buffer("means", torch.zeros(count, columns, dtype=torch.float64))
        self.register_buffer("noise", torch.ones(1 if shared else count, columns, dtype=torch.float64))
        self.register_buffer("loadings", self.noise.new_zeros(*self.noise.shape, rank))

    @classmethod
    def of(cls, moments: Moments, floor: Tensor | float) -> "Gaussians":
        """``floor`` is added to each column's variance."""
        count, columns = moments.means.shape
        gaussians = cls(count, columns, moments.basis.shape[1], len(moments.covariances) < count)
        variances, axes = torch.linalg.eigh(moments.covariances)
        gaussians.means, gaussians.noise = moments.means.contiguous(), moments.rests + floor
        gaussians.loadings = moments.basis @ (axes * variances.clamp(min=0).sqrt()[:, None])
        return gaussians

    def log_prob(self, z: Tensor, tails: float | None = None) -> Tensor:
        """Of the values that are present: (B, D) -> (B, count). With ``tails``, of Student's t with that freedom."""
        present = (~z.isnan()).sum(1, keepdim=True).double()
        found = self._distances(z) if (present == z.shape[1]).all() else (part[:2] for part in self._solve(z))
        squares, log_det = (torch.cat(part) for part in zip(*found, strict=True))
        if tails is None:
            return -(squares + log_det + present * math.log(2 * math.pi)) / 2
        volume = ((tails + present) / 2).lgamma() - math.lgamma(tails / 2) - present / 2 * math.log(tails * math.pi)
        return volume - log_det / 2 - (tails + present) / 2 * (squares / tails).log1p()

    def expected(self, z: Tensor, shares: Tensor) -> Tensor:
        """z with each gap filled by its mean given the row's other values, under Gaussians mixed by ``shares``."""
        means, first = [], 0
        for *_, factors in self._solve(z):
            weights, first = shares[first : first + len(factors)], first + len(factors)
            loadings = self.loadings.expand(len(self.means), -1, -1)
            means.append(weights @ self.means + torch.einsum("bkr,kdr->bd", weights[..., None] * factors, loadings))
        return torch.where(z.isnan(), torch.cat(means), z)

    def precision_diagonal(self) -> Tensor:
        """One over each column's variance given all the others: (count or 1, D)."""
        scaled = self.loadings / self.noise[..., None]
        inner = self.loadings.mT @ scaled + torch.eye(scaled.shape[-1], dtype=scaled.dtype, device=scaled.device)
        return 1 / self.noise - (torch.linalg.solve(inner, scaled.mT).mT * scaled).sum(-1)

    def residuals(self, z: Tensor, chosen: Tensor) -> Tensor:
        """How many deviations each value of a complete row lies from its mean given the others, under one Gaussian."""
        own = chosen if len(self.noise) > 1 else torch.zeros_like(chosen)
        shares = torch.nn.functional.one_hot(chosen, len(self.means)).double()
        parts, first = [], 0
        for *_, factors in self._solve(z):
            weights, first = shares[first : first + len(factors)], first + len(factors)
            loadings = self.loadings.expand(len(self.means), -1, -1)
            parts.append(torch.einsum("bkr,kdr->bd", weights[..., None] * factors, loadings))
        return (z - self.means[chosen] - torch.cat(parts)) / self.noise[own] / self.precision_diagonal()[own].sqrt()

    def sample(self, chosen: Tensor, generator: torch.Generator) -> Tensor:
        """One draw from each listed Gaussian, less its mean."""
        draws = self.means.new_empty(len(chosen), self.means.shape[1])
        for index in chosen.unique().tolist():
            own, rows = index % len(self.noise), chosen == index
            white = torch.randn(int(rows.sum()), sum(self.loadings.shape[1:]), dtype=torch.float64, generator=generator)
            noise, factors = white.to(draws.device).split(self.loadings.shape[1:], 1)
            draws[rows] = noise * self.noise[own].sqrt() + factors @ self.loadings[own].T
        return draws

    def _distances(self, z: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
        """The first two parts of ``_solve``, for complete rows. One product serves all the Gaussians."""
        sources, (count, columns) = (self.means, self.loadings, self.noise), self.means.shape
        whiteners, shifts, of_powers, constants, log_det = memoised(self, sources, self._completion)
        for rows in row_blocks(len(z), 16 * (shifts.numel() + columns), z.device):
            own = z[rows].T
            white = (whiteners.flatten(0, 1) @ own).unflatten(0, whiteners.shape[:2])
            white = white.sub_(shifts) if len(white) == count else white - shifts
            squares = torch.addmm(constants, of_powers, torch.cat([own.square(), own])) - white.square_().sum(1)
            yield squares.clamp(min=0).T, log_det.expand(own.shape[1], count)

    def _completion(self) -> tuple[Tensor, ...]:
        """By Woodbury's identity, a squared distance is that under the noise alone, less ‖W z − shift‖²."""
        scaled, rank = self.loadings / self.noise[..., None], self.loadings.shape[-1]
        factor = torch.linalg.cholesky(self.loadings.mT @ scaled + scaled.new_ones(rank).diag())
        whiteners = torch.linalg.solve_triangular(factor, scaled.mT, upper=False).contiguous()
        log_det = self.noise.log().sum(1) + 2 * factor.diagonal(dim1=1, dim2=2).log().sum(1)
        precisions = self.noise.reciprocal().expand(len(self.means), -1)
        pulls, shifts = self.means * precisions, whiteners @ self.means[..., None]
        return whiteners, shifts, torch.cat([precisions, -2 * pulls], 1), (self.means * pulls).sum(1, True), log_det

    def _solve(self, z: Tensor) -> Iterator[tuple[Tensor, Tensor, Tensor]]:
        """By blocks of rows: squared distances and log-determinants, (B, K), and the factors' means, (B, K, rank)."""
        (count, columns), rank = self.means.shape, self.loadings.shape[-1]
        if columns <= rank and len(self.noise) == count and z.isnan().any():
            yield from self._solve_dense(z)
            return
        scaled, identity = self.loadings / self.noise[..., None], torch.eye(rank, dtype=z.dtype, device=z.device)
        usual = torch.linalg.cholesky(self.loadings.mT @ scaled + identity)
        work = count * columns + (len(self.noise) * rank * (rank + columns) if z.isnan().any() else 0)
        for rows in row_blocks(len(z), work // 4 + 1, z.device):
            present = ~z[rows].isnan()
            centred = (z[rows].nan_to_num() - self.means[:, None]) * present
            projected = centred @ scaled
            factors = torch.cholesky_solve(projected.mT, usual).mT
            log_det = present.double() @ self.noise.log().T + 2 * usual.diagonal(dim1=1, dim2=2).log().sum(1)
            if (gaps := ~present.all(1)).any():
                # Each pattern of gaps has a matrix of its own, from the columns that it has.
                patterns, kinds = present[gaps].unique(dim=0, return_inverse=True)
                own = torch.linalg.cholesky((self.loadings.mT * patterns[:, None, None]) @ scaled + identity)[kinds]
                given = projected[:, gaps].transpose(0, 1).unflatten(1, (len(self.noise), -1))
                factors[:, gaps] = torch.cholesky_solve(given.mT, own).mT.flatten(1, 2).transpose(0, 1)
                log_det[gaps] += 2 * (own.diagonal(dim1=2, dim2=3) / usual.diagonal(dim1=1, dim2=2)).log().sum(2)
            squares = (centred.square() / self.noise[:, None]).sum(2) - (projected * factors).sum(2)
            yield squares.T.clamp(min=0), log_det.expand(-1, count), factors.transpose(0, 1)

    def _solve_dense(self, z: Tensor) -> Iterator[tuple[Tensor, Tensor, Tensor]]:
        """The same at full rank, where a system as small as a row's gaps takes the place of one as large as the row."""
        covariances = self.loadings @ self.loadings.mT + self.noise.diag_embed()
        gains = torch.linalg.solve(covariances, self.loadings)
        for rows in row_blocks(len(z), self.means.numel() // 8 + 1, z.device):
            squares, log_det = z.new_empty(2, len(z[rows]), len(self.means))
            factors = z.new_empty(*squares.shape, gains.shape[-1])
            for given in conditionals(lots_of(z[rows], len(self.means)), self.means, covariances):
                squares[given.lot.rows], log_det[given.lot.rows] = given.squares.clamp(min=0), given.log_det
                factors[given.lot.rows] = (given.centred @ gains).transpose(0, 1)
            yield squares, log_det, factors


def principal_basis(z: Tensor, rank: int = RANK) -> Tensor:
    """(D, rank): the leading principal directions, with zeros where there are too few rows."""
    if z.shape[1] <= rank:
        return torch.eye(z.shape[1], dtype=z.dtype)
    z = z[:: math.ceil(len(z) / _MOST_BASIS_ROWS)]
    z = z - z.mean(0)
    if len(z) >= z.shape[1]:
        return torch.linalg.eigh(z.T @ z).eigenvectors[:, -rank:]
    variances, rows = torch.linalg.eigh(z @ z.T)
    directions = z.T @ rows[:, -rank:] * (variances[-rank:] > 1e-9 * variances[-1])
    return torch.nn.functional.pad(torch.nn.functional.normalize(directions, dim=0), (0, rank - directions.shape[1]))
