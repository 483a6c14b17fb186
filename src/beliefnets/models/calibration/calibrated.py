"""A classifier whose scores are turned into calibrated log-probabilities."""

__all__ = ["Calibrated", "Reweighted", "credence"]

import math

import torch
from torch import Tensor

from beliefnets.models.base import Assessment, Model
from beliefnets.models.wrapper import Wrapper

_MOST_SAMPLES_TIMES_CLASSES = 200_000
_GRID, _ZOOMS = 9, 8
_CHANCE_GAIN = 4.0


def credence(gain: float) -> float:
    """How far to believe scores that predict held-out labels better than the priors do, by ``gain`` nats in all.

    It is the posterior probability that they mean anything, from prior odds of e⁻⁴. On pure noise, cross-validation
    often gains a nat or two.
    """
    return 1 / (1 + math.exp(_CHANCE_GAIN - max(gain, 0)))


class Calibrated(Wrapper):
    """log p(m | x) = log p(m) − β τ log(1 + gap_m / τ) + constant, where gap_m is how far class m's likelihood score
    lies below the best.

    For a large τ this is temperature scaling. A small τ discounts large gaps, which Gaussian tails overstate. The
    ranking of equally common classes is never changed.
    """

    kind = "calibrated"
    log_priors: Tensor
    slope: Tensor
    knee: Tensor

    def __init__(self, model: Model, classes: int) -> None:
        super().__init__(model, classes=classes)
        self.register_buffer("log_priors", torch.zeros(classes))
        self.register_buffer("slope", torch.ones(()))
        self.register_buffer("knee", torch.ones(()))

    @property
    def is_calibrated(self) -> bool:
        return True

    @torch.no_grad()
    def fit(self, scores: Tensor, y: Tensor, priors: Tensor, distinct_fraction: float = 1.0) -> "Calibrated":
        """Choose β and τ for the least log-loss on held-out scores, and lower β as far as the gain could be chance.

        ``distinct_fraction`` is how much a sample counts: less than 1 if samples are grouped.
        """
        self.log_priors.copy_(priors.log())
        stride = -(-scores.numel() // _MOST_SAMPLES_TIMES_CLASSES)
        gaps, y = self._gaps(scores[::stride].double()), y[::stride]
        # Platt's targets: n samples cannot show an error rate below about 1/(n + 2), even when none is wrong.
        distinct_fraction = min(1.0, distinct_fraction * stride)
        smoothing = 1 / (distinct_fraction * len(y) + 2)
        targets = torch.full_like(gaps, smoothing / (gaps.shape[1] - 1)).scatter_(1, y[:, None], 1 - smoothing)

        def loss(point: Tensor) -> float:
            return float(-(targets * self._log_probabilities(gaps, *point.exp())).sum())

        typical = gaps.topk(2, largest=False).values[:, 1].median().clamp(min=1e-6).log()
        best, reach = torch.stack([-typical, typical]), 6.0
        for _ in range(_ZOOMS):
            steps = torch.linspace(-reach, reach, _GRID, dtype=torch.float64)
            best, reach = min(best + torch.cartesian_prod(steps, steps), key=loss), reach / 2.5
        gain = -float((targets * self.log_priors).sum()) - loss(best)
        self.slope.copy_(best[0].exp() * credence(distinct_fraction * gain))
        self.knee.copy_(best[1].exp())
        return self

    def class_scores(self, x: Tensor) -> Tensor:
        return self.calibrate(self.model.class_scores(x))

    def assess(self, x: Tensor, y: Tensor | None) -> Assessment:
        assessment = self.model.assess(x, y)
        assert assessment.scores is not None
        assessment.scores, assessment.calibrated = self.calibrate(assessment.scores), True
        return assessment

    def calibrate(self, scores: Tensor) -> Tensor:
        return self._log_probabilities(self._gaps(scores), self.slope, self.knee)

    def _gaps(self, scores: Tensor) -> Tensor:
        likelihoods = scores - self.log_priors
        return likelihoods.amax(1, keepdim=True) - likelihoods

    def _log_probabilities(self, gaps: Tensor, slope: Tensor, knee: Tensor) -> Tensor:
        return (self.log_priors - slope * knee * (gaps / knee).log1p()).log_softmax(1)


class Reweighted(Wrapper):
    """A classifier for other priors than those of its training rows. ``shift`` is added to each class's score."""

    kind = "reweighted"

    def __init__(self, model: Model, shift: list[float]) -> None:
        super().__init__(model, shift=shift)
        self.shift = shift

    def class_scores(self, x: Tensor) -> Tensor:
        return self._shifted(self.model.class_scores(x))

    def prediction_set(self, x: Tensor, coverage: float) -> Tensor:
        """The coverage is that among the rows as they come, whatever their classes count for."""
        return self.model.prediction_set(x, coverage).scatter(1, self.class_scores(x).argmax(1, keepdim=True), True)

    def assess(self, x: Tensor, y: Tensor | None) -> Assessment:
        assessment = self.model.assess(x, y)
        assessment.scores = None if assessment.scores is None else self._shifted(assessment.scores)
        return assessment

    def _shifted(self, scores: Tensor) -> Tensor:
        return (scores + scores.new_tensor(self.shift)).log_softmax(1)
