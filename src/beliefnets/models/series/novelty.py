"""How unlike the training series a series is: as a whole, or in its oddest stretch."""

__all__ = ["SeriesNovelty"]

import torch
from torch import Generator, Tensor
from torch.nn import functional as F

from beliefnets.models.base import Storable
from beliefnets.models.calibration.novelty import SoftMaximum
from beliefnets.models.series.cells import CellGaussian
from beliefnets.models.series.features import Description

_MOST_FEATURES, _MOST_PROTOTYPES, _SERIES_PER_PROTOTYPE, _LEAST_SERIES = 2048, 8, 8, 3


class SeriesNovelty(Storable):
    """Two measures: the logarithms of the oddest cell's distance, and of the features' from the nearest prototype.

    A prototype is the mean of a class, or of three or more series of it that are alike, in every ``step``-th feature.
    """

    kind = "series_novelty"
    prototypes: Tensor

    def __init__(self, cells: CellGaussian, count: int, width: int, step: int) -> None:
        super().__init__(cells=cells, count=count, width=width, step=step)
        self.cells, self.step, self.strangeness = cells, step, SoftMaximum()
        self.register_buffer("prototypes", torch.zeros(count, width))

    @classmethod
    def fit(cls, described: Description, y: Tensor, rows: Tensor, generator: Generator) -> "SeriesNovelty":
        """To the series of a mask."""
        step, prototypes = 1 + described.features.shape[1] // _MOST_FEATURES | 1, []
        for label in y[rows].unique():
            own = described.features[:, ::step][rows & (y == label)]
            seeds = own[
                torch.randperm(len(own), generator=generator)[
                    : min(_MOST_PROTOTYPES, len(own) // _SERIES_PER_PROTOTYPE)
                ]
            ]
            prototypes.append(own.mean(0, keepdim=True))
            if len(seeds) > 1:
                members = F.one_hot(torch.cdist(own, seeds).argmin(1), len(seeds)).T.float()
                prototypes.append(F.normalize(members[members.sum(1) >= _LEAST_SERIES], 1) @ own)
        cells = CellGaussian(described.cells.shape[1]).fit(described.cells[rows[described.places[:, 0]]])
        joined = torch.cat(prototypes)
        model = cls(cells, len(joined), joined.shape[1], step)
        model.prototypes = joined
        return model

    def measure(self, described: Description, rows: Tensor | None = None) -> Tensor:
        """(B, 2), of all the series or of a mask's."""
        features, cells, places = described
        chosen, kept = (slice(None),) * 2 if rows is None else (rows, rows[places[:, 0]])
        oddest = self.prototypes.new_zeros(len(features))
        oddest = oddest.scatter_reduce(0, places[kept, 0], self.cells(cells[kept]), "amax")[chosen]
        nearest = torch.cdist(features[:, :: self.step][chosen].to(self.prototypes), self.prototypes).amin(1)
        return (torch.stack([oddest, nearest], 1) + 1e-6).log()
