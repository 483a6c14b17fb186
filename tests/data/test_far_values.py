"""Codes for gaps, wild values, and far values that tell the class, in training and in every later input."""

import numpy as np
import pandas as pd
import pytest

import beliefnets
from beliefnets.data.far_values import find_far_values

pytestmark = pytest.mark.filterwarnings("ignore::beliefnets.BeliefnetsWarning")
RANDOM = np.random.default_rng(0)
NORMAL, AGES, SCORES = RANDOM.normal(size=200), RANDOM.integers(18, 91, 200), RANDOM.integers(1, 6, 200)
INCOMES = RANDOM.lognormal(10, 0.6, 200).round()


def blobs(rows, seed):
    random, y = np.random.default_rng(seed), np.arange(rows) % 2
    return pd.DataFrame((random.normal(size=(rows, 3)) + 1.5 * y[:, None]).round(2), columns=list("abc")), y


def classifier():
    return beliefnets.PBNClassifier(calibration_folds=2, random_state=0)


def codes_in(values, *more):
    return sorted(find_far_values(np.r_[values, *more].astype(float)[:, None], None, (), ()).codes)


@pytest.mark.parametrize(
    ("values", "extra"),
    [
        (NORMAL, [-999]),
        (NORMAL, [-999] * 400),
        (NORMAL, [-9999] * 9 + [9999] * 30),
        (NORMAL, [np.float32(-99.9)] * 20),
        (NORMAL, [-1000] * 40),
        (AGES, [998] * 4 + [999] * 30),
        (AGES, [-1] * 20),
        (SCORES, [99] * 20),
        (SCORES, [-9] * 20),
        (SCORES % 2, [999] * 5),
        (INCOMES, [-999] * 20),
    ],
)
def test_codes_are_found_at_any_share(values, extra):
    assert codes_in(values, extra) == sorted(set(map(float, extra)))


@pytest.mark.parametrize(
    ("values", "extra"),
    [
        (AGES, [99] * 5),
        (INCOMES, [999] * 5),
        (SCORES - 1, [-1] * 20),
        (NORMAL + 300, [0] * 60),
        (np.zeros(50), [999] * 50),
        (RANDOM.choice([199, 299, 499], 50), [999] * 9),
        (NORMAL, [5000]),
    ],
)
def test_what_is_no_code(values, extra):
    assert codes_in(values, extra) == []


def test_a_code_is_as_an_empty_cell_in_every_input(train, cli):
    (x, y), (new, _) = blobs(200, 0), blobs(60, 1)
    gaps, new_gaps = (np.random.default_rng(2).random(part.shape) < 0.15 for part in (x, new))
    gaps[:, 2] = False
    empty = classifier().fit(x.mask(gaps), y)
    expected, coded = empty.predict_proba(new.mask(new_gaps)), new.mask(new_gaps, -999)
    for form in (lambda frame: frame, lambda frame: frame.to_numpy()):
        fitted = classifier().fit(form(x.mask(gaps, -999)), y)
        np.testing.assert_allclose(fitted.predict_proba(form(coded)), expected)
        np.testing.assert_array_equal(fitted.is_novel(form(coded)), empty.is_novel(new.mask(new_gaps)))
        assert np.abs(np.asarray(fitted.impute(form(coded)))).max() < 6
        assert fitted.is_novel(form(new.assign(a=-500.0))).all()
    assert (coded == -999).sum().all(), "the input was changed"
    x.mask(gaps, -999).assign(y=y).to_csv("t.csv", index=False)
    job = train("data.path=t.csv", "data.label=y", "calibration_folds=2")
    assert "codes for gaps: -999" in job.out
    coded.to_csv("coded.csv", index=False)
    new.mask(new_gaps).to_csv("empty.csv", index=False)
    assert cli("predict", job.folder, "coded.csv").out == cli("predict", job.folder, "empty.csv").out


def test_far_values_that_tell_the_class_are_kept():
    def table(seed):
        random, y = np.random.default_rng(seed), (np.arange(400) < 40).astype(int)
        marked = np.arange(400) < 15
        return np.c_[
            np.where(marked, random.uniform(3000, 9000, 400), random.normal(4, 1, 400)),
            NORMAL[random.integers(200, size=400)],
        ], y

    fitted, (new, _) = classifier().fit(*table(0)), table(1)
    assert fitted.model_.schema.wild == {}
    assert fitted.predict(new[:15]).all()
    assert fitted.predict(new[40:]).mean() < 0.02


def test_a_wild_value_in_a_new_row_is_flagged_and_speaks_for_no_class(train, cli):
    (x, y), (new, labels) = blobs(200, 0), blobs(40, 1)
    x.loc[:3, "a"] = [700, 800, 900, 1000]
    fitted = classifier().fit(x, y)
    np.testing.assert_allclose(fitted.predict_proba(new.assign(a=750)), fitted.predict_proba(new.assign(a=np.nan)))
    assert fitted.is_novel(new.assign(a=750)).all()
    x.assign(y=y).to_csv("t.csv", index=False)
    new.assign(a=750, y=labels).to_csv("new.csv", index=False)
    job = train("data.path=t.csv", "data.label=y", "data.test_path=new.csv", "calibration_folds=2")
    wrong = beliefnets.load(job.folder).predict(new.assign(a=np.nan)) != labels
    assert job.result()["metrics"]["test/error"] == pytest.approx(wrong.mean())
