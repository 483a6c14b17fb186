"""Fitting mixtures of several sizes to a table, by an EM that takes the expectation over every missing cell."""

__all__ = ["Mixtures", "Rows", "fit_gaussian", "fit_mixtures"]

import math
from typing import NamedTuple

import torch
from torch import Generator, Tensor

from beliefnets.models.tabular.cells import Cells
from beliefnets.models.tabular.conditionals import (
    MOST_PRODUCTS,
    Conditional,
    conditionals,
    lots_of,
    products_of,
    second_moments,
    whole_log_prob,
)
from beliefnets.models.tabular.mixture import Shape, persons_in

# Each member's components for 400 rows. They go with the root of the rows, up to so many times these.
_SIZES, _USUAL_ROWS, _MOST_GROWTH = (1, 2, 3, 4, 6, 8, 11, 16), 400, 1.5
_ROWS_PER_COMPONENT, _MOST_COMPONENTS, _MOST_VALUES = 5, 128, 200_000
_EM_STEPS, _K_MEANS_STEPS, _FARTHEST_LEAP, _SETTLED = 9, 3, 30.0, 3e-3
# The rows that a component's priors are worth: for its mean, its frequencies, and its covariance, with more per column.
_MEAN_ROWS, _FREQUENCY_ROWS, _COVARIANCE_ROWS, _ROWS_PER_COLUMN = 0.5, 2.0, 1.5, 0.3
# The prior covariance of one of several components, as a share of its class's.
_NARROWING = 0.35
_FLOOR, _GAP_ROWS, _LEAST_EXPLAINED, _LEAST_PERSONS = 1e-5, 12.0, 0.1, 4.0


class Rows(NamedTuple):
    z: Tensor
    """Scores, with gaps."""
    start: Tensor
    """The same, roughly filled in."""
    hot: Tensor
    """One-hot categories, with 0 throughout a gap."""
    y: Tensor
    repeats: Tensor
    """Each row counted with its near copies."""


class Mixtures(NamedTuple):
    """K components. Those of one member lie together, and each member is a whole mixture."""

    weights: Tensor
    means: Tensor
    covariances: Tensor
    frequencies: Tensor
    labels: Tensor
    members: Tensor

    def log_rest(self, hot: Tensor, y: Tensor | None = None) -> Tensor:
        """log p(component, the categories that are present), or −∞ for a component of another class than y: (B, K)."""
        joint = self.weights.log() + hot.nan_to_num() @ self.frequencies.log().T
        return joint if y is None else joint.masked_fill(y[:, None] != self.labels, -torch.inf)

    def shares(self, log_joint: Tensor) -> Tensor:
        """Each member keeps its weight whatever the row, which guesses better than letting the likeliest decide."""
        weights = torch.zeros_like(self.weights).index_add(0, self.members, self.weights)[self.members]
        return _member_shares(log_joint, self.members) * weights / self.weights.sum()

    def draw(self, z: Tensor, hot: Tensor, y: Tensor | None, generator: Generator) -> tuple[Tensor, Tensor]:
        """z with a draw in each gap, and the component that each row's were drawn from."""
        drawn, chosen, log_rest = z.clone(), self.labels.new_zeros(len(z)), self.log_rest(hot, y)
        for given in conditionals(lots_of(z, len(self.means)), self.means, self.covariances):
            shares = self.shares(given.log_prob + log_rest[given.lot.rows])
            own = torch.multinomial(shares.cpu(), 1, generator=generator)[:, 0].to(z.device)
            drawn[given.lot.rows], chosen[given.lot.rows] = given.draw(own, generator) + self.means[own], own
        return drawn, chosen


