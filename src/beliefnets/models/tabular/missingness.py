"""Where a table has its gaps, so that samples can have them too."""

__all__ = ["Missingness"]

import torch
from torch import Generator, Tensor

from beliefnets.models.base import Storable

_CAUSES, _LEAST_SCORE, _RIDGE, _NEWTON_STEPS = 4, 3.5, 0.05, 10
_MOST_ROWS, _MOST_WORK = 5000, 10**9


class Missingness(Storable):
    """For each column that had gaps, a logistic regression on the few inputs that tell most of them.

    Those are the other columns' scores, the class, and the gaps of the columns before it.
    """

    kind = "missingness"
    causes: Tensor
    """(columns, 4): places among the inputs, the classes, and then the gaps."""
    weights: Tensor
    """(columns, 5). The last is the intercept."""

    def __init__(self, columns: list[int], classes: int) -> None:
        super().__init__(columns=columns, classes=classes)
        self.columns, self.classes = columns, classes
        self.register_buffer("causes", torch.zeros(len(columns), _CAUSES, dtype=torch.long))
        self.register_buffer("weights", torch.zeros(len(columns), _CAUSES + 1, dtype=torch.float64))

    @classmethod
    def fit(cls, z: Tensor, y: Tensor, classes: int, gaps: Tensor, owners: Tensor) -> "Missingness":
        """From complete scores in random order, the column of each input, and the gaps that they had, (n, columns)."""
        rows = slice(min(_MOST_ROWS, max(200, _MOST_WORK // (z.shape[1] + gaps.shape[1]) ** 2)))
        model = cls(gaps[rows].any(0).nonzero()[:, 0].tolist(), classes)
        columns, targets = torch.tensor(model.columns, dtype=torch.long), gaps[rows, model.columns].double()
        inputs = torch.cat([model._inputs(z[rows], y[rows]), targets], 1)
        standard = [((own - own.mean(0)) / own.std(0)).nan_to_num(0, 0, 0) for own in (targets, inputs)]
        scores = (standard[0].T @ standard[1]).abs() / len(inputs) ** 0.5
        # What was filled into a cell is no cause of its gap.
        scores[:, : len(owners)] *= owners != columns[:, None]
        scores[:, inputs.shape[1] - len(columns) :] *= columns < columns[:, None]
        best, causes = torch.nn.functional.pad(scores, (0, _CAUSES)).topk(_CAUSES)
        model.causes = causes * (best > _LEAST_SCORE)
        design = (inputs[:, model.causes] * (best > _LEAST_SCORE)).transpose(0, 1)
        design = torch.nn.functional.pad(design, (0, 1), value=1)
        for _ in range(_NEWTON_STEPS):
            chances = (design @ model.weights[..., None]).sigmoid()
            slope = (design.mT @ (targets.T[..., None] - chances))[..., 0] - _RIDGE * model.weights
            curvature = design.mT @ (design * chances * (1 - chances)) + _RIDGE * torch.eye(_CAUSES + 1)
            model.weights += torch.linalg.solve(curvature, slope)
        return model

    def draw(self, z: Tensor, y: Tensor, generator: Generator) -> Tensor:
        """For rows with these scores and classes, whether each of the ``columns`` is missing."""
        inputs = torch.nn.functional.pad(self._inputs(z, y), (0, len(self.columns)))
        gaps = inputs[:, inputs.shape[1] - len(self.columns) :]
        chances = torch.rand(gaps.shape, dtype=gaps.dtype, generator=generator).to(gaps.device)
        for place, (causes, weights) in enumerate(zip(self.causes, self.weights, strict=True)):
            gaps[:, place] = (inputs[:, causes] @ weights[:-1] + weights[-1]).sigmoid() > chances[:, place]
        return gaps > 0

    def _inputs(self, z: Tensor, y: Tensor) -> Tensor:
        return torch.cat([z, y[:, None] == torch.arange(self.classes, device=y.device)], 1)
