"""Trainer arguments, callbacks, loggers and optimisers from the command line."""

import dataclasses
import inspect
from pathlib import Path

import pandas as pd
import pytest
import pytorch_lightning as pl
import torch
import yaml
from hydra.utils import instantiate
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from beliefnets.lightning import AutoencoderPBNModule
from beliefnets.reporting.published import published_figure
from beliefnets.settings.job import ModelSettings
from beliefnets.settings.trainer import TrainerSettings
from beliefnets.storage.results import read_curves
from beliefnets.training import checkpoints
from tests.processes import ROOT, assert_same_job
from tests.steps import before_steps
from tests.tiny import DATA, tiny

PBN = "model=pbn_autoencoder", "model.hidden=3", "model.steps=6", *DATA, "calibration_folds=0"
CURVE = "autoencoder/train_squared_error_per_sample"


class Count(pl.Callback):
    def __init__(self, file):
        self.file, self.steps = file, 0

    def on_train_batch_end(self, *_):
        self.steps += 1

    def on_train_end(self, *_):
        Path(self.file).write_text(str(self.steps))

    def state_dict(self):
        return {"steps": self.steps}

    def load_state_dict(self, state):
        self.steps = state["steps"]


COUNT = f"+callbacks.count._target_={__name__}.Count", "+callbacks.count.file=count.txt"


def test_the_trainer_group_has_every_argument_of_the_trainer():
    keys = {field.name for field in dataclasses.fields(TrainerSettings)}
    assert keys - {"name", "threads"} == set(inspect.signature(pl.Trainer).parameters)


def test_trainer_arguments_reach_the_fit_and_take_the_papers_figure_away(train, cli):
    plain, clipped = train(*PBN), train(*PBN, "+trainer.gradient_clip_val=1e-12")
    losses = [[value for _, value in read_curves(run.folder)[CURVE]] for run in (plain, clipped)]
    assert losses[0][-1] < losses[1][-1] - 0.1
    assert len(read_curves(train(*PBN, "trainer.max_epochs=2").folder)[CURVE]) == 2
    assert train(*PBN, "trainer.fast_dev_run=true").result()["status"] == "ok"
    cli("resume", clipped.folder, "trainer.gradient_clip_val=1", error="trainer.gradient_clip_val was 1e-12 and is 1")
    cli("resume", clipped.folder, "trainer=cpu", "trainer.threads=2")

    config = yaml.safe_load(cli("train", "model=svm", "--cfg", "job").out)
    assert published_figure(config, "test/error")
    for change in ({"trainer": {"limit_test_batches": 1}}, {"callbacks": {"mine": {"_target_": "Mine"}}}):
        assert not published_figure(config | change, "test/error")


def test_a_users_callback_sees_every_step_changes_nothing_and_resumes(train, cli, monkeypatch):
    job = *tiny("dbn"), "calibration_folds=0"
    plain, waiting = train(*job), [KeyboardInterrupt]
    monkeypatch.setattr(checkpoints, "PAUSE_OVER_COPY", 0)

    def interrupt(stage):
        if (stage.name, stage.step) == ("top", 4) and waiting:
            raise waiting.pop()

    before_steps(interrupt, monkeypatch.setattr)
    cli("resume", folder := train(*job, *COUNT, error="Interrupted").folder)
    assert_same_job(folder, plain.folder)
    assert Path("count.txt").read_text() == "27"


def test_the_callbacks_group(train):
    presets = "callbacks=[early_stopping,model_checkpoint,learning_rate,progress]"
    rule = "callbacks.early_stopping.min_delta=1e9", "model.early_stopping.every=1"
    run = train(*PBN, presets, *rule, "logger=csv")
    assert len(read_curves(run.folder)[CURVE]) == 4
    (best,) = (run.folder / "model_checkpoints").iterdir()
    assert AutoencoderPBNModule.load_from_checkpoint(best).to_model().classes_.tolist() == [3, 8, 9]
    assert pd.read_csv(run.folder / "csv" / "metrics.csv")["lr-Adam"].dropna().tolist() == [0.01] * 4
    own = train(
        *PBN, "callbacks=model_checkpoint", "callbacks.model_checkpoint.dirpath=${hydra:runtime.output_dir}/own"
    )
    assert len(list(own.folder.glob("own/*.ckpt"))) == 1


def test_several_loggers_at_once_and_one_of_the_users(train):
    own = "+logger.own._target_=pytorch_lightning.loggers.CSVLogger", "+logger.own.save_dir=elsewhere"
    run = train(*PBN, "logger=[wandb,tensorboard,csv]", "logger.project=2024", *own)
    points, error = read_curves(run.folder)[CURVE], run.result()["metrics"]["test/error"]
    for file in (run.folder / "csv" / "metrics.csv", "elsewhere/lightning_logs/version_0/metrics.csv"):
        table = pd.read_csv(file)
        assert table[CURVE].dropna().tolist() == pytest.approx([value for _, value in points])
        assert table["test/error"].dropna().tolist() == pytest.approx([error])
    events = EventAccumulator(str(run.folder / "tensorboard")).Reload()
    assert [(event.step, pytest.approx(event.value)) for event in events.Scalars(CURVE)] == points
    assert "figures/samples" in events.Tags()["images"]
    assert len(list(run.folder.glob("wandb/offline-run-*"))) == 1


