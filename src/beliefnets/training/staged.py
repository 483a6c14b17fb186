"""The LightningModule that runs several stages in one ``trainer.fit``."""

__all__ = ["StagedModule"]

import math
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, cast

import pytorch_lightning as pl
import torch
from pytorch_lightning.strategies import DDPStrategy
from torch import Tensor

from beliefnets.data.splits import Splits
from beliefnets.errors import BeliefnetsError, BeliefnetsWarning, warn
from beliefnets.projection.precision import exact_convolutions
from beliefnets.training.batches import Batch, Batches, WholeEpoch
from beliefnets.training.collectives import Strategy, average_gradients, broadcast_state
from beliefnets.training.history import History
from beliefnets.training.sharing import check_trainer, forget_scores, has_limit, share_out
from beliefnets.training.stage import IdleStage, Stage
from beliefnets.training.streaming import StreamedBatches
from beliefnets.training.tables import screen

_RELOAD = "reload_dataloaders_every_n_epochs"


class StagedModule(pl.LightningModule):
    """Each epoch belongs to one stage. Between two epochs the stage may change, and the optimiser and batches with it.

    A callback that has the methods ``on_stage_start(trainer, module, stage)`` and ``on_stage_end`` is told of that.
    """

    splits: Splits
    seed: int

    def __init__(self) -> None:
        super().__init__()
        self.lean = False
        """Set where no callback of the user's can see the difference. The module then measures and completes the model
        only at the end, and gives Lightning each epoch of a sampling stage as one step."""
        self.saves_as_it_stands = False
        """Set while a checkpoint is taken only to resume from, for which the model need not be completed."""
        self.history = History()
        self.prefix = ""
        """Goes before the names of the stages, if this is a member of a combination."""
        self.batch_size: int | None = None
        """In place of each stage's own."""
        self.max_steps: int | None = None
        """Cuts every stage short. One that samples still ends its epoch."""
        self.lengths: dict[str, dict[str, float]] = {}
        """The epochs or the steps that each stage got, where the Trainer decided them."""
        self.given_lengths: dict[str, dict[str, float]] = {}
        """In a fold, those of the model that it is a fold of."""
        self._stages: list[Stage] = []
        """The present one, and those to come."""
        self._saved: dict[str, Any] | None = None
        """A checkpoint's progress, until the stages are made."""
        self._warnings: list[str] = []
        self._epoch_is_open, self._epoch_row = False, dict[str, float]()
        self._reload: int | None = None
        self._cleanup = ExitStack()

    def configure_stages(self) -> list[Stage]:
        """The stages that train ``self.model``, in order. It is called again on resuming, so it must change nothing."""
        return []

    def prepare(self, x: Tensor) -> Tensor:
        """What a stage trains on, unless it has ``inputs`` of its own."""
        raise NotImplementedError

    def as_batch(self, batch: Any) -> Batch:
        """Any loader's batch, in the data's own units."""
        raise NotImplementedError

    @property
    def stage_name(self) -> str | None:
        """The stage that is being trained, or that was trained last."""
        return self._stages[0].title if self._stages else None

    @property
    def stage(self) -> Stage:
        return self._stages[0]

    @property
    def in_last_stage(self) -> bool:
        return all(stage.done for stage in self._stages[1:])

    @property
    def strategy(self) -> Strategy:
        return cast(Strategy, self.trainer.strategy)

    def stage_batches(self) -> Batches | WholeEpoch:
        stage, trainer = self.stage, self.trainer
        size = self.batch_size or stage.batch_size

        def shuffle() -> torch.Generator:
            return stage.generator("order", stage.epoch)

        def prepare(x: Tensor) -> Tensor:
            return self.for_stage(self.as_batch(Batch(screen(x, self.splits.fences), None, len(x), len(x)))).x

        if self._streams(stage):
            batches: Batches = StreamedBatches(self.splits, self.strategy, size, shuffle, prepare)
        else:
            batches = Batches(stage.data, self.strategy, size, shuffle, numbered=True)
        counts_steps = stage.steps < math.inf or isinstance(trainer.limit_train_batches, int)
        fused = self.lean and not (stage.takes_gradients or counts_steps or trainer.limit_train_batches < 1)
        return WholeEpoch(batches) if fused else batches

    @contextmanager
    def on_cpu(self) -> Iterator[None]:
        """For the work between steps, on data that stays on the CPU. Its warnings are kept for a resumed fit."""
        device, parts = self.device, [self, *self._stages[:1]]
        for part in parts:
            part.cpu()
        try:
            with warnings.catch_warnings(record=True) as caught, torch.autocast("cpu", enabled=False):
                yield
        finally:
            for part in parts:
                part.to(device)
            for warning in caught:
                self._warnings += [str(warning.message)] * (warning.category is BeliefnetsWarning)
                warnings.warn(warning.message, stacklevel=1)

    def configure_optimizers(self) -> Any:
        if not self._stages:
            self.begin()
        stage = self.stage
        return {"optimizer": stage.optimizer} | ({"lr_scheduler": stage.scheduler} if stage.scheduler else {})

    def begin(self) -> None:
        """Make the stages, and open the first that has work to do, or else the one that a checkpoint was in."""
        with self.on_cpu():
            saved, stages = self._saved, [*self.configure_stages(), IdleStage()]
        stages = [stage for stage in stages if (stage.title in saved["stages"] if saved else stage.needed)]
        for stage in stages:
            stage.seed, stage.strategy, stage.inputs = self.seed, self.strategy, stage.inputs or self.prepare
            stage.prefix = stage.prefix or self.prefix
            vars(stage).update(self.given_lengths.get(stage.title, {}))
        self._stages = stages if saved or all(stage.done for stage in stages[:-1]) else stages[:-1]
        if self.trainer.state.fn == "fit":
            check_trainer(self.trainer, self._stages)
        if self.splits.on_disk is not None and all(stage.done for stage in stages if self._streams(stage)):
            warn(
                f"This model takes no training steps, so it learns from a random {len(self.splits.train):,} of the "
                f"{self.splits.training_rows:,} rows. To use them all, choose one that does, such as model=dbn."
            )
        if saved is None:
            self._open({"epochs": self.trainer.current_epoch, "steps": self.trainer.global_step, "updates": 0})
        elif saved["samples"] != self.splits.training_rows:
            raise BeliefnetsError(
                f"The checkpoint was trained on {saved['samples']} samples, and this data has "
                f"{self.splits.training_rows}. Resume with the same data, or give the checkpoint's model as start_from."
            )
        else:
            self._open(saved["stage"]["origin"], saved["stage"])
            for message in saved["warnings"]:
                warn(message)
        self._saved = None

    def close_stages(self) -> None:
        """Finish the present stage, and pass through any of no length that follow it. Call it within ``on_cpu``."""
        for stage in self._stages:
            if stage is not self.stage:
                stage.setup(self.splits.train)
            self._close(stage)

    def on_fit_start(self) -> None:
        self._stop_if_done()
        if isinstance(self.strategy, DDPStrategy):
            # Its wrapper expects a gradient for every parameter at every step, and ``backward`` does its work.
            self._cleanup.enter_context(self.strategy.block_backward_sync())

    def on_train_epoch_start(self) -> None:
        if self._reload is not None:
            vars(self.trainer)[_RELOAD], self._reload = self._reload, None
        self.stage.start_epoch()

    def on_train_batch_start(self, batch: Any, batch_idx: int) -> int | None:
        if self.stage.done and not self.in_last_stage:
            return -1
        if not self._epoch_is_open and (batches := self.trainer.num_training_batches) < math.inf:
            self.stage.steps_per_epoch = math.ceil(batches / self.trainer.accumulate_grad_batches)
        self._epoch_is_open = True
        return None

    def training_step(self, batch: Any, batch_idx: int) -> Tensor:
        stage = self.stage
        if not isinstance(batch, Batches):
            ours = isinstance(batch, Batch) and batch.is_prepared
            return stage.training_step(batch if ours else self.for_stage(self.as_batch(batch)))
        for number, part in enumerate(batch):
            stage.step += number > 0
            loss = stage.training_step(part)
        return loss

    def for_stage(self, batch: Batch) -> Batch:
        assert self.stage.inputs is not None
        with torch.no_grad(), torch.autocast(self.device.type, enabled=False):
            return batch.transformed(self.stage.inputs)

    def backward(self, loss: Tensor, *args: Any, **kwargs: Any) -> None:
        if self.stage.takes_gradients:
            with exact_convolutions(self.device):
                super().backward(loss, *args, **kwargs)
            if self.strategy.world_size > 1:
                average_gradients(self.strategy, self.stage.parameters())

    def optimizer_step(self, *args: Any, **kwargs: Any) -> None:
        super().optimizer_step(*args, **kwargs)
        self.stage.step += 1
        # Before any callback hears of the step, so that a checkpoint never holds half an epoch's end.
        if self.trainer.is_last_batch:
            self._end_epoch()
        self._stop_if_done()

    def on_train_epoch_end(self) -> None:
        self._end_epoch()
        self.publish(self._epoch_row)
        self._epoch_row, trainer = {}, self.trainer
        if self.stage.done and not self.in_last_stage:
            self._advance({"epochs": trainer.current_epoch + 1, "steps": trainer.global_step})
            trainer.strategy.setup_optimizers(trainer)
            # The next stage has other batches, and Lightning reads a loader's length only when it reloads.
            self._reload, vars(trainer)[_RELOAD] = vars(trainer)[_RELOAD], 1
        self._stop_if_done()

    def end_validation(self) -> dict[str, float]:
        """The row to log for the stage's pass over the validation set."""
        means = self.stage.train().means["validation"].flush(self.strategy)
        if self.trainer.state.fn != "fit" or self.trainer.sanity_checking or not means:
            return {"validation/loss": means[self.stage.loss_name]} if means else {}
        self.stage.end_validation(means)
        self._stop_if_done()
        return self.history.add(self.stage, "validation", means)

    def publish(self, row: dict[str, float]) -> None:
        """Log values that all processes agree on."""
        trainer = self.trainer
        if trainer.state.fn == "fit" and not trainer.sanity_checking:
            known = self.stage.logged if self.in_last_stage else []
            forget_scores(trainer, new := row.keys() - known)
            known += sorted(new)
        if trainer.loggers or not self.lean or trainer.state.fn != "fit":
            # Lightning's own count of steps is short by those that it was not shown.
            step = {"step": self.stage.origin["updates"] + self.stage.step} if self.lean and self._stages else {}
            for name, value in (row | step if row and trainer.state.fn == "fit" else row).items():
                # Lightning reduces it where it lies, and NCCL takes no tensor from the CPU.
                number = torch.tensor(value, dtype=torch.float64, device=self.strategy.root_device)
                shown = name in ("train/loss", "validation/loss")
                self.log(name, number, prog_bar=shown, reduce_fx="max", sync_dist=True, batch_size=1)

    def progress(self) -> dict[str, Any] | None:
        """What a checkpoint needs, besides the model and Lightning's own state, to go on exactly."""
        if not self._stages:
            return self._saved
        return {
            "stages": [stage.title for stage in self._stages],
            "stage": self.stage.progress(),
            "samples": self.splits.training_rows,
            "lengths": self.lengths,
            "history": self.history.rows,
            "warnings": list(dict.fromkeys(self._warnings)),
        }

    def load_progress(self, progress: dict[str, Any] | None) -> None:
        """None starts afresh."""
        self._stages, self._saved, self._epoch_is_open, self._reload = [], progress, False, None
        self.history = History(progress["history"] if progress else ())
        self._warnings, self.lengths = (list(progress["warnings"]), dict(progress["lengths"])) if progress else ([], {})

    def teardown(self, stage: str) -> None:
        self._cleanup.close()
        for part in self._stages[:1]:
            part.cpu()

    def __getstate__(self) -> dict[str, Any]:
        """A stage holds its Trainer's strategy, so a copy keeps only its progress."""
        return super().__getstate__() | {"_stages": [], "_saved": self.progress(), "_cleanup": ExitStack()}

    def _open(self, origin: dict[str, int], saved: dict[str, Any] | None = None) -> None:
        stage, samples = self.stage, self.splits.training_rows
        stage.origin, stage.step = origin, saved["step"] if saved else 0
        if self.trainer.state.fn == "fit" and not isinstance(stage, IdleStage):
            share_out(self.trainer, self._stages, samples)
        if self.max_steps and not stage.done:
            self._cut_short(stage, self.max_steps)
        with self.on_cpu():
            stage.setup(self.splits.train)
        rows = samples if self._streams(stage) else len(stage.data)
        stage.steps_per_epoch = math.ceil(rows / (self.batch_size or stage.batch_size))
        stage.configure_optimizers()
        if saved is not None:
            stage.load_progress(saved)
        elif not stage.done:
            broadcast_state(self.strategy, stage)
            self._tell("on_stage_start", stage)
        if saved is None and stage.done and not self.in_last_stage:
            self._advance({})
        else:
            stage.train().start_epoch()

    def _streams(self, stage: Stage) -> bool:
        return self.splits.on_disk is not None and not isinstance(stage, IdleStage)

    def _advance(self, position: dict[str, int]) -> None:
        with self.on_cpu():
            self._close(self.stage)
        ended = self._stages.pop(0)
        self._open(ended.origin | position | {"updates": ended.origin["updates"] + ended.step})

    def _close(self, stage: Stage) -> None:
        if has_limit(self.trainer) or not stage.done:
            taken = {"epochs": stage.epoch} if self.trainer.max_steps == -1 and stage.done else {"steps": stage.step}
            self.lengths[stage.title] = {"epochs": math.inf, "steps": math.inf} | taken
        stage.finish()
        if stage.step:
            self._tell("on_stage_end", stage)

    def _tell(self, hook: str, stage: Stage) -> None:
        for callback in self.trainer.callbacks:  # type: ignore[attr-defined]
            if hasattr(callback, hook):
                getattr(callback, hook)(self.trainer, self, stage)

    def _end_epoch(self) -> None:
        stage, was_open, self._epoch_is_open = self.stage, self._epoch_is_open, False
        if was_open and (means := stage.means["train"].flush(self.strategy)):
            stage.epoch += 1
            stage.end_epoch(means)
            self._epoch_row = self.history.add(stage, "train", means)

    def _stop_if_done(self) -> None:
        early = self.stage.stopped or self.max_steps or not has_limit(self.trainer)
        if self.stage.done and self.in_last_stage and early:
            self.trainer.should_stop = True

    def _cut_short(self, stage: Stage, steps: int) -> None:
        batches = math.ceil(self.splits.training_rows / (self.batch_size or stage.batch_size))
        if stage.takes_gradients:
            stage.steps = min(stage.steps, steps)
        else:
            stage.epochs = min(stage.epochs, math.ceil(steps / batches))
