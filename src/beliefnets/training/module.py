"""The base of every LightningModule that trains a model: from settings and data to a model and its metrics."""

__all__ = ["ModelModule"]

import copy
import dataclasses
import enum
import json
import os
import warnings
from pathlib import Path
from typing import Any, ClassVar, Generic, Self, TypeVar, cast

import torch
from pytorch_lightning.strategies import DDPStrategy
from torch import Tensor, nn

from beliefnets.data.splits import Splits
from beliefnets.errors import BeliefnetsError, BeliefnetsWarning, warn
from beliefnets.models.base import Model
from beliefnets.models.calibrated import Reweighted
from beliefnets.models.wrapper import unwrapped
from beliefnets.preprocessing.pipeline import Pipeline
from beliefnets.settings import limits
from beliefnets.settings.descent import check_targets
from beliefnets.settings.job import ModelSettings, check_folds
from beliefnets.settings.options import changed_keys, plain, with_options
from beliefnets.storage.formats import Format
from beliefnets.storage.model_file import describe, pack, rebuild, unpack
from beliefnets.storage.trained import TrainedModel, assemble, load
from beliefnets.tabular.mixture import Shape
from beliefnets.tabular.profile import Profile
from beliefnets.tabular.table import Table
from beliefnets.training.calibration import calibrate
from beliefnets.training.datamodule import DataModule
from beliefnets.training.evaluation import Metric
from beliefnets.training.measured import MeasuredModule
from beliefnets.training.pictures import Grid
from beliefnets.training.starting import check_start
from beliefnets.training.tables import count_gaps, finish_table, fit_profile
from beliefnets.training.trainer import fit_fold, leave_mps
from beliefnets.version import __version__

S = TypeVar("S", bound=ModelSettings)

_FORMAT, _SOURCE = Format("module", 2), Path("The checkpoint")
_OWN = "model", "profile"
_PLACEHOLDER = "ddp_placeholder"
_FOLDS, _FEWER_FOLDS, _FEW_SAMPLES = 5, 3, 5000


class _Status(enum.IntEnum):
    """How much of the work that follows a training step has been done since the last one."""

    STEPPED = 0
    REFRESHED = 1
    FINISHED = 2
    CALIBRATED = 3


