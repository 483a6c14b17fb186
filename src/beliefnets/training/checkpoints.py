"""The checkpoint from which a job resumes, and writes that a crash cannot leave half done."""

__all__ = ["CHECKPOINT_FOLDER", "AtomicCheckpointIO", "FoldCheckpoint", "LastCheckpoint"]

import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import pytorch_lightning as pl
from pytorch_lightning.callbacks import Checkpoint
from pytorch_lightning.plugins.io import TorchCheckpointIO
from torch import Tensor

from beliefnets.errors import BeliefnetsError
from beliefnets.storage.formats import Format
from beliefnets.storage.model_file import MODEL_FILE, describe, rebuild, write_checkpoint_model
from beliefnets.storage.tensors import read_tensors, write_tensors
from beliefnets.training.runner import StageRunner
from beliefnets.training.stage import IdleStage, Stage
from beliefnets.training.stage_files import resume_stage

CHECKPOINT_FOLDER = "checkpoints"
_FOLD = Format("fold", 1)
SECONDS_BETWEEN_WRITES = 2.0
PAUSE_OVER_COPY = 100.0
"""After a copy or a write, wait this many times as long as it took. So each costs about 1% of the time."""


class AtomicCheckpointIO(TorchCheckpointIO):
    """Lightning's own writes through TMPDIR, which may be another filesystem, and swallows a ``PermissionError``."""

    def save_checkpoint(self, checkpoint: dict[str, Any], path: Any, storage_options: Any = None) -> None:
        """With a list as ``storage_options``, a copy goes into that and nothing is written."""
        if storage_options is None:
            write_tensors(Path(path), checkpoint)
        else:
            storage_options.append(_on_cpu(checkpoint, {}))

    def load_checkpoint(self, path: Any, *_: Any, **__: Any) -> dict[str, Any]:
        damaged = f"{path} is cut off or damaged, or a callback has put objects in it. Remove it to train again."
        return read_tensors(Path(path), BeliefnetsError(damaged))


class LastCheckpoint(Checkpoint):
    """Writes ``FOLDER/NAME.ckpt`` every so often, when a stage ends, and when the fit ends, fails or is interrupted.

    States are copied between epochs, where no random stream has a position to remember. Weights on their way to
    diverging are still finite, so a fit that fails goes back to a state that has survived a whole epoch. Until the fit
    has ended, a model file with the same weights lies beside the checkpoint if the model can answer midway.
    """

    def __init__(self, folder: Path, name: str = "last") -> None:
        self.path, self.with_model = folder / f"{name}.ckpt", True
        self._good: list[dict[str, Any]] = []
        self._latest: list[dict[str, Any]] = []
        self._place: object = None
        self._next_copy = self._next_write = 0.0

    def saved(self, trainer: pl.Trainer) -> Path | None:
        """The ``ckpt_path`` to go on from."""
        return self.path if trainer.strategy.broadcast(self.path.is_file()) else None

    def setup(self, trainer: pl.Trainer, module: Any, stage: str) -> None:
        module.recipe.run.checkpoints = self.path.parent

    def on_stage_start(self, trainer: pl.Trainer, module: Any, stage: Stage) -> None:
        resume_stage(self.path.with_name(f"{stage.title}.pt"), module.recipe.run, stage)

    def on_train_start(self, trainer: pl.Trainer, module: Any) -> None:
        self._place, self._next_write = (module.stage_name, False), time.monotonic() + SECONDS_BETWEEN_WRITES
        self.with_model &= module.recipe.is_whole_after_each_step
        self._good = self._latest = self._copy(trainer, module)

    def on_train_epoch_end(self, trainer: pl.Trainer, module: Any) -> None:
        self._good, began = self._latest, time.monotonic()
        place, self._place = self._place, (module.stage_name, module.stage.done)
        if place != self._place:
            self._good = self._latest = self._copy(trainer, module)
        elif trainer.strategy.broadcast(began >= self._next_copy):
            self._latest = self._copy(trainer, module)
        else:
            return
        copied = time.monotonic()
        self._next_copy = began + PAUSE_OVER_COPY * (copied - began)
        if place != self._place or copied >= self._next_write:
            self._write(self._latest)
            self._next_write = copied + max(SECONDS_BETWEEN_WRITES, PAUSE_OVER_COPY * (time.monotonic() - copied))

    def on_exception(self, trainer: pl.Trainer, module: Any, exception: BaseException) -> None:
        # A full disk must not hide the error that stopped the fit.
        with suppress(BeliefnetsError):
            self._write(self._good if isinstance(exception, Exception) else self._latest)

    def on_fit_end(self, trainer: pl.Trainer, module: Any) -> None:
        self.with_model &= not module.fitting.runner.in_last_stage
        self._good = self._latest = []
        self._write(self._copy(trainer, module))
        if trainer.is_global_zero and not self.with_model:
            self.path.with_name(MODEL_FILE).unlink(missing_ok=True)

    def _copy(self, trainer: pl.Trainer, module: Any) -> list[dict[str, Any]]:
        """The checkpoint on rank 0, and nothing on the others. A model that takes no steps has nothing to resume."""
        copies: list[dict[str, Any]] = []
        if not isinstance(module.stage, IdleStage):
            module.saves_only_to_resume = True
            try:
                trainer.save_checkpoint(self.path, weights_only=False, storage_options=copies)
            finally:
                module.saves_only_to_resume = False
        return copies

    def _write(self, copies: list[dict[str, Any]]) -> None:
        for checkpoint in copies:
            write_tensors(self.path, checkpoint)
            if self.with_model:
                write_checkpoint_model(self.path.with_name(MODEL_FILE), checkpoint)


