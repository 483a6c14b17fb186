"""The base of every LightningModule that trains something."""

__all__ = ["Stage"]

import pytorch_lightning as pl
import torch
from torch import Tensor
from torchmetrics import MeanMetric


class Stage(pl.LightningModule):
    """Averages what it records, and logs it once an epoch: ``self.log`` would cost as much as a small step."""

    def __init__(self) -> None:
        super().__init__()
        self._means: dict[str, dict[str, MeanMetric]] = {"train": {}, "validation": {}}
        self.latest: dict[str, float] = {}
        """The last value logged for each curve."""

    def record(self, name: str, value: Tensor, weight: float = 1.0) -> None:
        """Add to this epoch's mean of the curve "train_NAME" or "validation_NAME". End the name with its unit."""
        means = self._means["validation" if self.trainer.validating else "train"]
        if name not in means:
            means[name] = MeanMetric(nan_strategy="disable").to(self.device)
        means[name].update(value.detach(), torch.tensor(weight, device=self.device))

    def on_train_epoch_end(self) -> None:
        self._flush("train")

    def on_validation_epoch_end(self) -> None:
        self._flush("validation")

    def _flush(self, split: str) -> None:
        values = {}
        for name, mean in self._means[split].items():
            if mean.update_called:
                values[f"{split}_{name}"] = float(mean.compute())
                mean.reset()
        self.latest.update(values)
        if values and self.logger is not None:
            self.logger.log_metrics(values, self.global_step)
