"""Runs the stages of one job, each with a Trainer of its own."""

__all__ = ["Runner"]

import dataclasses
import logging
import signal
import warnings
from collections.abc import Iterator, Mapping, Sequence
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
from beliefnets.storage.checkpoint import CHECKPOINT_FOLDER
from beliefnets.storage.results import Curves
from beliefnets.storage.stage_cache import StageCache, stage_key
from beliefnets.storage.trained import TrainedModel
from beliefnets.training.checkpoints import Checkpointer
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
    model: TrainedModel | None = None
    """The whole model that the stages belong to. It is saved beside an unfinished stage's checkpoint."""

    def within(self, part: str) -> "Runner":
        """The runner of one part of a model, whose stages are named "PART_STAGE"."""
        return dataclasses.replace(self, prefix=f"{self.prefix}{part}_")

    def keeping(self, model: Model, splits: Splits, start: Model | None) -> "Runner":
        """The runner of a model's stages, which saves that model too. ``splits`` are the raw ones."""
        if self.folder is None:
            return self
        # What an earlier model was trained on is not known here, and start_from warns where it is not known.
        origin = {"seed": self.seed, "trained_on": [splits.train.digest()] if start is None else []}
        kept = TrainedModel(model, splits.classes, splits.shape, origin, splits.schema)
        return dataclasses.replace(self, model=kept)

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
        shared: object = None,
    ) -> None:
        """Train one stage for ``steps`` optimiser steps, with a look at any validation set every so many.

        Give ``shared`` to let the jobs of a sweep train the stage once between them. Its ``repr`` must hold whatever
        decides the result, beyond the other arguments, the seed and the stage's starting ``state_dict``.
        """
        if steps == 0:
            return
        logger = _Recorder(self.tracker, self.prefix + name)
        data = DataModule(splits, batch_size, lambda epoch: self.generator(name, "order", epoch))
        path = self.folder and self.folder / CHECKPOINT_FOLDER / f"{logger.stage}.pt"
        checkpointer = None if path is None else Checkpointer(path, logger.curves, self.model)

        def train() -> None:
            with _quiet(), _honest_exits():
                trainer = self._trainer(
                    logger=logger,
                    callbacks=[*callbacks, *filter(None, [checkpointer])],
                    max_steps=steps,
                    val_check_interval=min(validate_every, steps),
                    check_val_every_n_epoch=None,
                )
                trainer.fit(stage.train(), datamodule=data)
            if checkpointer is not None:
                checkpointer.finish(stage, trainer.global_step)

        cache = None if shared is None or self.folder is None else StageCache.of_job(self.folder)
        if cache is None or path is None:
            train()
            return
        digests = [split and split.digest() for split in (splits.train, splits.validation)]
        facts = logger.stage, self.seed, torch.get_num_threads(), digests, batch_size, steps, validate_every
        if found := cache.share(stage_key(stage.state_dict(), type(stage), shared, *facts), path, train):
            stage.load_state_dict(found.state)
            logger.replay(found.curves)

    def fit_epochs(
        self, name: str, stage: Stage, splits: Splits, *, batch_size: int, epochs: int, **options: Any
    ) -> None:
        """``fit`` for whole passes over the training set, by default with a look at the validation set after each."""
        batches = len(Batches(splits.train, batch_size))
        options.setdefault("validate_every", batches)
        self.fit(name, stage, splits, batch_size=batch_size, steps=epochs * batches, **options)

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


class _Recorder(StageLogger):
    """Keeps one stage's curves for its checkpoint, and can log them again from there."""

    def __init__(self, tracker: Tracker, stage: str) -> None:
        super().__init__(tracker, stage)
        self.curves: Curves = {}

    def log_metrics(self, metrics: Mapping[str, float], step: int | None = None) -> None:
        super().log_metrics(metrics, step)
        for name, value in metrics.items():
            self.curves.setdefault(name, []).append((step or 0, value))

    def replay(self, curves: Curves) -> None:
        by_step: dict[int, dict[str, float]] = {}
        for name, points in curves.items():
            for step, value in points:
                by_step.setdefault(step, {})[name] = value
        for step in sorted(by_step):
            self.log_metrics(by_step[step], step)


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
