"""Predicting a quantity: a weighted mean of ridge members, with intervals from their held-out errors."""

__all__ = ["Regression"]

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from beliefnets.models.base import Model
from beliefnets.models.blocks import Folds
from beliefnets.models.calibration.coverage import conformal_quantile, ranked
from beliefnets.models.kernel.columns import Kernel, Standardised
from beliefnets.models.kernel.ridge import PENALTIES, Ridge
from beliefnets.models.wrapper import Wrapper

_PRIOR_ROWS, _LEAST_ERROR, _MOST_SPREAD_INPUTS = 20.0, 0.3, 256


class Regression(Wrapper):
    """The members see the model's ``features``, and then, one-hot, whether each input in ``gaps`` is missing.

    ``spread`` predicts the logarithm of a row's error, so that an interval is wide where the model is weak.
    ``references`` holds the errors of ``count`` held-out rows, each divided by the one that was predicted for it.
    """

    kind = "regression"
    weights: Tensor
    references: Tensor
    bounds: Tensor
    """The least value of the target, which is 0 or −∞, and the least and the greatest logarithm of a spread."""

    def __init__(self, model: Model, members: Sequence[Ridge], spread: Ridge, gaps: list[int], count: int) -> None:
        super().__init__(model, members=list(members), spread=spread, gaps=gaps, count=count)
        self.members, self.spread, self.gaps = nn.ModuleList(members), spread, gaps
        self.register_buffer("weights", torch.ones(len(members), dtype=torch.float64))
        self.register_buffer("references", torch.zeros(count, dtype=torch.float64))
        self.register_buffer("bounds", torch.zeros(3, dtype=torch.float64))

    @staticmethod
    def with_gaps(features: Tensor, x: Tensor, gaps: list[int]) -> Tensor:
        return torch.cat([features, F.one_hot(x[:, gaps].isnan().long(), 2).flatten(1)], 1) if gaps else features

    @classmethod
    def fit(
        cls,
        model: Model,
        fitted: Sequence[tuple[Ridge, Tensor]],
        priors: Sequence[float],
        seen: Tensor,
        y: Tensor,
        folds: Folds | None,
        gaps: list[int],
    ) -> tuple["Regression", Tensor]:
        """From each member, its held-out answers and its weight before those count. Also gives its own such answers."""
        answers = torch.cat([own for _, own in fitted], 1)
        weights, least = _blend(answers - y[:, None], y.new_tensor(priors)), 0 if y.min() >= 0 else -torch.inf
        held_out = (answers @ weights).clamp(min=least)
        errors, inputs = (held_out - y).abs(), _spread_inputs(held_out, seen)
        logarithms = (errors + _LEAST_ERROR * errors.mean() + 1e-150).log()[:, None]
        scaling = Standardised(inputs.shape[1], soft=True).fit(inputs, inputs.shape[1])
        spread, expected = Ridge.of_numbers("spread", scaling, inputs, logarithms, folds, PENALTIES[6:])
        low, high = expected.aminmax()
        references, kept = ranked(errors / expected[:, 0].exp()), weights > 0
        members = [member for (member, _), counts in zip(fitted, kept, strict=True) if counts]
        regression = cls(model, members, spread, gaps, len(references))
        regression.weights, regression.references = weights[kept], references
        regression.bounds = y.new_tensor([least, low, high])
        return regression, held_out

    def family_weights(self) -> dict[str, float]:
        return dict(zip((member.name for member in self.arguments["members"]), self.weights.tolist(), strict=True))

    def expected_target(self, x: Tensor) -> Tensor:
        return self._mean(self.with_gaps(self.model.member_inputs(x), x, self.gaps))

    def interval(self, x: Tensor, coverage: float) -> Tensor:
        quantile = conformal_quantile(self.references, coverage)
        mean = self._mean(seen := self.with_gaps(self.model.member_inputs(x), x, self.gaps))
        reach = quantile * self.spread(_spread_inputs(mean, seen)).clamp(*self.bounds[1:]).exp()
        return (mean[:, None] + torch.cat([-reach, reach], 1)).clamp(min=self.bounds[0])

    def contributions(self, x: Tensor, answers: Tensor) -> Tensor:
        def score(features: Tensor) -> Tensor:
            return self._mean(self.with_gaps(features, x, self.gaps))

        is_linear = not any(isinstance(member.features, Kernel) for member in self.members)
        return self.model.attribute(x, score) if is_linear else super().contributions(x, answers)

    def _mean(self, seen: Tensor) -> Tensor:
        return (torch.cat([member(seen) for member in self.members], 1) @ self.weights).clamp(min=self.bounds[0])


def _spread_inputs(mean: Tensor, seen: Tensor) -> Tensor:
    return torch.cat([mean[:, None], seen.double()], 1) if seen.shape[1] <= _MOST_SPREAD_INPUTS else mean[:, None]


def _blend(errors: Tensor, priors: Tensor) -> Tensor:
    """Weights of at least 0 that add up to 1, for the least squared error, drawn to the priors as if by 20 rows."""
    from scipy.optimize import nnls  # using a model does not need it

    if not (usual := (errors @ priors).square().mean().sqrt()):
        return priors
    pull, hold = _PRIOR_ROWS**0.5, 1e3 * len(errors) ** 0.5
    matrix = torch.cat([errors / usual, pull * torch.eye(len(priors)), torch.full_like(priors, hold)[None]])
    wanted = torch.cat([errors.new_zeros(len(errors)), pull * priors, priors.new_tensor([hold])])
    weights = torch.from_numpy(nnls(matrix.numpy(), wanted.numpy())[0])
    return weights / weights.sum()