def test_an_optimiser_and_a_scheduler_by_target_on_the_command_line_and_in_a_file(train):
    Path("mine/model").mkdir(parents=True)
    Path("mine/model/own.yaml").write_text(
        "defaults: [pbn_autoencoder, _self_]\noptimizer: {_target_: torch.optim.RMSprop, alpha: 0.5}\n"
        "schedule: {_target_: torch.optim.lr_scheduler.ExponentialLR, gamma: 0.5}\n"
    )
    optimizer = "+model.optimizer._target_=torch.optim.RMSprop", "+model.optimizer.alpha=0.5"
    schedule = "model.schedule._target_=torch.optim.lr_scheduler.ExponentialLR", "model.schedule.gamma=0.5"
    given, filed = train(*PBN, *optimizer, *schedule), train("--config-dir", "mine", *PBN, "model=own")
    assert_same_job(given.folder, filed.folder)
    (group,) = torch.load(given.folder / "checkpoints" / "last.ckpt")["optimizer_states"][0]["param_groups"]
    assert (group["alpha"], group["lr"]) == (0.5, pytest.approx(0.01 / 2**6))


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ("trainer.gradient_clip=1", "Did you mean trainer.gradient_clip_val?"),
        ("+trainer.max_epoch=1", "Did you mean trainer.max_epochs?"),
        ("trainer.strategy=fsdp", "trainer.strategy is 'fsdp'"),
        ("trainer.overfit_batches=2", "cannot honour trainer.overfit_batches"),
        ("trainer.logger=false", "logger=NAME"),
        ("callbacks=stopping", "There is no callbacks called 'stopping'"),
        ("callbacks=early_stopping", "Add data.validation=0.2"),
        ("+callbacks.x.monitor=loss", "callbacks.x names no class"),
        ("+callbacks.x._target_=no.Such", "callbacks.x._target_ is 'no.Such', which cannot be imported"),
        ("+callbacks.x._target_=torch.nn.Linear", "is not a pytorch_lightning.Callback"),
        ("+callbacks.x._target_=pytorch_lightning.callbacks.EarlyStopping", "missing a required argument: 'monitor'"),
        ("callbacks=progress +callbacks.progress.leaf=true", "Did you mean callbacks.progress.leave?"),
        ("logger=csv +logger.mode=online", "logger.mode is a setting of W&B"),
        ("logger=wandb logger.mode=onlin", "Choose one of: offline, online"),
        ("logger=wandb +logger.projet=x", "Did you mean logger.project?"),
        ("+logger.x._target_=torch.nn.Linear", "is not a pytorch_lightning.loggers.Logger"),
        ("model.optimizer.alpha=1", "There is no setting model.optimizer.alpha"),
        ("model.optimizer._target_=torch.optim.RMSprop model.optimizer.alfa=1", "Did you mean model.optimizer.alpha?"),
        ("model.optimizer._target_=torch.optim.Adagrad model.optimizer.momentum=0.5", "has no momentum"),
        ("model.schedule._target_=torch.optim.lr_scheduler.StepLR", "missing a required argument: 'step_size'"),
        ("model=rbm +model.optimizer._target_=torch.optim.SGD", "There is no setting model.optimizer"),
        ("model._target_=beliefnets.lightning.DBNModule", "Choose model=dbn"),
    ],
)
def test_a_typo_stops_before_any_job(train, overrides, message):
    assert not train(*overrides.split(), error=message).folder.exists()


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ("model=rbm trainer.accumulate_grad_batches=2", "cannot honour the Trainer's accumulate_grad_batches"),
        ("trainer.precision=17", "Lightning refuses the trainer's arguments"),
        ("callbacks=learning_rate", "that has no logger"),
        ("callbacks=early_stopping callbacks.early_stopping.mode=low", "callbacks.early_stopping cannot be made"),
        ("callbacks=early_stopping callbacks.early_stopping.monitor=los", "`los` which is not available"),
    ],
)
def test_what_only_lightning_or_the_model_can_refuse_fails_the_job_plainly(train, overrides, message):
    run = train(*DATA, "model.hidden=3", "max_steps=1", *overrides.split(), error=message)
    assert not (run.folder / "traceback.txt").exists()


@pytest.mark.parametrize("name", ModelSettings.options())
def test_a_models_file_shows_its_class_and_its_defaults(name, cli):
    shown = pd.json_normalize(yaml.safe_load((ROOT / "conf" / "model" / f"{name}.yaml").read_text())).iloc[0]
    defaults = pd.json_normalize(dataclasses.asdict(ModelSettings.named(name)())).iloc[0]
    keys = [key for key in shown.index if not key.startswith(("defaults", "members", "weights"))]
    assert "_target_" in keys
    assert len(keys) > 1
    assert shown[keys].tolist() == defaults[keys].tolist()
    config = yaml.safe_load(cli("train", f"model={name}", "--cfg", "job", "--resolve").out)["model"]
    assert dataclasses.asdict(instantiate(config, _recursive_=False).settings) == config
