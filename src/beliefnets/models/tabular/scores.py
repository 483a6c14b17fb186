"""Normal scores: each numeric column mapped so that it is about standard normal, whatever its units and its tails."""

__all__ = ["NormalScores"]

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from beliefnets.models.base import Storable

_KNOTS = 17
# No knot lies beyond this score, so that the outermost rests on several rows if there are many.
_REACH = 2.75
_SHARES = torch.special.ndtr(torch.linspace(-_REACH, _REACH, _KNOTS, dtype=torch.float64)).numpy()
# The scale of a constant column, as a fraction of its size.
_CONSTANT = 1e-3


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
        for column, cells in enumerate(np.sort(x.double().numpy().T)):
            cells = cells[~np.isnan(cells)]
            values, scores = _knots(cells)
            if linear and len(cells) and cells[0] < cells[-1]:
                scores = scores + linear * ((values - cells.mean()) / cells.std(ddof=1) - scores)
            # Ties leave fewer knots. More on the last segment change nothing.
            for knots, found in ((self.values, values), (self.scores, scores)):
                last = np.linspace(found[-2], found[-1], _KNOTS - len(found) + 2)
                knots.numpy()[column] = np.concatenate([found[:-2], last])
            inner = min(3, len(values) - 1)
            self.tails.numpy()[column] = (values[[inner, -1]] - values[[0, -1 - inner]]) / (
                scores[[inner, -1]] - scores[[0, -1 - inner]]
            )
        return self

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """The scores, and the log-slope of the map at each cell. Both are (B, columns) in float64."""
        z, slopes, beyond = _interpolate(x.double(), self.values, self.scores)
        scale = torch.where(beyond < 0, self.tails[:, 0], self.tails[:, 1])
        far = (beyond / scale).clamp(-1e300, 1e300)
        return z + far.asinh(), torch.where(
            beyond == 0, slopes.log(), -far.hypot(torch.ones_like(far)).log() - scale.log()
        )

    def inverse(self, z: Tensor) -> Tensor:
        x, _, beyond = _interpolate(z.double(), self.scores, self.values)
        return x + torch.where(beyond < 0, self.tails[:, 0], self.tails[:, 1]) * beyond.sinh()


def _knots(cells: NDArray[np.float64]) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Distinct quantiles of sorted values, and the normal score of each one's middle rank."""
    if not len(cells) or cells[0] == cells[-1]:
        centre, signs = cells[0] if len(cells) else 0.0, np.array([-1.0, 1.0])
        return centre + signs * _CONSTANT * (abs(centre) + 1), signs
    values = np.unique(cells[(_SHARES * len(cells)).astype(int).clip(max=len(cells) - 1)])
    values = values if len(values) > 1 else cells[[0, -1]]
    # Knots that differ only by rounding would give a segment too short to divide.
    values = values[np.append(True, np.diff(values) > 1e-12 * np.abs(values[1:]))]
    if len(values) == 1:
        return _knots(values)
    ranks = cells.searchsorted(values) + cells.searchsorted(values, "right")
    return values, torch.special.ndtri(torch.from_numpy(ranks / (2 * len(cells)))).numpy()


def _interpolate(x: Tensor, knots: Tensor, targets: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """For the nearest point within the knots: its image and the slope there; and how far x lies beyond it."""
    inside = x.clamp(knots[:, 0], knots[:, -1]).T.contiguous()
    left = (torch.searchsorted(knots, inside, right=True) - 1).clamp(0, knots.shape[1] - 2)
    slopes = (targets.diff() / knots.diff()).gather(1, left)
    return (targets.gather(1, left) + slopes * (inside - knots.gather(1, left))).T, slopes.T, x - inside.T
