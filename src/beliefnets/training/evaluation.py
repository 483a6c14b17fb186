"""The metrics of ``beliefnets.evaluation``, over a Trainer's batches and processes."""

__all__ = ["Evaluation", "Means", "Metric", "Metrics", "in_blocks", "novelty_metrics", "offers"]

from collections.abc import Callable, Mapping
from functools import partial

import torch
from torch import Tensor

from beliefnets.data.schema import Schema
from beliefnets.evaluation import Evaluator, RunningMeans, in_blocks, novelty_metrics, offers
from beliefnets.metrics import Metric, Metrics
from beliefnets.models.base import Model
from beliefnets.models.blocks import rows_at_once
from beliefnets.training.batches import Batch
from beliefnets.training.collectives import Strategy, all_gather


class Means(RunningMeans):
    def flush(self, strategy: Strategy) -> dict[str, float]:
        return self.pop(partial(all_gather, strategy))


class Evaluation(Evaluator):
    """Also measures whatever ``extra`` gives for a batch: by name, a value for each row and the unit."""

    def __init__(
        self,
        model: Model,
        classes: int,
        extra: Callable[[Model, Batch], Mapping[str, tuple[Tensor, str]]] = lambda *_: {},
        *,
        false_alarms: bool = False,
        table: Schema | None = None,
    ) -> None:
        super().__init__(model, classes, false_alarms=false_alarms, table=table)
        self.extra = extra

    @torch.no_grad()
    def update(self, batch: Batch) -> None:
        # A Trainer's mixed precision is for training steps. A metric is that of the model as a user will run it.
        with torch.autocast(batch.x.device.type, enabled=False):
            for part in batch.split(rows_at_once(self.model, batch.x.shape[1])):
                self.add(part.x, part.y, part.weight)
                for name, (values, unit) in self.extra(self.model, part).items():
                    self.add_values(name, values, part.weight, unit)

    def compute(self, strategy: Strategy) -> tuple[Metrics, list[list[int]] | None]:
        return self.result(partial(all_gather, strategy))
