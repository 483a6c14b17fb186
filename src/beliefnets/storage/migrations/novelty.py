"""The score of novelty in the model files of release 0.3.0. New models have a ``NoveltyScore``."""

__all__ = ["LargestDistance"]

import torch
from torch import Tensor

from beliefnets.models.base import Storable
from beliefnets.models.tabular.profile import Profile
from beliefnets.projection.frame import row_blocks

# Each distance's view of the rows, its power, and how many of the nearest prototypes it averages.
_DISTANCES = (0, 2, 1), (0, 1, 3), (1, 1, 3)
_FARTHEST = 1e6


class LargestDistance(Storable):
    """The largest of four measures, each in units of its spread among held-out rows.

    They are the Euclidean distance to the nearest prototype in standardised columns, the city-block distance to the
    nearest three in those and in normal scores, and the negative log-density. A prototype is the mean of three
    neighbouring rows.
    """

    kind = "strangeness"
    prototypes: Tensor
    """(2, count, inputs): in standardised columns, and in normal scores."""
    columns: Tensor
    """Each input's mean and deviation."""
    measures: Tensor
    """Each measure's median, and how far above that its 90th percentile lies."""

    def __init__(self, count: int, inputs: int) -> None:
        super().__init__(count=count, inputs=inputs)
        self.register_buffer("prototypes", torch.zeros(2, count, inputs))
        self.register_buffer("columns", torch.ones(2, inputs, dtype=torch.float64))
        self.register_buffer("measures", torch.ones(2, len(_DISTANCES) + 1, dtype=torch.float64))

    def forward(self, measures: Tensor) -> Tensor:
        return ((measures - self.measures[0]) / self.measures[1]).amax(1).asinh()

    def _views(self, whole: Tensor, profile: Profile) -> tuple[Tensor, Tensor]:
        kept = torch.cat([whole[:, profile.kept], whole[:, profile.cells.numeric :]], 1)
        return ((kept - self.columns[0]) / self.columns[1]).clamp(-_FARTHEST, _FARTHEST), profile(whole)[0]

    def measure(self, whole: Tensor, profile: Profile) -> Tensor:
        """(B, inputs) -> (B, 4)."""
        views, prototypes, found = self._views(whole, profile), self.prototypes.double(), []
        for view, power, nearest in _DISTANCES:
            blocks = row_blocks(len(whole), count := prototypes.shape[1], whole.device)
            distances = (torch.cdist(views[view][rows], prototypes[view], power) for rows in blocks)
            found.append(
                torch.cat([part.topk(min(nearest, count), largest=False).values.mean(1) for part in distances])
            )
        return torch.stack([*found, -profile.log_joint(whole).logsumexp(1)], 1)