class _Sums:
    """The expected counts, and first and second moments about the present means, of K weighted groups of rows."""

    def __init__(self, means: Tensor) -> None:
        count, columns = means.shape
        self.means, self.counts, self.first = means, means.new_full((count,), 1e-9), torch.zeros_like(means)
        self.second, self.hidden = means.new_zeros(count, columns, columns), means.new_zeros(columns**2, count)

    def add(self, given: Conditional, shares: Tensor) -> None:
        lot, _, _, centred, covariances = given
        weighted = centred * shares.T[..., None]
        self.counts += shares.sum(0)
        self.first += weighted.sum(1)
        self.second.baddbmm_(weighted.mT, centred)
        pairs = lot.gaps[:, None] * self.means.shape[1] + lot.gaps
        self.hidden.index_add_(0, pairs.flatten(), (covariances * shares).flatten(0, 2))

    def add_whole(self, z: Tensor, products: Tensor, shares: Tensor) -> None:
        """The same for rows without gaps, from the products of their pairs of cells."""
        counts, sums = shares.sum(0), shares.T @ z
        first = sums - counts[:, None] * self.means
        self.counts += counts
        self.first += first
        self.second += second_moments(products, shares, z.shape[1])
        self.second -= self.means[..., None] * sums[:, None] + first[..., None] * self.means[:, None]

    def moments(self) -> tuple[Tensor, Tensor]:
        """Each group's mean, and its sum of squares about that."""
        shifts = self.first / self.counts[:, None]
        second = self.second + self.hidden.T.view_as(self.second)
        return self.means + shifts, second - shifts[:, None] * self.first[..., None]


def _member_shares(log_joint: Tensor, members: Tensor) -> Tensor:
    """(B, K): each component's probability within its member."""
    parts = log_joint.T.contiguous().split(members.bincount().tolist())
    # A share so small that it is denormal would slow every product that it is in.
    return torch.nn.functional.threshold(torch.cat([part.softmax(0) for part in parts]), 1e-30, 0).T


def fit_gaussian(z: Tensor, y: Tensor, start: Tensor, cycles: int) -> Mixtures:
    """A Gaussian for each class, with one covariance for all. ``start`` is z with its gaps filled.

    Where a column is missing on one side, EM's steps shrink by as little as 5% each. So each cycle takes two, and
    follows them as far as their ratio suggests (SQUAREM; Varadhan and Roland, 2008).
    """
    (rows, columns), owners = z.shape, torch.nn.functional.one_hot(y).double()
    classes, lots = owners.shape[1], list(lots_of(z, owners.shape[1])) if z.isnan().any() else []

    # Correlations are weakened where gaps hide them, and where there are few rows for the columns.
    ridge = _GAP_ROWS * z.isnan().double().mean(0) / rows + min(1, columns / rows) ** 3

    def steadied(means: Tensor, squares: Tensor) -> Tensor:
        covariance = squares / max(rows - classes, 1)
        covariance += (ridge * covariance.diagonal() + _FLOOR).diag()
        return torch.cat([means, _weakened(covariance[None], z.new_tensor([rows]))[0]])

    def step(state: Tensor) -> Tensor:
        sums = _Sums(state[:classes])
        for given in conditionals(lots, sums.means, state[classes:].expand(classes, -1, -1)):
            sums.add(given, owners[given.lot.rows])
        means, squares = sums.moments()
        return steadied(means, squares.sum(0))

    means = owners.T @ start / owners.sum(0).clamp(min=1)[:, None]
    state = steadied(means, (start - means[y]).T @ (start - means[y]))
    for _ in range(cycles if lots else 0):
        first = step(state)
        second = step(first)
        change, bend = first - state, second - 2 * first + state
        reach = (change.norm() / bend.norm()).nan_to_num(1).clamp(1, _FARTHEST_LEAP)
        leap = state + 2 * reach * change + reach**2 * bend
        state = step(second if torch.linalg.cholesky_ex(leap[classes:]).info else leap)
        if (state - second).abs().max() < _SETTLED:
            break
    covariances, labels = state[classes:].expand(classes, -1, -1), torch.arange(classes)
    return Mixtures(owners.mean(0), state[:classes], covariances, z.new_ones(classes, 0), labels, 0 * labels)


