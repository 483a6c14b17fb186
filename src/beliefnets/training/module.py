"""The LightningModule, which hands a Trainer's hooks on to a fit and logs what comes of them."""

__all__ = ["ModelModule"]

import copy
import dataclasses
import json
import math
import os
from contextlib import ExitStack
from typing import Any, ClassVar, Generic, TypeVar, cast

import pytorch_lightning as pl
import torch
from pytorch_lightning.strategies import DDPStrategy
from torch import Tensor, nn

from beliefnets.data.pixels import PixelScale
from beliefnets.data.splits import Split, Splits
from beliefnets.errors import BeliefnetsError, warn
from beliefnets.evaluation import Evaluator, Outcomes, novelty_metrics, offers
from beliefnets.inference.answering import input_dtype
from beliefnets.inference.trained import TrainedModel, assemble
from beliefnets.metrics import Metrics
from beliefnets.models.base import Model
from beliefnets.projection.precision import exact_convolutions
from beliefnets.settings.job import ModelSettings
from beliefnets.settings.options import changed_keys, plain, with_options
from beliefnets.storage.model_file import MODULE_FORMAT
from beliefnets.training.batches import Batch, Batches, WholeEpoch
from beliefnets.training.collectives import Strategy, average_gradients
from beliefnets.training.datamodule import datamodule_of
from beliefnets.training.fit import SOURCE, Fit
from beliefnets.training.loaders import as_batch, padding_starts, read_training_data
from beliefnets.training.recipe import Recipe
from beliefnets.training.runner import Stepping
from beliefnets.training.sharing import forget_scores, has_limit
from beliefnets.training.stage import IdleStage, Stage
from beliefnets.training.trainer import leave_mps

S = TypeVar("S", bound=ModelSettings)

_RELOAD, _PLACEHOLDER = "reload_dataloaders_every_n_epochs", "ddp_placeholder"
_OWN_HOOKS = "build_model", "configure_stages"
_OF_A_RECIPE = (
    *("finish_model", "reopen_model", "refit", "complete_model", "folds_are_blind", "measure", "pictures"),
    *("reconstructs", "calibrates_cheaply", "scores_hold_priors", "sums_out"),
)


