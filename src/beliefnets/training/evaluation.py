"""The metrics of a model on one split, over any number of batches and processes."""

__all__ = ["Evaluation", "Means", "Metric", "Metrics", "in_blocks", "novelty_metrics", "offers"]

import functools
import math
from collections import Counter
from collections.abc import Callable, Mapping
from typing import NamedTuple

import torch
from torch import Tensor
from torchmetrics.functional.classification import binary_auroc

from beliefnets.data.schema import Schema
from beliefnets.errors import BeliefnetsError, NotOfferedError
from beliefnets.models.base import Model
from beliefnets.models.basis import Basis
from beliefnets.models.blocks import rows_at_once
from beliefnets.models.novelty import NoveltyTest, novelty_test_of
from beliefnets.training.batches import Batch
from beliefnets.training.collectives import Strategy, all_gather

_FALSE_ALARM_RATE, _ROWS = 0.05, 2048


class Metric(NamedTuple):
    value: float
    unit: str
    basis: str = ""
    """For a likelihood, what it is of. Only figures with the same basis compare."""
    is_bound: bool = False
    """Whether it is a variational bound, which understates the model."""


Metrics = dict[str, Metric]


class Means:
    """Running means by name. Adding to one costs a hundredth of ``self.log``, and does not wait for a GPU."""

    def __init__(self) -> None:
        self._sums: dict[str, Tensor] = {}
        self._weights = Counter[str]()

    def add(self, name: str, mean: Tensor, weight: float) -> None:
        if name not in self._sums:
            self._sums[name] = mean.new_zeros((), dtype=torch.float64)
        self._sums[name].add_(mean.detach(), alpha=weight)
        self._weights[name] += weight  # type: ignore[assignment]

    def flush(self, strategy: Strategy) -> dict[str, float]:
        """The means over all processes, after which each starts again."""
        sums, weights = Counter[str](), Counter[str]()
        for own in all_gather(strategy, ({name: float(total) for name, total in self._sums.items()}, self._weights)):
            sums.update(own[0])
            weights.update(own[1])
        self._sums, self._weights = {}, Counter()
        return {name: sums[name] / weights[name] for name in sums}


class Evaluation:
    """Measures what the model's assessment offers, and whatever ``extra`` gives for each row of a batch."""

    def __init__(
        self,
        model: Model,
        classes: int,
        extra: Callable[[Model, Batch], Mapping[str, tuple[Tensor, str]]] = lambda *_: {},
        *,
        false_alarms: bool = False,
        table: Schema | None = None,
    ) -> None:
        """``table`` describes the columns, unless the samples are images."""
        self.model, self.classes, self.extra, self.table = model, classes, extra, table
        self._basis, self._inputs, self._has_density = model.basis(), 0, True
        self._test = _usable_test(model) if false_alarms else None
        self._means, self._units, self._counts = Means(), dict[str, str](), torch.zeros(classes**2, dtype=torch.float64)

    @torch.no_grad()
    def update(self, batch: Batch) -> None:
        for part in batch.split(rows_at_once(self.model, batch.x.shape[1])):
            self._update(part)

    def _update(self, batch: Batch) -> None:
        # A Trainer's mixed precision is for training steps. A metric is that of the model as a user will run it.
        with torch.autocast(batch.x.device.type, enabled=False):
            for name, (values, unit) in {**self._standard(batch), **self.extra(self.model, batch)}.items():
                _check_finite(name, values)
                self._means.add(name, values.double().mean(), batch.weight)
                self._units[name] = unit

    def compute(self, strategy: Strategy) -> tuple[Metrics, list[list[int]] | None]:
        """The metrics and, if the model classifies, the counts with the true class in rows."""
        parts = all_gather(strategy, (self._units, self._counts, self._basis, self._inputs))
        units = {name: unit for part in parts for name, unit in part[0].items()}
        counts = torch.stack([part[1] for part in parts]).sum(0).round().long().view(self.classes, self.classes)
        metrics = {name: Metric(value, units[name]) for name, value in self._means.flush(strategy).items()}
        basis = functools.reduce(Basis.joined, (part[2] for part in parts))
        metrics |= self._likelihoods(metrics, basis, max(part[3] for part in parts))
        return metrics, counts.tolist() if counts.any() else None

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
                found["bits_per_dim"] = Metric(bits, "bits per dimension", basis.describe_bits(names), basis.is_bound)
        return found

    def _log_density(self, x: Tensor) -> Tensor | None:
        """For a model whose assessment has none, such as one from another package."""
        try:
            return self.model.log_density(x) if self._has_density else None
        except NotOfferedError:
            self._has_density = False
            return None

    def _standard(self, batch: Batch) -> dict[str, tuple[Tensor, str]]:
        x, y, found = batch.x, batch.y, dict[str, tuple[Tensor, str]]()
        assessment = self.model.assess(x, y)
        if self.table is not None and self.table.wild:
            assessment.scores = self.model.assess(self.table.without_wild(x), y).scores
        if assessment.scores is not None and y is not None:
            cells = (y * self.classes + assessment.scores.argmax(1)).cpu()
            self._counts.index_add_(0, cells, self._counts.new_full(cells.shape, batch.weight / len(x)))
            variants = {f"error_{name}": scores for name, scores in assessment.other_scores.items()}
            for name, scores in {"error": assessment.scores, **variants}.items():
                _check_finite(name, scores)
                found[name] = scores.argmax(1) != y, "fraction"
            if assessment.calibrated:
                found["log_loss"] = -assessment.scores.gather(1, y[:, None]), "nats per sample"
        if assessment.log_likelihood is not None:
            found["log_likelihood"] = assessment.log_likelihood, "nats per sample"
        if (density := self._log_density(x) if assessment.log_density is None else assessment.log_density) is not None:
            found["log_density"] = density, "nats per sample"
            self._basis, self._inputs = self._basis.seeing(x), x.shape[1]
        if self._test is not None:
            typicality = self._test.typicality(x) if assessment.typicality is None else assessment.typicality
            found["false_alarms"] = self._test.rank(typicality) <= _FALSE_ALARM_RATE, "fraction"
        return found


def novelty_metrics(model: Model, known: Tensor, novel: Tensor, device: torch.device) -> Metrics:
    """The share of the novel inputs that is flagged at a false-alarm rate of 5%, and the AUROC against known ones."""
    typicality, metrics = [in_blocks(model.typicality, x, device) for x in (known, novel)], {}
    if test := _usable_test(model):
        found = test.rank(typicality[1]) <= _FALSE_ALARM_RATE
        metrics["novel_found"] = Metric(float(found.double().mean()), "fraction")
    scores = torch.cat(typicality).double()
    # Within [0, 1], or torchmetrics would take them for logits and lose the extremes in a sigmoid.
    scores = (scores - scores.min()) / (scores.max() - scores.min())
    area = binary_auroc(scores, torch.arange(len(scores)) < len(known))
    return metrics | {"novelty_auroc": Metric(float(area), "area")}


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
        raise BeliefnetsError(f"The model gave values that are not finite for {name}. Lower the learning rate.")
