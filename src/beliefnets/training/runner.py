"""Runs a model's stages one after another: driven by a Trainer's hooks, or by a plain loop of its own."""

__all__ = ["Run", "StageRunner", "Stepping", "take_step"]

import dataclasses
import itertools
import math
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import pytorch_lightning as pl
import torch
from pytorch_lightning.strategies import SingleDeviceStrategy
from torch import Tensor, nn

from beliefnets.data.splits import Splits
from beliefnets.errors import BeliefnetsError, BeliefnetsWarning, warn
from beliefnets.projection.precision import exact_convolutions
from beliefnets.training.batches import Batch, Batches, StreamedBatches
from beliefnets.training.collectives import Strategy, all_gather, broadcast_state
from beliefnets.training.history import History
from beliefnets.training.sharing import check_trainer, has_limit, share_out
from beliefnets.training.stage import IdleStage, Stage
from beliefnets.training.tables import screen

Lengths = dict[str, dict[str, float]]


class Stepping(NamedTuple):
    """The arguments of a Trainer that change a step, so that a fold is trained as its model was."""

    gradient_clip_val: float | None = None
    gradient_clip_algorithm: str | None = None
    accumulate_grad_batches: int = 1
    limit_train_batches: float = 1.0
    precision: str = "32-true"


@dataclass
class Run:
    """The circumstances of a fit, which are no settings of its model."""

    seed: int = 0
    batch_size: int | None = None
    """In place of each stage's own."""
    max_steps: int | None = None
    """Cuts every stage short. One that samples still ends its epoch."""
    cut_short: list[str] = field(default_factory=list)
    """The stages that would have gone on without ``max_steps``."""
    on_benchmark: bool = False
    trainer: pl.Trainer | None = None
    strategy: Strategy = field(default_factory=SingleDeviceStrategy)
    stepping: Stepping = field(default_factory=Stepping)
    checkpoints: Path | None = None
    """The folder in which folds keep their progress."""
    lengths: Lengths = field(default_factory=dict)
    """The epochs or the steps that each stage got, where a Trainer decided them."""
    given_lengths: Lengths = field(default_factory=dict)
    history: History = field(default_factory=History)

    def gather(self, own: Any) -> list[Any]:
        """Each process's value."""
        return all_gather(self.strategy, own)

    def for_fold(self) -> "Run":
        """In this process alone, with no Trainer, and with stages as long as this run's were."""
        alone = SingleDeviceStrategy(self.strategy.root_device)
        return dataclasses.replace(
            self, trainer=None, strategy=alone, lengths={}, given_lengths=self.lengths, history=History()
        )

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"trainer": None, "strategy": SingleDeviceStrategy()}


