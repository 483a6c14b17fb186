"""Each numeric column's own shape, as a map of its cells to points and intervals of a Gaussian mixture's axis."""

__all__ = ["Margins", "mixture_quantiles"]

import copy
import math

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from beliefnets.models.base import Storable
from beliefnets.models.tabular.support import Support

_MOST_QUANTILES, _REACH, _LEAST_ROWS, _GRID = 25, 2.75, 4, 128
# The rows that are reckoned to lie between two allowed values, where none was seen, and a tall spike's share.
_UNSEEN_ROWS, _TALL = 0.02, 0.1
# What a fraction in a column of whole numbers costs, in nats.
_FRACTION_COST = 14.0
# An interval narrower than this is measured by the density at its middle, since a difference would lose its digits.
_NARROW = 1e-5


class Margins(Storable):
    """A rising map t of each column, which is linear between knots, jumps at an atom, and is like asinh outside.

    A whole number x is the interval from t(x − step/2) to t(x + step/2), an atom is its jump, and any other cell is the
    point t(x). The knots are placed so that the mixture gives each stretch of a column its share of the training rows.
    """

    kind = "margins"
    values: Tensor
    """(columns, knots). An atom is there twice, and the last knot is repeated to fill the row."""
    scores: Tensor
    medians: Tensor
    """(columns, knots − 1): the mixture's median between each two knots, which is the point of an atom."""
    tails: Tensor
    """(columns,): the change of x for a unit of t, just outside the knots."""

    def __init__(self, support: Support, knots: int) -> None:
        super().__init__(support=support, knots=knots)
        self.support, columns = support, len(support.closed)
        self.register_buffer("values", torch.zeros(columns, knots, dtype=torch.float64))
        self.register_buffer("scores", torch.zeros(columns, knots, dtype=torch.float64))
        self.register_buffer("medians", torch.zeros(columns, knots - 1, dtype=torch.float64))
        self.register_buffer("tails", torch.ones(columns, dtype=torch.float64))

    @classmethod
    def fit(cls, x: Tensor, support: Support, weights: Tensor, means: Tensor, deviations: Tensor) -> "Margins":
        """From complete rows, and the mixture's weights, (K,), means and deviations, (K, columns)."""
        parts = x.sort(0).values.T, support.atoms, support.whole_steps(), support.bounds.T
        found = [_knots(*column) for column in zip(*(part.numpy() for part in parts), strict=True)]
        margins = cls(support, max((len(values) for values, _ in found), default=2))
        if not found:
            return margins
        shares = torch.empty_like(margins.values)
        for column, pair in enumerate(found):
            for knots, own in zip((margins.values.numpy(), shares.numpy()), pair, strict=True):
                knots[column, : len(own)], knots[column, len(own) :] = own, own[-1]
        both = mixture_quantiles(
            torch.cat([shares, (shares[:, 1:] + shares[:, :-1]) / 2], 1), weights, means, deviations
        )
        margins.scores, margins.medians = (part.contiguous() for part in both.tensor_split([shares.shape[1]], 1))
        margins.tails = (margins.values[:, -1] - margins.values[:, 0]) / (margins.scores[:, -1] - margins.scores[:, 0])
        return margins

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """Each cell's point, the two ends of its interval, and the log-factor that gives it the column's own units.

        The ends are equal for a cell that has a density. All four are (B, columns).
        """
        step = self.support.whole_steps()
        whole = torch.where(step > 0, (x / step).round() * step, x)
        (low, _), (high, log_slopes) = self._map(whole - step / 2, right=False), self._map(whole + step / 2, right=True)
        narrow, width = high - low < _NARROW, step.where(step > 0, self.support.resolutions)
        # Far enough out, the two ends are one float, and the slope gives the width.
        log_widths = (high - low).log().where(high - low > _NARROW**2, log_slopes + width.log())
        log_factors = log_widths.where(narrow, 0) - _FRACTION_COST * (whole != x)
        starts = (whole - step / 2).T.contiguous()
        places = torch.searchsorted(self.values, starts).clamp(max=self.values.shape[1] - 2)
        is_atom = (
            (self.values.gather(1, places) == starts) & (self.values.gather(1, places + 1) == starts + step[:, None])
        ).T
        points = self.medians.gather(1, places).T.where(is_atom & ~narrow, (low + high) / 2)
        return points, low.where(~narrow, points), high.where(~narrow, points), log_factors.masked_fill(x.isnan(), 0)

    def inverse(self, u: Tensor, columns: Tensor | slice = slice(None)) -> Tensor:
        """t⁻¹ within the knots, for the listed columns: (B, those columns)."""
        values, scores = self.values[columns], self.scores[columns]
        inside = u.clamp(scores[:, 0], scores[:, -1]).T.contiguous()
        left = (torch.searchsorted(scores, inside) - 1).clamp(0, scores.shape[1] - 2)
        slopes = (values.diff() / scores.diff()).nan_to_num(0, 0).gather(1, left)
        return (values.gather(1, left) + slopes * (inside - scores.gather(1, left))).T

    def select(self, columns: list[int]) -> "Margins":
        part = copy.copy(self)
        part._modules = {"support": self.support.select(columns)}
        part._buffers = {name: buffer[columns] for name, buffer in self.named_buffers(recurse=False)}
        return part

    def _map(self, x: Tensor, *, right: bool) -> tuple[Tensor, Tensor]:
        """t as x is neared from one side, and the logarithm of its slope there."""
        cells = x.T.contiguous()
        after = torch.searchsorted(self.values, cells, right=right)
        left = (after - 1).clamp(0, self.values.shape[1] - 2)
        slopes = (self.scores.diff() / self.values.diff()).gather(1, left)
        inside = (self.scores.gather(1, left) + slopes * (cells - self.values.gather(1, left))).T
        below, outside = (after == 0).T, ((after == 0) | (after == self.values.shape[1])).T
        edge, score = (torch.where(below, knots[:, 0], knots[:, -1]) for knots in (self.values, self.scores))
        far = ((x - edge) / self.tails).clamp(-1e300, 1e300)
        tail = -far.hypot(torch.ones_like(far)).log() - self.tails.log()
        return torch.where(outside, score + far.asinh(), inside), torch.where(outside, tail, slopes.T.log())


