"""A sweep's job is the job that the same overrides give alone, and planning it is cheap."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hydra.types import RunMode
from omegaconf import OmegaConf

from beliefnets.experiments.config import hydra_app
from beliefnets.experiments.config.hydra_app import HydraApp
from beliefnets.experiments.config.plan import make_plan, with_data_implied
from beliefnets.settings.files import MISSING_CATEGORIES
from beliefnets.storage.launch import ConfigSource

TABLE = "model=pca", "data=table"
MULTIRUN = RunMode.MULTIRUN


def planned(*overrides, multirun=True):
    return make_plan(HydraApp(ConfigSource("mine" if Path("mine").is_dir() else None)), overrides, multirun).planned


def experiment(text):
    Path("mine/experiment").mkdir(parents=True)
    Path("mine/experiment/x.yaml").write_text(f"# @package _global_\n{text}")


def test_each_job_resolves_its_own_interpolations_as_a_single_job_does():
    experiment("data:\n  id: id_${seed}_${model.hidden}\nhydra:\n  sweeper:\n    params:\n      data.sheet: s${seed}\n")
    fixed = *TABLE, "experiment=x", "data.path=fold_${seed}.csv", r"data.label=\${seed}", r"data.group='\${a}, b'"
    jobs = planned(*fixed, "model.hidden=1,2", "seed=5,6", "data.array=a${seed},b")
    keys = "path", "label", "group", "id", "sheet", "array"
    assert [jobs[6].config["data"][key] for key in keys] == ["fold_6.csv", "${seed}", "${a}, b", "id_6_2", "s6", "a6"]
    own = "model.hidden=2", "seed=6", "data.array=a${seed}", "data.sheet=s${seed}"
    (alone,) = planned(*fixed, *own, multirun=False)
    assert alone.config == jobs[6].config
    assert alone.overrides == [*fixed, *own]


def test_a_group_that_no_override_touches_follows_each_jobs_values():
    experiment("model:\n  hidden: ${seed}\n  optimizer: {_target_: torch.optim.SGD, momentum: '0.${seed}'}\n")
    jobs = planned("experiment=x", "seed=5,6")
    assert [job.config["model"]["hidden"] for job in jobs] == [5, 6]
    assert jobs[1].config == planned("experiment=x", "seed=6", multirun=False)[0].config


def test_an_interpolation_may_give_the_values_to_sweep_over(monkeypatch):
    monkeypatch.setenv("SEEDS", "2")
    monkeypatch.setenv("SIZES", "3,4")
    experiment(
        "hydra:\n  sweeper:\n    params:\n      model.hidden: ${oc.env:SIZES}\n      seed: range(${oc.env:SEEDS})"
    )
    found = [(job.config["model"]["hidden"], job.config["seed"]) for job in planned("experiment=x")]
    assert found == [(3, 0), (3, 1), (4, 0), (4, 1)]


@pytest.mark.usefixtures("no_report")
def test_the_jobs_read_their_own_files_and_keep_their_numbers_on_resuming(train, cli):
    for seed in range(3):
        pd.DataFrame(np.random.default_rng(seed).random((20, 3))).add_prefix("x").to_csv(f"{seed}.csv", index=False)
    run = train("-m", *TABLE, "data.path=${seed}.csv", "model.name=n${hydra:job.num}", "seed=0,1,2")
    before = [run.result(job) for job in range(3)]
    assert [list(result["file_digests"]) for result in before] == [["0.csv"], ["1.csv"], ["2.csv"]]
    assert "different data" not in run.out

    # As release 0.2.0 planned it: each job with the first one's values.
    launch = json.loads((run.folder / "launch.json").read_text())
    for job in launch["jobs"]:
        job["config"] = launch["jobs"][0]["config"] | {"seed": job["config"]["seed"]}
    (run.folder / "launch.json").write_text(json.dumps(launch | {"release": "0.2.0"}))
    for job in "02":
        shutil.rmtree(run.folder / job)
    cli("resume", run.folder)
    before[2]["config"]["data"] |= {"split_repeats": True, "split_ids": True, "not_missing": [*MISSING_CATEGORIES]}
    before[2]["config"]["data"]["task"] = "classification"
    assert run.result(2)["config"] == before[2]["config"]
    assert run.result(2)["config"]["model"]["name"] == "n2"


def test_folders_of_images_are_recognised_in_a_sweep_too():
    Path("photos").mkdir()
    assert with_data_implied(["data.path=photos,others"])[0] == with_data_implied(["data.path=photos"])[0]


def test_hydra_composes_once_for_each_choice_of_options(monkeypatch):
    calls, load = [], hydra_app.ConfigLoaderImpl._load_configuration_impl
    monkeypatch.setattr(
        hydra_app.ConfigLoaderImpl, "_load_configuration_impl", lambda *a: calls.append(a[2]) or load(*a)
    )
    jobs = planned("model=pca,gmm", "seed=range(3)", "hydra.sweep.subdir=${model.name}/${hydra.job.override_dirname}")
    assert calls == [[], ["model=pca"], ["model=gmm"]]
    assert jobs[4].folder == "gmm/model=gmm,seed=1"


def test_the_shortcut_gives_the_config_that_hydra_composes(monkeypatch):
    monkeypatch.setenv("KEPT", "1")
    overrides = ["model.hidden=3", "model=rbm", "hydra.sweep.dir=x", "hydra.job.env_copy=[KEPT]", "seed=1,2"]
    overrides += ["++trainer={max_epochs:2}", "callbacks=early_stopping", "~callbacks.early_stopping.patience"]
    hydra = HydraApp()
    own = hydra_app.ConfigLoaderImpl(hydra.loader.config_search_path).load_configuration("config", overrides, MULTIRUN)
    assert OmegaConf.to_yaml(hydra.compose(overrides, MULTIRUN)) == OmegaConf.to_yaml(own)


def test_a_group_from_hydras_search_path_can_be_swept():
    Path("far/size").mkdir(parents=True)
    Path("far/size/small.yaml").write_text("# @package _global_\nmodel: {hidden: 2}\n")
    (job,) = planned("hydra.searchpath=[file://far]", "+size=small")
    assert job.config["model"]["hidden"] == 2


@pytest.mark.parametrize(
    ("sweep", "message"),
    [
        ("seed=range(1000000000)", "1,000,000,000 jobs, and the limit is 10,000"),
        ("seed=range(200) model.hidden=range(1,52)", "10,200 jobs"),
        ("model.squeeze=range(0,0.4,1e-12)", "the limit is 10,000"),
        ("seed=range(0,5,0)", "never ends"),
        ("model.temperature=range(1,inf)", "never ends"),
        ("model.squeeze=interval(0,0.4)", "Search it with hydra/sweeper=optuna"),
    ],
)
def test_a_sweep_that_cannot_be_listed_is_refused_at_once(train, sweep, message):
    assert not train("-m", *sweep.split(), error=message).folder.exists()