class StageRunner:
    """Each epoch belongs to one stage. Between two epochs the stage may change, and the optimiser and batches with it.

    ``holder`` is the torch module that holds the model, and ``as_input`` readies rows for that model.
    """

    splits: Splits

    def __init__(
        self, run: Run, holder: nn.Module, as_input: Callable[[Tensor], Tensor], saved: dict[str, Any] | None = None
    ) -> None:
        self.run, self.holder, self.as_input = run, holder, as_input
        self.stages: list[Stage] = []
        """The present one, and those to come."""
        self.saved = saved
        """A checkpoint's progress, until the stages are made."""
        run.history = History(saved["history"], saved.get("sizes")) if saved else History()
        run.cut_short = list(saved.get("cut_short", ())) if saved else []
        self._warnings, run.lengths = (list(saved["warnings"]), dict(saved["lengths"])) if saved else ([], {})
        self._epoch_is_open = False

    @property
    def stage(self) -> Stage:
        return self.stages[0]

    @property
    def in_last_stage(self) -> bool:
        return all(stage.done for stage in self.stages[1:])

    @property
    def is_done(self) -> bool:
        return self.stage.done and self.in_last_stage

    def begin(self, stages: Sequence[Stage], splits: Splits) -> None:
        """Open the first stage that has work to do, or else the one that a checkpoint was in.

        The last of ``stages`` is an idle one, which is kept only if no other takes a step.
        """
        saved, run, self.splits = self.saved, self.run, splits
        stages = [s for s in stages if (s.title in saved["stages"] if saved else s.needed)]
        for stage in stages:
            stage.seed, stage.strategy = run.seed, run.strategy
            vars(stage).update(run.given_lengths.get(stage.title, {}))
        self.stages = stages if saved or all(stage.done for stage in stages[:-1]) else stages[:-1]
        if trainer := self._fitting_trainer:
            check_trainer(trainer, self.stages)
        if splits.on_disk is not None and all(stage.done for stage in stages if self._streams(stage)):
            warn(
                f"This model takes no training steps, so it learns from a random {len(splits.train):,} of the "
                f"{splits.training_rows:,} rows. To use them all, choose one that does, such as model=dbn."
            )
        if saved is None:
            epochs, steps = (run.trainer.current_epoch, run.trainer.global_step) if run.trainer else (0, 0)
            self._open({"epochs": epochs, "steps": steps, "updates": 0})
        elif saved["samples"] != splits.training_rows:
            raise BeliefnetsError(
                f"The checkpoint was trained on {saved['samples']} samples, and this data has "
                f"{splits.training_rows}. Resume with the same data, or give the checkpoint's model as start_from."
            )
        else:
            self._open(saved["stage"]["origin"], saved["stage"])
            for message in saved["warnings"]:
                warn(message)
        self.saved = None

    def batches(self) -> Batches:
        """Of one epoch of the present stage."""
        stage, size = self.stage, self.run.batch_size or self.stage.batch_size

        def shuffle() -> torch.Generator:
            return stage.generator("order", stage.epoch)

        def prepare(x: Tensor) -> Tensor:
            return self.prepared(Batch(screen(x, self.splits.fences), None, len(x), len(x))).x

        if self._streams(stage):
            return StreamedBatches(self.splits, self.run.strategy, size, shuffle, prepare)
        return Batches(stage.data, self.run.strategy, size, shuffle, numbered=True)

    def prepared(self, batch: Batch) -> Batch:
        """A batch in the data's own units as the present stage takes it."""
        assert self.stage.inputs is not None
        with torch.no_grad(), torch.autocast(batch.x.device.type, enabled=False):
            return batch if batch.is_prepared else batch.transformed(self.as_input).transformed(self.stage.inputs)

    def start_batch(self, batches: float) -> None:
        """``batches`` is the number in this epoch."""
        if not self._epoch_is_open and batches < math.inf:
            self.stage.steps_per_epoch = math.ceil(batches / self.run.stepping.accumulate_grad_batches)
            self.run.history.measure(self.stage)
        self._epoch_is_open = True

    def end_epoch(self) -> dict[str, float]:
        """The row to log. It is empty if the epoch has been ended already."""
        stage, was_open, self._epoch_is_open = self.stage, self._epoch_is_open, False
        if not (was_open and (means := stage.means["train"].pop(self.run.gather))):
            return {}
        stage.epoch += 1
        stage.end_epoch(means)
        self.run.history.measure(stage)
        return self.run.history.add(stage, "train", means)

    def end_validation(self, *, counts: bool = True) -> dict[str, float]:
        """The row to log. Only a pass that ``counts`` reaches early stopping and the curves."""
        means = self.stage.train().means["validation"].pop(self.run.gather)
        if not (counts and means):
            return {"validation/loss": means[self.stage.loss_name]} if means else {}
        self.stage.end_validation(means)
        return self.run.history.add(self.stage, "validation", means)

    def advance(self, position: dict[str, int]) -> None:
        """Go on to the next stage. ``position`` has a Trainer's epochs and steps so far."""
        with self.on_cpu():
            self._close(self.stage)
        ended = self.stages.pop(0)
        self._open(ended.origin | position | {"updates": ended.origin["updates"] + ended.step})

    def close(self) -> None:
        """Finish the present stage, and pass through any of no length that follow it. Call it within ``on_cpu``."""
        for stage in self.stages:
            if stage is not self.stage:
                stage.setup(self.splits.train)
            self._close(stage)

    def train(self, after_epoch: Callable[[], None] = lambda: None) -> None:
        """All the steps, with no Trainer, and just as one would take them."""
        while not (self.is_done or isinstance(self.stage, IdleStage)):
            self.stage.to(self.run.strategy.root_device).start_epoch()
            self._train_epoch()
            self.end_epoch()
            if self.stage.done and not self.in_last_stage:
                self.advance({})
            after_epoch()

    def progress(self) -> dict[str, Any] | None:
        """What a checkpoint needs, besides the model and the optimiser, to go on exactly."""
        if not self.stages:
            return self.saved
        return {
            "stages": [stage.title for stage in self.stages],
            "stage": self.stage.progress(),
            "samples": self.splits.training_rows,
            "lengths": self.run.lengths,
            "history": self.run.history.rows,
            "sizes": self.run.history.sizes,
            "cut_short": self.run.cut_short,
            "warnings": list(dict.fromkeys(self._warnings)),
        }

    @contextmanager
    def on_cpu(self) -> Iterator[None]:
        """For the work between steps, on data that stays on the CPU. Its warnings are kept for a resumed fit."""
        device = self.holder.device if isinstance(self.holder, pl.LightningModule) else self.run.strategy.root_device
        parts = [] if device.type == "cpu" else [self.holder, *self.stages[:1]]
        for part in parts:
            part.cpu()
        try:
            with warnings.catch_warnings(record=True) as caught, torch.autocast("cpu", enabled=False):
                yield
        finally:
            for part in parts:
                part.to(device)
            for warning in caught:
                if warning.category is BeliefnetsWarning:
                    self._warnings.append(str(warning.message))
                warnings.warn(warning.message, stacklevel=1)

    def __getstate__(self) -> dict[str, Any]:
        """A stage holds its Trainer's strategy, so a copy keeps only its progress."""
        return vars(self) | {"stages": [], "saved": self.progress()}

    @property
    def _fitting_trainer(self) -> pl.Trainer | None:
        return self.run.trainer if self.run.trainer and self.run.trainer.state.fn == "fit" else None

    def _streams(self, stage: Stage) -> bool:
        return self.splits.on_disk is not None and not isinstance(stage, IdleStage)

    def _open(self, origin: dict[str, int], saved: dict[str, Any] | None = None) -> None:
        stage, samples, run = self.stage, self.splits.training_rows, self.run
        stage.origin, stage.step, size = origin, saved["step"] if saved else 0, run.batch_size or stage.batch_size
        if (trainer := self._fitting_trainer) and not isinstance(stage, IdleStage):
            share_out(trainer, self.stages, samples)
        if run.max_steps and not stage.done:
            stage.uncut = stage.epochs, stage.steps
            if stage.takes_gradients:
                stage.steps = min(stage.steps, run.max_steps)
            else:
                stage.epochs = min(stage.epochs, math.ceil(run.max_steps / math.ceil(samples / size)))
        with self.on_cpu():
            stage.setup(self.splits.train)
        stage.steps_per_epoch = math.ceil((samples if self._streams(stage) else len(stage.data)) / size)
        if stage.title not in run.history.sizes:
            run.history.measure(stage)
        stage.configure_optimizers()
        if saved is not None:
            stage.load_progress(saved)
        elif not stage.done:
            broadcast_state(run.strategy, stage)
            self._tell("on_stage_start", stage)
        if saved is None and stage.done and not self.in_last_stage:
            self.advance({})
        else:
            stage.train().start_epoch()

    def _close(self, stage: Stage) -> None:
        trainer = self.run.trainer
        if trainer and (has_limit(trainer) or not stage.done):
            taken = {"epochs": stage.epoch} if trainer.max_steps == -1 and stage.done else {"steps": stage.step}
            self.run.lengths[stage.title] = {"epochs": math.inf, "steps": math.inf} | taken
        if stage.is_cut_short and stage.title not in self.run.cut_short:
            self.run.cut_short.append(stage.title)
        stage.finish()
        if stage.step:
            self._tell("on_stage_end", stage)

    def _tell(self, hook: str, stage: Stage) -> None:
        for callback in getattr(trainer := self.run.trainer, "callbacks", ()):
            if hasattr(callback, hook):
                getattr(callback, hook)(trainer, self.holder, stage)

    def _train_epoch(self) -> None:
        stage, batches, stepping = self.stage, self.batches(), self.run.stepping
        limit, together = stepping.limit_train_batches, stepping.accumulate_grad_batches
        left = min(len(batches), limit if isinstance(limit, int) else max(1, int(limit * len(batches))))
        self.start_batch(left)
        remaining = iter(batches)
        while left and not stage.done:
            take_step(stage, part := [*itertools.islice(remaining, min(together, left))], stepping)
            if not (left := left - len(part)):
                self.end_epoch()
            if stage.scheduler and (stage.scheduler["interval"] == "step" or not left):
                stage.scheduler["scheduler"].step()
            if self.splits.validation is not None and stage.validation_is_due(not left):
                with torch.no_grad(), _precision(stage, stepping):
                    for batch in Batches(self.splits.validation, self.run.strategy):
                        stage.eval().validation_step(self.prepared(batch))
                self.end_validation()


