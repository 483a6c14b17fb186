"""Telling inputs that are unlike the training data, by their rank among held-out samples of it."""

__all__ = ["ClassNoveltyTest", "NoveltyTest", "SoftMaximum", "check_rate", "fit_novelty_test", "novelty_test_of"]

import numbers

import torch
from torch import Tensor

from beliefnets.errors import BeliefnetsError
from beliefnets.models.base import Assessment, Model, Storable
from beliefnets.models.blocks import by_class
from beliefnets.models.wrapper import Wrapper, find_wrapper

_GRADING = 1e-6
# The quantiles of typicality at which the classes are matched, from the median down.
_LEVELS = 0.5, 0.2, 0.1, 0.05, 0.02, 0.01
# How many samples' worth a class borrows from the pool: for its spread, and for each step between two quantiles.
_SPREAD_ROWS, _STEP_ROWS = 3.0, 5.0
_WIDENING = 2.0


class SoftMaximum(Storable):
    """Joins two measures of strangeness, each in units of its spread among held-out samples."""

    kind = "soft_maximum"
    scales: Tensor
    """(2, measures): each one's median, and the distance from that to its ninth decile."""

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("scales", torch.tensor([[0.0, 0.0], [1.0, 1.0]]))

    def fit(self, measures: Tensor) -> "SoftMaximum":
        low, high = measures.quantile(measures.new_tensor([0.5, 0.9]), 0)
        self.scales = torch.stack([low, (high - low).clamp(min=0.02)])
        return self

    def forward(self, measures: Tensor) -> Tensor:
        return ((measures - self.scales[0]) / self.scales[1]).logsumexp(1)


class NoveltyTest(Wrapper):
    """``references`` holds the typicality of ``count`` held-out samples, in rising order.

    All inputs that are stranger than every reference have the least p-value. If ``graded``, it falls by up to a
    millionth with their strangeness, so that sorting by it still puts the strangest first. If also
    ``between``, so does the p-value of the inputs between any two references.
    """

    kind = "novelty_test"
    references: Tensor

    def __init__(self, model: Model, count: int, graded: bool = False, between: bool = False) -> None:
        super().__init__(model, count=count, graded=graded, between=between)
        self.register_buffer("references", torch.zeros(count))

    def fit(self, typicality: Tensor) -> "NoveltyTest":
        self.references.copy_(typicality.sort().values)
        return self

    def p_values(self, x: Tensor) -> Tensor:
        return self.rank(self.typicality(x))

    def rank(self, typicality: Tensor) -> Tensor:
        """The conformal p: the share of the references, and of the input itself, that is no more typical than it."""
        below = torch.searchsorted(self.references, typicality.to(self.references).contiguous(), right=True)
        next_up = self.references[below.clamp(max=len(self.references) - 1) * self.arguments["between"]]
        beyond = (next_up - typicality.double()).clamp(min=0).log1p() * self.arguments["graded"]
        return (below + 1 - _GRADING * beyond / (1 + beyond)) / (len(self.references) + 1)


class ClassNoveltyTest(NoveltyTest):
    """A classifier's test, whose false-alarm rate holds in each class.

    Each class m has a rising map g_m, which takes the quantiles of its held-out samples' typicality t to one scale for
    all classes. A reference is g_m(t) for its own class. An input has Σ_m w_m g_m(t), where w_m is in proportion to its
    likelihood under class m, so that a class does not count for less by being rare.
    """

    kind = "class_novelty_test"
    log_priors: Tensor
    """Those that the model's class scores hold."""
    quantiles: Tensor
    """(classes + 1, levels), falling: each class's, and in the last row the common scale's."""

    def __init__(self, model: Model, count: int, graded: bool, between: bool, classes: int) -> None:
        super().__init__(model, count, graded, between)
        self.arguments["classes"] = classes
        self.register_buffer("log_priors", torch.zeros(classes))
        self.register_buffer("quantiles", torch.zeros(classes + 1, len(_LEVELS), dtype=torch.float64))

    def typicality(self, x: Tensor) -> Tensor:
        return self._matched(self.model.typicality(x), self.model.class_scores(x))

    def assess(self, x: Tensor, y: Tensor | None) -> Assessment:
        assessment = self.model.assess(x, y)
        if assessment.typicality is not None and assessment.scores is not None:
            assessment.typicality = self._matched(assessment.typicality, assessment.scores)
        else:
            assessment.typicality = None
        return assessment

    def _matched(self, typicality: Tensor, scores: Tensor) -> Tensor:
        each = _match(typicality.double()[:, None], self.quantiles[:-1], self.quantiles[-1])
        return ((scores.double() - self.log_priors).softmax(1) * each).sum(1)


