"""What people do with any LightningModule: pickle it, test its best checkpoint, override its hooks."""

import pickle

import numpy as np
import pytest
import pytorch_lightning as pl
import torch
from pytorch_lightning.callbacks import ModelCheckpoint
from torch.utils.data import DataLoader, TensorDataset

from beliefnets import BeliefnetsError, BeliefnetsWarning, lightning
from tests.lightning.small import assert_same_model, digits, module, trainer

pytestmark = pytest.mark.filterwarnings("ignore:::pytorch_lightning")
PBN = "GenerativePBNModule"


class StopAt(pl.Callback):
    def __init__(self, step):
        self.step, self.ends = step, 0

    def on_train_batch_end(self, trainer, *_):
        trainer.should_stop |= trainer.global_step >= self.step

    def on_stage_end(self, *_):
        self.ends += 1


def test_a_combination_is_validated_before_its_last_member_has_begun():
    members = {name: {"name": "pbn_generative", "hidden": 3, "steps": 2} for name in "ab"}
    combined = lightning.CombinedPBNModule(members=members, calibration_folds=0)
    (own := trainer(max_epochs=-1)).fit(combined, digits())
    assert own.callback_metrics["validation/error"] < 0.4


def test_a_fitted_module_is_pickled_called_and_asked_to_predict():
    (own := trainer(max_epochs=1)).fit(fitted := module(PBN), data := digits())
    copied = pickle.loads(pickle.dumps(fitted))
    assert_same_model(copied.to_model(), fitted.to_model())
    predicted = torch.cat(own.predict(fitted, data))
    torch.testing.assert_close(copied(data.splits.test.x), predicted)
    np.testing.assert_array_equal(
        predicted.argmax(1), fitted.to_model().decision_function(data.splits.test.x).argmax(1)
    )


def test_batch_hooks_reach_the_scaling_and_the_mixtures_or_are_refused():
    x, y = digits().splits.train.x, digits().splits.train.y

    class Bytes(pl.LightningDataModule):
        def train_dataloader(self):
            return DataLoader(TensorDataset(x * 256, y), batch_size=15)

        def on_after_batch_transfer(self, batch, index):
            return batch[0] / 256, batch[1]

    trainer(max_epochs=1).fit(hooked := module(PBN, seed=0), datamodule=Bytes())
    trainer(max_epochs=1).fit(plain := module(PBN, seed=0), DataLoader(TensorDataset(x, y), batch_size=15))
    assert_same_model(hooked.to_model(), plain.to_model())
    ours = type("Ours", (lightning.DataModule,), {"on_after_batch_transfer": Bytes.on_after_batch_transfer})
    with pytest.raises(BeliefnetsError, match="cannot honour on_after_batch_transfer"):
        trainer(max_epochs=1).fit(module(PBN), ours("mnist389r", train_per_class=9, test_per_class=2))


@pytest.mark.parametrize("name", [PBN, "DBNModule"])
def test_an_earlier_checkpoint_is_calibrated_when_it_is_tested(name):
    saver, data = ModelCheckpoint(save_top_k=-1, filename="{epoch}", dirpath="kept"), digits()
    (own := trainer(max_epochs=8, callbacks=[saver])).fit(fitted := module(name, calibration_folds=2), data)
    loaded = type(fitted).load_from_checkpoint("kept/epoch=6.ckpt")
    with pytest.warns(BeliefnetsWarning, match="kept before its fit ended"):
        loaded.to_model().predict_proba(data.splits.test.x)
    (tested,) = own.test(fitted, data, ckpt_path="kept/epoch=6.ckpt", verbose=False)
    assert trainer().test(loaded, data, verbose=False)[0]["test/log_loss"] == pytest.approx(tested["test/log_loss"])
    assert_same_model(loaded.to_model(), fitted.to_model())


def test_keys_given_to_load_from_checkpoint_hold_for_the_next_fit():
    trainer(max_epochs=1, callbacks=[saver := ModelCheckpoint()]).fit(module(PBN), digits())
    loaded = lightning.GenerativePBNModule.load_from_checkpoint(
        saver.best_model_path, optimizer={"learning_rate": 1e-6}
    )
    (own := trainer(max_epochs=1)).fit(loaded, digits())
    assert own.optimizers[0].defaults["lr"] == 1e-6


def test_a_stop_reaches_the_folds_and_ends_the_stage_once():
    callbacks = [stop := StopAt(1), ModelCheckpoint()]
    trainer(max_epochs=-1, min_epochs=3, callbacks=callbacks).fit(fitted := module(PBN, calibration_folds=2), digits())
    assert stop.ends == 1
    assert fitted.recipe.run.lengths["generative"]["steps"] == fitted.stage.step < fitted.settings.steps


def test_max_steps_cuts_a_share_of_the_trainers_epochs():
    (fitted := module(PBN)).recipe.run.max_steps = 2
    (own := trainer(max_epochs=4)).fit(fitted, digits())
    assert own.global_step == 2


def test_a_foreign_optimiser_and_several_loaders_are_refused():
    own = type("Own", (lightning.RBMModule,), {"configure_optimizers": lambda self: None})
    with pytest.raises(BeliefnetsError, match="configure_optimizers cannot be overridden"):
        trainer(max_epochs=1).fit(own(hidden=3), digits())
    trainer(max_epochs=1).fit(fitted := module(PBN), data := digits())
    with pytest.raises(BeliefnetsError, match="one loader at a time"):
        trainer().test(fitted, [data.test_dataloader(), data.test_dataloader()], verbose=False)
