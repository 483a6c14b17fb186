"""The metrics of a finished model on one split."""

__all__ = ["Evaluation", "Metric", "Metrics"]

from typing import NamedTuple

import pytorch_lightning as pl
import torch
import torchmetrics
from torch import Tensor
from torchmetrics.classification import MulticlassConfusionMatrix

from beliefnets.errors import BeliefnetsError
from beliefnets.models.base import Model
from beliefnets.training.datamodule import Batch
from beliefnets.training.team import Team


class Metric(NamedTuple):
    value: float
    unit: str


Metrics = dict[str, Metric]


class Evaluation(pl.LightningModule):
    """Measures what the model's assessment offers, and the reconstruction error if asked.

    In a team each process assesses its own rows, and then all count the values of every row, so none is counted twice.
    """

    def __init__(self, model: Model, classes: int, reconstruct: bool, team: Team) -> None:
        super().__init__()
        self.model, self.reconstruct, self.team = model, reconstruct, team
        self._confusion = MulticlassConfusionMatrix(max(classes, 2), validate_args=False, sync_on_compute=False)
        self._means: dict[str, tuple[torchmetrics.Metric, str]] = {}

    def test_step(self, batch: Batch) -> None:
        assessment = self.model.assess(batch.x, batch.y)
        if assessment.scores is not None and batch.y is not None:
            self._confusion.update(*self.team.join(batch.whole, assessment.scores.argmax(1), batch.y))
            variants = {f"error_{name}": scores for name, scores in assessment.other_scores.items()}
            for name, scores in {"error": assessment.scores, **variants}.items():
                _check_finite(name, scores)
                self._add(batch, name, scores.argmax(1) != batch.y, "fraction")
            if assessment.calibrated:
                self._add(batch, "log_loss", -assessment.scores.gather(1, batch.y[:, None]), "nats per sample")
        if assessment.log_likelihood is not None:
            self._add(batch, "log_likelihood", assessment.log_likelihood, "nats per sample")
        if self.reconstruct:
            errors = (self.model.reconstruct(batch.x) - batch.x).square().sum(1)
            self._add(batch, "sse", errors, "squared error per sample")

    def metrics(self) -> Metrics:
        return {name: Metric(float(mean.compute()), unit) for name, (mean, unit) in self._means.items()}

    def confusion(self) -> list[list[int]] | None:
        """Counts, with the true class in rows, if the model classifies."""
        return self._confusion.compute().tolist() if self._confusion.update_called else None

    def _add(self, batch: Batch, name: str, values: Tensor, unit: str) -> None:
        (values,) = self.team.join(batch.whole, values.double())
        _check_finite(name, values)
        if name not in self._means:
            self._means[name] = torchmetrics.MeanMetric(sync_on_compute=False).set_dtype(torch.float64), unit
        self._means[name][0].update(values.cpu())


def _check_finite(name: str, values: Tensor) -> None:
    if not values.isfinite().all():
        raise BeliefnetsError(f"The model gave values that are not finite for {name}. Lower the learning rate.")
