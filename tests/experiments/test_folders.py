"""A command spares the user's files, and resuming notices changed data and damaged files."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

import beliefnets
from beliefnets.experiments.sweeps.folders import JOB_OUTPUTS, SWEEP_OUTPUTS
from beliefnets.reporting.summary import mixed_data
from tests.sweeps import Page, job

TABLE = "model=pca", "data=table", "data.path=rows.csv"


def write_rows(seed):
    pd.DataFrame(np.random.default_rng(seed).random((20, 3)), columns=list("abc")).to_csv("rows.csv", index=False)


def rewrite(path, change):
    content = json.loads(path.read_text())
    change(content)
    path.write_text(json.dumps(content))


def cut(path):
    path.write_bytes(path.read_bytes()[:100])


@pytest.mark.parametrize(
    ("names", "arguments"),
    [
        (["config.yaml", "model.pt", "tensorboard/events"], ["logger=tensorboard"]),
        (["1/figures/mine.png", "report/notes.md", "summary.csv"], ["-m", "seed=0,1"]),
        (["0/predictions.csv", "out_of_fold.csv", "report.html"], ["-m", "data.folds=2", "data.fold=0,1"]),
    ],
)
def test_a_folder_with_the_users_own_files_is_refused_and_left_alone(cli, names, arguments):
    for name in [*names, "notes.txt"]:
        Path("mine", name).parent.mkdir(parents=True, exist_ok=True)
        Path("mine", name).write_text("mine")
    said = cli("train", *arguments, "hydra.run.dir=mine", "hydra.sweep.dir=mine", error="would write over").err
    assert all(name.rpartition("/")[0] in said if "/" in name else name in said for name in names)
    assert "notes.txt" not in said
    assert [path.read_text() for path in Path("mine").rglob("*") if path.is_file()] == ["mine"] * 4


def test_other_files_may_stay_and_every_output_is_on_the_list(cli):
    Path("mine").mkdir()
    Path("mine/notes.txt").write_text("mine")
    tiny = "model=rbm", "model.epochs=1", "model.hidden=2", "data.train_per_class=9", "data.test_per_class=2"
    cli("train", "-m", *tiny, "logger=none", "hydra.sweep.dir=mine")
    assert Path("mine/notes.txt").read_text() == "mine"
    assert {path.name for path in Path("mine").glob("[!.]*")} <= {*SWEEP_OUTPUTS, "launch.json", "notes.txt", "0"}
    assert {path.name for path in Path("mine/0").glob("[!.]*")} <= {*JOB_OUTPUTS}


def test_changed_data_is_refused_on_resuming_and_named_by_the_report(train, cli):
    write_rows(0)
    run = train("-m", *TABLE, "seed=0,1")
    shutil.rmtree(run.folder / "1")
    write_rows(1)
    cli("resume", run.folder, error="The data in rows.csv has changed since job 0 read it")
    # An earlier release's result has no digest of the file.
    original = (run.folder / "0" / "result.json").read_text()
    rewrite(run.folder / "0" / "result.json", lambda result: result.pop("file_digests"))
    cli("resume", run.folder / "1", error="has changed since job 0 read it")
    assert not (run.folder / "1").exists()

    (run.folder / "0" / "result.json").write_text(original)
    shutil.copytree(train(*TABLE, "seed=1").folder, run.folder / "1")
    warning = "The jobs ran on different data: rows.csv changed between them (job 0 against job 1)"
    assert warning in cli("resume", run.folder).out
    assert warning in Page((run.folder / "report.html").read_text()).text


@pytest.mark.usefixtures("no_report")
def test_a_changed_starting_model_is_refused_on_resuming(train, cli):
    write_rows(0)
    start = train(*TABLE).folder
    run = train("-m", *TABLE, f"start_from={start}", "seed=0,1")
    shutil.rmtree(run.folder / "1")
    torch.save(torch.load(start / "model.pt") | {"note": "another"}, start / "model.pt")
    cli("resume", run.folder, error="the model in start_from")


def test_results_without_files_are_compared_by_their_seeds():
    results = {Path(name): job(name, seed, {}) for name, seed in [("a", 0), ("b", 0), ("c", 1)]}
    assert mixed_data(results, Path()) == []
    results[Path("b")].data_digests["train"] = "other"
    assert "(job a against job b)" in mixed_data(results, Path())[0]


@pytest.mark.usefixtures("no_report")
def test_a_job_with_a_damaged_file_runs_again_and_the_others_go_on(train, cli):
    write_rows(0)
    run = train("-m", *TABLE, "seed=range(7)")
    folder, before = run.folder, [run.result(number) for number in range(7)]
    cut(folder / "0" / "model.pt")
    stored = torch.load(folder / "1" / "model.pt")
    torch.save({key: value for key, value in stored.items() if key != "state"}, folder / "1" / "model.pt")
    cut(folder / "2" / "result.json")
    rewrite(folder / "3" / "result.json", lambda result: result.pop("metrics"))
    rewrite(folder / "4" / "curves.json", lambda curves: curves.pop("curves"))
    rewrite(folder / "5" / "job.json", lambda record: record.pop("data_digests"))
    (folder / "5" / "result.json").unlink()

    assert "Running 1 job" in cli("resume", folder / "0").out
    said = cli("resume", folder).out
    assert "Running 5 of 7 jobs" in said
    for name in ("1/model.pt", "2/result.json", "3/result.json", "4/curves.json", "5/job.json"):
        assert f"{name} is damaged" in said
        assert (folder / f"{name}.damaged").is_file()
    for number, result in enumerate(before):
        assert run.result(number)["metrics"] == result["metrics"]
        beliefnets.load(folder / str(number))
    assert run.result(6) == before[6]

    rewrite(folder / "6" / "result.json", lambda result: result.update(version=99))
    cli("resume", folder, error="Upgrade beliefnets")
    rewrite(folder / "launch.json", lambda launch: launch["jobs"][0]["config"].pop("seed"))
    cli("resume", folder, error="launch.json is damaged")


def test_a_job_with_a_damaged_checkpoint_starts_afresh(train, cli):
    run = train("model=rbm", "model.epochs=1", "model.hidden=2", "data.train_per_class=9", "data.test_per_class=2")
    before = run.result()
    (run.folder / "result.json").unlink()
    cut(run.folder / "checkpoints" / "last.ckpt")
    assert "last.ckpt is damaged" in cli("resume", run.folder).out
    assert run.result()["metrics"] == before["metrics"]
