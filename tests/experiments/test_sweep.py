import csv
import json
import statistics
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from PIL import Image

from beliefnets.experiments.config.plan import Plan
from beliefnets.experiments.sweeps.folders import make_folder
from beliefnets.storage.results import read_curves
from beliefnets.training import datamodule
from tests.tiny import tiny

TINY = "data.train_per_class=20", "data.test_per_class=15", "model.steps=2", "calibration_folds=0"


def summary(folder, metric="test/error"):
    with (folder / "summary.csv").open() as file:
        return [row for row in csv.DictReader(file) if row["metric"] in (metric, "")]


def test_a_sweep_is_summarised_over_its_seeds_and_runs_the_same_in_parallel(train, tmp_path):
    arguments = ["-m", "model=pbn_autoencoder,pbn_generative", "model.hidden=3,5", "seed=range(2)", *TINY]
    serial = train(*arguments)
    rows = summary(serial.folder)
    assert [(row["model"], row["model.hidden"], row["count"]) for row in rows] == [
        (model, hidden, "2") for model in ("pbn_autoencoder", "pbn_generative") for hidden in "35"
    ]
    errors = [serial.result(job)["metrics"]["test/error"] for job in (6, 7)]
    assert float(rows[3]["mean"]) == pytest.approx(statistics.mean(errors))
    assert float(rows[3]["std"]) == pytest.approx(statistics.stdev(errors))
    assert f"{100 * statistics.mean(errors):.2f} ± " in serial.out
    assert "paper" not in serial.out

    # A real process, so that anything that Lightning, W&B or a worker prints is seen.
    folder = tmp_path / "it's parallel"
    launcher = ["hydra/launcher=joblib", "hydra.launcher.n_jobs=2", f'hydra.sweep.dir="{folder}"']
    command = [sys.executable, "-m", "beliefnets", "train", *arguments, *launcher]
    parallel = subprocess.run(command, capture_output=True, text=True, check=False)
    assert (parallel.returncode, parallel.stderr) == (0, "")
    assert len(parallel.stdout.splitlines()) < 25
    assert summary(folder, "test/log_likelihood") == summary(serial.folder, "test/log_likelihood")
    assert len(list(folder.glob("*/wandb/offline-run-*"))) == 8


def test_a_failed_job_is_recorded_and_the_others_go_on(train):
    run = train("-m", "model.hidden=500,3", *TINY, error="1 of 2 jobs did not finish")
    assert "job 0: model.hidden is 500" in run.err
    assert [run.result(job)["status"] for job in (0, 1)] == ["failed", "ok"]
    assert [(row["count"], row["failed"]) for row in summary(run.folder)] == [("0", "1"), ("1", "0")]


def test_a_bug_in_a_job_leaves_its_traceback_in_a_file(train, monkeypatch):
    monkeypatch.setattr(datamodule, "read_data", lambda *_: 1 / 0)
    assert "1 / 0" in (train(error="This is a bug").folder / "traceback.txt").read_text()


def test_results_are_never_written_over(train, cli):
    run = train(*TINY, "model.hidden=3")
    before = run.result()
    cli("train", *TINY, f"hydra.run.dir={run.folder}", error="already holds results")
    assert run.result() == before


def test_sweeps_of_the_same_second_get_their_own_folders():
    plan = Plan([], True, [], Path("outputs/now"), folder_is_default=True, launcher=None, loggers=[])
    assert [make_folder(plan).name for _ in range(2)] == ["now", "now_2"]


def test_an_unwritable_folder_is_a_clear_error(cli):
    Path("file").touch()
    cli("train", "hydra.run.dir=file/run", error="Not a directory")


@pytest.mark.parametrize(("most", "stages"), [(3, ["autoencoder"]), (6, [])])
def test_max_steps_cuts_a_stage_short_unless_early_stopping_comes_first(train, most, stages):
    run = train(*tiny("pbn_autoencoder"), "model.early_stopping.patience=1", f"max_steps={most}")
    assert run.result()["cut_short"] == stages
    assert ("pbn_autoencoder ‡" in run.out) == bool(stages)


def test_the_csv_logger_holds_curves_and_metrics(train):
    run = train(*TINY, "model.hidden=3", "logger=csv")
    table = pd.read_csv(run.folder / "csv" / "metrics.csv")
    assert table["generative/train_negative_log_likelihood_nats"].count() == 2
    assert table["test/error"].dropna().tolist() == pytest.approx([run.result()["metrics"]["test/error"]])


def test_each_job_is_one_offline_wandb_run_grouped_over_seeds(train):
    run = train("-m", "model.hidden=3,4", "seed=0,1", "logger=wandb", *TINY)
    records = []
    for job in range(4):
        (file,) = run.folder.glob(f"{job}/wandb/offline-run-*/*.wandb")
        command = [sys.executable, "-m", "wandb", "leet", "inspect", "--json", file]
        records.append([json.loads(line) for line in subprocess.check_output(command, text=True).splitlines()])
    runs = [next(record["run"] for record in log if record["type"] == "run") for log in records]
    groups = [found["run_group"] for found in runs]
    assert groups[0] == groups[1] != groups[2] == groups[3]
    assert len({found["run_id"] for found in runs}) == 4
    assert all(found["telemetry"]["feature"]["offline"] for found in runs)
    config = runs[3]["config"]["update"]
    assert (config["model"]["hidden"], config["seed"]) == (4, 1)
    assert (config["model_name"], config["hidden_size"]) == ("pbn_generative", 4)
    assert groups[3].startswith("pbn_generative hidden=4 ")

    history = [record["history"]["item"] for record in records[3] if record["type"] == "history"]
    curve = "generative/train_negative_log_likelihood_nats"
    key = "pbn_generative/train_negative_log_likelihood_nats_of_196_inputs_after_squeeze_0_05"
    points = [(row["pbn_generative/step"], row[key]) for row in history if key in row]
    assert points == read_curves(run.folder / "3")[curve]
    assert [row["test/error"] for row in history if "test/error" in row] == [run.result(3)["metrics"]["test/error"]]
    assert len(list(run.folder.glob("3/wandb/offline-run-*/files/media/images/figures/weights_*"))) == 3
    (table,) = run.folder.glob("3/wandb/offline-run-*/files/media/table/test/*.json")
    assert json.loads(table.read_text())["data"][1] == ["3", "8", run.result(3)["confusion"]["test"][0][1]]


def test_the_traces_experiment_draws_its_figure(train):
    run = train(
        "experiment=pbn_traces", "hydra/launcher=basic", "seed=0,1", "model.trace=[0,2]", "model.hidden=3", *TINY
    )
    assert Image.open(run.folder / "traces.png").size == (1300, 936)
