"""A model's metrics on some data, batch by batch. Jobs and ``beliefnets evaluate`` both measure with this."""

__all__ = [
    "Evaluator",
    "Outcomes",
    "RunningMeans",
    "areas_under_roc",
    "in_blocks",
    "novelty_metrics",
    "offers",
    "squared_errors",
]

import functools
import math
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

import torch
from torch import Tensor

from beliefnets.data.schema import Schema
from beliefnets.errors import BeliefnetsError, NotOfferedError
from beliefnets.metrics import METRICS, Metric, Metrics
from beliefnets.models.base import Assessment, Model
from beliefnets.models.basis import Basis
from beliefnets.models.blocks import rows_at_once
from beliefnets.models.calibration.novelty import NoveltyTest, novelty_test_of

_FALSE_ALARM_RATE, _COVERAGE, _ROWS, _MOST_KEPT = 0.05, 0.9, 2048, 2**22

Gather = Callable[[Any], list[Any]]
"""From one process's value to those of all the processes."""


class Outcomes(NamedTuple):
    """What a model said of some rows, beside the truth."""

    answers: Tensor
    """(rows, classes) log-probabilities, or (rows,) quantities."""
    y: Tensor


class RunningMeans:
    """Means by name. Adding to one costs a hundredth of ``self.log``, and does not wait for a GPU."""

    def __init__(self) -> None:
        self._sums: dict[str, Tensor] = {}
        self._weights = Counter[str]()

    def add(self, name: str, mean: Tensor, weight: float) -> None:
        if name not in self._sums:
            self._sums[name] = mean.new_zeros((), dtype=torch.float64)
        self._sums[name].add_(mean.detach(), alpha=weight)
        self._weights[name] += weight  # type: ignore[assignment]

    def pop(self, gather: Gather) -> dict[str, float]:
        """The means over all processes, after which each starts again."""
        sums, weights = Counter[str](), Counter[str]()
        for own in gather(({name: float(total) for name, total in self._sums.items()}, self._weights)):
            sums.update(own[0])
            weights.update(own[1])
        self._sums, self._weights = {}, Counter()
        return {name: sums[name] / weights[name] for name in sums}


