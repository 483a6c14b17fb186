"""A weighted sum of several classifiers' scores, §V-D of the duality paper."""

__all__ = ["Combination"]

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from beliefnets.models.base import Assessment, Model


class Combination(Model):
    """The members share their classes, and each does its own preprocessing. The sum is a score, not a density."""

    kind = "combination"

    def __init__(self, members: Sequence[Model], names: Sequence[str], weights: Sequence[float]) -> None:
        super().__init__(members=list(members), names=list(names), weights=list(weights))
        self.stack = nn.ModuleList(members)
        self.members = dict(zip(names, members, strict=True))
        self.weights = dict(zip(names, weights, strict=True))

    def class_scores(self, x: Tensor) -> Tensor:
        return self._total({name: member.class_scores(x) for name, member in self.members.items()})

    def assess(self, x: Tensor, y: Tensor | None) -> Assessment:
        scores = {name: member.class_scores(x) for name, member in self.members.items()}
        return Assessment(self._total(scores), scores)

    def encode(self, x: Tensor) -> Tensor:
        return torch.cat([member.encode(x) for member in self.members.values()], 1)

    def filters(self) -> dict[str, Tensor]:
        return {
            f"{name}_{key}": filters
            for name, member in self.members.items()
            for key, filters in member.filters().items()
        }

    def _total(self, scores: dict[str, Tensor]) -> Tensor:
        return torch.stack([self.weights[name] * score for name, score in scores.items()]).sum(0)
