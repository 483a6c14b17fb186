"""How unlike the training rows a row is, by its distances from prototypes and by its density."""

__all__ = ["NoveltyScore"]

import numpy as np
import torch
from torch import Generator, Tensor

from beliefnets.models.base import Storable
from beliefnets.models.blocks import class_by_class
from beliefnets.models.tabular.profile import Profile
from beliefnets.projection.frame import row_blocks

_MOST_ROWS, _MOST_VALUES = 1000, 1_000_000
# The rows of the two prototypes around a row, by their order of distance from it. A very wide table has one.
_TRIPLES = (0, 1, 2), (0, 3, 4)
# A prototype is left out if a row lies nearer to it than this fraction of the mean distance of its own three.
_CLEARANCE = 0.25
_NEIGHBOURS, _CITY_BLOCK_NEIGHBOURS = 20, 3
_WEIGHTS = 1.0, 1.0, 0.5, 0.5
_BORROWED_VARIANCE, _LEAST_VARIANCE, _LEAST_SPREAD = 0.3, 1e-3, 0.02
_LEAST_RATIO, _FARTHEST = 0.8, 1e6


class NoveltyScore(Storable):
    """asinh of a weighted mean of four measures, each in units of its spread among held-out rows.

    They are the Euclidean distance to the nearest prototype, the mean city-block distance to the nearest three, the
    distance from the mean of the nearest twenty in their own deviations, and the negative log-density. The columns are
    standardised. A prototype is a random blend of three neighbouring rows, no two of which are near copies.
    """

    kind = "novelty_score"
    prototypes: Tensor
    """(count, inputs), standardised."""
    columns: Tensor
    """(3, inputs): each input's mean and deviation, and a floor for its variance among neighbouring prototypes."""
    measures: Tensor
    """(3, 4): each measure's median, how far above that its 90th percentile lies, and its weight."""
    spacing = 1.0
    """The usual distance between the neighbouring rows that it was fitted to. It is not stored."""

    def __init__(self, count: int, inputs: int) -> None:
        super().__init__(count=count, inputs=inputs)
        self.register_buffer("prototypes", torch.zeros(count, inputs))
        self.register_buffer("columns", torch.ones(3, inputs, dtype=torch.float64))
        self.register_buffer("measures", torch.ones(3, len(_WEIGHTS), dtype=torch.float64))

    @classmethod
    def fit(cls, whole: Tensor, y: Tensor, copies: Tensor, profile: Profile, generator: Generator) -> "NoveltyScore":
        """From rows without gaps, and their classes. ``copies`` has a number for each, which near copies share."""
        x, numeric = _inputs(whole, profile), len(profile.kept)
        mean, deviation = x.mean(0), (x - x.mean(0)).square().mean(0).sqrt()
        mean[numeric:], deviation[numeric:] = 0, 1
        z, order = (x - mean) / deviation, class_by_class(y, generator)
        # The first row of each set of near copies, in a random order.
        firsts = torch.full((int(copies.max()) + 1,), len(z)).scatter_reduce(
            0, copies[order], torch.arange(len(z)), "amin"
        )
        most = min(_MOST_ROWS, _MOST_VALUES // (len(_TRIPLES) * z.shape[1]))
        rows = z[order[firsts[firsts < len(z)].sort().values[:most]]]
        rows = torch.from_numpy(np.unique(rows.numpy(), axis=0))
        nearest = _neighbours(rows, rows, 1 + max(map(max, _TRIPLES)))
        triples = _TRIPLES[: 1 if z.shape[1] > _MOST_ROWS else None]
        prototypes = _blend(nearest[:, torch.tensor(triples) % nearest.shape[1]].flatten(0, 1), z[order[: 2 * most]])
        model = cls(*prototypes.shape)
        model.prototypes.copy_(prototypes)
        model.spacing = float(((nearest - rows[:, None]).norm(dim=2).mean(1) + 1e-9).log().mean().exp())
        variance = _neighbours(prototypes[:: 1 + len(prototypes) // 100], prototypes).var(1, correction=0).mean(0)
        model.columns = torch.stack([mean, deviation, _BORROWED_VARIANCE * variance + _LEAST_VARIANCE])
        return model

    def from_fold(self, measures: Tensor, fold: "NoveltyScore") -> Tensor:
        """A fold's measures as this score would give them. A fold has fewer rows, so its nearest lie farther off."""
        ratio = min(1.0, max(_LEAST_RATIO, self.spacing / fold.spacing))
        return measures * measures.new_tensor([ratio, ratio, 1, 1])

    def scale(self, measures: Tensor, *, density: bool) -> None:
        """From the measures of held-out rows. Without ``density``, that measure does not count."""
        low, high = measures.quantile(measures.new_tensor([0.5, 0.9]), 0)
        weights = measures.new_tensor(_WEIGHTS)
        weights[-1] *= density
        self.measures = torch.stack([low, (high - low).clamp(min=_LEAST_SPREAD), weights / weights.sum()])

    def forward(self, measures: Tensor) -> Tensor:
        z = (measures - self.measures[0]) / self.measures[1]
        # Being unusually near by one measure excuses little by another.
        return (z.where(z > 0, z.asinh()) @ self.measures[2]).asinh()

    def measure(self, whole: Tensor, profile: Profile) -> Tensor:
        """(B, inputs) -> (B, 4)."""
        (mean, deviation, floor), prototypes, found = self.columns, self.prototypes.double(), []
        z = ((_inputs(whole, profile) - mean) / deviation).clamp(-_FARTHEST, _FARTHEST)
        for rows in row_blocks(len(z), len(prototypes) + _NEIGHBOURS * z.shape[1], z.device):
            offsets = _neighbours(z[rows], prototypes) - z[rows, None]
            city_block = offsets.abs().sum(2).sort().values[:, :_CITY_BLOCK_NEIGHBOURS].mean(1)
            centre = offsets.mean(1)
            local = (centre.square() / ((offsets - centre[:, None]).square().mean(1) + floor)).mean(1).sqrt()
            found.append(torch.stack([offsets[:, 0].norm(dim=1), city_block, local], 1))
        return torch.cat([torch.cat(found), -profile.log_joint(whole).logsumexp(1, keepdim=True)], 1)


def _inputs(whole: Tensor, profile: Profile) -> Tensor:
    return torch.cat([whole[:, profile.kept], whole[:, profile.cells.numeric :]], 1)


def _neighbours(z: Tensor, among: Tensor, count: int = _NEIGHBOURS) -> Tensor:
    """The nearest rows, nearest first: (B, count, inputs)."""
    others, found = torch.cat([-2 * among, among.square().sum(1, keepdim=True)], 1).T, []
    for rows in row_blocks(len(z), 16 * len(among), z.device):
        squares = torch.nn.functional.pad(z[rows], (0, 1), value=1) @ others
        if count == 1:
            # NumPy's is vectorised, and torch's is not.
            found.append(torch.from_numpy(squares.numpy().argmin(1, keepdims=True)))
        else:
            found.append(squares.topk(min(count, len(among)), largest=False).indices)
    return among[torch.cat(found)]


def _blend(triples: Tensor, avoided: Tensor) -> Tensor:
    """Prototypes from (count, 3) rows, clear of the ``avoided`` rows. If none is, there is only the origin."""
    # With known weights, the prototypes would be equations for the rows. The file holds the fit's seed, but not this.
    secret = torch.Generator().manual_seed(int(1e3 * triples.square().sum()))
    weights = torch.rand(*triples.shape[:2], 1, generator=secret, dtype=triples.dtype) + 1
    prototypes = (weights * triples).sum(1) / weights.sum(1)
    room = (_neighbours(prototypes, avoided, 1)[:, 0] - prototypes).norm(dim=1)
    clear = room > _CLEARANCE * (triples - prototypes[:, None]).norm(dim=2).mean(1) + 1e-9
    return prototypes[clear] if clear.any() else torch.zeros_like(triples[:1, 0])