class Evaluator:
    """Measures what the model's assessment offers.

    ``table`` describes the columns, unless the samples are images. With ``uncalibrated``, class scores that are not
    calibrated get a log-loss too, which is that of their softmax.
    """

    def __init__(
        self,
        model: Model,
        classes: int,
        *,
        false_alarms: bool = False,
        table: Schema | None = None,
        uncalibrated: bool = False,
    ) -> None:
        self.model, self.classes, self.table, self.uncalibrated = model, classes, table, uncalibrated
        self._basis, self._inputs, self._has_density = model.basis(), 0, True
        self._test = _usable_test(model) if false_alarms else None
        self._means, self._units = RunningMeans(), dict[str, str]()
        self._counts = torch.zeros(classes**2, dtype=torch.float64)
        self._kept, self._kept_values, self._keeps_every = list[Outcomes](), 0, 1
        self.outcomes: Outcomes | None = None
        """After ``result``: of all rows, or of evenly spaced ones if they would hold over four million values."""

    @torch.no_grad()
    def add(self, x: Tensor, y: Tensor | None, weight: float) -> None:
        """Rows as the model takes them, and their targets. Together they count for ``weight`` samples."""
        if y is not None and y.is_floating_point():
            self._add_predicted(x if self.table is None else self.table.without_wild(x), y, weight)
            y = None
        assessment = self.model.assess(x, y)
        if y is not None:
            self._add_classified(assessment, x, y, weight)
        if assessment.log_likelihood is not None:
            self.add_values("log_likelihood", assessment.log_likelihood, weight)
        if (density := self._log_density(x) if assessment.log_density is None else assessment.log_density) is not None:
            self.add_values("log_density", density, weight)
            self._basis, self._inputs = self._basis.seeing(x), x.shape[1]
        if self._test is not None:
            typicality = self._test.typicality(x) if assessment.typicality is None else assessment.typicality
            self.add_values("false_alarms", self._test.rank(typicality) <= _FALSE_ALARM_RATE, weight)

    def add_values(self, name: str, values: Tensor, weight: float, unit: str | None = None) -> None:
        """One value for each row, of a metric that is their mean. One that is not in ``METRICS`` needs its unit."""
        _check_finite(name, values)
        self._means.add(name, values.double().mean(), weight)
        self._units[name] = METRICS[name].unit if unit is None else unit

    def result(self, gather: Gather = lambda own: [own]) -> tuple[Metrics, list[list[int]] | None]:
        """The metrics and, if the model classifies, the counts with the true class in rows."""
        parts = gather((self._units, self._counts, self._basis, self._inputs, self._kept))
        units = {name: unit for part in parts for name, unit in part[0].items()}
        counts = torch.stack([part[1] for part in parts]).sum(0).round().long().view(self.classes, self.classes)
        metrics = {name: Metric(value, units[name]) for name, value in self._means.pop(gather).items()}
        basis = functools.reduce(Basis.joined, (part[2] for part in parts))
        metrics |= self._likelihoods(metrics, basis, max(part[3] for part in parts))
        if kept := [own for part in parts for own in part[4]]:
            self.outcomes = Outcomes(*map(torch.cat, zip(*kept, strict=True)))
            metrics = _with_overall(metrics, self.outcomes)
        return metrics, counts.tolist() if counts.any() else None

    def _add_classified(self, assessment: Assessment, x: Tensor, y: Tensor, weight: float) -> None:
        scores, is_log_probability = assessment.scores, assessment.calibrated
        if self.table is not None and self.table.wild:
            scores = self.model.assess(x := self.table.without_wild(x), y).scores
        if self.uncalibrated and not is_log_probability and offers(self.model.class_scores, x):
            scores, is_log_probability = self.model.class_scores(x).double().log_softmax(1), True
        if scores is None:
            return
        cells = (y * self.classes + scores.argmax(1)).cpu()
        self._counts.index_add_(0, cells, self._counts.new_full(cells.shape, weight / len(x)))
        variants = {f"error_{name}": own for name, own in assessment.other_scores.items()}
        for name, own in {"error": scores, **variants}.items():
            _check_finite(name, own)
            self.add_values(name, own.argmax(1) != y, weight, METRICS["error"].unit)
        if is_log_probability:
            self.add_values("log_loss", -scores.gather(1, y[:, None]), weight)
        self._keep(scores.double().log_softmax(1), y)

    def _add_predicted(self, x: Tensor, y: Tensor, weight: float) -> None:
        if not offers(self.model.expected_target, x):
            return
        errors = (predicted := self.model.expected_target(x)) - y
        self.add_values("rmse", errors.square(), weight)
        self.add_values("mae", errors.abs(), weight)
        self._keep(predicted, y)
        # Very few training rows cannot vouch for such an interval.
        with suppress(BeliefnetsError):
            low, high = self.model.interval(x, _COVERAGE).T
            self.add_values("coverage", (low <= y) & (y <= high), weight)

    def _keep(self, answers: Tensor, y: Tensor) -> None:
        self._kept.append(own := Outcomes(*(part[:: self._keeps_every].cpu().clone() for part in (answers, y))))
        self._kept_values += own.answers.numel()
        if self._kept_values > _MOST_KEPT:
            self._kept = [Outcomes(*(torch.cat(parts)[::2].clone() for parts in zip(*self._kept, strict=True)))]
            self._kept_values, self._keeps_every = self._kept[0].answers.numel(), 2 * self._keeps_every

    def _likelihoods(self, metrics: Metrics, basis: Basis, inputs: int) -> Metrics:
        """Those among the metrics, each with what it is of, and the bits per dimension where they have a meaning."""
        names = None if self.table is None else self.table.input_names
        words, found, density = basis.describe(names), {}, metrics.get("log_density")
        if own := metrics.get("log_likelihood"):
            unlabelled = density is not None and math.isclose(own.value, density.value, rel_tol=1e-6)
            given = ", given the true class" * (self.classes > 1 and not unlabelled)
            found["log_likelihood"] = own._replace(basis=words + given, is_bound=basis.is_bound)
        if density is not None:
            found["log_density"] = density._replace(basis=words, is_bound=basis.is_bound)
            dimensions = inputs if self.table is None else self.table.count_columns(inputs)
            if (bits := basis.bits_per_dim(density.value, dimensions)) is not None:
                unit = METRICS["bits_per_dim"].unit
                found["bits_per_dim"] = Metric(bits, unit, basis.describe_bits(names), basis.is_bound)
        return found

    def _log_density(self, x: Tensor) -> Tensor | None:
        """For a model whose assessment has none, such as one from another package."""
        try:
            return self.model.log_density(x) if self._has_density else None
        except NotOfferedError:
            self._has_density = False
            return None


