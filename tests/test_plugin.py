"""The plug-in in examples/, installed by pip and found through its entry point."""

import csv
import os
import shutil
import signal
import subprocess
import sys
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

import beliefnets
from beliefnets import plugins
from beliefnets.settings import registry
from beliefnets.storage.results import Result
from tests.processes import ROOT, assert_same_job, at_step, command

_USE = """
import sys, itertools, numpy, beliefnets
from beliefnets.cli.main import main
main(["predict", "sweep/0", "rows.csv", "--header", "0", "-o", "predictions.csv"])
every = numpy.array(list(itertools.product(range(5), repeat=3)))
assert abs(numpy.exp(beliefnets.load("rbm").score_samples(every)).sum() - 1) < 1e-4
assert not {"pytorch_lightning", "hydra"} & sys.modules.keys()
"""


def enter(site, *interruption):
    sys.path.insert(0, site)
    if interruption:
        at_step(*interruption)


def test_a_model_a_data_set_and_a_unit_from_another_package(tmp_path, cli):
    site, source = str(tmp_path / "site"), shutil.copytree(ROOT / "examples" / "plugin", tmp_path / "source")
    install = "install", "--no-index", "--no-deps", "--no-build-isolation", "--target", site, source
    subprocess.run([sys.executable, "-m", "pip", *install], check=True, capture_output=True)

    def run(*arguments, interruption=(), code=0):
        ended, output = command(*arguments, "logger=none", prepare=partial(enter, site, *interruption)).end()
        assert ended == code, output
        return output

    sweep, kill = ("train", "experiment=factors", "calibration_folds=2"), (signal.raise_signal, signal.SIGKILL)
    run(*sweep, "hydra.sweep.dir=sweep", interruption=("likelihood", 50, *kill), code=-signal.SIGKILL)
    run("resume", "sweep")
    run("train", "--config-path", "sweep/0", "hydra.run.dir=again")
    assert_same_job(Path("sweep/0"), Path("again"))
    assert Result.read(Path("sweep/0")).attempts == 2
    with Path("sweep/summary.csv").open() as file:
        errors = {row["model"]: float(row["mean"]) for row in csv.DictReader(file) if row["metric"] == "test/error"}
    assert errors.keys() == {"factor_analysis", "gmm"}
    assert errors["factor_analysis"] < 0.1
    assert "factor_analysis" in Path("sweep/report.html").read_text()
    assert "Did you mean model.hidden?" in run("train", "model=factor_analysis", "model.hiden=1", code=1)

    unit = "data=counts", "data.columns=3", "model=rbm", "model.hidden=17", "model.epochs=3"
    run("train", *unit, "model.visible_unit=binomial", "hydra.run.dir=rbm")
    assert Result.read(Path("rbm")).metrics["log_partition_standard_error"] == 0

    np.savetxt("rows.csv", np.tile(4 * np.eye(3), 4), "%d", ",")
    subprocess.run([sys.executable, "-c", _USE], env=os.environ | {"PYTHONPATH": site}, check=True)
    assert pd.read_csv("predictions.csv")["prediction"].tolist() == ["a", "b", "c"]
    cli("predict", "sweep/0", "rows.csv", error="Install the plug-in that defines it")
    cli("encode", "rbm", "rows.csv", error="Install the plug-in that has them")


def test_a_model_file_cannot_make_anything_be_imported(tmp_path, monkeypatch):
    Path("planted.py").write_text("open('imported', 'w')")
    monkeypatch.syspath_prepend(tmp_path)
    stored = torch.load(ROOT / "tests" / "stored" / "boltzmann" / "pca.pt")
    for kind in ("planted", "planted.Model", "planted:Model"):
        torch.save(stored | {"model": {"kind": kind, "arguments": {}}}, "model.pt")
        with pytest.raises(beliefnets.BeliefnetsError, match="does not know"):
            beliefnets.load("model.pt")
    assert not Path("imported").exists()


def test_a_plug_in_cannot_take_a_name_that_is_in_use():
    plugins.ModelSettings.options()
    with pytest.raises(beliefnets.BeliefnetsError, match="calls its model 'dbn'"):

        @dataclass
        class Mine(plugins.ModelSettings):
            name: str = "dbn"

    with pytest.raises(beliefnets.BeliefnetsError, match="has the kind 'rbm'"):
        type("Mine", (plugins.Model,), {"kind": "rbm"})
    with pytest.raises(beliefnets.BeliefnetsError, match="a unit called 'ted' already"):
        plugins.register_unit(type("Mine", (plugins.Unit,), {"name": "ted"}))


def test_a_plug_in_that_cannot_be_imported_is_named(cli, monkeypatch):
    monkeypatch.setenv("BELIEFNETS_PLUGINS", "not_installed")
    registry.load_plugins.cache_clear()
    cli("train", "--list", error="The plug-in not_installed cannot be imported")
