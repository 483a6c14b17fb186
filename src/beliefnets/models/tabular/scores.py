"""Normal scores: each numeric column mapped so that it is about standard normal, whatever its units and its tails."""

__all__ = ["NormalScores"]

import numpy as np
import torch
from torch import Tensor

from beliefnets.models.base import Storable

_KNOTS = 17
# No knot lies beyond this score, so that the outermost rests on several rows if there are many.
_REACH = 2.75
_SHARES = torch.special.ndtr(torch.linspace(-_REACH, _REACH, _KNOTS, dtype=torch.float64))
# The scale of a constant column, as a fraction of its size.
_CONSTANT, _ROUNDING = 1e-3, 1e-12


class NormalScores(Storable):
    """A rising map of each column on to the real line: linear between quantiles, and like asinh beyond the outermost.

    So no cell, however wild, changes how another is seen. NaN stays NaN.
    """

    kind = "normal_scores"
    values: Tensor
    scores: Tensor
    tails: Tensor

    def __init__(self, columns: int) -> None:
        super().__init__(columns=columns)
        knots = torch.linspace(-_REACH, _REACH, _KNOTS, dtype=torch.float64).repeat(columns, 1)
        self.register_buffer("values", knots)
        self.register_buffer("scores", knots.clone())
        self.register_buffer("tails", torch.ones(columns, 2, dtype=torch.float64))

    def fit(self, x: Tensor, linear: float = 0.0) -> "NormalScores":
        """``linear`` is the share of plain standardising in the map. That part keeps how far a rare value lies out."""
        cells = torch.from_numpy(np.sort(np.ascontiguousarray(x.double().numpy().T)))
        values, scores, counts = _knots(cells)
        if linear:
            centred, sizes = cells - cells.nanmean(1, keepdim=True), (~cells.isnan()).sum(1, keepdim=True)
            deviations = (centred.square().nansum(1, keepdim=True) / (sizes - 1)).sqrt()
            plain = (values - cells.nanmean(1, keepdim=True)) / deviations
            scores = scores.lerp(plain, linear).where(deviations > _ROUNDING * values[:, :1].abs(), scores)
        # Ties leave fewer knots. More on the last segment change nothing.
        places, inner = torch.arange(_KNOTS), (counts - 1).clamp(max=3)
        along = (places - (counts - 2)).double() / (_KNOTS + 1 - counts)
        self.values, self.scores = (
            own.where(along < 0, own.gather(1, counts - 2).lerp(own.gather(1, counts - 1), along))
            for own in (values, scores)
        )
        near, far = torch.cat([inner, counts - 1], 1), torch.cat([0 * inner, counts - 1 - inner], 1)
        self.tails = (values.gather(1, near) - values.gather(1, far)) / (scores.gather(1, near) - scores.gather(1, far))
        return self

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """The scores, and the log-slope of the map at each cell. Both are (B, columns) in float64."""
        z, slopes, scale, far = self._parts(x)
        return z, torch.where(far == 0, slopes.log(), -far.hypot(torch.ones_like(far)).log() - scale.log())

    def of(self, x: Tensor) -> Tensor:
        """The scores alone."""
        return self._parts(x)[0]

    def _parts(self, x: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """The scores, the slopes within the knots, the nearer tail's scale, and how far beyond the knots in that."""
        z, slopes, beyond = _interpolate(x.double(), self.values, self.scores)
        scale = torch.where(beyond < 0, self.tails[:, 0], self.tails[:, 1])
        far = (beyond / scale).clamp(-1e300, 1e300)
        return z + far.asinh(), slopes, scale, far

    def inverse(self, z: Tensor) -> Tensor:
        x, _, beyond = _interpolate(z.double(), self.scores, self.values)
        return x + torch.where(beyond < 0, self.tails[:, 0], self.tails[:, 1]) * beyond.sinh()


def _knots(cells: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Of each column's sorted values, (columns, n): distinct quantiles, their middle ranks' scores, and how many."""
    sizes, cells = (~cells.isnan()).sum(1, keepdim=True), cells.nan_to_num(torch.inf)
    last, is_first = (sizes - 1).clamp(min=0), torch.arange(_KNOTS) == 0
    values = cells.gather(1, (_SHARES * sizes).long().minimum(last))
    values = values.where(values[:, :1] < values[:, -1:], cells[:, :1].where(is_first, cells.gather(1, last)))
    values = values.where(sizes > 0, 0)
    # Knots that differ only by rounding would give a segment too short to divide.
    is_new = is_first | (values.diff(prepend=values[:, :1]) > _ROUNDING * values.abs())
    values, counts = values.gather(1, (~is_new).argsort(dim=1, stable=True)), is_new.sum(1, keepdim=True)
    ranks = torch.searchsorted(cells, values) + torch.searchsorted(cells, values, right=True)
    scores, signs, centres = torch.special.ndtri(ranks.double() / (2 * sizes)), 1.0 - 2 * is_first, values[:, :1]
    of_constant = centres + signs * _CONSTANT * (centres.abs() + 1)
    return values.where(counts > 1, of_constant), scores.where(counts > 1, signs), counts.clamp(min=2)


def _interpolate(x: Tensor, knots: Tensor, targets: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """For the nearest point within the knots: its image and the slope there; and how far x lies beyond it."""
    inside = x.clamp(knots[:, 0], knots[:, -1]).T.contiguous()
    if inside.device.type == "cpu":
        # Comparing with every knot in NumPy's vectors takes a fifth of the time of a search.
        passed = inside.detach().numpy()[:, None] >= knots.numpy()[:, 1:-1, None]
        left = torch.from_numpy(passed.sum(1, dtype=np.uint8)).long()
    else:
        left = (torch.searchsorted(knots, inside, right=True) - 1).clamp(0, knots.shape[1] - 2)
    slopes = (targets.diff() / knots.diff()).gather(1, left)
    return (targets.gather(1, left) + slopes * (inside - knots.gather(1, left))).T, slopes.T, x - inside.T
