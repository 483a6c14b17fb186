"""One fit of a recipe, from the data to the model that a user gets."""

__all__ = ["Fit"]

import copy
import dataclasses
import enum
import os
import warnings
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from beliefnets.data.schema import Schema
from beliefnets.data.splits import UNLABELLED, Split, Splits
from beliefnets.errors import BeliefnetsError, BeliefnetsWarning, warn
from beliefnets.evaluation import Evaluator, in_blocks, offers
from beliefnets.inference.answering import input_dtype
from beliefnets.inference.sampling import TARGET_MEAN
from beliefnets.inference.trained import TrainedModel, assemble, load
from beliefnets.metrics import Metric
from beliefnets.models.base import Model
from beliefnets.models.blocks import rows_at_once
from beliefnets.models.calibration.calibrated import Reweighted
from beliefnets.models.calibration.coverage import PredictionSets
from beliefnets.models.wrapper import unwrapped
from beliefnets.settings import limits
from beliefnets.settings.descent import check_targets
from beliefnets.settings.job import USUAL_MODELS, check_folds
from beliefnets.settings.options import changed_keys, plain, with_options
from beliefnets.settings.rules import known
from beliefnets.storage.migrations.models import schema_of
from beliefnets.storage.model_file import describe, pack, rebuild, unpack
from beliefnets.training.batches import Batch
from beliefnets.training.recipe import Recipe
from beliefnets.training.runner import StageRunner
from beliefnets.training.self_training import Scorer, self_trained
from beliefnets.training.starting import check_columns, check_start
from beliefnets.training.tables import count_gaps, finish_table, fit_profile, screen, screened
from beliefnets.version import __version__

SOURCE = Path("The checkpoint")
_FOLDS, _FEWER_FOLDS, _FEW_SAMPLES = 5, 3, 5000


class _Status(enum.IntEnum):
    """How much of the work that follows a training step has been done since the last one."""

    STEPPED = 0
    REFRESHED = 1
    FINISHED = 2
    CALIBRATED = 3