def _with_overall(metrics: Metrics, outcomes: Outcomes) -> Metrics:
    """With those that are no mean over the rows."""
    if outcomes.y.is_floating_point():
        squares, variance = metrics["rmse"].value, float(outcomes.y.var(correction=0))
        values = {"rmse": math.sqrt(squares)} | ({"r2": 1 - squares / variance} if variance else {})
    else:
        areas = areas_under_roc(outcomes)
        values = {"auc": sum(areas.values()) / len(areas)} if areas else {}
    return metrics | {name: Metric(value, METRICS[name].unit) for name, value in values.items()}


def areas_under_roc(outcomes: Outcomes) -> dict[int, float]:
    """For each class that has rows and rivals: the chance that one of its rows outscores another row, ties as half.

    Every job measures it, and scikit-learn would take longer to import than a small job's test takes.
    """
    areas = {}
    for label in outcomes.y.unique().tolist():
        scores = outcomes.answers[:, label]
        own, others = scores[outcomes.y == label], scores[outcomes.y != label].sort().values
        if len(others):
            ranks = torch.searchsorted(others, own) + torch.searchsorted(others, own, right=True)
            areas[label] = float(ranks.double().mean()) / (2 * len(others))
    return areas


def squared_errors(model: Model, x: Tensor) -> Tensor:
    """Of each row's reconstruction, (B,). A missing value adds nothing."""
    return (model.reconstruct(x) - x).masked_fill(x.isnan(), 0).square().sum(1)


def novelty_metrics(model: Model, known: Tensor, novel: Tensor, device: torch.device) -> Metrics:
    """The share of the novel inputs that is flagged at a false-alarm rate of 5%, and the AUROC against known ones."""
    from sklearn.metrics import roc_auc_score  # it is slow to import

    typicality, values = [in_blocks(model.typicality, x, device) for x in (known, novel)], {}
    if test := _usable_test(model):
        values["novel_found"] = (test.rank(typicality[1]) <= _FALSE_ALARM_RATE).double().mean()
    values["novelty_auroc"] = roc_auc_score([1] * len(known) + [0] * len(novel), torch.cat(typicality).double())
    return {name: Metric(float(value), METRICS[name].unit) for name, value in values.items()}


@torch.no_grad()
def in_blocks(method: Callable[[Tensor], Tensor], x: Tensor, device: torch.device) -> Tensor:
    """A model's answers for rows that are on the CPU. Given one of its methods, the blocks suit that model."""
    model = getattr(method, "__self__", None)
    size = min(_ROWS, rows_at_once(model, x.shape[1])) if isinstance(model, Model) else _ROWS
    return torch.cat([method(part.to(device)).cpu() for part in x.split(size)])


@torch.no_grad()
def offers(method: Callable[[Tensor], Tensor], x: Tensor) -> bool:
    try:
        method(x[:1])
    except NotOfferedError:
        return False
    return True


def _usable_test(model: Model) -> NoveltyTest | None:
    test = novelty_test_of(model)
    return test if test is not None and 1 / (len(test.references) + 1) <= _FALSE_ALARM_RATE else None


def _check_finite(name: str, values: Tensor) -> None:
    if not values.isfinite().all():
        raise BeliefnetsError(f"The model's {name} is not finite. Lower the learning rate, or check the data's values.")
