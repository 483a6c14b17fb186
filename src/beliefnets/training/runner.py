"""Runs the stages of one job, each with a Trainer of its own."""

__all__ = ["Runner"]

import dataclasses
import logging
import signal
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pytorch_lightning as pl
import torch
from pytorch_lightning.plugins.environments import LightningEnvironment
from pytorch_lightning.utilities.exceptions import SIGTERMException
from pytorch_lightning.utilities.warnings import PossibleUserWarning
from torch import Generator

from beliefnets.data.splits import Split, Splits, seeded_generator
from beliefnets.models.base import Model
from beliefnets.settings.job import TrainerSettings
from beliefnets.training.datamodule import Batches, DataModule
from beliefnets.training.evaluation import Evaluation
from beliefnets.training.stage import Stage
from beliefnets.training.tracker import StageLogger, Tracker


@dataclasses.dataclass(frozen=True)
class Runner:
    """What a recipe needs of its surroundings: randomness, a way to fit and evaluate, and somewhere to report."""

    settings: TrainerSettings = dataclasses.field(default_factory=TrainerSettings)
    seed: int = 0
    tracker: Tracker = dataclasses.field(default_factory=Tracker)
    folder: Path | None = None
    """The job's folder. Without one, nothing is written."""
    prefix: str = ""

    def within(self, part: str) -> "Runner":
        """The runner of one part of a model, whose stages are named "PART_STAGE"."""
        return dataclasses.replace(self, prefix=f"{self.prefix}{part}_")

    def generator(self, *purpose: object) -> Generator:
        """A stream that depends only on the job's seed and the purpose."""
        return seeded_generator(self.seed, *purpose)

    def fit(
        self,
        name: str,
        stage: Stage,
        splits: Splits,
        *,
        batch_size: int,
        steps: int,
        validate_every: int,
        callbacks: Sequence[pl.Callback] = (),
    ) -> None:
        """Train one stage for ``steps`` optimiser steps, with a look at any validation set every so many."""
        if steps == 0:
            return
        data = DataModule(splits, batch_size, lambda epoch: self.generator(name, "order", epoch))
        with _quiet(), _honest_exits():
            self._trainer(
                logger=StageLogger(self.tracker, self.prefix + name),
                callbacks=list(callbacks),
                max_steps=steps,
                val_check_interval=min(validate_every, steps),
                check_val_every_n_epoch=None,
            ).fit(stage.train(), datamodule=data)

    def evaluate(self, model: Model, split: Split, classes: int, *, reconstruct: bool = False) -> Evaluation:
        evaluation = Evaluation(model, classes, reconstruct)
        with _quiet(), _honest_exits():
            self._trainer(logger=False).test(evaluation, Batches(split), verbose=False)
        return evaluation

    @contextmanager
    def threads(self) -> Iterator[None]:
        """Use the configured number of threads, and put the caller's number back afterwards."""
        before = torch.get_num_threads()
        torch.set_num_threads(self.settings.threads or before)
        try:
            yield
        finally:
            torch.set_num_threads(before)

    def _trainer(self, **options: Any) -> pl.Trainer:
        return pl.Trainer(
            accelerator="cpu",
            devices=1,
            # Without this, Lightning reads a SLURM allocation as a request for distributed training.
            plugins=[LightningEnvironment()],
            enable_checkpointing=False,
            enable_progress_bar=False,
            enable_model_summary=False,
            num_sanity_val_steps=0,
            inference_mode=False,
            **options,
        )


@contextmanager
def _honest_exits() -> Iterator[None]:
    """Lightning turns SIGTERM into exit code 0, and Ctrl-C into exit code 1. Give each its usual meaning back."""
    try:
        yield
    except SIGTERMException:
        raise SystemExit(128 + signal.SIGTERM) from None
    except SystemExit as error:
        if isinstance(error.__context__, KeyboardInterrupt):
            raise error.__context__ from None
        raise


@contextmanager
def _quiet() -> Iterator[None]:
    """Hold back Lightning's notices and tips. Its errors, and our own warnings, come through."""
    loggers = [logging.getLogger(name) for name in ("pytorch_lightning", "lightning_fabric")]
    levels = [logger.level for logger in loggers]
    for logger in loggers:
        logger.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", category=PossibleUserWarning)
            warnings.filterwarnings("ignore", module=r"(pytorch_lightning|lightning_fabric)\.")
            yield
    finally:
        for logger, level in zip(loggers, levels, strict=True):
            logger.setLevel(level)
