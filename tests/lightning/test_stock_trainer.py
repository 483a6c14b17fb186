"""The public modules under a Trainer that beliefnets did not make."""

import copy
import inspect
import pickle
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import pytorch_lightning as pl
import torch
from pytorch_lightning.callbacks import EarlyStopping, LearningRateMonitor, ModelCheckpoint, StochasticWeightAveraging
from pytorch_lightning.loggers import CSVLogger

import beliefnets
from beliefnets import BeliefnetsError, BeliefnetsWarning, lightning
from beliefnets.lightning import DataModule, SeriesPBNModule
from beliefnets.settings.job import ModelSettings
from tests.lightning.small import KEYS, assert_same_model, digits, module, trainer
from tests.tiny import WAVES

pytestmark = pytest.mark.filterwarnings("ignore:::pytorch_lightning")


class Watch(pl.Callback):
    def __init__(self):
        self.epochs, self.events, self.batches = [], [], 0

    def on_train_epoch_start(self, trainer, module):
        self.epochs.append((module.stage_name, trainer.num_training_batches))

    def on_train_batch_end(self, *_):
        self.batches += 1

    def on_stage_start(self, trainer, module, stage):
        self.events.append(f"+{stage.name}")

    def on_stage_end(self, trainer, module, stage):
        self.events.append(f"-{stage.name}")


@pytest.mark.parametrize("name", KEYS)
def test_a_fit_with_the_stock_callbacks_gives_what_the_command_gives(name, train):
    """The command skips what only callbacks can see, and must end at the same weights and metrics all the same."""
    keys = {"DBNModule": {"pretrain.epochs": 2, "top.epochs": 2, "up_down.epochs": 2}}.get(name)
    keys = keys or {"steps" if "PBN" in name else "epochs": 4}
    fitted, data, saver = module(name, calibration_folds=2, **keys), digits(seed=3), ModelCheckpoint()
    callbacks = [saver, LearningRateMonitor("epoch"), EarlyStopping("validation/loss", patience=9)]
    (own := trainer(max_epochs=-1, callbacks=callbacks, logger=CSVLogger("logs"))).fit(fitted, data)
    (tested,) = own.test(fitted, data, verbose=False)

    flat = pd.json_normalize(dict(fitted.hparams)).iloc[0].drop(["seed", "pixels", "calibration_folds"])
    sizes = "data.train_per_class=20", "data.test_per_class=7", "data.validation=0.25", "seed=3", "calibration_folds=2"
    job = train(f"model={fitted.settings.name}", *sizes, *(f"model.{key}={value}" for key, value in flat.items()))
    metrics = job.result()["metrics"]
    assert tested == pytest.approx({key: metrics[key] for key in metrics if not key.startswith("validation/")})
    for checkpoint in (saver.best_model_path, job.folder / "checkpoints" / "last.ckpt"):
        assert_same_model(type(fitted).load_from_checkpoint(checkpoint).to_model(), beliefnets.load(job.folder))

    logged = pd.read_csv("logs/lightning_logs/version_0/metrics.csv")
    assert logged["validation/loss"].count() == logged["train/loss"].count() == own.current_epoch
    assert logged["validation/sse" if fitted.recipe.reconstructs else "validation/error"].count() == own.current_epoch
    assert logged.filter(like="lr-").count().sum() == own.current_epoch


def test_the_stages_share_the_trainers_epochs_and_callbacks_are_told():
    (own := trainer(max_epochs=9, callbacks=[watch := Watch()])).fit(module("DBNModule"), digits())
    # Their own lengths are 100, 200 and 150 epochs, and their batches hold 20, 20 and 50 of the 45 samples.
    assert watch.epochs == [("layer1", 3)] * 2 + [("top", 3)] * 4 + [("up_down", 1)] * 3
    assert watch.events == ["+layer1", "-layer1", "+top", "-top", "+up_down", "-up_down"]
    assert own.global_step == watch.batches == 21


