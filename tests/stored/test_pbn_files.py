"""Files written by earlier releases, which every later one must read. Add new ones; never write these again."""

import csv
import dataclasses
import json
import pickle
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import beliefnets
from beliefnets.models.base import Storable
from beliefnets.reporting.report.reading import read_sweep
from beliefnets.storage.results import read_curves

STORED = Path(__file__).parent
FOLDER = STORED / "pbn"
ANSWERS = json.loads((FOLDER / "answers.json").read_text())
PIXELS, PICKLED, TABLE = ANSWERS.pop("pixels"), ANSWERS.pop("pickle"), pd.read_csv(FOLDER / "table.csv")


@pytest.mark.parametrize("name", ANSWERS)
def test_a_stored_model_gives_its_stored_answers(name):
    model = beliefnets.load(FOLDER / f"{name}.pt")
    assert len(ANSWERS[name]) >= 2
    for method, expected in ANSWERS[name].items():
        answer = getattr(model, method)(TABLE if name.startswith("table") else PIXELS)
        np.testing.assert_allclose(answer, expected, atol=0.01)


@pytest.mark.parametrize("name", ["pbn", "filled"])
def test_a_stored_model_of_a_table_with_gaps_gives_its_stored_answers(name):
    model, table = beliefnets.load(STORED / "tables" / f"{name}.pt"), pd.read_csv(STORED / "tables" / "table.csv")
    for method, expected in json.loads((STORED / "tables" / "answers.json").read_text())[name].items():
        with warnings.catch_warnings(action="ignore", category=beliefnets.BeliefnetsWarning):
            np.testing.assert_allclose(getattr(model, method)(table), expected, atol=1e-4)


def test_a_pickled_model_gives_its_stored_answers():
    model = pickle.loads((FOLDER / "model.pickle").read_bytes())
    np.testing.assert_allclose(model.predict_proba(TABLE), PICKLED, atol=1e-5)


def test_every_kind_of_module_is_in_some_stored_model():
    models = [beliefnets.load(path) for path in STORED.glob("*/*.pt") if path.stem != "checkpoint"]
    found = {kind for model in models for kind in kinds_in(model.module)}
    assert found == {kind for kind, module in Storable.kinds.items() if module.__module__.startswith("beliefnets.")}


def kinds_in(part):
    if isinstance(part, Storable):
        return {part.kind, *kinds_in([*part.arguments.values(), *part.children()])}
    return set().union(*map(kinds_in, part)) if isinstance(part, list | tuple) else set()


def test_stored_results_give_the_stored_summary():
    (setting,) = read_sweep(STORED / "sweep").settings
    with (STORED / "sweep" / "summary.csv").open() as file:
        rows = {row["metric"]: row for row in csv.DictReader(file)}
    assert rows.keys() == setting.statistics().keys()
    for metric, statistic in setting.statistics().items():
        assert [float(rows[metric][key]) for key in ("mean", "std", "count")] == pytest.approx(statistic[:3])
    (curve,) = read_curves(STORED / "sweep" / "0").values()
    assert [step for step, _ in curve] == [1, 2]


def test_an_evaluation_still_has_its_stored_keys(cli):
    cli("evaluate", FOLDER / "table_deep.pt", FOLDER / "table.csv", "-o", "now.json")
    stored, now = (json.loads(path.read_text()) for path in (FOLDER / "evaluation.json", Path("now.json")))
    assert stored.keys() <= now.keys()
    assert stored["units"].items() <= now["units"].items()


def test_an_estimator_that_release_0_2_0_pickled_answers_and_fits_again():
    estimator = pickle.loads((FOLDER / "estimator.pickle").read_bytes())
    np.testing.assert_allclose(estimator.predict_proba([[1, 1, 0.5]]), [[0.70161533, 0.29838467]], rtol=1e-5)
    assert dataclasses.asdict(estimator.settings_)["optimizer"]["arguments"] == {}
    assert estimator.fit(np.eye(8)[:, :3] + np.arange(8)[:, None] % 3, np.arange(8) % 2).classes_.tolist() == [0, 1]
