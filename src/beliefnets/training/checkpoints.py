"""Keeping the last good state of a stage."""

__all__ = ["Checkpointer"]

import copy
import dataclasses
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import pytorch_lightning as pl

from beliefnets.errors import BeliefnetsError
from beliefnets.storage.checkpoint import Checkpoint
from beliefnets.storage.model_file import MODEL_FILE
from beliefnets.storage.results import Curves
from beliefnets.storage.trained import TrainedModel

SECONDS_BETWEEN_WRITES = 60.0
PAUSE_OVER_COPY = 100.0
"""After copying the state, wait this many times as long as the copy took. So copies cost about 1% of the time."""


class Checkpointer(pl.Callback):
    """Writes ``path`` every so often, when the stage fails or is interrupted, and when ``finish`` is called.

    Weights on their way to diverging are still finite. So a state is copied at the start of an epoch, and counts as
    good only once that epoch has ended without an error. The state that the stage began with is good from the start.

    While the stage is unfinished, ``model`` is written beside the checkpoint with the same weights.
    """

    def __init__(self, path: Path, curves: Curves, model: TrainedModel | None) -> None:
        self.path, self.curves, self.model = path, curves, model
        self._good: Checkpoint | None = None
        self._on_trial: Checkpoint | None = None
        self._next_copy, self._last_write = 0.0, time.monotonic()

    def on_train_epoch_start(self, trainer: pl.Trainer, stage: pl.LightningModule) -> None:
        self._good, self._on_trial = self._on_trial or self._good, None
        if self._good is not None and time.monotonic() - self._last_write >= SECONDS_BETWEEN_WRITES:
            self._write_unfinished(self._good, stage)
        began = time.monotonic()
        if began >= self._next_copy:
            optimizers = copy.deepcopy([optimizer.state_dict() for optimizer in trainer.optimizers])
            state = {name: tensor.to("cpu", copy=True) for name, tensor in stage.state_dict().items()}
            self._on_trial = Checkpoint(self.path.stem, trainer.global_step, False, state, optimizers, {})
            self._good = self._good or self._on_trial
            self._next_copy = began + PAUSE_OVER_COPY * (time.monotonic() - began)

    def on_exception(self, trainer: pl.Trainer, stage: pl.LightningModule, exception: BaseException) -> None:
        if self._good is not None:
            # A full disk must not hide the error that stopped the stage.
            with suppress(BeliefnetsError):
                self._write_unfinished(self._good, stage)

    def finish(self, stage: pl.LightningModule, step: int) -> None:
        """Called after the stage's own last hook, which checks its weights and may go back to earlier ones."""
        state = {name: tensor.cpu() for name, tensor in stage.state_dict().items()}
        Checkpoint(self.path.stem, step, True, state, [], self.curves).write(self.path)

    def _write_unfinished(self, good: Checkpoint, stage: pl.LightningModule) -> None:
        curves = {name: [point for point in points if point[0] <= good.step] for name, points in self.curves.items()}
        dataclasses.replace(good, curves=curves).write(self.path)
        if self.model is not None:
            # The stage and the model name their shared tensors differently, so they are matched by identity.
            twins: dict[int, Any] = {}
            model = copy.deepcopy(self.model, twins)
            for name, live in stage.state_dict(keep_vars=True).items():
                if id(live) in twins:
                    twins[id(live)].detach().copy_(good.state[name])
            model.save(self.path.with_name(MODEL_FILE))
        self._last_write = time.monotonic()
