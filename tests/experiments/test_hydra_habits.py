"""Hydra's flags and spellings, and running a saved config again."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml

from tests.processes import ROOT, assert_same_job
from tests.tiny import tiny

PCA = tiny("pca")


def write(path, text):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(text)


@pytest.mark.parametrize("name", ["dbn", "pbn_autoencoder", "pbn_tuned", "harmonium_reducer", "svm_rbf"])
def test_a_saved_config_runs_again_as_the_same_job(name, train):
    first = train(*tiny(name), "seed=4", "calibration_folds=2")
    again = train("--config-path", first.folder, "--config-name", "config")
    assert_same_job(again.folder, first.folder)
    assert (again.folder / "config.yaml").read_text() == (first.folder / "config.yaml").read_text()


def test_a_saved_config_keeps_members_own_names_and_text_and_takes_overrides(train, cli):
    pd.DataFrame(np.random.default_rng(0).random((20, 3)), columns=list("abc")).to_csv("${odd}.csv", index=False)
    first = train("model=pca", "model.name=mine", "data=table", r"data.path='\${odd}.csv'", "data.name=odd")
    write("mine/experiment/saved.yaml", (first.folder / "config.yaml").read_text())
    for route in (["-cd", first.folder, "-cn", "config.yaml"], ["-cd", "mine", "experiment=saved"]):
        assert_same_job((again := train(*route)).folder, first.folder)
    assert (again.result()["config"]["model"]["name"], again.result()["config"]["data"]["name"]) == ("mine", "odd")

    sweep = train("-m", "-cp", first.folder, "model.hidden=1", "seed=0,1")
    shutil.rmtree(sweep.folder / "1")
    cli("resume", sweep.folder)
    assert sweep.result(1)["config"]["model"]["hidden"] == 1
    assert "--config-path" in (sweep.folder / "report.html").read_text()

    combined = cli("train", "model=mnist/pbn_tuned", "--cfg", "job", "--resolve").out
    write("combined.yaml", combined)
    assert yaml.safe_load(cli("train", "-cn", "combined", "--cfg", "job").out) == yaml.safe_load(combined)
    assert "name: rbm" in cli("train", "-cn", "combined", "model=rbm", "--cfg", "job").out


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ("model.name=dbn", "model.name is dbn, but these are the settings of pbn_generative"),
        ("model=rbm model.name=harmonium", "Choose model=harmonium"),
        ("model=svm model.name=svm_rbf", "Choose model=svm_rbf"),
        ("model=pbn_combined model.members.unit.name=pbn_tuned", "model.members.unit.name is pbn_tuned"),
        ("data.name=mnist", "Choose data=mnist"),
        ("trainer.name=gpu", "Choose trainer=gpu"),
        ("data=null", "A job needs a data"),
        ("--config-name nothing", "There is no nothing.yaml"),
        ("--package model", "Add --cfg job"),
    ],
)
def test_a_config_that_would_mislead_is_refused(train, overrides, message):
    assert not train(*overrides.split(), error=message).folder.exists()


def test_a_primary_config_of_the_users_own(cli):
    write("conf/data/few.yaml", "defaults: [mnist389r, _self_]\ntrain_per_class: 9\n")
    write("conf/main.yaml", "defaults:\n- data: few\n- override /model: rbm\n- _self_\nseed: 7\nmodel: {hidden: 5}\n")
    config = yaml.safe_load(cli("train", "-cp", "conf", "-cn", "main", "model=dbn", "--cfg", "job").out)
    found = config["model"]["name"], config["model"]["hidden"], config["data"]["train_per_class"], config["seed"]
    assert found == ("dbn", 5, 9, 7)
    write("conf/main.yaml", "model: {hiden: 5}\n")
    cli("train", "-cp", "conf", "-cn", "main", error="Did you mean model.hidden?")
    assert cli("train", "-cp", ROOT / "conf", "--cfg", "job").out == cli("train", "--cfg", "job").out


def test_flags_that_print_and_stop(cli):
    assert yaml.safe_load(cli("train", "--cfg", "job", "--package", "model.optimizer").out)["name"] == "adam"
    assert "--shell-completion" in cli("train", "--hydra-help").out
    assert "model/dbn" in cli("train", "model=dbn", "--info", "defaults").out
    assert "name: rbm" in cli("train", "--info", "model=rbm").out
    assert not Path("outputs").exists()


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("beliefnets re", ["resume", "report", "reconstruct"]),
        ("beliefnets train model=pbn_g", ["model=pbn_generative"]),
        ("beliefnets train model=rbm model.pers", ["model.persistent="]),
        ("beliefnets train -m sc", []),
        ("beliefnets train -m se", ["seed="]),
        ("beliefnets train model=nothing model.", []),
        ("beliefnets predict mod", []),
    ],
)
def test_shell_completion(cli, monkeypatch, line, words):
    monkeypatch.setenv("COMP_LINE", line)
    assert cli("-sc", "query=bash").out.split() == words


def test_the_completion_script_is_printed(cli):
    assert "complete -o nospace" in cli("train", "-sc", "install=bash").out
    cli("train", "-sc", "install=csh", error="with bash, zsh or fish")


def test_other_spellings_of_a_groups_choice(cli, train):
    config = ["--cfg", "job"]
    assert cli("train", "+experiment=dbn_trials", *config).out == cli("train", "experiment=dbn_trials", *config).out
    assert cli("train", "experiment=null", "callbacks=null", "study=null", *config).out == cli("train", *config).out
    assert not list(train(*PCA, "logger=null").folder.glob("wandb"))


@pytest.mark.parametrize("mode", [[], ["-m"]])
def test_relative_paths_survive_hydras_change_of_directory(train, mode):
    pd.DataFrame(np.random.default_rng(0).random((20, 3)), columns=list("abc")).to_csv("rows.csv", index=False)
    job = "model=pca", "data=table", "data.path=rows.csv", "data.test_path=rows.csv"
    first = train(*job)
    moved = train(*mode, *job, f"start_from={first.folder.name}", "hydra.job.chdir=true")
    assert moved.result("0" if mode else ".")["metrics"] == first.result()["metrics"]


def test_only_one_file_uses_hydras_internals():
    users = [path.name for path in (ROOT / "src").rglob("*.py") if "hydra._internal" in path.read_text()]
    assert users == ["hydra_app.py"]
