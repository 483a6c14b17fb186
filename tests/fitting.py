"""A fit as a job runs it, but from settings and splits that a test has made."""

import dataclasses
import pkgutil
from types import SimpleNamespace

from beliefnets.data.splits import Splits
from beliefnets.lightning import DataModule, ModelModule
from beliefnets.models.base import Model
from beliefnets.settings.job import ModelSettings
from beliefnets.training.checkpoints import LastCheckpoint
from beliefnets.training.stage_files import StageCache
from beliefnets.training.trainer import make_trainer, quietly


def run(module, data, folder=None, strategy=None, callbacks=(), **arguments):
    last = folder and LastCheckpoint(folder / "checkpoints")
    module.only_own_callbacks = not callbacks
    with quietly():
        trainer = make_trainer(data, strategy, [*callbacks, *([last, StageCache(folder)] if last else [])], **arguments)
        trainer.fit(module, data, ckpt_path=last and last.saved(trainer))
    return trainer


def train(settings, splits, start=None, folds=None, *, seed=0, **options):
    module = pkgutil.resolve_name(settings._target_)(
        start_from=start, calibration_folds=folds, **dataclasses.asdict(settings)
    )
    data = DataModule.from_splits(splits, seed=seed)
    data.is_benchmark = True
    trainer = run(module, data, **options)
    with quietly():
        if splits.validation is not None:
            trainer.validate(module, data, verbose=False)
        if splits.test is not None:
            trainer.test(module, data, verbose=False)
    metrics = module.results.get("test", {}) | module.results.get("validation", {}) | module.training_metrics()
    facts = {"settings": module.settings, "confusion": module.confusion, "curves": module.recipe.run.history.curves()}
    return SimpleNamespace(model=module.to_model(), metrics=metrics, **facts)


class Blank(Model):
    kind = "tests.blank"


class OneStage(ModelModule):
    """Runs a stage that holds weights of its own, for a model that has none."""

    settings_class = ModelSettings

    def __init__(self, stage):
        super().__init__(calibration_folds=0)
        self.given = [stage]

    def build_model(self, splits, start):
        return Blank()

    def configure_stages(self):
        return self.given


def run_stage(stage, train, validation=None, **options):
    """Returns the curves."""
    run(module := OneStage(stage), DataModule.from_splits(Splits(train, validation, None, [], (1,))), **options)
    return module.recipe.run.history.curves()
