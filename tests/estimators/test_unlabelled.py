"""Rows without a label."""

import numpy as np
import pandas as pd
import pytest

from beliefnets import DBNClassifier, PBNClassifier
from beliefnets.data.table import read_table
from beliefnets.settings.files import TableData

Y = np.arange(60) % 2
X = np.random.default_rng(0).normal(size=(60, 3)) + 3 * Y[:, None]
HIDDEN = np.arange(60) >= 50


@pytest.mark.parametrize(
    ("y", "marker"),
    [(np.where(HIDDEN, np.nan, Y), None), (np.where(HIDDEN, None, Y), None), (np.where(HIDDEN, -1, Y), -1)],
    ids=["nan", "none", "marker"],
)
def test_each_spelling_of_no_label_names_no_class(y, marker):
    classifier = PBNClassifier(unlabelled=marker, calibration_folds=0, random_state=0).fit(X, y)
    assert list(classifier.classes_) == [0, 1]
    assert classifier.score(X, y) > 0.95


def test_minus_one_and_plus_one_are_two_classes():
    assert list(PBNClassifier(calibration_folds=0).fit(X, 2 * Y - 1).classes_) == [-1, 1]


def test_unlabelled_rows_of_a_file_never_enter_the_test_set():
    pd.DataFrame(X).add_prefix("x").assign(kind=np.where(HIDDEN, "", Y)).to_csv("x.csv", index=False)
    splits = read_table(TableData(path="x.csv", label="kind"), 0)
    assert (len(splits.train), len(splits.test)) == (40, 10)
    np.testing.assert_allclose(np.sort(splits.unlabelled.x[:, 0]), np.sort(X[HIDDEN, 0]))


def test_unlabelled_rows_move_the_boundary_between_two_clusters():
    y = np.arange(700) % 2
    x = np.random.default_rng(1).normal(size=(700, 30)) + 0.9 * y[:, None]
    alone = PBNClassifier(random_state=0).fit(x[:8], y[:8]).score(x[200:], y[200:])
    helped = PBNClassifier(random_state=0).fit(x[:200], np.where(np.arange(200) < 8, y[:200], np.nan))
    assert helped.score(x[200:], y[200:]) > max(alone, 0.96)


def test_a_dbn_pre_trains_on_unlabelled_rows():
    x, y = (X > 1.5).astype(float), np.where(HIDDEN, np.nan, Y)
    other = np.where(HIDDEN[:, None], 1 - x[:, :1], x)
    options = {"pretrain.epochs": 2, "top.epochs": 2, "up_down.epochs": 1, "annealing.steps": 0}
    first, second = (
        DBNClassifier(4, layers=[4], calibration_folds=0, options=options, random_state=0).fit(own, y)
        for own in (x, other)
    )
    assert list(first.classes_) == [0, 1]
    assert not np.array_equal(first.model_.transform(x), second.model_.transform(x))
