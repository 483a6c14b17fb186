"""Stages that were trained elsewhere: by another job of the sweep, or by this one before it was interrupted."""

__all__ = ["StageCache", "resume_stage"]

import hashlib
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

import pytorch_lightning as pl
import torch
from filelock import FileLock

from beliefnets.data.splits import Splits
from beliefnets.errors import BeliefnetsError
from beliefnets.storage.launch import SWEEP_FILE
from beliefnets.storage.migrations.stages import progress_of
from beliefnets.storage.stage_file import StageFile
from beliefnets.training.runner import Run
from beliefnets.training.stage import Stage
from beliefnets.version import __version__


def resume_stage(path: Path, run: Run, stage: Stage) -> None:
    """Go on from a checkpoint of this stage alone, if the job has one. See ``storage.migrations.stages``."""
    strategy = run.strategy
    if saved := strategy.broadcast(StageFile.read(path) if strategy.is_global_zero and path.is_file() else None):
        _restore(saved, run, stage)


class StageCache(pl.Callback):
    """Lets the jobs of a sweep train each ``shared`` stage once, through files named by all that decided the result.

    Jobs that need the same entry wait for the first. If that one fails or is killed, the next trains it.
    """

    def __init__(self, job: Path) -> None:
        self.folder = next((sweep / "stage_cache" for sweep in job.parents if (sweep / SWEEP_FILE).is_file()), None)
        self._entry: Path | None = None
        self._lock = ExitStack()

    def on_stage_start(self, trainer: pl.Trainer, module: Any, stage: Stage) -> None:
        if stage.shared is None or stage.step:
            return
        found = None
        if trainer.is_global_zero and self.folder is not None:
            self.folder.mkdir(exist_ok=True)
            self._entry = self.folder / f"{_key(module.recipe.run, module.recipe.splits, stage)}.pt"
            self._lock.enter_context(FileLock(self._entry.with_suffix(".lock")))
            with suppress(FileNotFoundError, BeliefnetsError):
                found = StageFile.read(self._entry)
                self.on_exception()
        if found := trainer.strategy.broadcast(found):
            _restore(found, module.recipe.run, stage)

    def on_stage_end(self, trainer: pl.Trainer, module: Any, stage: Stage) -> None:
        if self._entry is not None:
            curves = module.recipe.run.history.curves(stage.title)
            StageFile(stage.title, stage.step, True, stage.state_dict(), [], curves).write(self._entry)
        self.on_exception()

    def on_exception(self, *_: Any) -> None:
        self._entry = None
        self._lock.close()


def _key(run: Run, splits: Splits, stage: Stage) -> str:
    length = run.batch_size or stage.batch_size, stage.epochs, stage.steps
    data = stage.data.digest(), splits.validation and splits.validation.digest()
    on_disk = splits.on_disk and (splits.on_disk.path, len(splits.on_disk))
    hardware = torch.get_num_threads(), run.strategy.root_device.type, run.strategy.world_size
    facts = __version__, torch.__version__, type(stage), stage.title, stage.shared, stage.seed, length, data, hardware
    digest = hashlib.sha256(repr((*facts, on_disk)).encode())
    for name, tensor in stage.state_dict().items():
        digest.update(repr((name, tensor.shape, tensor.dtype)).encode())
        digest.update(tensor.cpu().contiguous().numpy().data)
    return digest.hexdigest()[:32]


def _restore(saved: StageFile, run: Run, stage: Stage) -> None:
    progress = {"state": saved.state, "step": saved.step, "stopped": saved.finished, "checked": saved.step}
    stage.load_progress(progress | progress_of(saved.progress))
    if stage.scheduler and not saved.finished:
        stage.optimizer.load_state_dict(saved.optimizers[0])
        stage.scheduler["scheduler"].load_state_dict(saved.progress["schedules"][0])
    run.history.add_curves(stage.title, saved.curves, stage.origin["updates"])