def fit_mixtures(given: Rows, cells: Cells, shape: Shape, generator: Generator) -> Mixtures:
    """Each component belongs to one class, and leans on that class's mean and on the covariance within the classes."""
    (z, start, hot, y, repeats), (rows, columns) = given, given.z.shape
    _, centres, pooled, *_ = fit_gaussian(z, y, start, 1)
    counts = _sizes(y.bincount(), columns, shape.components)
    labels = torch.cat([torch.arange(len(own)).repeat_interleave(own) for own in counts])
    members = torch.arange(len(counts)).repeat_interleave(counts.sum(1))
    is_alone, owners = counts[members, labels] == 1, torch.nn.functional.one_hot(y).double()
    usual = cells.normalised(owners.T @ hot + _FREQUENCY_ROWS * cells.normalised(hot.sum(0) + 0.5))[labels]
    whole = torch.cat([start, hot], 1)
    shares, barred = _first_shares(whole, y, labels, members, generator), (y[:, None] == labels).double().log()
    # For rows without gaps, each step is two matrix products with the same statistics.
    is_whole = ~z.isnan().any(1) & (rows * columns**2 <= MOST_PRODUCTS)
    plain, others = z[is_whole], (~is_whole).nonzero()[:, 0]
    products = products_of(plain)
    lots = [lot._replace(rows=others[lot.rows]) for lot in lots_of(z[others], len(labels))]
    leaning = _COVARIANCE_ROWS + _ROWS_PER_COLUMN * columns
    prior = leaning * torch.where(is_alone, 1, _NARROWING)[:, None, None] * pooled[labels]
    least = (_FLOOR + (shape.floor or 0) ** 2) * torch.eye(columns)
    means, covariances, log_rest = centres[labels], pooled[labels], None
    for _ in range(_EM_STEPS):
        sums = _Sums(means)
        if log_rest is not None:
            shares[is_whole] = _member_shares(
                whole_log_prob(plain, products, means, covariances) + log_rest[is_whole], members
            )
        sums.add_whole(plain, products, shares[is_whole])
        for own in conditionals(lots, means, covariances):
            if log_rest is not None:
                shares[own.lot.rows] = _member_shares(own.log_prob + log_rest[own.lot.rows], members)
            sums.add(own, shares[own.lot.rows])
        means, squares = sums.moments()
        means = centres[labels].lerp(means, (sums.counts / (sums.counts + _MEAN_ROWS))[:, None])
        covariances = (squares + prior) / (sums.counts + leaning)[:, None, None] + least
        # The members' errors partly cancel, so each needs less of this than it would alone.
        covariances = _weakened(covariances, 2 * (sums.counts + leaning))
        frequencies = cells.normalised(shares.T @ hot + _FREQUENCY_ROWS * usual)
        log_rest = (sums.counts + 0.5).log() + hot @ frequencies.log().T + barred
    # A component of one person's rows would give them away, so it becomes its class's broad one.
    bare = persons_in(shares, repeats) < _LEAST_PERSONS
    means[bare], covariances[bare], frequencies[bare] = centres[labels[bare]], pooled[labels[bare]], usual[bare]
    return Mixtures(sums.counts / sums.counts.sum(), means, covariances, frequencies, labels, members)


def _weakened(covariances: Tensor, counts: Tensor) -> Tensor:
    """With each column's correlations shrunk as a ridge would, by how much of what the others explain of it is chance.

    That is in proportion to what they leave unexplained, so a close relation between two columns is spared.
    """
    left = 1 / (covariances.inverse() * covariances).diagonal(0, 1, 2)
    chance = left * (covariances.shape[1] - 1) / counts[:, None]
    scales = (1 + chance / (1 - left - chance).clamp(min=_LEAST_EXPLAINED)).rsqrt()
    return covariances * (scales[:, None] * scales[..., None] + torch.diag_embed(1 - scales.square()))


def _sizes(classes: Tensor, columns: int, size: int | None) -> Tensor:
    """(members, C): each class's components in each member, from the number of its rows."""
    rows = int(classes.sum())
    totals = torch.tensor(_SIZES) * min(_MOST_GROWTH, math.sqrt(rows / _USUAL_ROWS))
    counts = (totals[:, None] * classes / rows).round().long() if size is None else torch.full((1, len(classes)), size)
    counts = counts.minimum(classes // _ROWS_PER_COMPONENT).clamp(min=1)
    room = min(_MOST_COMPONENTS, _MOST_VALUES // (columns**2 + 1))
    return counts[: max(1, int((counts.sum(1).cumsum(0) <= room).sum()))]


def _first_shares(whole: Tensor, y: Tensor, labels: Tensor, members: Tensor, generator: Generator) -> Tensor:
    """By a few steps of k-means within each class. Each member starts from other rows."""
    barred = (y[:, None] != labels).double() * 1e30
    centres = whole[(torch.rand(barred.shape, generator=generator) + barred).argmin(0)]
    for _ in range(_K_MEANS_STEPS):
        distances = centres.square().sum(1) - 2 * whole @ centres.T + barred
        shares = _member_shares(-1e3 * distances, members)
        centres = shares.T @ whole / shares.sum(0).clamp(min=1e-9)[:, None]
    return shares
