import csv
import errno
import json
import os
import shutil
import signal
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

import beliefnets
from beliefnets.experiments.job import config_differences
from beliefnets.storage.launch import launch_lock
from beliefnets.storage.results import Result
from beliefnets.training import checkpoints
from tests.processes import assert_same_job, at_step, command
from tests.steps import before_steps
from tests.tiny import tiny

pytestmark = pytest.mark.usefixtures("no_report")

JOB = Path("job")
PLACE = "hydra.run.dir=job", "hydra.sweep.dir=job"


def stopped(arguments, stage, step, number=signal.SIGKILL, passes=0):
    prepare = partial(at_step, stage, step, signal.raise_signal, number, passes=passes)
    return command("train", "logger=csv", *arguments, *PLACE, prepare=prepare).end()


@pytest.fixture
def steps(monkeypatch):
    """The stage and number of every step that is taken in this process."""
    taken = []
    before_steps(lambda stage: taken.append((stage.title, stage.step)), monkeypatch.setattr)
    return taken


def trials(folder):
    with (folder / "summary.csv").open() as file:
        return {(row["count"], row["failed"]) for row in csv.DictReader(file)}


@pytest.mark.parametrize(
    ("name", "stage", "step", "epoch_start"),
    [
        ("pbn_generative", "generative", 4, 3),
        ("rbm", "rbm", 7, 6),
        ("dbn", "up_down", 4, 3),
        ("dbn", "reweighted", 4, 3),
        ("dbn_autoencoder", "finetune", 8, 6),
    ],
)
def test_a_killed_job_goes_on_from_its_epoch_and_ends_the_same(name, stage, step, epoch_start, cli, train, steps):
    arguments = [*tiny(name), "calibration_folds=0"]
    if stage == "reweighted":
        arguments += "model.reweighted.epochs=3", "model.reweighted.batch_size=16", "model.importance_samples=3"
    assert stopped(arguments, stage, step)[0] == -signal.SIGKILL
    (JOB / ".model.pt.0123abcd.partial").touch()
    assert "Warning: Experiment" not in cli("resume", JOB).out
    resumed = steps.copy()
    steps.clear()
    whole = train(*arguments, "logger=csv").folder
    assert resumed == steps[steps.index((stage, epoch_start)) :]
    assert_same_job(JOB, whole)
    assert Result.read(JOB).attempts == 2
    assert not [*JOB.glob(".*.partial"), *JOB.glob("checkpoints/model.pt")]
    tables = (pd.read_csv(folder / "csv" / "metrics.csv").count().drop("step") for folder in (JOB, whole))
    pd.testing.assert_series_equal(*tables)


def test_calibration_goes_on_from_its_fold(cli, train, steps):
    arguments = [*tiny("pbn_autoencoder"), "calibration_folds=3"]
    stopped(arguments, "autoencoder", 5, passes=3)
    cli("resume", JOB)
    assert [step for _, step in steps] == [4, 5, 6, 7]
    assert_same_job(JOB, train(*arguments).folder)


def test_a_job_with_a_trainers_limit_that_is_killed_in_calibration_is_still_calibrated(cli, train):
    limits = "trainer.max_epochs=3", "trainer.accumulate_grad_batches=2", "model.early_stopping.patience=null"
    arguments = [*tiny("pbn_autoencoder"), "calibration_folds=2", *limits]
    for passes in (0, 1):
        shutil.rmtree(JOB, ignore_errors=True)
        assert stopped(arguments, "autoencoder", 2, passes=passes)[0] == -signal.SIGKILL
        cli("resume", JOB)
        assert_same_job(JOB, train(*arguments).folder)


def test_ctrl_c_leaves_a_summary_and_a_sweep_that_resumes(cli, train, steps):
    arguments = ["-m", *tiny("rbm"), "seed=4,5,6"]
    code, output = stopped(arguments, "rbm", 4, signal.SIGINT, passes=1)
    assert code == 130
    assert "To go on: beliefnets resume job" in output
    assert "Traceback" not in output
    assert trials(JOB) == {("1", "2")}
    first = (JOB / "0" / "result.json").stat().st_mtime_ns

    shutil.move(JOB, moved := Path("it's moved, ${here}"))
    cli("resume", moved / "2")
    assert trials(moved) == {("2", "1")}
    assert "Running 1 of 3 jobs" in cli("resume", moved, "logger=none").out
    assert [step for _, step in steps] == [*range(9), *range(3, 9)]
    assert trials(moved) == {("3", "0")}
    assert (moved / "0" / "result.json").stat().st_mtime_ns == first
    whole = train(*arguments).folder
    for job in "012":
        assert_same_job(moved / job, whole / job)