def _knots(
    cells: NDArray[np.float64], atoms: NDArray[np.float64], step: float, bounds: NDArray[np.float64]
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """From a column's sorted cells: its knots, and the share of the rows that lies below each."""
    rows, atoms = len(cells), atoms[np.isfinite(atoms)]
    scores = torch.linspace(-_REACH, _REACH, min(_MOST_QUANTILES, 1 + math.isqrt(rows)))
    places = (torch.special.ndtr(scores).numpy() * rows / _LEAST_ROWS).round().astype(int) * _LEAST_ROWS
    # The cells next to a tall spike keep its rows from spilling into the stretch beside it.
    edges = np.c_[cells.searchsorted(atoms) - 1, cells.searchsorted(atoms, "right")]
    beside = edges[np.diff(edges)[:, 0] > _TALL * rows].clip(0, rows - 1).ravel()
    places = np.r_[places[(places > 0) & (places <= rows - _LEAST_ROWS)], beside]
    anchors = np.unique(np.r_[bounds, atoms, cells[places]])
    below, through = cells.searchsorted(anchors), cells.searchsorted(anchors, "right")
    is_atom, ties = np.isin(anchors, atoms), (through - below).clip(1)
    # An atom has a knot on each side. Any other anchor has one, amid its rows, or just outside them at a bound.
    sides = np.c_[-1.0 * is_atom, is_atom]
    if not is_atom[0]:
        sides[0] = -1
    if not is_atom[-1]:
        sides[-1] = 1
    values = (anchors[:, None] + sides * step / 2).ravel()
    counts = ((below + through)[:, None] + sides * (through - below)[:, None]).ravel() / 2
    is_new = np.r_[True, (np.diff(values) > 0) | (np.diff(counts) > 0)]
    values, counts = values[is_new], counts[is_new]
    counts = np.r_[0, np.maximum(np.diff(counts), _UNSEEN_ROWS).cumsum()]
    # One more row may lie beyond each bound, and less where many rows have stopped at it.
    beyond = 1 / np.where(is_atom, ties, 1)[[0, -1]]
    return values, (counts + beyond[0]) / (counts[-1] + beyond.sum())


def mixture_quantiles(shares: Tensor, weights: Tensor, means: Tensor, deviations: Tensor) -> Tensor:
    """Of each column of a mixture: (columns, knots). The probit of its distribution is interpolated on a grid."""
    low, high = (means - 6 * deviations).amin(0).asinh(), (means + 6 * deviations).amax(0).asinh()
    grid = low[:, None].lerp(high[:, None], torch.linspace(0, 1, _GRID, dtype=low.dtype)).sinh()
    below = torch.special.ndtr((grid[..., None] - means.T[:, None]) / deviations.T[:, None]) @ weights
    probits, wanted = torch.special.ndtri(below.clamp(1e-15, 1 - 1e-15)), torch.special.ndtri(shares)
    left = (torch.searchsorted(probits, wanted) - 1).clamp(0, _GRID - 2)
    return grid.gather(1, left) + (grid.diff() / probits.diff()).gather(1, left) * (wanted - probits.gather(1, left))
