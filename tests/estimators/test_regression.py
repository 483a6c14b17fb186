"""Quantities, their intervals and their reasons, and a classifier's sets."""

import numpy as np
import pandas as pd
import pytest
import torch

from beliefnets import BeliefnetsError, BeliefnetsWarning, PBNClassifier, PBNRegressor
from beliefnets.data.target import task_of


def houses(count, seed):
    random = np.random.default_rng(seed)
    x = pd.DataFrame(random.normal(size=(count, 3)), columns=["idle", "area", "age"])
    x["town"] = random.choice(["north", "south"], count)
    y = 100 + 3 * np.sin(2 * x.area) + 2 * (x.town == "north") + 0.3 * random.normal(size=count)
    return x.assign(age=x.age.mask(random.random(count) < 0.1)), y


@pytest.fixture(scope="module")
def regressor():
    return PBNRegressor(random_state=0, calibration_folds=2).fit(*houses(150, 0))


def test_a_curve_is_learnt_and_its_intervals_cover(regressor):
    x, y = houses(1000, 1)
    assert regressor.score(x, y) > 0.93
    for coverage in (0.5, 0.9):
        low, high = regressor.predict_interval(x, coverage).T
        assert np.mean((low <= y) & (y <= high)) == pytest.approx(coverage, abs=0.08)
    with pytest.raises(BeliefnetsError, match="150 held-out rows cannot vouch"):
        regressor.predict_interval(x, 0.999)


def test_the_reasons_are_the_true_terms_in_the_users_columns(regressor):
    x = houses(100, 1)[0].query("abs(area) < 2")
    parts = regressor.contributions(x)
    assert list(parts) == list(x)
    assert np.corrcoef(parts.area, np.sin(2 * x.area))[0, 1] > 0.97
    np.testing.assert_allclose(parts.town, np.where(x.town == "north", 1, -1), atol=0.4)
    idle, area, age, town = regressor.feature_importances_
    assert area > town > 5 * max(idle, age)


def test_no_centre_of_the_kernels_is_a_training_row(regressor):
    x, kernels = (
        houses(150, 0)[0].dropna(),
        [part for part in regressor.model_.module.modules() if hasattr(part, "centres")],
    )
    assert kernels
    for kernel in kernels:
        rows = kernel.scaled(torch.from_numpy(x.iloc[:, :3].to_numpy()))
        assert torch.cdist(rows, kernel.centres[:, :3].double()).min() > 1e-3


def test_a_target_with_gaps_text_or_one_value():
    x, y = houses(30, 0)
    with pytest.warns(BeliefnetsWarning, match="left out"):
        gappy = PBNRegressor(random_state=0, calibration_folds=0).fit(x, y.mask(y.index >= 25))
    whole = PBNRegressor(random_state=0, calibration_folds=0).fit(x[:25], y[:25])
    np.testing.assert_allclose(gappy.predict(x), whole.predict(x))
    with pytest.raises(BeliefnetsError, match="dear"):
        PBNRegressor().fit(x, y.astype(object).mask(y.index == 3, "dear"))
    np.testing.assert_allclose(PBNRegressor(calibration_folds=0).fit(x, np.full(30, 7.0)).predict(x), 7)


@pytest.mark.parametrize(
    ("values", "task"),
    [
        ([2, 4, 4, 9], "classification"),
        (range(1, 41), "classification"),
        (np.arange(13) / 8, "regression"),
        (range(20, 90, 3), None),
        ([0.5, 1.5, 2.5] * 5, None),
    ],
)
def test_the_task_follows_from_the_labels(values, task):
    assert task_of(np.array(values, float)) == task


def test_sets_of_classes_cover():
    y = np.arange(1200) % 4
    x = np.random.default_rng(0).normal(size=(1200, 4)) + 1.2 * np.eye(4)[y]
    sets = PBNClassifier(random_state=0).fit(x[:200], y[:200]).predict_set(x[200:], coverage=0.9)
    assert sets[np.arange(1000), y[200:]].mean() == pytest.approx(0.9, abs=0.04)
    assert 1 < sets.sum(1).mean() < 2.7


def test_a_wide_table_gets_a_linear_rule():
    y = np.arange(90) % 3
    x = np.random.default_rng(0).normal(size=(90, 400)) + 0.8 * np.eye(3)[y].repeat(140, 1)[:, :400]
    classifier = PBNClassifier(random_state=0).fit(x[:18], y[:18])
    assert classifier.score(x[18:], y[18:]) > 0.95