def test_a_changed_config_is_refused_with_the_difference(train, cli):
    Path("mine/model").mkdir(parents=True)
    Path("mine/model/own.yaml").write_text("defaults: [rbm, _self_]\nmomentum: 0.8\n")
    run = train("-m", "--config-dir", "mine", *tiny("rbm"), "model=own", "seed=0,1")
    before = run.result(0)
    cli("resume", run.folder, "model.hidden=4", error="model.hidden was 3 and is 4")
    cli("resume", run.folder, "seed=1,0", error="seed was 0 and is 1")
    cli("resume", run.folder, "seed=0,1,2", error="it had 2 job(s) and has 3")
    Path("mine/model/own.yaml").write_text("defaults: [rbm, _self_]\nmomentum: 0.7\n")
    cli("resume", run.folder, error="model.momentum was 0.8 and is 0.7")
    assert run.result(0) == before


def test_a_new_key_is_a_change_unless_a_new_release_has_brought_it():
    before, now = {"model": {"name": "rbm"}}, {"model": {"name": "rbm", "new": 1}, "logger": {"name": "csv"}}
    assert config_differences(before, now, beliefnets.__version__) == ["model.new was null and is 1"]
    assert config_differences(before, now, "0.0.1") == []
    changes = config_differences(before, {"model": {"name": "dbn", "new": 1}, "trainer": {"max_epochs": 5}}, "0.0.1")
    assert changes == ['model was "rbm" and is "dbn"', "trainer.max_epochs was null and is 5"]


def test_a_job_refuses_a_config_or_data_that_changed_while_it_waited(train, cli, monkeypatch):
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(20, 3)), columns=list("abc"))
    table.to_csv("rows.csv", index=False)
    folder = train("model=pca", "data=table", "data.path=rows.csv").folder
    result = Result.read(folder)
    assert result.data_digests.keys() == result.samples.keys()
    assert {"beliefnets", "python", "torch", "pytorch-lightning"} <= result.versions.keys()
    assert (result.device["type"], result.device["processes"], result.device["threads"]) == ("cpu", 1, 1)

    (folder / "result.json").unlink()
    (table + 1).to_csv("rows.csv", index=False)
    # The path of the data is relative to where the job began.
    monkeypatch.chdir(folder)
    cli("resume", ".", error=f"its train set was {result.data_digests['train']} and is")
    table.to_csv("../rows.csv", index=False)
    record = json.loads(Path("job.json").read_text())
    Path("job.json").write_text(json.dumps(record | {"config": record["config"] | {"seed": 9}}))
    cli("resume", ".", error="seed was 9 and is 0")
    Path("job.json").write_text(json.dumps(record | {"versions": record["versions"] | {"torch": "1.0"}}))
    assert "began under torch 1.0" in cli("resume", ".").out


def test_a_full_disk_is_a_clear_error_and_leaves_the_last_checkpoint_whole(train, cli, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch:
        patch.setattr(checkpoints, "PAUSE_OVER_COPY", 0)
        patch.setattr(checkpoints, "SECONDS_BETWEEN_WRITES", 0)
        before_steps(lambda stage: stage.step == 4 and patch.setattr(os, "fsync", full), patch.setattr)
        run = train("-m", *tiny("rbm"), "seed=0,1", error="last.ckpt: No space left on device. Free some space")
    assert "2 of 2 jobs did not finish" in run.err
    assert torch.load(run.folder / "0" / "checkpoints" / "last.ckpt")["beliefnets"]["stage"]["step"] == 3
    cli("resume", run.folder)
    assert_same_job(run.folder / "0", train(*tiny("rbm")).folder)


def test_folders_named_by_their_overrides_are_found_again(train, cli):
    run = train("-m", *tiny("pca"), "seed=1,2", "hydra.sweep.subdir=seed ${seed}")
    shutil.rmtree(run.folder / "seed 2")
    cli("resume", run.folder)
    assert run.result("seed 2")["seed"] == 2
    train("-m", "seed=1,2", "hydra.sweep.subdir=same", error="a folder of its own")


def test_what_cannot_be_resumed_says_why(train, cli):
    cli("resume", "nowhere", error="is not the folder of a job or a sweep")
    folder = train(*tiny("pca")).folder
    cli("resume", folder / "figures", error="is not the folder of a job or a sweep")
    with launch_lock(folder):
        cli("resume", folder, error="Another command is at work")
        cli("train", f"hydra.run.dir={folder}", error="Another command is at work")
    (folder / "launch.json").write_text("{")
    cli("resume", folder, error="launch.json is damaged")
