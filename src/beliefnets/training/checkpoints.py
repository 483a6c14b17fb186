"""Keeping the state of a stage between epochs, and going on from there exactly."""

__all__ = ["Checkpointer", "Restorer", "restore_state"]

import copy
import dataclasses
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import pytorch_lightning as pl
from torch import Tensor

from beliefnets.errors import BeliefnetsError
from beliefnets.storage.checkpoint import Checkpoint
from beliefnets.storage.model_file import MODEL_FILE
from beliefnets.storage.results import Curves
from beliefnets.storage.trained import TrainedModel

SECONDS_BETWEEN_WRITES = 2.0
PAUSE_OVER_COPY = 100.0
"""After a copy or a write, wait this many times as long as it took. So each costs about 1% of the time."""


class Checkpointer(pl.Callback):
    """Writes ``path`` every so often, when the stage fails or is interrupted, and when ``finish`` is called.

    States are copied at the start of an epoch, where no random stream has a position to remember. Weights on their way
    to diverging are still finite, so a stage that fails goes back to a state that has survived a whole epoch.

    While the stage is unfinished, ``model`` is written beside the checkpoint with the same weights.
    """

    def __init__(self, path: Path, curves: Curves, model: TrainedModel | None, others: Sequence[pl.Callback]) -> None:
        self.path, self.curves, self.model, self.others = path, curves, model, others
        self._good: Checkpoint | None = None
        self._latest: Checkpoint | None = None
        self._next_copy, self._next_write = 0.0, time.monotonic() + SECONDS_BETWEEN_WRITES

    def on_train_epoch_start(self, trainer: pl.Trainer, stage: pl.LightningModule) -> None:
        self._good, began = self._latest, time.monotonic()
        if began < self._next_copy:
            return
        self._latest = self._copy(trainer, stage, finished=False)
        self._good, copied = self._good or self._latest, time.monotonic()
        self._next_copy = began + PAUSE_OVER_COPY * (copied - began)
        if copied >= self._next_write:
            self._write_unfinished(self._latest, stage)
            self._next_write = copied + max(SECONDS_BETWEEN_WRITES, PAUSE_OVER_COPY * (time.monotonic() - copied))

    def on_exception(self, trainer: pl.Trainer, stage: pl.LightningModule, exception: BaseException) -> None:
        if state := self._good if isinstance(exception, Exception) else self._latest:
            # A full disk must not hide the error that stopped the stage.
            with suppress(BeliefnetsError):
                self._write_unfinished(state, stage)

    def finish(self, trainer: pl.Trainer, stage: pl.LightningModule) -> None:
        """Called after the stage's own last hook, which checks its weights and may go back to earlier ones."""
        dataclasses.replace(self._copy(trainer, stage, finished=True), curves=self.curves).write(self.path)
        self.path.with_name(MODEL_FILE).unlink(missing_ok=True)

    def _copy(self, trainer: pl.Trainer, stage: pl.LightningModule, *, finished: bool) -> Checkpoint:
        progress: dict[str, Any] = {"callbacks": [callback.state_dict() for callback in self.others]}
        optimizers = []
        if not finished:
            optimizers = [optimizer.state_dict() for optimizer in trainer.optimizers]
            progress["epoch"] = trainer.current_epoch
            progress["schedules"] = [config.scheduler.state_dict() for config in trainer.lr_scheduler_configs]
            stage.on_save_checkpoint(progress)
        state, optimizers, progress = _on_cpu([stage.state_dict(), optimizers, progress])
        return Checkpoint(self.path.stem, trainer.global_step, finished, state, optimizers, {}, progress)

    def _write_unfinished(self, kept: Checkpoint, stage: pl.LightningModule) -> None:
        curves = {name: [point for point in points if point[0] <= kept.step] for name, points in self.curves.items()}
        dataclasses.replace(kept, curves=curves).write(self.path)
        if self.model is not None:
            # The stage and the model name their shared tensors differently, so they are matched by identity.
            twins: dict[int, Any] = {}
            whole, module = self.model, copy.deepcopy(self.model.module, twins)
            for name, live in stage.state_dict(keep_vars=True).items():
                if id(live) in twins:
                    twins[id(live)].detach().copy_(kept.state[name])
            model = TrainedModel(module, whole.classes_.tolist(), whole.shape, whole.origin, whole.schema)
            model.save(self.path.with_name(MODEL_FILE))


def restore_state(checkpoint: Checkpoint, stage: pl.LightningModule, callbacks: Sequence[pl.Callback]) -> None:
    """Whatever does not belong to the Trainer. That is all there is to a finished stage."""
    stage.load_state_dict(checkpoint.state)
    for callback, state in zip(callbacks, checkpoint.progress.get("callbacks", []), strict=True):
        callback.load_state_dict(state)
    if not checkpoint.finished:
        stage.on_load_checkpoint(checkpoint.progress)


class Restorer(pl.Callback):
    """Puts a new Trainer at the start of an unfinished checkpoint's epoch.

    ``ckpt_path`` would do that from Lightning's own record of its loops, whose layout is not ours to keep readable.
    """

    def __init__(self, checkpoint: Checkpoint) -> None:
        self.checkpoint = checkpoint

    def on_fit_start(self, trainer: pl.Trainer, stage: pl.LightningModule) -> None:
        step, progress = self.checkpoint.step, self.checkpoint.progress
        for optimizer, state in zip(trainer.optimizers, self.checkpoint.optimizers, strict=True):
            optimizer.load_state_dict(state)
        for config, state in zip(trainer.lr_scheduler_configs, progress["schedules"], strict=True):
            config.scheduler.load_state_dict(state)
        epochs, batches = trainer.fit_loop.epoch_progress, trainer.fit_loop.epoch_loop
        for counter, value in (
            (epochs.total, progress["epoch"]),
            (epochs.current, progress["epoch"]),
            (batches.batch_progress.total, step),
            (batches.automatic_optimization.optim_progress.optimizer.step.total, step),
            (batches.manual_optimization.optim_step_progress.total, step),
        ):
            counter.load_state_dict(dict.fromkeys(counter.state_dict(), value))


def _on_cpu(value: Any) -> Any:
    """A deep copy, with every tensor on the CPU."""
    if isinstance(value, Tensor):
        return value.detach().to("cpu", copy=True)
    if isinstance(value, dict):
        return {key: _on_cpu(part) for key, part in value.items()}
    return [_on_cpu(part) for part in value] if isinstance(value, list) else value