class FoldCheckpoint:
    """The same for a model that is trained for cross-validation, which has no Trainer. Without a folder it is idle."""

    def __init__(self, folder: Path | None, name: str, holder: Any) -> None:
        self.path, self.holder, self._next_write = folder and folder / f"{name}.fold", holder, 0.0
        self._saved: dict[str, Any] = {}
        if self.path and self.path.is_file():
            self._saved = _FOLD.open(AtomicCheckpointIO().load_checkpoint(self.path), self.path)
            holder.model = rebuild(self._saved["model"], self.path)
            holder.model.load_state_dict(self._saved["state"])
        self.progress = self._saved.get("progress")

    def follow(self, runner: StageRunner) -> Callable[[], None]:
        """Gives the runner's optimiser its saved state, and returns what is to be called after each epoch."""
        for name, part in _optimizer_parts(runner.stage).items() if self._saved else ():
            part.load_state_dict(self._saved[name])
        self._next_write = time.monotonic() + SECONDS_BETWEEN_WRITES

        def write() -> None:
            if self.path and ((began := time.monotonic()) >= self._next_write or runner.is_done):
                model, parts = self.holder.model, _optimizer_parts(runner.stage)
                state = {"model": describe(model), "state": model.state_dict(), "progress": runner.progress()}
                state |= {name: part.state_dict() for name, part in parts.items()}
                write_tensors(self.path, _FOLD.stamp(_on_cpu(state, {})))
                self._next_write = began + max(SECONDS_BETWEEN_WRITES, PAUSE_OVER_COPY * (time.monotonic() - began))

        return write


def _optimizer_parts(stage: Stage) -> dict[str, Any]:
    return {"optimizer": stage.optimizer} | ({"scheduler": stage.scheduler["scheduler"]} if stage.scheduler else {})


def _on_cpu(value: Any, copies: dict[object, Tensor]) -> Any:
    """A deep copy, with every tensor on the CPU. One that the model and its stage share is copied once."""
    if isinstance(value, Tensor):
        key = value.data_ptr(), value.shape, value.stride(), value.dtype
        return copies[key] if key in copies else copies.setdefault(key, value.detach().to("cpu", copy=True))
    if isinstance(value, dict):
        copy = value.copy()
        for name, part in value.items():
            copy[name] = _on_cpu(part, copies)
        return copy
    return [_on_cpu(part, copies) for part in value] if isinstance(value, list) else value