def fit_novelty_test(model: Model, typicality: Tensor, y: Tensor, priors: Tensor, *, graded: bool) -> NoveltyTest:
    """From held-out samples and their classes. ``priors`` are those that the model's class scores hold."""
    if len(priors) < 2:
        return NoveltyTest(model, len(y), graded, between=graded).fit(typicality)
    test, typicality = ClassNoveltyTest(model, len(y), graded, graded, len(priors)), typicality.double()
    test.log_priors.copy_(priors.log())
    test.quantiles = _class_quantiles(typicality, y, len(priors))
    return test.fit(_match(typicality, test.quantiles[y], test.quantiles[-1]))


def check_rate(rate: float) -> None:
    if not isinstance(rate, numbers.Real) or not 0 < rate < 1:
        raise BeliefnetsError(f"The false-alarm rate is {rate!r}. Give a fraction between 0 and 1, such as 0.05.")


def novelty_test_of(model: Model) -> NoveltyTest | None:
    return find_wrapper(model, NoveltyTest)


def _class_quantiles(typicality: Tensor, y: Tensor, classes: int) -> Tensor:
    """Each class's quantiles, and those of all samples once each is standardised within its class.

    A class keeps its median. Its spread leans on the usual one, and the shape of its tail on that of all classes, by as
    much as it lacks samples. A class with no samples takes the quantiles of them all.
    """
    levels, sizes = typicality.new_tensor(_LEVELS), y.bincount(minlength=classes).double()[:, None]
    samples = [own if len(own) else typicality for own in by_class(typicality, y, classes)]
    own = torch.stack([values.quantile(levels) for values in samples])
    medians, least = own[:, :1], 1e-6 * typicality.abs().median() + 1e-9
    spreads = torch.stack([(values - values.quantile(0.5)).abs().quantile(0.7) for values in samples])[:, None] + least
    usual = spreads[y].median()
    spreads = usual.lerp(spreads, sizes / (sizes + _SPREAD_ROWS))
    pooled = ((typicality[:, None] - medians[y]) / spreads[y]).quantile(levels)
    # Ties must not leave a step of no length.
    pooled_steps, within = (-pooled.diff()).clamp(min=1e-3), sizes * -levels.diff()
    steps = (spreads * pooled_steps).lerp(-own.diff(), within / (within + _STEP_ROWS))
    # A new sample also differs from its class's median by that median's own error.
    steps = (steps * (1 + _WIDENING / sizes.clamp(min=1))).clamp(min=1e-12 * medians.abs())
    steps = torch.cat([steps, pooled_steps[None]])
    return torch.nn.functional.pad(medians, (0, 0, 0, 1)) - torch.nn.functional.pad(steps.cumsum(1), (1, 0))


def _match(typicality: Tensor, quantiles: Tensor, common: Tensor) -> Tensor:
    """g(t), for quantiles (..., levels): linear between them, and with the mean slope of them all beyond."""
    inside = typicality.clamp(quantiles[..., -1], quantiles[..., 0])
    passed = ((inside[..., None] - quantiles[..., :-1]) / quantiles.diff()).clamp(0, 1)
    return passed @ common.diff() + (typicality - inside) * common[-1] / (quantiles[..., -1] - quantiles[..., 0])
