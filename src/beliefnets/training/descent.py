"""Stages that are trained by gradient descent: the optimiser, its schedule, and early stopping."""

__all__ = ["DescentStage"]

import copy
import math
from collections.abc import Iterable
from typing import Any, ClassVar

import torch
from pytorch_lightning.utilities.types import OptimizerLRScheduler
from torch import Tensor, nn
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LambdaLR

from beliefnets.errors import BeliefnetsError
from beliefnets.settings import descent
from beliefnets.training.datamodule import Batch
from beliefnets.training.stage import Stage

_WARM_UP = 0.3


class DescentStage(Stage):
    """Minimises ``loss``. ``key`` is the place of the settings in the config, for messages: "model"."""

    loss_name: ClassVar[str]
    """The loss curve's name, ending in its unit."""

    def __init__(self, settings: descent.Descent, key: str) -> None:
        super().__init__()
        self.settings, self.key = settings, key
        self._best_loss, self._stale_checks = math.inf, 0
        self._best_state: dict[str, Tensor] | None = None

    def loss(self, batch: Batch) -> Tensor:
        """The mean loss of a batch."""
        raise NotImplementedError

    def training_step(self, batch: Batch) -> Tensor:
        try:
            loss = self.loss(batch)
        except BeliefnetsError as error:
            # At the first step the data or the settings are at fault. Later, the weights have gone astray.
            if self.global_step == 0:
                raise
            raise self._diverged(str(error)) from None
        # A look at the loss would make a GPU wait. There the epoch's mean is checked instead.
        if loss.is_cpu and not loss.isfinite():
            raise self._diverged("The loss is not finite.")
        self.record(self.loss_name, loss, batch)
        return loss if self.team.size == 1 else loss * batch.share

    def on_before_optimizer_step(self, optimizer: Optimizer) -> None:
        if self.team.size > 1:
            self.team.add_up_gradients(self.parameters())

    def on_train_epoch_end(self) -> None:
        super().on_train_epoch_end()
        if not math.isfinite(self.latest[f"train_{self.loss_name}"]):
            raise self._diverged("The loss is not finite.")

    def validation_step(self, batch: Batch) -> None:
        self.record(self.loss_name, self.loss(batch), batch)

    def on_validation_epoch_end(self) -> None:
        super().on_validation_epoch_end()
        rule = self.settings.early_stopping
        if rule.patience is None:
            return
        loss = self.latest[f"validation_{self.loss_name}"]
        self._stale_checks = 0 if loss < self._best_loss - rule.min_delta else self._stale_checks + 1
        if loss < self._best_loss:
            self._best_loss, self._best_state = loss, copy.deepcopy(self.state_dict())
        if self._stale_checks >= rule.patience:
            self.trainer.should_stop = True

    def on_train_end(self) -> None:
        if self._best_state is not None:
            self.load_state_dict(self._best_state)
        if not all(parameter.isfinite().all() for parameter in self.parameters()):
            raise self._diverged("The weights are not finite.")

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint["early_stopping"] = {"loss": self._best_loss, "stale": self._stale_checks, "state": self._best_state}

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        best = checkpoint["early_stopping"]
        self._best_loss, self._stale_checks, self._best_state = best["loss"], best["stale"], best["state"]

    def configure_optimizers(self) -> OptimizerLRScheduler:
        optimizer = _optimizer(self.settings.optimizer, self.parameters())
        last = max(1, self.trainer.max_steps - 1)
        schedule = LambdaLR(optimizer, lambda step: _rate_factor(self.settings.schedule, min(step / last, 1.0)))
        return {"optimizer": optimizer, "lr_scheduler": {"scheduler": schedule, "interval": "step"}}

    def _diverged(self, cause: str) -> BeliefnetsError:
        return BeliefnetsError(
            f"Training broke down at step {self.global_step}. Lower {self.key}.optimizer.learning_rate from "
            f"{self.settings.optimizer.learning_rate:g}. The immediate cause: {cause}"
        )


def _optimizer(settings: descent.Optimizer, parameters: Iterable[nn.Parameter]) -> Optimizer:
    rate, decay = settings.learning_rate, settings.weight_decay
    if settings.name == "sgd":
        return torch.optim.SGD(parameters, rate, momentum=settings.momentum, weight_decay=decay)
    adam = torch.optim.AdamW if settings.name == "adamw" else torch.optim.Adam
    return adam(parameters, rate, betas=(settings.momentum, 0.999), weight_decay=decay, fused=True)


def _rate_factor(settings: descent.Schedule, progress: float) -> float:
    """The learning rate over the largest, as training goes from 0 to 1."""
    final = settings.final_ratio
    if settings.name == "constant":
        return 1.0
    if settings.name == "exponential":
        return final**progress
    if settings.name == "one_cycle":
        progress = 1 - progress / _WARM_UP if progress < _WARM_UP else (progress - _WARM_UP) / (1 - _WARM_UP)
    return final + (1 - final) * (1 + math.cos(math.pi * progress)) / 2