class ModelModule(pl.LightningModule, Generic[S]):
    """Trains one kind of model. Its sizes and classes come from the data, when a fit begins.

    The module only drives the stages of a ``Recipe``, and logs. A subclass names one as ``recipe_class``. For a simple
    model it may instead set ``settings_class`` and define ``build_model`` and any ``configure_stages``, which can use
    the recipe's attributes, such as ``self.generator``, as their own. A subclass with arguments of its own calls
    ``self.save_hyperparameters()``, as any LightningModule does. Keys that you give to ``load_from_checkpoint`` hold
    for the next fit.

    The module logs ``train/loss`` and ``validation/loss``, which are the present stage's, and each stage's curves as
    ``STAGE/train_NAME``. Each validation also logs the whole model's metrics, such as ``validation/error``. The stage
    changes in ``on_train_epoch_end``, and ``trainer.optimizers`` changes with it. A callback that defines
    ``on_stage_start(trainer, module, stage)`` or ``on_stage_end`` is told of each change.

    Apple's GPU has no float64, so a Trainer that has picked MPS is moved to the CPU.

    What a model cannot honour raises an error that names it:

    - ``accumulate_grad_batches``, with a stage of contrastive divergence or with no steps.
    - ``gradient_clip_val``, if no stage has gradients.
    - A ``precision`` other than ``32-true``. The CNN and the auto-encoding PBN also take mixed precision.
    - Strategies that shard the model, callbacks that average weights, and several validation or test loaders.
    - An override of ``configure_optimizers``. Give ``optimizer={"_target_": CLASS}``.
    - The hooks before and after a batch's transfer, with a beliefnets ``DataModule``.

    Args:
        seed: decides the starting weights and every random draw. None takes the DataModule's, or else torch's own.
        calibration_folds: of the cross-validation that calibrates probabilities and novelty when training ends.
            0 skips it, and None follows the model and the data.
        start_from: a model, its file or its job's folder, whose weights training starts from.
        pixels: for a DataLoader of your own, whether its samples are images. See ``DataModule.from_arrays``.
        **keys: the config keys under ``model``, such as ``hidden=24`` or ``optimizer={"learning_rate": 0.1}``.

    Attributes:
        settings: every setting, with those that follow the data filled in once a fit has begun.
        model: the model as it stands, with its preprocessing.
        recipe: the one that the module runs.
        stage_name: the stage that is being trained.

    Examples:
        >>> from beliefnets.lightning import RBMModule
        >>> module = RBMModule(hidden=8, annealing={"steps": 0}, seed=3)
        >>> isinstance(module, ModelModule), module.settings.annealing.steps
        (True, 0)
    """

    recipe_class: ClassVar[type[Recipe[Any]]] = Recipe
    settings_class: ClassVar[type[ModelSettings]]
    model: Model

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if "recipe_class" in vars(cls) and "settings_class" not in vars(cls):
            cls.settings_class = cls.recipe_class.settings_class

    def __init__(
        self,
        *,
        seed: int | None = None,
        calibration_folds: int | None = None,
        start_from: str | os.PathLike[str] | TrainedModel | None = None,
        pixels: bool | None = None,
        **keys: Any,
    ) -> None:
        super().__init__()
        self.recipe: Recipe[S] = self.recipe_class(with_options(self.settings_class(), keys, "model."))
        self.recipe.holder, self.profile = self, None
        if any(getattr(type(self), name) is not getattr(ModelModule, name) for name in _OWN_HOOKS):
            self._adopt(self.recipe)
        self.fitting = Fit(self.recipe, calibration_folds=calibration_folds, start_from=start_from)
        self.only_own_callbacks = False
        """Then nobody can see the difference if the model is measured and completed only at the end, and if Lightning
        gets each epoch of a sampling stage as one step."""
        self.saves_only_to_resume = False
        """Set while a checkpoint is taken for which the model need not be completed."""
        self.results: dict[str, Metrics] = {}
        """By split: the metrics of the last ``trainer.validate`` and ``trainer.test``, with their units."""
        self.confusion: dict[str, list[list[int]]] = {}
        self.outcomes: dict[str, Outcomes] = {}
        self._seed, self._pixels, self._keys = plain(seed), pixels, keys
        self._evaluator: Evaluator | None = None
        self._reload: int | None = None
        self._own_rows, self._epoch_row, self._cleanup = math.inf, dict[str, float](), ExitStack()
        arguments = {"seed": seed, "calibration_folds": calibration_folds, "pixels": pixels}
        self.save_hyperparameters(plain(keys | arguments))

    def build_model(self, splits: Splits, start: Model | None) -> Model:
        """The model before its first stage, preprocessing included. ``start`` is a saved one to take weights from."""
        return self.recipe_class.build(self.recipe, splits, start)

    def configure_stages(self) -> list[Stage]:
        """The stages that train ``self.model``, in order. It is called again on resuming, so it must change nothing."""
        return self.recipe_class.stages(self.recipe)

    def to_model(self) -> TrainedModel:
        """A copy of the model as it stands, on the CPU. It is what ``beliefnets.load`` gives."""
        return self.fitting.to_model()

    @property
    def settings(self) -> S:
        return self.recipe.settings

    @settings.setter
    def settings(self, settings: S) -> None:
        self.recipe.settings = settings

    @property
    def stage(self) -> Stage:
        return self.fitting.runner.stage

    @property
    def stage_name(self) -> str | None:
        return self.stage.title if self.fitting.runner.stages else None

    def __getattr__(self, name: str) -> Any:
        if name in ("generator", "notes", "seed", "splits", "continues", "is_fresh", "prepare"):
            return getattr(self.recipe, name)
        return super().__getattr__(name)

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_cleanup": ExitStack()}

    def _adopt(self, recipe: Recipe[S]) -> None:
        """Put a subclass's own ``build_model`` and ``configure_stages`` behind a recipe.

        They speak of ``self.model``, so a fold's recipe gets those of a copy of this module.
        """
        if recipe is not self.recipe:
            recipe.holder = copy.copy(self)
            parts = {name: part for name, part in self._modules.items() if name not in ("model", "profile")}
            recipe.holder._modules, recipe.holder.recipe, recipe.holder.profile = copy.deepcopy(parts), recipe, None
        vars(recipe).update(build=recipe.holder.build_model, stages=recipe.holder.configure_stages, adopt=self._adopt)

    def setup(self, stage: str) -> None:
        trainer, run = self.trainer, self.recipe.run
        leave_mps(trainer)
        if self.device.type == "mps":
            self.cpu()  # Lightning has already told the module its device
        run.trainer, run.strategy = trainer, cast(Strategy, trainer.strategy)
        run.stepping = Stepping(*(getattr(trainer, key) for key in Stepping._fields))
        if stage != "fit":
            return
        if type(self).configure_optimizers is not ModelModule.configure_optimizers:
            raise BeliefnetsError(
                "Each stage has an optimiser of its own, so configure_optimizers cannot be overridden. Give "
                'optimizer={"_target_": CLASS} instead, or override configure_stages.'
            )
        for name in (name for name in _OF_A_RECIPE if hasattr(type(self), name)):
            raise BeliefnetsError(f"A module's {name} is never called. Write a Recipe, and name it as recipe_class.")
        self.fitting.start(read_training_data(trainer, run, self._seed, self._pixels))
        if isinstance(run.strategy, DDPStrategy) and not any(weight.requires_grad for weight in self.parameters()):
            # torch's wrapper refuses a module with nothing to differentiate. This lasts only until it is wrapped.
            self.register_parameter(_PLACEHOLDER, nn.Parameter(torch.zeros(1)))

    def configure_optimizers(self) -> Any:
        if not self.stage_name:
            self.recipe.begin_stages(self.fitting.runner)
        stage = self.stage
        return {"optimizer": stage.optimizer} | ({"lr_scheduler": stage.scheduler} if stage.scheduler else {})

    def stage_batches(self) -> Batches | WholeEpoch:
        stage, batches, limit = self.stage, self.fitting.runner.batches(), self.trainer.limit_train_batches
        counts_steps = stage.takes_gradients or stage.steps < math.inf or isinstance(limit, int) or limit < 1
        return WholeEpoch(batches) if self.only_own_callbacks and not counts_steps else batches

    def on_fit_start(self) -> None:
        if hasattr(self, _PLACEHOLDER):
            delattr(self, _PLACEHOLDER)
        self._stop_if_done()
        if isinstance(strategy := self.trainer.strategy, DDPStrategy):
            # Its wrapper expects a gradient for every parameter at every step, and ``backward`` does its work.
            self._cleanup.enter_context(strategy.block_backward_sync())
        lacks_set = datamodule_of(self.trainer) and self.recipe.splits.validation is None
        if (key := self.settings.needs_validation()) and (lacks_set or not self.trainer.enable_validation):
            raise BeliefnetsError(f"model.{key} needs a validation set. Give the data one, and let the Trainer use it.")
        self.results, self.confusion, self.outcomes, self._reload = {}, {}, {}, None
        if self.fitting.runner.is_done:
            # A checkpoint has left nothing to train, so Lightning will call none of the training hooks.
            self.fitting.complete()

    def on_train_epoch_start(self) -> None:
        if self._reload is not None:
            vars(self.trainer)[_RELOAD], self._reload = self._reload, None
        self.stage.start_epoch()

    def on_train_batch_start(self, batch: Any, batch_idx: int) -> int | None:
        self.fitting.stepped()
        if self.stage.done and not self.fitting.runner.in_last_stage:
            return -1
        self.fitting.runner.start_batch(self.trainer.num_training_batches)
        return None

    def training_step(self, batch: Any, batch_idx: int) -> Tensor:
        stage = self.stage
        if not isinstance(batch, Batches):
            return stage.training_step(self.fitting.runner.prepared(self._as_batch(batch)))
        for number, part in enumerate(batch):
            stage.step += number > 0
            loss = stage.training_step(part)
        return loss

    def backward(self, loss: Tensor, *args: Any, **kwargs: Any) -> None:
        if self.stage.takes_gradients:
            with exact_convolutions(self.device):
                super().backward(loss, *args, **kwargs)
            if self.trainer.world_size > 1:
                average_gradients(self.recipe.run.strategy, self.stage.parameters())

    def optimizer_step(self, *args: Any, **kwargs: Any) -> None:
        super().optimizer_step(*args, **kwargs)
        self.stage.step += 1
        # Before any callback hears of the step, so that a checkpoint never holds half an epoch's end.
        if self.trainer.is_last_batch:
            self._epoch_row = self.fitting.runner.end_epoch()
        self._stop_if_done()

    def on_train_epoch_end(self) -> None:
        runner, trainer = self.fitting.runner, self.trainer
        self._publish(runner.end_epoch() or self._epoch_row)
        self._epoch_row = {}
        if self.stage.done and not runner.in_last_stage:
            runner.advance({"epochs": trainer.current_epoch + 1, "steps": trainer.global_step})
            self.fitting.stepped()
            trainer.strategy.setup_optimizers(trainer)
            # The next stage has other batches, and Lightning reads a loader's length only when it reloads.
            self._reload, vars(trainer)[_RELOAD] = vars(trainer)[_RELOAD], 1
        self._stop_if_done()

    def on_train_end(self) -> None:
        self.fitting.complete()
        if self.recipe.unfinished:
            warn(
                f"The Trainer stopped during the stage {self.recipe.unfinished}, so the later stages have not run. "
                "Raise max_time, or whatever else stopped it."
            )

    def teardown(self, stage: str) -> None:
        self._cleanup.close()
        if self.stage_name:
            self.stage.cpu()

    def on_validation_start(self) -> None:
        fitting, model = self.fitting, None
        if self.trainer.state.fn != "fit":
            model = self._finished_model()
            if fitting.runner.saved is not None and fitting.has_data:
                self.recipe.begin_stages(fitting.runner)
        elif not self.only_own_callbacks:
            fitting.refresh()
            model = self.recipe.model_in_training(self.stage)
        if self.stage_name:
            self.stage.to(self.device).eval()
        self._evaluator = None if model is None else fitting.evaluator(model)
        self._own_rows = padding_starts(self.trainer.val_dataloaders)

    def validation_step(self, batch: Any, batch_idx: int, dataloader_idx: int = 0) -> None:
        if len((batch := self._as_batch(batch, dataloader_idx)).x):
            if self.stage_name:
                # No stage learns from a quantity.
                own = batch if self.recipe.targets is None else dataclasses.replace(batch, y=None)
                self.stage.validation_step(self.fitting.runner.prepared(own))
            if self._evaluator is not None:
                self.fitting.measure(
                    self._evaluator,
                    batch.transformed(self.recipe.as_input) if self.trainer.state.fn == "fit" else batch,
                )

    def on_validation_epoch_end(self) -> None:
        is_fitting, row, self._own_rows = self.trainer.state.fn == "fit", {}, math.inf
        if self.stage_name:
            row = self.fitting.runner.end_validation(counts=(counts := is_fitting and not self.trainer.sanity_checking))
            if counts:
                self._stop_if_done()
        if self._evaluator is not None:
            metrics = self._results_of(self._evaluator, None if is_fitting else "validation")
            if self.stage_name and isinstance(self.stage, IdleStage):
                row = _loss_of(metrics)
            row = row | {f"validation/{name}": metric.value for name, metric in metrics.items()}
        self._publish(row)

    def on_test_start(self) -> None:
        self._evaluator = self.fitting.evaluator(self._finished_model(), false_alarms=True)
        self._own_rows = padding_starts(self.trainer.test_dataloaders)

    def test_step(self, batch: Any, batch_idx: int, dataloader_idx: int = 0) -> None:
        if self._evaluator is not None and len((batch := self._as_batch(batch, dataloader_idx)).x):
            self.fitting.measure(self._evaluator, batch)

    def on_test_epoch_end(self) -> None:
        assert self._evaluator is not None
        self._results_of(self._evaluator, "test")
        data, self._own_rows = datamodule_of(self.trainer), math.inf
        if data and data.splits.test and data.splits.novel is not None:
            known, novel = (x.to(input_dtype(self.model)) for x in (data.splits.test.x, data.splits.novel))
            if offers(self.model.typicality, known[:1].to(self.device)):
                found = novelty_metrics(self.model, known, novel, self.device)
                self.results["test"] |= {f"test/{name}": metric for name, metric in found.items()}
        self._publish({name: metric.value for name, metric in (self.results["test"] | self.training_metrics()).items()})

    def training_metrics(self) -> Metrics:
        """Those of ``result.json`` that belong to neither the validation set nor the test set."""
        if self.recipe.reconstructs and self.fitting.has_data and "train" not in self.results:
            device, strategy = self.device, self.recipe.run.strategy
            evaluator = self.fitting.evaluator(self.to(strategy.root_device).model)
            for batch in Batches(Split(self.recipe.splits.train.x), strategy):
                self.fitting.measure(evaluator, self._as_batch(batch))
            self._results_of(evaluator, "train")
            self.to(device)
        return self.results.get("train", {}) | self.recipe.metrics

    def on_predict_start(self) -> None:
        self._finished_model()

    def predict_step(self, batch: Any, batch_idx: int, dataloader_idx: int = 0) -> Tensor:
        return self.fitting.answer(self._as_batch(batch[0] if isinstance(batch, list | tuple) else batch).x)

    def forward(self, x: Tensor) -> Tensor:
        """A classifier's log-probabilities, (rows, classes), a regression's quantity, and any other model's codes."""
        dtype, schema = input_dtype(self.fitting.usable_model()), self.fitting.schema
        scale = PixelScale(schema, eight_bit=x.dtype == torch.uint8)
        return self.fitting.answer(scale(schema.blank_codes(x.flatten(1).to(dtype, copy=bool(schema.gap_codes)))))

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        trainer = self._trainer
        if self.stage_name and trainer and trainer.state.fn == "fit" and not self.saves_only_to_resume:
            # Lightning saves its last checkpoint before it says that training has ended.
            must_go_on = trainer.current_epoch + 1 < (trainer.min_epochs or 0)
            must_go_on |= trainer.global_step < (trainer.min_steps or 0)
            if (trainer.should_stop or self.fitting.runner.is_done) and not must_go_on:
                self.fitting.complete()
            self.fitting.refresh()
            checkpoint["state_dict"] = self.state_dict()
        checkpoint["beliefnets"] = self.fitting.runner.progress()

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        if "beliefnets" not in checkpoint:
            raise BeliefnetsError("This checkpoint is not of a beliefnets module. Give one that such a module saved.")
        self.fitting.resume_from(checkpoint["beliefnets"])
        if hasattr(self, _PLACEHOLDER):
            checkpoint["state_dict"][_PLACEHOLDER] = torch.zeros(1)

    def get_extra_state(self) -> Tensor:
        """The model's structure and settings, as JSON in a tensor, so that ``load_state_dict`` can build it."""
        return torch.frombuffer(
            bytearray(json.dumps(MODULE_FORMAT.stamp(self.fitting.state())).encode()), dtype=torch.uint8
        )

    def set_extra_state(self, state: Tensor) -> None:
        if not (saved := MODULE_FORMAT.open(json.loads(bytes(state.tolist())), SOURCE)):
            return
        recipe, own = self.recipe, self.recipe.requested
        self.fitting.load_state(saved, self.device)
        if not (self._trainer and self.trainer.state.fn == "fit"):
            # Keys that were given to load_from_checkpoint hold for the next fit.
            recipe.requested = with_options(recipe.requested, self._keys, "model.")
        elif changed := ", ".join(changed_keys(recipe.requested, own, "model")):
            warn(f"The fit goes on with the checkpoint's {changed}, and not the module's. start_from changes those.")

    def _as_batch(self, batch: Any, loader: int = 0) -> Batch:
        """Any loader's batch, in the data's own units unless it has been prepared."""
        if loader:
            raise BeliefnetsError("A module measures one loader at a time. Call validate or test once for each loader.")
        if not isinstance(batch, Batch):
            batch = as_batch(batch, assemble(self.model, self.fitting.about), self.trainer, self._own_rows)
            self._own_rows -= len(batch.x)
        return batch if batch.is_prepared else dataclasses.replace(batch, x=batch.x.to(input_dtype(self.model)))

    def _finished_model(self) -> Model:
        fitting = self.fitting
        if (data := datamodule_of(self.trainer)) and fitting.about:
            fitting.check_data(data.splits)
            if not fitting.has_data and self.recipe.origin["trained_on"] == [data.splits.train.digest()]:
                fitting.use_data(read_training_data(self.trainer, self.recipe.run, self.recipe.seed, None))
        return fitting.usable_model(calibrated=fitting.has_data)

    def _results_of(self, evaluator: Evaluator, split: str | None) -> Metrics:
        """They are kept under the name of the split, if one is given."""
        metrics, confusion = evaluator.result(self.recipe.run.gather)
        if split is not None:
            self.results[split] = {f"{split}/{name}": metric for name, metric in metrics.items()}
            self.confusion |= {split: confusion} if confusion else {}
            self.outcomes |= {split: evaluator.outcomes} if evaluator.outcomes else {}
        return metrics

    def _publish(self, row: dict[str, float]) -> None:
        """Log values that all processes agree on."""
        trainer, is_fitting = self.trainer, self.trainer.state.fn == "fit"
        if is_fitting and not trainer.sanity_checking:
            known = self.stage.logged if self.fitting.runner.in_last_stage else []
            forget_scores(trainer, new := row.keys() - known)
            known += sorted(new)
        if is_fitting and self.only_own_callbacks:
            # Lightning's own count of steps is short by those that it was not shown.
            row = row | {"step": self.stage.origin["updates"] + self.stage.step} if row and trainer.loggers else {}
        for name, value in row.items():
            # Lightning reduces it where it lies, and NCCL takes no tensor from the CPU.
            number = torch.tensor(value, dtype=torch.float64, device=trainer.strategy.root_device)
            shown = name in ("train/loss", "validation/loss")
            self.log(name, number, prog_bar=shown, reduce_fx="max", sync_dist=True, batch_size=1)

    def _stop_if_done(self) -> None:
        is_early = self.stage.stopped or self.recipe.run.max_steps or not has_limit(self.trainer)
        if self.fitting.runner.is_done and is_early:
            self.trainer.should_stop = True


def _loss_of(metrics: Metrics) -> dict[str, float]:
    """For a model that takes no steps, and so has no loss of its own."""
    name = next((name for name in ("log_likelihood", "sse", "error") if name in metrics), None)
    return {"validation/loss": metrics[name].value * (-1 if name == "log_likelihood" else 1)} if name else {}