def test_the_stages_share_the_trainers_steps():
    fitted = module("GenerativePBNModule", init="autoencoder", steps=100, autoencoder={"steps": 300, "batch_size": 8})
    (own := trainer(max_steps=12)).fit(fitted, digits())
    last = {
        name.partition("/")[0]: points[-1][0]
        for name, points in fitted.recipe.run.history.curves().items()
        if "train" in name
    }
    assert (last, own.global_step) == ({"autoencoder": 9, "generative": 3}, 12)


def test_too_few_epochs_for_the_stages_get_a_warning():
    with pytest.warns(BeliefnetsWarning, match="max_epochs of 2 leaves nothing for the stage layer1"):
        trainer(max_epochs=2).fit(module("DBNModule"), digits())


def test_early_stopping_and_the_best_checkpoint_judge_only_the_last_stage():
    # No epoch can gain so much, and the top RBM's loss is far below that of up-down.
    stopper, saver = EarlyStopping("validation/loss", 1e9, patience=2), ModelCheckpoint(monitor="validation/loss")
    trainer(max_epochs=18, callbacks=[stopper, saver, watch := Watch()]).fit(module("DBNModule"), digits())
    assert [name for name, _ in watch.epochs] == ["layer1"] * 4 + ["top"] * 8 + ["up_down"] * 3
    assert torch.load(saver.best_model_path)["epoch"] >= 12
    assert len(list(Path(saver.dirpath).iterdir())) == 1
    assert (
        len(lightning.DBNModule.load_from_checkpoint(saver.best_model_path).to_model().predict(torch.rand(2, 196))) == 2
    )


def test_a_stop_before_the_last_stage_is_not_passed_off_as_a_model():
    class Stop(pl.Callback):
        def on_train_epoch_end(self, trainer, _):
            trainer.should_stop = True

    with pytest.warns(BeliefnetsWarning, match="stopped during the stage layer1"):
        trainer(max_epochs=18, callbacks=[Stop()]).fit(fitted := module("DBNModule"), digits())
    with pytest.warns(BeliefnetsWarning, match="later stages have not run"):
        model = fitted.to_model()
    with pytest.raises(BeliefnetsError, match="before all its layers"):
        model.predict(torch.rand(2, 196))


@pytest.mark.parametrize("name", [*KEYS, "joint"])
def test_a_fit_resumes_exactly_from_every_epoch(name):
    def make():
        keys = {"steps": 4, "batch_size": 8, "joint": {"steps": 4, "batch_size": 8}}
        return module("GenerativePBNModule", **keys) if name == "joint" else module(name)

    trainer(max_epochs=4, callbacks=[ModelCheckpoint("all", "{epoch}", save_top_k=-1)]).fit(whole := make(), digits())
    for epoch in range(4):
        trainer(max_epochs=4).fit(resumed := make(), digits(), ckpt_path=f"all/epoch={epoch}.ckpt")
        assert_same_model(resumed.to_model(), whole.to_model())
        assert resumed.recipe.run.history.curves() == whole.recipe.run.history.curves()


@pytest.mark.parametrize("name", ["AutoencoderPBNModule", "RBMModule"])
def test_a_finished_fit_goes_on_under_a_higher_limit(name):
    keys = {"calibration_folds": 2} | ({"final_ratio": 1} if name == "RBMModule" else {})
    trainer(max_epochs=2, callbacks=[saver := ModelCheckpoint()]).fit(module(name, **keys), digits())
    trainer(max_epochs=4).fit(longer := module(name, **keys), digits(), ckpt_path=saver.best_model_path)
    trainer(max_epochs=4).fit(whole := module(name, **keys), digits())
    assert_same_model(longer.to_model(), whole.to_model())


