"""On a job's test file, `evaluate` gives the job's own figures."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import log_loss

import beliefnets


def evaluated_like(cli, job, test_file, names):
    cli("evaluate", job.folder, test_file, "-o", "e.json")
    found, own = json.loads(Path("e.json").read_text()), job.result()
    assert {name: found["metrics"][name] for name in names} == pytest.approx(
        {name: own["metrics"][f"test/{name}"] for name in names}, rel=1e-5
    )
    assert {name: found["units"][name] for name in names} == {name: own["units"][f"test/{name}"] for name in names}
    assert found["bases"] == {name: own["bases"][f"test/{name}"] for name in found["bases"]} != {}
    assert (found["samples"], found["confusion"]) == (own["samples"]["test"], own["confusion"].get("test"))
    return found["metrics"]


def write_table(name, rows, seed):
    """Its column b has gaps, c has a code for them, and a has wild values."""
    random, y = np.random.default_rng(seed), np.arange(rows) % 2
    frame = pd.DataFrame(random.normal(size=(rows, 3)) + y[:, None], columns=list("abc")).round(3)
    frame.loc[::7, "b"], frame.loc[1::9, "c"], frame.loc[[2, 5], "a"] = np.nan, -999, [4e4, -7e5]
    frame.assign(site=random.choice(["east", "west", ""], rows), y=y).to_csv(name, index=False)


@pytest.mark.parametrize("keys", [["model=pbn_tuned"], ["model=gmm", "model.components=1"]])
def test_a_table_with_gaps_and_wild_values(train, cli, keys):
    write_table("train.csv", 120, 0), write_table("test.csv", 60, 1)
    job = train("data.path=train.csv", "data.test_path=test.csv", "data.label=y", *keys)
    schema = beliefnets.load(job.folder).schema
    assert (list(schema.wild), list(schema.gap_codes)) == ([0], [-999])
    evaluated_like(cli, job, "test.csv", ["error", "log_loss", "log_density"])


def test_a_folder_of_images(train, cli, bars):
    data = "data=folder", f"data.path={bars.new.with_name('old')}", f"data.test_path={bars.new}"
    job = train(*data, "model.hidden=4", "model.steps=3")
    evaluated_like(cli, job, bars.new, ["error", "log_loss", "log_density"])
    job = train(*data, "model=rbm", "model.hidden=4", "model.epochs=1")
    evaluated_like(cli, job, bars.new, ["sse", "log_density"])


def test_an_array_of_images_from_0_to_255_and_a_model_without_calibration(train, cli, bars):
    x, y = np.rint(255 * bars.x).astype(np.uint8), np.arange(22) // 11
    np.savez("train.npz", x=x[::2], y=y[::2]), np.savez("test.npz", x=x[1::2], y=y[1::2])
    data = "data.path=train.npz", "data.test_path=test.npz", "data.label=y"
    job = train(*data, "model=gmm", "model.components=1", "calibration_folds=0")
    model = beliefnets.load(job.folder)
    assert model.schema.white == 255
    found = evaluated_like(cli, job, "test.npz", ["error", "log_density"])
    with pytest.warns(beliefnets.BeliefnetsWarning, match="not calibrated"):
        assert found["log_loss"] == pytest.approx(log_loss(y[1::2], model.predict_proba(x[1::2])), abs=1e-9)


def test_a_huge_cell_costs_only_the_squared_error(train, cli):
    write_table("train.csv", 120, 0), write_table("test.csv", 60, 1)
    pd.read_csv("test.csv").assign(b=[1e300] + [0.5] * 59).to_csv("test.csv", index=False)
    job = train("data.path=train.csv", "data.test_path=test.csv", "data.label=y")
    assert "sse" not in evaluated_like(cli, job, "test.csv", ["error", "log_loss", "log_density"])
