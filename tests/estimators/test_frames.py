"""Data frames as they come, gaps, weights, and options in a grid."""

import pickle
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.model_selection import GridSearchCV

import beliefnets
from beliefnets import BeliefnetsWarning
from tests.estimators.test_awkward_tables import blobs


def classifier(**arguments):
    return beliefnets.PBNClassifier(random_state=0, **{"calibration_folds": 2} | arguments)


@pytest.fixture(scope="module")
def mixed():
    random, y = np.random.default_rng(0), np.arange(90) % 2
    frame = pd.DataFrame(
        {
            "colour": pd.Series(np.where(random.random(90) < 0.2 + 0.6 * y, "red", "blue")).mask(np.arange(90) == 1),
            "size": random.normal(3 * y),
            "grade": pd.Categorical(random.integers(1, 4, 90)),
            "flag": random.random(90) < 0.5,
            "maybe": pd.array([True, False, None] * 30, "boolean"),
            "count": pd.array([None, *random.poisson(4, 89)], "Int64"),
            "day": pd.Series(pd.Timestamp("2024-01-01") + pd.to_timedelta(random.integers(0, 99, 90), "D")),
        }
    )
    frame.loc[2, "day"] = None
    return frame.set_axis(np.arange(90)[::-1] + 100), y


@pytest.mark.parametrize("names", [None, range(7), range(10, 17)])
def test_a_frames_columns_come_back_as_they_went_in(mixed, names):
    X, y = mixed
    X = X if names is None else X.set_axis(names, axis=1)
    day = {None: "day", range(7): "column_7", range(10, 17): "16"}[names]
    fitted = classifier(options={"data.numeric": [day]}).fit(X, pd.Series(y, dtype="Int64"))
    assert (fitted.classes_.dtype.kind, len(fitted.model_.schema.categories)) == ("i", 4)
    assert fitted.score(X, y) > 0.9
    with pytest.warns(BeliefnetsWarning, match="filled in"):
        rebuilt = fitted.reconstruct(X)
    drawn, filled = fitted.sample(50, label=0), fitted.impute(X)
    for frame in (drawn, rebuilt, filled):
        pd.testing.assert_series_equal(frame.dtypes, X.dtypes)
        assert not frame.isna().any().any()
        assert set(frame.iloc[:, 0]) == {"red", "blue"}
        assert frame.iloc[:, 6].between("2023-11-01", "2024-06-01").all()
    assert drawn.iloc[:, 1].mean() == pytest.approx(0, abs=0.6)
    assert (filled.eq(X) | X.isna()).all().all()
    odd = X[:2].copy()
    odd.iloc[0, 1] = 40
    assert fitted.explain(odd).iloc[0].idxmax() == X.columns[1]


def test_ids_and_free_text_are_set_aside_aloud(mixed):
    X, y = mixed
    X = X.assign(note=[f"row number {row}" for row in range(90)])
    with pytest.warns(BeliefnetsWarning, match=r"not learnt from: 'day' \(dates\), 'note' \(free text"):
        fitted = classifier().fit(X, y)
    assert fitted.impute(X).note.equals(X.note)
    assert list(fitted.sample(2)) == list(X)


@pytest.mark.parametrize(
    "labels",
    [
        pd.Series(["no", "yes"], dtype="string"),
        pd.Series([False, True], dtype="boolean"),
        pd.Series([3, 7], dtype="category"),
        pd.Series([3, 7], dtype=object),
        pd.Series(pd.to_datetime(["2024-01-01", "2024-06-01"])),
    ],
)
def test_labels_of_any_kind_come_back(labels):
    X, y = blobs(40, 3, gap=9)
    fitted = classifier().fit(X, labels[y])
    assert (labels[y] == fitted.predict(X)).all()
    assert fitted.sample(20, label=labels[1]).mean() > 4


def test_gaps_are_summed_out():
    X, y = blobs(600, 4, share=0.3)
    fitted, new = classifier(calibration_folds=None).fit(X, y), blobs(300, 4, share=0.3, seed=1)[0]
    new[:, 1:] = np.nan
    # With one column left, the two classes are N(0, 1) and N(1.5, 1).
    exact = 1 / (1 + 7 / 3 * np.exp(1.125 - 1.5 * new[:, 0]))
    assert np.abs(fitted.predict_proba(new)[:, 1] - exact).mean() < 0.07
    assert fitted.score_samples(np.full((1, 4), np.nan)) == pytest.approx(0, abs=1e-9)
    assert fitted.impute(new).shape == fitted.explain(new).shape == new.shape


