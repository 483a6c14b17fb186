"""The base of every LightningModule that trains something."""

__all__ = ["Stage"]

from typing import ClassVar

import pytorch_lightning as pl
from torch import Tensor
from torchmetrics import MeanMetric

from beliefnets.training.datamodule import Batch
from beliefnets.training.team import Team


class Stage(pl.LightningModule):
    """Averages what it records, and logs it once an epoch: ``self.log`` would cost as much as a small step.

    To be resumable, a stage keeps its state in parameters and buffers, or adds it in ``on_save_checkpoint``. In a team,
    that state must be the same on every process by the end of each epoch.
    """

    whole_epochs: ClassVar[bool] = False
    """Whether ``training_step`` takes an epoch's ``Batches``, to spare Lightning's 0.5 ms for each. It must then count
    its own steps, and is validated after every epoch."""

    def __init__(self) -> None:
        super().__init__()
        self.team = Team()
        self._means: dict[str, dict[str, MeanMetric]] = {"train": {}, "validation": {}}
        self.latest: dict[str, float] = {}
        """The last value logged for each curve."""

    def record(self, name: str, value: Tensor, batch: Batch | None = None) -> None:
        """Add to this epoch's mean of the curve "train_NAME" or "validation_NAME". End the name with its unit.

        ``value`` is a mean over this process's rows of the batch, or without a batch one that all processes agree on.
        """
        means = self._means["validation" if self.trainer.validating else "train"]
        if name not in means:
            means[name] = MeanMetric(nan_strategy="disable", sync_on_compute=False).to(self.device)
        if self.team.size > 1:
            value = value.detach() * (1 / self.team.size if batch is None else batch.share)
        # Batches differ in size by one sample at most, so they count alike.
        means[name].update(value.detach(), value.new_ones(()))

    def on_train_epoch_end(self) -> None:
        self._flush("train")

    def on_validation_epoch_end(self) -> None:
        self._flush("validation")

    def _flush(self, split: str) -> None:
        values = {}
        for name, mean in self._means[split].items():
            if mean.update_called:
                self.team.add_up(total := mean.compute())
                values[f"{split}_{name}"] = float(total)
                mean.reset()
        self.latest.update(values)
        if values and self.logger is not None:
            self.logger.log_metrics(values, self.global_step)
