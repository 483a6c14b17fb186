"""Conformal prediction: sets and intervals whose coverage is that of the held-out answers."""

__all__ = ["MOST_REFERENCES", "PredictionSets", "conformal_quantile", "ranked"]

import math
import numbers

import torch
from torch import Tensor

from beliefnets.errors import BeliefnetsError
from beliefnets.models.base import Model
from beliefnets.models.wrapper import Wrapper

MOST_REFERENCES = 10_000


def ranked(scores: Tensor) -> Tensor:
    """The held-out rows' scores in rising order. Of very many, evenly spaced ones stand for all."""
    step = math.ceil(len(scores) / MOST_REFERENCES)
    return scores.double().sort().values[step - 1 :: step].clone()


def conformal_quantile(references: Tensor, coverage: float) -> Tensor:
    """The ⌈(n + 1) coverage⌉-th of n rising scores. A new row's score is at most that, with at least that chance."""
    if isinstance(coverage, bool) or not isinstance(coverage, numbers.Real) or not 0 < coverage < 1:
        raise BeliefnetsError(f"The coverage is {coverage!r}. Give a fraction between 0 and 1, such as 0.9.")
    if (rank := max(1, math.ceil((len(references) + 1) * coverage - 1e-9))) > (count := len(references)):
        more = ", or train on more rows" * (count < MOST_REFERENCES / 2)
        raise BeliefnetsError(
            f"{count:,} held-out rows cannot vouch for a coverage of {coverage:g}. Give at most "
            f"{math.floor(1e4 * count / (count + 1)) / 1e4:g}{more}."
        )
    return references[rank - 1]


class PredictionSets(Wrapper):
    """A set holds the likeliest class, and each that is as likely as the true class of enough held-out rows was.

    ``references`` holds minus the log-probability that each of ``count`` such rows gave its true class.
    """

    kind = "prediction_sets"
    references: Tensor

    def __init__(self, model: Model, count: int) -> None:
        super().__init__(model, count=count)
        self.register_buffer("references", torch.zeros(count, dtype=torch.float64))

    @classmethod
    def of(cls, model: Model, log_probabilities: Tensor, y: Tensor) -> "PredictionSets":
        references = ranked(-log_probabilities.gather(1, y[:, None])[:, 0])
        sets = cls(model, len(references))
        sets.references = references
        return sets

    def prediction_set(self, x: Tensor, coverage: float) -> Tensor:
        # Rows that are alike have equal scores, which rounding must not part.
        most, scores = (
            conformal_quantile(self.references, coverage) + 1e-6,
            self.class_scores(x).double().log_softmax(1),
        )
        return (-scores <= most).scatter_(1, scores.argmax(1, keepdim=True), True)