def test_the_file_is_bounded(monkeypatch):
    for module in ("training.weighing", "models.calibration.coverage"):
        monkeypatch.setattr(f"beliefnets.{module}.MOST_REFERENCES", 1000)
    X, y = blobs(6000, 4)
    small, large = (classifier().fit(X[:rows], y[:rows]) for rows in (2000, 6000))
    assert len(pickle.dumps(large)) < 1.03 * len(pickle.dumps(small))


@pytest.mark.parametrize("class_weight", ["balanced", {1: 5}])
def test_class_weights_move_the_odds_by_their_ratio(class_weight):
    X, y = blobs(100, 3, share=0.2)
    plain, weighted = (classifier(class_weight=given).fit(X, y).predict_log_proba(X) for given in (None, class_weight))
    ratio = (y == 0).sum() / y.sum() if class_weight == "balanced" else 5
    np.testing.assert_allclose(np.diff(weighted) - np.diff(plain), np.log(ratio))


def test_fractional_sample_weights_count_within_a_class():
    X, y = blobs(300, 2)
    weights = np.where(X[:, 0] > 0, 0.9, 0.1)
    drawn = classifier().fit(X, y, weights).sample(4000, label=0)
    assert drawn[:, 0].mean() == pytest.approx(np.average(X[y == 0, 0], weights=weights[y == 0]), abs=0.08)


def test_an_argument_beats_options_and_a_grid_reaches_a_nested_key():
    X, y = blobs(40, 5)
    with pytest.warns(BeliefnetsWarning, match="hidden=2 is used, and not the 3"):
        assert classifier(hidden=2, options={"hidden": 3}).fit(X, y).settings_.hidden == 2
    given = classifier(calibration_folds=0, options={"optimizer": {"learning_rate": 0.5, "momentum": 0.8}})
    best = GridSearchCV(given, {"options__optimizer__learning_rate": [0.03]}, cv=2).fit(X, y).best_estimator_
    assert (best.settings_.optimizer.learning_rate, best.settings_.optimizer.momentum) == (0.03, 0.8)
    assert given.options == {"optimizer": {"learning_rate": 0.5, "momentum": 0.8}}


def test_novelty_works_with_far_more_columns_than_rows():
    random = np.random.default_rng(0)
    fitted, new = classifier().fit(random.normal(size=(30, 300)), np.arange(30) % 2), random.normal(size=(200, 300))
    assert fitted.is_novel(new).mean() < 0.1
    assert fitted.is_novel(new + 1).mean() > 0.9


def test_new_rows_may_come_in_other_dtypes():
    X, y = blobs(60, 3)
    frame = pd.DataFrame(X, columns=list("abc")).assign(truth=(y == 1) ^ (np.arange(60) < 9))
    fitted = classifier(class_weight={1: 2}).fit(frame, y == 1)
    expected = fitted.predict_proba(frame)
    np.testing.assert_allclose(fitted.predict_proba(frame.astype(float)), expected)
    with pytest.warns(UserWarning, match="feature names"):
        np.testing.assert_allclose(fitted.predict_proba(frame.to_numpy(float)), expected)
    numbers = classifier().fit(frame[list("abc")].assign(n=np.arange(60)).astype(object), y)
    assert numbers.sample(2).shape == (2, 4)
    gaps = [numbers.predict_proba(pd.DataFrame([{"a": 1, "b": gap, "c": 0, "n": 1}])) for gap in (np.nan, pd.NA, "?")]
    np.testing.assert_allclose(gaps[1:], [gaps[0]] * 2)


def test_impute_touches_only_the_gaps_that_it_can_fill():
    X, y = blobs(60, 2)
    frame = pd.DataFrame(X, columns=["a", "b"]).assign(
        truth=[True, False, None] * 20,
        took=pd.to_timedelta([14, None, 3] * 20, "h").as_unit("s"),
        price=[Decimal("1.10"), None, Decimal("2.5")] * 20,
        nothing=np.nan,
    )
    with pytest.warns(BeliefnetsWarning, match=r"'nothing' \(empty\)"):
        filled = classifier().fit(frame, y).impute(frame)
    pd.testing.assert_frame_equal(filled.mask(frame.isna()).fillna(np.nan), frame.fillna(np.nan))
    assert set(map(type, filled.truth)) == {bool}
    assert filled.isna().sum().tolist() == [0, 0, 0, 0, 0, 60]


def test_classifying_leaves_the_rows_as_they_were():
    rows = torch.tensor([[1e6, 0, 0]], dtype=torch.float64)
    classifier().fit(*blobs(40, 3)).model_.module.class_scores(rows)
    assert rows.tolist() == [[1e6, 0, 0]]
