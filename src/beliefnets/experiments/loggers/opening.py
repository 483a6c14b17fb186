"""The loggers that a job's config asks for."""

__all__ = ["SendHistory", "instantiated", "open_loggers"]

import shutil
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pytorch_lightning as pl
from hydra.errors import InstantiationException
from hydra.utils import instantiate
from PIL import Image
from pytorch_lightning.loggers import CSVLogger, Logger, TensorBoardLogger
from pytorch_lightning.loggers.logger import DummyLogger

from beliefnets.errors import BeliefnetsError
from beliefnets.experiments.config.primary import escaped
from beliefnets.experiments.job import Job
from beliefnets.experiments.loggers.wandb_logger import wandb_logger
from beliefnets.settings.loggers import LoggerSettings
from beliefnets.storage.launch import JobRecord
from beliefnets.storage.results import Result


@contextmanager
def open_loggers(job: Job, record: JobRecord | None) -> Iterator[list[Logger]]:
    """Only rank 0 has the job's record. Every rank needs a logger if any has one, since logging is a collective."""
    settings, loggers = LoggerSettings.of(job.settings.logger), list[Logger]()
    if record is None:
        yield [DummyLogger()] if settings.wandb or settings.csv or settings.tensorboard or settings.targets else []
        return
    with ExitStack() as stack:
        if settings.wandb:
            loggers.append(stack.enter_context(wandb_logger(job, settings, record)))
        # A resumed job logs all its curves again. The CSV logger starts its file afresh by itself.
        if settings.csv:
            loggers.append(CSVLogger(job.folder, name="", version="csv"))
        if settings.tensorboard:
            shutil.rmtree(job.folder / "tensorboard", ignore_errors=True)
            loggers.append(_TensorBoardLogger(job.folder, name="", version="tensorboard", default_hp_metric=False))
        loggers += [instantiated(node, f"logger.{name}") for name, node in settings.targets.items()]
        for logger in loggers:
            logger.log_hyperparams(job.config)
        yield loggers
        for logger in loggers:
            logger.finalize("success")


def instantiated(node: Any, key: str) -> Any:
    """The object that a node describes by its ``_target_``, or a list of them. Any other value is left as it is."""
    if not (isinstance(node, list) or (isinstance(node, dict) and "_target_" in node)):
        return node
    try:
        return instantiate(escaped(node), _convert_="all")
    except InstantiationException as error:
        raise BeliefnetsError(f"{key} cannot be made ({error.__cause__ or error}). Correct its arguments.") from None


class SendHistory(pl.Callback):
    """Gives the loggers the curves that came from a checkpoint or the stage cache, and those of a trace."""

    def on_train_epoch_start(self, trainer: pl.Trainer, pl_module: Any) -> None:
        for step, row in pl_module.recipe.run.history.unsent:
            for logger in trainer.loggers:
                logger.log_metrics(row, step)
        pl_module.recipe.run.history.unsent.clear()

    on_fit_end = on_train_epoch_start


class _TensorBoardLogger(TensorBoardLogger):
    def log_result(self, result: Result, pictures: Sequence[Path]) -> None:
        for path in pictures:
            with Image.open(path) as image:
                self.experiment.add_image(f"figures/{path.stem}", np.array(image.convert("RGB")), dataformats="HWC")