class Fit:
    """Trains a recipe's model. ``train`` does it all, and a ``ModelModule`` calls its parts from a Trainer's hooks.

    Args:
        recipe: says how the model is made.
        calibration_folds: as for ``ModelModule``.
        start_from: as for ``ModelModule``.

    Examples:
        >>> from sklearn.datasets import load_iris
        >>> from beliefnets.lightning import DataModule, GenerativePBNModule
        >>> X, y = load_iris(return_X_y=True)
        >>> recipe = GenerativePBNModule(hidden=2, steps=3).recipe
        >>> Fit(recipe, calibration_folds=2).train(DataModule.from_arrays(X, y).splits, seed=0).predict(X[:2])
        array([0, 0])
    """

    def __init__(
        self,
        recipe: Recipe[Any],
        *,
        calibration_folds: int | None = None,
        start_from: str | os.PathLike[str] | TrainedModel | None = None,
    ) -> None:
        check_folds(calibration_folds)
        self.recipe, self.calibration_folds, self.start_from = recipe, plain(calibration_folds), start_from
        self.about: dict[str, Any] = {}  # what a model file holds besides the model
        self._status = _Status.STEPPED
        self.resume_from(None)

    def train(self, splits: Splits, *, seed: int = 0) -> TrainedModel:
        """The whole fit, on the CPU and with no Trainer. It gives the model that a Trainer without limits would."""
        self.recipe.run.seed = seed
        self._train_stages(splits)
        return self.to_model()

    def _train_stages(self, splits: Splits) -> None:
        self.start(splits)
        self.recipe.begin_stages(self.runner)
        self.runner.train()
        self.complete()

    def resume_from(self, progress: dict[str, Any] | None) -> None:
        self.runner = StageRunner(self.recipe.run, self.recipe.holder, self.recipe.as_input, progress)

    def start(self, given: Splits) -> None:
        """Take in the data and build the model. One that was trained before goes on from its weights."""
        recipe = self.recipe
        start = assemble(recipe.model, self.about) if self.about else self.start_from
        start = start if start is None or isinstance(start, TrainedModel) else load(start)
        check_targets(recipe.requested, "model.")
        self.resume_from(None)
        recipe.holder.profile = None
        self.use_data(given)
        splits, digests = recipe.splits, {given.train.digest()}
        if start is not None:
            check_start(start, given)
            digests |= {*start.origin.get("trained_on", [])}
        recipe.settings, recipe.notes, recipe.metrics = copy.deepcopy(recipe.requested), {}, {}
        recipe.is_fresh, recipe.unfinished, self._status = start is None, None, _Status.STEPPED
        recipe.continues = start is not None and start.origin.get("trained_on") == [given.train.digest()]
        sizes = [*(getattr(recipe.settings, "layers", None) or ()), getattr(recipe.settings, "hidden", None)]
        limits.check_weights([splits.train.x.shape[1], *(size for size in sizes if isinstance(size, int))])
        recipe.model = recipe.build(splits, None if start is None else unwrapped(start.module))
        recipe.notes, name = splits.notes | recipe.notes, recipe.settings.name
        if (gaps := count_gaps(given)) and not recipe.sums_out:
            warn(f"{name} cannot sum out missing values, so {gaps:,} were filled in for training.")
        recipe.origin = {"model": name, "seed": recipe.seed, "trained_on": sorted(digests), "by": __version__}
        self.about = TrainedModel(recipe.model, splits.classes, splits.shape, recipe.origin, given.schema).about()

    def use_data(self, given: Splits) -> None:
        """Unlabelled rows go where the recipe wants them. A table's wild cells are set aside, and its gaps filled."""
        recipe, test, others = self.recipe, given.test, given.unlabelled
        self._check_task(given)
        recipe.targets = given.train.y if given.schema.target == "number" else None
        if recipe.targets is not None:
            train, validation = Split(given.train.x), given.validation and Split(given.validation.x)
            given = dataclasses.replace(given, train=train, validation=validation)
        if others is not None:
            others = Split(screen(others.x, given.fences), torch.full((len(others),), UNLABELLED))
            given, note = self._with_unlabelled(dataclasses.replace(given, unlabelled=others))
            given = dataclasses.replace(given, notes=given.notes | {"unlabelled rows": note})
        recipe.splits = recipe.unfilled = everything = screened(given) if given.is_table else given
        if others is not None and given.folds is None:
            parts = everything.train, others
            train = Split(torch.cat([part.x for part in parts]), torch.cat([part.labels for part in parts]))
            everything = dataclasses.replace(everything, train=train, groups=None)
            recipe.splits = everything if recipe.unlabelled_use == "training" and not given.on_disk else recipe.splits
        if given.is_table:
            recipe.holder.profile = recipe.profile or fit_profile(everything, recipe.generator("profile"))
            whole = recipe.splits.for_training(copy.deepcopy(recipe.holder.profile).cpu().impute)
            whole = whole.for_training(lambda x: x.to(given.train.x.dtype))
            recipe.splits = dataclasses.replace(whole, test=test)

    def _check_task(self, splits: Splits) -> None:
        recipe, modality, name = self.recipe, splits.schema.modality, self.recipe.requested.name
        usual = f"Choose model={USUAL_MODELS.get(modality, 'pbn_tuned')}."
        if modality not in recipe.modalities:
            raise BeliefnetsError(f"model={name} cannot learn from data of the modality {modality}. {usual}")
        if splits.schema.target == "number" and modality not in recipe.regresses:
            raise BeliefnetsError(f"model={name} cannot predict a quantity from this data. {usual}")

    def _with_unlabelled(self, given: Splits) -> tuple[Splits, str]:
        """Also says what is done with them."""
        recipe, count = self.recipe, len(known(given.unlabelled))
        if recipe.unlabelled_use == "training" and given.on_disk is None:
            return given, f"{count:,}, learnt from beside the labelled ones"
        if recipe.unlabelled_use != "self_training" or given.on_disk is not None:
            warn(f"{recipe.requested.name} cannot learn from these unlabelled rows, so the {count:,} are left out.")
            return given, f"{count:,}, not learnt from"

        def quick_fit(splits: Splits) -> Scorer:
            fit = Fit(type(recipe)(recipe.requested), calibration_folds=0)
            fit.recipe.run, fit.recipe.is_fold = dataclasses.replace(recipe.run.for_fold(), checkpoints=None), True
            if recipe.adopt is not None:
                recipe.adopt(fit.recipe)
            fit._train_stages(dataclasses.replace(splits, validation=given.validation))
            model = fit.recipe.model
            return lambda x: in_blocks(model.class_scores, x.to(input_dtype(model)), torch.device("cpu"))

        return self_trained(given, quick_fit, recipe.generator("self_training"))

    def check_data(self, splits: Splits) -> None:
        """Raise unless the model can be measured on this data."""
        classes, shape = self.about["classes"], tuple(self.about["shape"])
        is_series = self.schema.modality == splits.schema.modality == "series"
        fits = splits.shape[0] == shape[0] if is_series else splits.train.x.shape[1] == torch.Size(shape).numel()
        if not fits or (classes and splits.classes not in ([], classes)):
            raise BeliefnetsError(
                f"The model has the classes {classes} and inputs of shape {shape}, but the data has {splits.classes} "
                f"and {splits.shape}. Give data of the kind that it was trained on."
            )
        check_columns(self.schema, splits.schema, "The model")

    @property
    def schema(self) -> Schema:
        return schema_of(self.recipe.model, self.about)

    @property
    def has_data(self) -> bool:
        """False for a checkpoint that was opened by itself."""
        return hasattr(self.recipe, "splits")

    def stepped(self) -> None:
        """The weights are about to move, which makes untrue all that was worked out from them."""
        if self._status >= _Status.FINISHED:
            self.recipe.model = unwrapped(self.recipe.model).train()
            self.recipe.reopen()
        self._status, self.recipe.unfinished = _Status.STEPPED, None

    def refresh(self) -> None:
        """Bring the model up to date with the present stage's weights."""
        if self._status == _Status.STEPPED and self.runner.stages:
            if self.runner.stage.refresh is not None:
                with self.runner.on_cpu(), warnings.catch_warnings(action="ignore", category=BeliefnetsWarning):
                    self.runner.stage.refresh()
            self._status = _Status.REFRESHED

    def complete(self) -> None:
        """After the last step: close the stages, finish the model and calibrate it."""
        recipe = self.recipe
        self._note_progress()
        if self._status == _Status.CALIBRATED or not self.runner.in_last_stage:
            return
        with self.runner.on_cpu():
            self.runner.close()
            recipe.answers = None
            recipe.finish()
            model, shift = recipe.calibrated(self._count_folds()), recipe.splits.prior_shift
            if recipe.answers is not None and recipe.targets is None:
                model = PredictionSets.of(model, *recipe.answers)
                if shift is not None:
                    recipe.answers = (recipe.answers[0] + shift).log_softmax(1), recipe.answers[1]
            recipe.origin |= {} if recipe.targets is None else {TARGET_MEAN: float(recipe.targets.mean())}
            recipe.model = (model if shift is None else Reweighted(model, shift.tolist())).eval()
            recipe.origin |= {"family_weights": weights} if (weights := model.family_weights()) else {}
            if not recipe.is_fold:
                shape, generator = recipe.density_shape(), recipe.generator("density")
                recipe.origin |= finish_table(recipe.model, recipe.unfilled, shape, generator)
        self._status, recipe.unfinished = _Status.CALIBRATED, None

    def usable_model(self, *, calibrated: bool = False) -> Model:
        """The model, with whatever it still needs before it can answer."""
        recipe = self.recipe
        if not self.about:
            raise BeliefnetsError("This module has no model yet. Fit it, or load it with load_from_checkpoint.")
        self.refresh()
        self._note_progress()
        if self._status == _Status.STEPPED and not recipe.is_whole_after_each_step:
            raise BeliefnetsError(
                "This checkpoint was written only to resume from, and its mixtures are not fitted. Finish the job with "
                "`beliefnets resume`."
            )
        if calibrated and self.runner.saved and not recipe.unfinished and self._status < _Status.CALIBRATED:
            # A checkpoint from the midst of the last stage, such as the best one, ends here as a fit would have.
            with torch.inference_mode(False), torch.enable_grad():
                recipe.begin_stages(self.runner)
                self.complete()
        if self._status < _Status.FINISHED:
            with self.runner.on_cpu():
                recipe.finish()
            recipe.model, self._status = recipe._with_profile(), _Status.FINISHED
        return recipe.model

    def to_model(self) -> TrainedModel:
        """A copy of the model as it stands, on the CPU."""
        model = self.usable_model()
        if self.recipe.unfinished:
            warn(f"This model was kept during its stage {self.recipe.unfinished}, and its later stages have not run.")
        origin = self.recipe.origin | ({"midway": True} if self._status < _Status.CALIBRATED else {})
        return assemble(*unpack(pack(model, self.about | {"origin": origin}), SOURCE))

    def answer(self, x: Tensor) -> Tensor:
        """For rows as the model takes them: a classifier's log-probabilities, a quantity, or else the codes."""
        model = self.usable_model()
        if offers(model.expected_target, x):
            return model.expected_target(self.schema.without_wild(x))
        if len(self.about["classes"]) > 1 and offers(unwrapped(model).class_scores, self.recipe.as_input(x[:1])):
            return model.class_scores(self.schema.without_wild(x)).log_softmax(1)
        return model.encode(x)

    def evaluator(self, model: Model, *, false_alarms: bool = False) -> Evaluator:
        table = None if self.recipe.profile is None else self.schema
        return Evaluator(model, len(self.about["classes"]), false_alarms=false_alarms, table=table)

    @torch.no_grad()
    def measure(self, evaluator: Evaluator, batch: Batch) -> None:
        # A Trainer's mixed precision is for training steps. A metric is that of the model as a user will run it.
        with torch.autocast(batch.x.device.type, enabled=False):
            for part in batch.split(rows_at_once(evaluator.model, batch.x.shape[1])):
                evaluator.add(part.x, part.y, part.weight)
                for name, (values, unit) in self.recipe.measure(evaluator.model, part).items():
                    evaluator.add_values(name, values, part.weight, unit)

    def state(self) -> dict[str, Any]:
        """All but the tensors and the stages' progress, in plain values."""
        if not self.about:
            return {}
        self._note_progress()
        recipe = self.recipe
        return {
            "model": describe(recipe.model),
            "profile": describe(recipe.profile),
            "about": self.about,
            "status": self._status,
            "can_answer": self._status > _Status.STEPPED or recipe.is_whole_after_each_step,
            "notes": recipe.notes,
            "metrics": recipe.metrics,
            "unfinished": recipe.unfinished,
            "option": type(recipe.requested).name,
            "settings": dataclasses.asdict(recipe.settings),
            "requested": dataclasses.asdict(recipe.requested),
        }

    def load_state(self, saved: dict[str, Any], device: torch.device) -> None:
        """Gives the model its saved structure, ready for its tensors."""
        recipe = self.recipe
        if saved["option"] != type(recipe.requested).name:
            raise BeliefnetsError(f"The checkpoint holds the model {saved['option']}. Load it with that one's module.")
        if not self.about or describe(recipe.model) != saved["model"]:
            recipe.model, self.runner.stages = rebuild(saved["model"], SOURCE).to(device), []
        if describe(recipe.profile) != saved["profile"]:
            recipe.holder.profile = saved["profile"] and rebuild(saved["profile"], SOURCE).to(device)
        recipe.requested, recipe.settings = (
            with_options(recipe.requested, saved[key], "model.") for key in ("requested", "settings")
        )
        self.about, self._status = saved["about"], _Status(saved["status"])
        recipe.origin, recipe.notes, recipe.unfinished = self.about["origin"], saved["notes"], saved["unfinished"]
        recipe.run.seed = recipe.origin["seed"]
        recipe.metrics = {name: Metric(*metric) for name, metric in saved["metrics"].items()}

    def _note_progress(self) -> None:
        recipe = self.recipe
        recipe.origin["chosen"] = changed_keys(recipe.requested, recipe.settings, "model") | recipe.notes
        if not self.runner.in_last_stage:
            recipe.unfinished = self.runner.stage.title

    def _count_folds(self) -> int:
        """Each fold may cost a whole training. That is worth it on a user's data, but not in a benchmark's sweep."""
        if self.calibration_folds is not None or getattr(self.recipe.run.trainer, "fast_dev_run", False):
            return self.calibration_folds or 0
        if self.recipe.calibrates_cheaply or self.recipe.reconstructs:
            return _FOLDS if len(self.recipe.splits.train) <= _FEW_SAMPLES else _FEWER_FOLDS
        return 0 if self.recipe.run.on_benchmark else _FEWER_FOLDS