@torch.enable_grad()
def take_step(stage: Stage, batches: Sequence[Batch], stepping: Stepping) -> None:
    """One step of the optimiser, on the gradients of all these batches."""

    def add_gradient(batch: Batch) -> Tensor:
        with _precision(stage, stepping):
            loss = stage.training_step(batch) / stepping.accumulate_grad_batches
        if batch is batches[0]:
            stage.optimizer.zero_grad()
        with exact_convolutions(loss.device):
            loss.backward()
        return loss

    def closure() -> Tensor:
        loss, weights = add_gradient(batches[-1]), [w for g in stage.optimizer.param_groups for w in g["params"]]
        if stepping.gradient_clip_val:
            clip = (
                nn.utils.clip_grad_value_ if stepping.gradient_clip_algorithm == "value" else nn.utils.clip_grad_norm_
            )
            clip(weights, stepping.gradient_clip_val)
        return loss

    if stage.takes_gradients:
        for batch in batches[:-1]:
            add_gradient(batch)
        stage.optimizer.step(closure)  # type: ignore[arg-type]
    else:
        stage.training_step(*batches)
    stage.step += 1


def _precision(stage: Stage, stepping: Stepping) -> torch.autocast:
    """bfloat16 for any mixed precision, since it needs no scaling of the loss."""
    device, is_mixed = stage.strategy.root_device.type, stepping.precision.endswith("mixed")
    # Within another autocast, a cache of the weights would outlive the step.
    return torch.autocast(device, torch.bfloat16, is_mixed, cache_enabled=False)
