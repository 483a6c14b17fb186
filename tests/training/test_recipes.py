"""A recipe runs without a Trainer, and gives the model that it gives under one."""

import math

import pytest
import pytorch_lightning as pl
import torch
from sklearn.datasets import load_iris
from sklearn.neighbors import NearestCentroid

import beliefnets
from beliefnets import BeliefnetsError, lightning
from beliefnets.lightning import DataModule, Fit
from beliefnets.plugins import Model, ModelSettings
from tests.lightning.small import digits, module, trainer

KEYS = {
    "GenerativePBNModule": {
        "steps": 9,
        "batch_size": 4,
        "early_stopping": {"patience": 1, "every": 2, "min_delta": 99},
    },
    "RBMModule": {"epochs": 3, "persistent": True},
    "DBNAutoencoderModule": {"pretrain": {"epochs": 2}, "top": {"epochs": 2}, "finetune": {"epochs": 2}},
}


@pytest.mark.parametrize("name", KEYS)
def test_a_plain_fit_gives_the_model_that_a_trainer_does(name, monkeypatch):
    data, under_trainer, plain = digits(seed=2), *(module(name, **KEYS[name]) for _ in range(2))
    arguments = {"val_check_interval": 1, "check_val_every_n_epoch": None}
    trainer(max_epochs=-1, **arguments).fit(under_trainer, data)
    monkeypatch.setattr(pl.Trainer, "__init__", None)
    model = Fit(plain.recipe_class(plain.settings), calibration_folds=0).train(data.splits, seed=2)
    torch.testing.assert_close(model.module.state_dict(), under_trainer.to_model().module.state_dict(), rtol=0, atol=0)


def test_a_fit_of_a_table_starts_one_trainer(monkeypatch):
    made, make = [], pl.Trainer.__init__
    monkeypatch.setattr(pl.Trainer, "__init__", lambda *given, **keys: made.append(make(*given, **keys)))
    assert beliefnets.PBNClassifier(random_state=0).fit(*load_iris(return_X_y=True)).model_.module.is_calibrated
    assert len(made) == 1


def test_a_subclasss_own_hooks_reach_its_folds():
    class Counting(lightning.AutoencoderPBNModule):
        def configure_stages(self):
            sizes.append((len(self.splits.train), id(self.model)))
            return super().configure_stages()

    sizes, data = [], DataModule.from_arrays(*load_iris(return_X_y=True), test_fraction=0)
    trainer(max_epochs=1).fit(Counting(hidden=2, calibration_folds=2), data)
    assert ([size for size, _ in sizes], sizes[0][1] != sizes[1][1]) == ([150, 75, 75], True)


def test_a_hook_that_belongs_to_a_recipe_is_not_passed_over():
    own = type("Own", (lightning.RBMModule,), {"finish_model": lambda self: None})
    with pytest.raises(BeliefnetsError, match="finish_model is never called"):
        trainer(max_epochs=1).fit(own(), digits())


class Centroids(Model):
    kind = "tests.centroids"

    def __init__(self, means):
        super().__init__(means=means)

    def class_scores(self, x):
        return -torch.cdist(x, x.new_tensor(self.arguments["means"])).square()


class CentroidRecipe(lightning.Recipe):
    settings_class = ModelSettings

    def build(self, splits, start):
        return Centroids([splits.train.x[splits.train.y == label].mean(0).tolist() for label in range(3)])


def test_a_model_that_only_scores_classes_is_calibrated_and_measured():
    data = lightning.DataModule.from_arrays(*load_iris(return_X_y=True))
    module = type("Own", (lightning.ModelModule,), {"recipe_class": CentroidRecipe})()
    trainer = pl.Trainer(barebones=True, max_epochs=-1)
    trainer.fit(module, data)
    trainer.test(module, data, verbose=False)
    train, test = data.splits.train, data.splits.test
    error = 1 - NearestCentroid().fit(train.x, train.y).score(test.x, test.y)
    assert module.results["test"]["test/error"].value == pytest.approx(error)
    assert 0 < module.results["test"]["test/log_loss"].value < math.log(3) / 2