@pytest.mark.parametrize("arguments", [{"every_n_train_steps": 1}, {"save_on_train_epoch_end": False}])
def test_a_checkpoint_from_within_an_epoch_resumes_to_the_last_stage(arguments):
    saver = ModelCheckpoint("all", "{step}", save_top_k=-1, **arguments)
    trainer(max_epochs=5, callbacks=[saver]).fit(module("DBNModule"), digits())
    for path in Path("all").iterdir():
        trainer(max_epochs=5).fit(resumed := module("DBNModule"), digits(), ckpt_path=path)
        assert (resumed.stage_name, len(resumed.to_model().predict(torch.rand(2, 196)))) == ("up_down", 2)
        assert resumed.stage.step


@pytest.mark.parametrize("name", ["GenerativePBNModule", "RBMModule"])
def test_a_checkpoint_from_midway_is_a_whole_model_with_the_metrics_that_were_logged(name):
    saver, data = ModelCheckpoint("all", "{epoch}", save_top_k=-1), digits()
    trainer(max_epochs=3, callbacks=[saver], logger=CSVLogger("logs")).fit(module(name), data)
    logged = pd.read_csv("logs/lightning_logs/version_0/metrics.csv").filter(like="validation/").dropna(how="all")
    loaded = getattr(lightning, name).load_from_checkpoint("all/epoch=1.ckpt")
    (measured,) = trainer().validate(loaded, data, verbose=False)
    early = logged.iloc[1].dropna().to_dict()
    assert {key: measured[key] for key in early} == pytest.approx(early)
    assert np.isfinite(loaded.to_model().score_samples(data.splits.test.x)).all()
    assert trainer().test(module(name), data, "all/epoch=1.ckpt", False) == trainer().test(loaded, data, verbose=False)


@pytest.mark.parametrize("name", [option._target_.rpartition(".")[2] for option in ModelSettings.options().values()])
def test_every_module_takes_a_fast_dev_run(name):
    members = {name: {"name": "pbn_generative", "hidden": 3, "data_range": name} for name in ("unit", "real")}
    if "Series" in name:
        fitted, data = SeriesPBNModule(groups=4), DataModule("series", path=str(WAVES), validation=0.2)
    else:
        keys = {"layers": [8]} if "DBN" in name else {"members": members} if "Comb" in name else {}
        fitted, data = module(name, **keys), digits()
    (own := trainer(fast_dev_run=True)).fit(fitted, data)
    assert "validation/loss" in own.callback_metrics
    assert own.global_step == 1
    assert own.test(fitted, data, verbose=False)[0]


def test_each_model_config_names_the_module_that_takes_its_settings():
    for option in ModelSettings.options().values():
        kind = getattr(lightning, option._target_.removeprefix("beliefnets.lightning."))
        assert kind.settings_class is option
        assert inspect.getdoc(kind).startswith(f"``model={option.name}``")


def test_clipping_and_accumulation_reach_the_gradients():
    def weights(batch_size=None, **arguments):
        fitted = module(
            "AutoencoderPBNModule",
            optimizer={"name": "sgd", "momentum": 0, "weight_decay": 0, "learning_rate": 1},
            schedule={"name": "constant"},
        )
        trainer(**{"max_epochs": 1} | arguments).fit(fitted, digits(batch_size=batch_size or 45))
        return torch.cat([weight.flatten() for weight in fitted.model.parameters()])

    start, whole = weights(gradient_clip_val=1e-9), weights()
    # The decoder, which is not part of the model, has its share of the gradient's norm.
    short, long = ((weights(gradient_clip_val=limit) - start).norm().item() for limit in (0.25, 0.5))
    assert long == pytest.approx(2 * short, 0.01)
    assert long < (whole - start).norm().item() / 2
    torch.testing.assert_close(weights(15, accumulate_grad_batches=3), whole)
    assert not weights(15).allclose(whole)


def test_mixed_precision_trains_and_is_measured_in_full_precision():
    (own := trainer(max_epochs=2, precision="bf16-mixed")).fit(fitted := module("AutoencoderPBNModule"), digits())
    assert own.test(fitted, digits(), verbose=False) == trainer().test(fitted, digits(), verbose=False)


