"""Runs the stages of one job, each with a Trainer of its own."""

__all__ = ["Runner"]

import dataclasses
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pytorch_lightning as pl
import torch
from torch import Generator

from beliefnets import __version__
from beliefnets.data.splits import Split, Splits, seeded_generator
from beliefnets.models.base import Model
from beliefnets.settings.job import TrainerSettings
from beliefnets.storage.checkpoint import CHECKPOINT_FOLDER, Checkpoint
from beliefnets.storage.results import Curves
from beliefnets.storage.stage_cache import StageCache, stage_key
from beliefnets.storage.trained import TrainedModel
from beliefnets.training.checkpoints import Checkpointer, Restorer, restore_state
from beliefnets.training.datamodule import Batches, DataModule
from beliefnets.training.evaluation import Evaluation
from beliefnets.training.lightning import quiet_trainer
from beliefnets.training.stage import Stage
from beliefnets.training.team import Team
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
    team: Team = dataclasses.field(default_factory=Team)
    resumes: bool = False
    """Whether each stage goes on from its checkpoint, if it has one."""
    fold: str = ""
    """Names the model, if it is trained only for cross-validation."""
    max_steps: int | None = None
    """Of any stage. One that takes whole epochs still ends the epoch."""

    @property
    def presents(self) -> bool:
        """Whether anyone will see this model's pictures, or its file."""
        return self.folder is not None and self.team.leads and not self.fold

    def within(self, part: str) -> "Runner":
        """The runner of one part of a model, whose stages are named "PART_STAGE"."""
        return dataclasses.replace(self, prefix=f"{self.prefix}{part}_")

    def for_fold(self, name: str) -> "Runner":
        """The runner of a model that this process trains alone, and of which only the checkpoints are kept."""
        return dataclasses.replace(self, tracker=Tracker(), model=None, team=Team(self.team.device), fold=name)

    def keeping(self, model: Model, splits: Splits, start: Model | None) -> "Runner":
        """The runner of a model's stages, which saves that model too. ``splits`` are the raw ones."""
        if not self.presents:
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
        steps = min(steps, self.max_steps or steps)
        stage.team = team = self.team
        team.align(stage)
        logger = _Recorder(self.tracker, self.prefix + name)
        path = self._checkpoint_path(logger.stage)
        saved = team.from_leader(Checkpoint.read(path) if self.resumes and path and path.exists() else None)

        def restore(checkpoint: Checkpoint) -> None:
            restore_state(checkpoint, stage, callbacks)
            logger.replay(checkpoint.curves)

        def train() -> None:
            data = DataModule(
                splits, batch_size, lambda epoch: self.generator(name, "order", epoch), team, stage.whole_epochs
            )
            helpers: list[pl.Callback] = []
            if saved is not None:
                restore(saved)
                helpers.append(Restorer(saved))
            checkpointer = None if path is None else Checkpointer(path, logger.curves, self.model, callbacks)
            with quiet_trainer(
                team.device,
                [*callbacks, *helpers, *filter(None, [checkpointer])],
                logger=logger,
                max_steps=steps,
                val_check_interval=1 if stage.whole_epochs else min(validate_every, steps),
                check_val_every_n_epoch=None,
            ) as trainer:
                trainer.fit(stage.train(), datamodule=data)
            if checkpointer is not None:
                checkpointer.finish(trainer, stage)

        if saved is not None and saved.finished:
            restore(saved)
        elif shared is None or self.folder is None or self.fold:
            train()
        else:
            facts = logger.stage, shared, batch_size, steps, validate_every
            if found := self._share(stage, splits, facts, path, train):
                restore(found)

    def fit_epochs(
        self, name: str, stage: Stage, splits: Splits, *, batch_size: int, epochs: int, **options: Any
    ) -> None:
        """``fit`` for whole passes over the training set, by default with a look at the validation set after each."""
        batches = len(Batches(splits.train, batch_size))
        options.setdefault("validate_every", batches)
        self.fit(name, stage, splits, batch_size=batch_size, steps=epochs * batches, **options)

    def evaluate(self, model: Model, split: Split, classes: int, *, reconstruct: bool = False) -> Evaluation:
        evaluation = Evaluation(model, classes, reconstruct, self.team)
        with quiet_trainer(self.team.device, logger=False) as trainer:
            trainer.test(evaluation, Batches(split, team=self.team), verbose=False)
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

    def _checkpoint_path(self, stage: str) -> Path | None:
        """None unless this process is the one to write it."""
        if self.folder is None or not self.team.leads:
            return None
        return self.folder / CHECKPOINT_FOLDER / self.fold / f"{stage}.pt"

    def _share(
        self, stage: Stage, splits: Splits, facts: object, path: Path | None, train: Callable[[], None]
    ) -> Checkpoint | None:
        """The stage as another job of the sweep has trained it, or else None, once it has been trained here."""
        team, cache = self.team, None if self.folder is None else StageCache.of_job(self.folder)
        if path is None or cache is None:
            # The leader alone looks in the cache, and tells the others what it found.
            if (found := team.from_leader(None)) is None:
                train()
            return found

        def train_together() -> None:
            team.from_leader(None)
            train()

        digests = [split and split.digest() for split in (splits.train, splits.validation)]
        hardware = torch.get_num_threads(), team.device.type, team.size
        key = stage_key(stage.state_dict(), __version__, type(stage), facts, self.seed, digests, hardware)
        entry = cache.share(key, path, train_together)
        return entry and team.from_leader(entry)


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