class ModelModule(MeasuredModule, Generic[S]):
    """Trains one kind of model. Its sizes and classes come from the data, when a fit begins.

    A subclass sets ``settings_class`` and defines ``build_model``. If the model takes training steps, it also defines
    ``configure_stages``. A subclass with arguments of its own calls ``self.save_hyperparameters()``, as any
    LightningModule does. Keys that you give to ``load_from_checkpoint`` hold for the next fit.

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
        stage_name: the stage that is being trained.

    Examples:
        >>> from beliefnets.lightning import RBMModule
        >>> module = RBMModule(hidden=8, annealing={"steps": 0}, seed=3)
        >>> isinstance(module, ModelModule), module.settings.annealing.steps
        (True, 0)
    """

    settings_class: ClassVar[type[ModelSettings]]
    calibrates_cheaply: ClassVar[bool] = False
    """Whether ``refit`` costs little beside training, on data of the benchmarks' sizes."""
    scores_hold_priors: ClassVar[bool] = True
    """Whether a class's score includes the logarithm of its share of the training set, as a log-probability does."""
    answers_midway: ClassVar[bool] = True
    """Whether the model is whole after any step, without its stage's ``refresh``."""

    def __init__(
        self,
        *,
        seed: int | None = None,
        calibration_folds: int | None = None,
        start_from: str | os.PathLike[str] | TrainedModel | None = None,
        pixels: bool | None = None,
        **keys: Any,
    ) -> None:
        super().__init__(plain(seed), pixels)
        check_folds(calibration_folds)
        self.requested: S = with_options(self.settings_class(), keys, "model.")  # type: ignore[assignment]
        self.settings, self._keys = self.requested, keys
        self.calibration_folds, self.start_from = plain(calibration_folds), start_from
        self.notes: dict[str, Any] = {}
        """What was decided from the data, beyond the settings that ``build_model`` fills in."""
        self.is_fresh, self._status = True, _Status.STEPPED
        self.continues = False
        """Whether the model that this fit starts from was trained on the same samples, and on no others."""
        self._unfinished: str | None = None
        self.save_hyperparameters(
            plain(keys | {"seed": seed, "calibration_folds": calibration_folds, "pixels": pixels})
        )

    def build_model(self, splits: Splits, start: Model | None) -> Model:
        """The model before its first stage, preprocessing included. ``start`` is a saved one to take weights from."""
        raise NotImplementedError

    def finish_model(self) -> None:
        """Work that needs no data and is too slow for every checkpoint. It runs before the model is handed out."""

    def reopen_model(self) -> None:
        """Undo whatever ``finish_model`` did that one more step would make untrue."""

    def refit(self, rows: Tensor) -> Model:
        """The model as it would be from the training rows of a mask alone, for cross-validation."""
        return self.fit_fold(rows, "fold", self.settings).model

    def folds_are_blind(self) -> bool:
        """Whether ``refit`` knows nothing of the rows left out. Only then can they calibrate the test of novelty."""
        return True

    @property
    def sums_out(self) -> bool:
        """Whether the finished model sums out a table's missing values, and does not fill them."""
        return False

    def density_shape(self) -> Shape:
        """What the user has asked of a table's density."""
        return Shape()

    def complete_model(self, folds: int) -> Model:
        """The trained model with all that it gets from held-out samples."""

        def refit(rows: Tensor) -> Model:
            if self.profile is None:
                return self.refit(rows)
            return Table(self.refit(rows), fit_profile(self.unfilled, self.generator("profile"), rows))

        return calibrate(
            self._with_profile().eval(),
            self.unfilled,
            folds,
            refit,
            self.strategy,
            self.generator("folds"),
            blind=self.folds_are_blind(),
            holds_priors=self.scores_hold_priors,
        )

    def pictures(self) -> dict[str, Grid]:
        """What a job draws, by name, if the data are images."""
        return {}

    def to_model(self) -> TrainedModel:
        """A copy of the model as it stands, on the CPU. It is what ``beliefnets.load`` gives."""
        self.make_usable()
        if self._unfinished:
            warn(f"This model was kept during its stage {self._unfinished}, and its later stages have not run.")
        origin = self.about["origin"] | ({"midway": True} if self._status < _Status.CALIBRATED else {})
        return assemble(*unpack(pack(self.model, self.about | {"origin": origin}), _SOURCE))

    def setup(self, stage: str) -> None:
        leave_mps(self.trainer)
        if stage != "fit":
            return
        if type(self).configure_optimizers is not ModelModule.configure_optimizers:
            raise BeliefnetsError(
                "Each stage has an optimiser of its own, so configure_optimizers cannot be overridden. Give "
                'optimizer={"_target_": CLASS} instead, or override configure_stages.'
            )
        start = assemble(self.model, self.about) if hasattr(self, "model") else self.start_from
        start = start if start is None or isinstance(start, TrainedModel) else load(start)
        check_targets(self.requested, "model.")
        self.load_progress(None)
        self.profile = None
        given = self.read_data()
        splits, digests = self.splits, {given.train.digest()}
        if start is not None:
            check_start(start, given)
            digests |= {*start.origin.get("trained_on", [])}
        self.settings, self.notes, self.metrics = copy.deepcopy(self.requested), {}, {}
        self.is_fresh, self._status, self._unfinished = start is None, _Status.STEPPED, None
        self.continues = start is not None and start.origin.get("trained_on") == [given.train.digest()]
        sizes = [*(getattr(self.settings, "layers", None) or ()), getattr(self.settings, "hidden", None)]
        limits.check_weights([splits.train.x.shape[1], *(size for size in sizes if isinstance(size, int))])
        self.model = self.build_model(splits, None if start is None else unwrapped(start.module))
        self.notes = splits.notes | self.notes
        if (gaps := count_gaps(given)) and not self.sums_out:
            warn(f"{self.settings.name} cannot sum out missing values, so {gaps:,} were filled in for training.")
        origin = {"model": self.settings.name, "seed": self.seed, "trained_on": sorted(digests), "by": __version__}
        self.about = TrainedModel(self.model, splits.classes, splits.shape, origin, splits.schema).about()
        if isinstance(self.strategy, DDPStrategy) and not any(weight.requires_grad for weight in self.parameters()):
            # torch's wrapper refuses a module with nothing to differentiate. This lasts only until it is wrapped.
            self.register_parameter(_PLACEHOLDER, nn.Parameter(torch.zeros(1)))

    def prepare(self, x: Tensor) -> Tensor:
        return model.prepare(x) if isinstance(model := unwrapped(self.model), Pipeline) else x.float()

    def on_fit_start(self) -> None:
        if hasattr(self, _PLACEHOLDER):
            delattr(self, _PLACEHOLDER)
        super().on_fit_start()
        if (key := self.settings.needs_validation()) and not self._has_validation():
            raise BeliefnetsError(f"model.{key} needs a validation set. Give the data one, and let the Trainer use it.")
        if self.stage.done and self.in_last_stage:
            # A checkpoint has left nothing to train, so Lightning will call none of the training hooks.
            self._end_training()

    def on_train_batch_start(self, batch: Any, batch_idx: int) -> int | None:
        if self._status >= _Status.FINISHED:
            self.model = unwrapped(self.model).train()
            self.reopen_model()
        self._status, self._unfinished = _Status.STEPPED, None
        return super().on_train_batch_start(batch, batch_idx)

    def on_train_epoch_end(self) -> None:
        stage = self.stage
        super().on_train_epoch_end()
        if self.stage is not stage:
            self._status = _Status.STEPPED

    def on_train_end(self) -> None:
        self._end_training()
        if self._unfinished:
            warn(
                f"The Trainer stopped during the stage {self._unfinished}, so the later stages have not run. "
                "Raise max_time, or whatever else stopped it."
            )

    def refresh(self) -> None:
        if self._status == _Status.STEPPED and self.stage_name:
            if self.stage.refresh is not None:
                with self.on_cpu(), warnings.catch_warnings(action="ignore", category=BeliefnetsWarning):
                    self.stage.refresh()
            self._status = _Status.REFRESHED

    def make_usable(self, *, calibrated: bool = False) -> None:
        if not hasattr(self, "model"):
            raise BeliefnetsError("This module has no model yet. Fit it, or load it with load_from_checkpoint.")
        self.refresh()
        self._note_progress()
        if self._status == _Status.STEPPED and not self.answers_midway:
            raise BeliefnetsError(
                "This checkpoint was written only to resume from, and its mixtures are not fitted. Finish the job with "
                "`beliefnets resume`."
            )
        if calibrated and self._saved and not self._unfinished and self._status < _Status.CALIBRATED:
            # A checkpoint from the midst of the last stage, such as the best one, ends here as a fit would have.
            with torch.inference_mode(False), torch.enable_grad():
                self.begin()
                self._end_training()
        if self._status < _Status.FINISHED:
            with self.on_cpu():
                self.finish_model()
            self.model, self._status = self._with_profile(), _Status.FINISHED

    def fit_fold(self, rows: Tensor, purpose: str, settings: S, **attributes: Any) -> Self:
        """A module like this one, trained in this process alone on the training rows of a mask."""
        fold, splits = copy.copy(self), self.splits.fold(rows)
        fold._modules = {name: copy.deepcopy(part) for name, part in self._modules.items() if name not in _OWN}
        fold.is_fold, fold.profile = True, None
        fold.requested, fold.start_from, fold.calibration_folds, fold._own_seed = settings, None, 0, self.seed
        vars(fold).update(attributes)
        data = DataModule.from_splits(splits, batch_size=self.batch_size)
        fit_fold(fold, data, self.trainer, f"{purpose}_{splits.train.digest()}")
        return fold

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        if self.stage_name and self.trainer.state.fn == "fit" and not self.saves_as_it_stands:
            trainer = self.trainer
            short = (
                trainer.current_epoch + 1 < (trainer.min_epochs or 0),
                trainer.global_step < (trainer.min_steps or 0),
            )
            if not any(short) and (trainer.should_stop or (self.stage.done and self.in_last_stage)):
                self._end_training()
            self.refresh()
            checkpoint["state_dict"] = self.state_dict()
        checkpoint["beliefnets"] = self.progress()

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        if "beliefnets" not in checkpoint:
            raise BeliefnetsError("This checkpoint is not of a beliefnets module. Give one that such a module saved.")
        self.load_progress(checkpoint["beliefnets"])
        if hasattr(self, _PLACEHOLDER):
            checkpoint["state_dict"][_PLACEHOLDER] = torch.zeros(1)

    def get_extra_state(self) -> Tensor:
        """The model's structure and settings, as JSON in a tensor, so that ``load_state_dict`` can build it."""
        state: dict[str, Any] = {}
        if hasattr(self, "model"):
            self._note_progress()
            state = {"model": describe(self.model), "about": self.about, "status": self._status, "notes": self.notes}
            state |= {"metrics": self.metrics, "unfinished": self._unfinished, "option": self.settings_class.name}
            state |= {"profile": describe(self.profile)}
            state |= {"settings": dataclasses.asdict(self.settings), "requested": dataclasses.asdict(self.requested)}
        return torch.frombuffer(bytearray(json.dumps(_FORMAT.stamp(state)).encode()), dtype=torch.uint8)

    def set_extra_state(self, state: Tensor) -> None:
        if not (saved := _FORMAT.open(json.loads(bytes(state.tolist())), _SOURCE)):
            return
        if saved["option"] != self.settings_class.name:
            raise BeliefnetsError(f"The checkpoint holds the model {saved['option']}. Load it with that one's module.")
        asked, self.settings = (with_options(self.requested, saved[key], "model.") for key in ("requested", "settings"))
        if not (self._trainer and self.trainer.state.fn == "fit"):
            # Keys that were given to load_from_checkpoint hold for the next fit.
            asked = with_options(asked, self._keys, "model.")
        elif asked != self.requested:
            changed = ", ".join(changed_keys(asked, self.requested, "model"))
            warn(f"The fit goes on with the checkpoint's {changed}, and not the module's. start_from changes those.")
        if not hasattr(self, "model") or describe(self.model) != saved["model"]:
            self.model, self._stages = rebuild(saved["model"], _SOURCE).to(self.device), []
        if describe(self.profile) != saved["profile"]:
            self.profile = saved["profile"] and cast(Profile, rebuild(saved["profile"], _SOURCE)).to(self.device)
        self.requested, self.about, self.notes = asked, saved["about"], saved["notes"]
        self.seed = self.about["origin"]["seed"]
        self.metrics = {name: Metric(*metric) for name, metric in saved["metrics"].items()}
        self._status, self._unfinished = _Status(saved["status"]), saved["unfinished"]

    def _with_profile(self) -> Model:
        model = unwrapped(self.model)
        return model if self.profile is None else Table(model, self.profile)

    def _has_validation(self) -> bool:
        return self.trainer.enable_validation and not (self.datamodule and self.splits.validation is None)

    def _note_progress(self) -> None:
        self.about["origin"]["chosen"] = changed_keys(self.requested, self.settings, "model") | self.notes
        if self.stage_name and not self.in_last_stage:
            self._unfinished = self.stage_name

    def _end_training(self) -> None:
        self._note_progress()
        if self._status == _Status.CALIBRATED or not self.in_last_stage:
            return
        with self.on_cpu():
            self.close_stages()
            self.finish_model()
            model, shift = self.complete_model(self._count_folds()), self.splits.prior_shift
            self.model = (model if shift is None else Reweighted(model, shift.tolist())).eval()
            found = finish_table(self.model, self.unfilled, self.density_shape(), self.generator("density"))
            self.about["origin"] |= found
        self._status, self._unfinished = _Status.CALIBRATED, None

    def _count_folds(self) -> int:
        """Each fold may cost a whole training. That is worth it on a user's data, but not in a benchmark's sweep."""
        if self.calibration_folds is not None or self.trainer.fast_dev_run:  # type: ignore[attr-defined]
            return self.calibration_folds or 0
        if self.calibrates_cheaply:
            return _FOLDS if len(self.splits.train) <= _FEW_SAMPLES else _FEWER_FOLDS
        return 0 if self.on_benchmark else _FEWER_FOLDS