@pytest.mark.parametrize(
    ("name", "arguments", "message"),
    [
        ("RBMModule", {"accumulate_grad_batches": 2}, "accumulate_grad_batches, since contrastive divergence"),
        ("DNNModule", {"accumulate_grad_batches": 2}, "accumulate_grad_batches"),
        ("DBNModule", {"gradient_clip_val": 1}, "gradient_clip_val"),
        ("PCAModule", {"gradient_clip_val": 1}, "gradient_clip_val, since it takes no training steps"),
        ("GenerativePBNModule", {"precision": "bf16-mixed"}, "precision"),
        ("CNNModule", {"precision": "64-true"}, "precision"),
        ("RBMModule", {"max_epochs": 0}, "max_epochs"),
        ("CNNModule", {"callbacks": [StochasticWeightAveraging(0.1)]}, "weight averaging"),
    ],
)
def test_an_argument_that_a_model_cannot_honour_is_refused_by_name(name, arguments, message):
    with pytest.raises(BeliefnetsError, match=f"cannot honour the Trainer's .*{message}"):
        trainer(**{"max_epochs": 3} | arguments).fit(module(name), digits())


def test_mistakes_with_a_module_say_what_to_do():
    with pytest.raises(BeliefnetsError, match=r"Did you mean model\.hidden"):
        lightning.RBMModule(hiden=3)
    with pytest.raises(BeliefnetsError, match=r"Did you mean data\.validation"):
        lightning.DataModule("mnist389r", valdation=0.2)
    with pytest.raises(BeliefnetsError, match="There is no data called 'digits'"):
        lightning.DataModule("digits")
    with pytest.raises(BeliefnetsError, match="no model yet"):
        module("RBMModule").to_model()
    with pytest.raises(BeliefnetsError, match="needs a validation set"):
        trainer(max_epochs=1).fit(module("AutoencoderPBNModule", early_stopping={"patience": 2}), digits(validation=0))
    trainer(max_epochs=1, callbacks=[saver := ModelCheckpoint()]).fit(module("RBMModule"), digits())
    with pytest.raises(BeliefnetsError, match="holds the model rbm"):
        lightning.HarmoniumModule.load_from_checkpoint(saver.best_model_path)
    with pytest.raises(BeliefnetsError, match="trained on 45 samples"):
        trainer(max_epochs=2).fit(module("RBMModule"), digits(validation=0), ckpt_path=saver.best_model_path)
    with pytest.warns(BeliefnetsWarning, match=r"checkpoint's model\.hidden"):
        trainer(max_epochs=2).fit(module("RBMModule", hidden=5), digits(), ckpt_path=saver.best_model_path)


def test_a_second_fit_goes_on_from_the_weights_and_a_module_can_be_copied():
    trainer(max_epochs=3).fit(fitted := module("RBMModule"), digits())
    for twin in (copy.deepcopy(fitted), pickle.loads(pickle.dumps(fitted))):
        assert_same_model(twin.to_model(), fitted.to_model())
    (empty := module("RBMModule")).load_state_dict(fitted.state_dict())
    assert_same_model(empty.to_model(), fitted.to_model())
    trainer(max_epochs=1).fit(started := module("RBMModule", start_from=fitted.to_model()), digits())
    trainer(max_epochs=1).fit(fitted, digits())
    assert_same_model(fitted.to_model(), started.to_model())


def test_loading_a_checkpoint_imports_no_class_that_it_names(tmp_path, monkeypatch):
    Path("own_optimiser.py").write_text("from torch.optim import RMSprop as Mine")
    with monkeypatch.context() as patch:
        patch.syspath_prepend(tmp_path)
        fitted = module("AutoencoderPBNModule", optimizer={"_target_": "own_optimiser.Mine", "alpha": 0.5})
        trainer(max_epochs=1, callbacks=[saver := ModelCheckpoint()]).fit(fitted, digits())
    monkeypatch.delitem(sys.modules, "own_optimiser")
    assert_same_model(type(fitted).load_from_checkpoint(saver.best_model_path).to_model(), fitted.to_model())
