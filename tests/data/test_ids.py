"""Which columns are ids, in any order of the rows, and the groups that they make."""

import re

import numpy as np
import pandas as pd
import pytest

import beliefnets
from beliefnets import BeliefnetsError, BeliefnetsWarning
from beliefnets.data.reading import read_data
from beliefnets.lightning import DataModule
from beliefnets.settings.files import TableData

PATIENT = np.arange(240) // 6


def visits(seed=0, patients=40):
    """Six nearly equal rows of each patient, whose label is a coin flip. The column `a` tells the patient."""
    random, patient = np.random.default_rng(seed), np.arange(6 * patients) // 6
    x = random.normal(size=(patients, 4))[patient] + 0.1 * random.normal(size=(len(patient), 4))
    return pd.DataFrame(x.round(3), columns=list("bcde")).assign(
        a=patient + 0.5, y=random.integers(0, 2, patients)[patient]
    )


def read(frame, seed=0, **keys):
    frame.to_csv("t.csv", index=False)
    return read_data(TableData(**{"path": "t.csv", "label": "y", **keys}), seed)


def shared_patients(splits):
    place = splits.schema.columns.index("a")
    return set(splits.train.x[:, place].tolist()) & set(splits.test.x[:, place].tolist())


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("patient_id", 1000 + PATIENT),
        ("PatientID", [f"P{number:03}" for number in PATIENT]),
        ("subject", PATIENT * 37),
        ("Customer No.", [f"{number:05}" for number in PATIENT]),
        ("name", [f"{chr(65 + number // 7)}. {chr(65 + number % 7)}son" for number in PATIENT]),
        ("uid", 2**62 + PATIENT),
        ("id", PATIENT + 2.0),
    ],
)
def test_an_id_that_repeats_is_the_group_in_any_order(name, cells):
    frame = visits().assign(**{name: cells})
    for rows in (frame, frame.sample(frac=1, random_state=1)):
        splits = read(rows)
        assert (splits.schema.id, splits.schema.groups, splits.shape) == (name, [name], (5,))
        assert not shared_patients(splits)
        assert 30 <= len(splits.test) <= 66


@pytest.mark.parametrize("keys", [{"id": "patient_id"}, {"ignore": ["patient_id"]}, {"folds": 3, "fold": 1}])
def test_it_is_the_group_however_it_is_named(keys):
    assert not shared_patients(read(visits().assign(patient_id=PATIENT), **keys))


def test_its_rows_are_split_on_request():
    assert shared_patients(read(visits().assign(patient_id=PATIENT), split_ids=True))


@pytest.mark.parametrize("form", ["t.csv", "t.parquet"])
def test_coin_flips_give_the_error_of_coin_flips(train, form):
    frame = visits(patients=100).drop(columns="a").assign(patient_id=[f"P{row // 6}" for row in range(600)])
    frame.to_csv(form, index=False) if form == "t.csv" else frame.set_index("patient_id").to_parquet(form)
    job = train(f"data.path={form}", "data.label=y", "data.test_fraction=0.5", "calibration_folds=2")
    assert 0.3 < job.result()["metrics"]["test/error"] < 0.7
    assert "rows kept together by: patient_id, in 100 groups" in job.out


def test_an_estimators_folds_keep_a_patient_together():
    frame, new = visits().drop(columns="a").assign(patient_id=PATIENT), visits(1, 200).drop(columns="a")
    with pytest.warns(BeliefnetsWarning, match=r"'patient_id' \(an id\)"):
        fitted = beliefnets.PBNClassifier(random_state=0).fit(frame.drop(columns="y"), frame.y)
    # Folds that split the patients would find the model always right, and every new patient odd.
    assert fitted.predict_proba(new).max(1).mean() < 0.7
    assert fitted.is_novel(new).mean() < 0.2


def test_of_several_ids_an_entitys_rows_stay_together():
    random = np.random.default_rng(0)
    nested = visits().assign(row_id=np.arange(240), visit_id=np.arange(240) // 2, patient_id=PATIENT)
    assert not shared_patients(splits := read(nested))
    assert splits.schema.groups == ["visit_id", "patient_id"]
    crossed = visits().assign(doctor_id=random.integers(0, 60, 240), patient_id=PATIENT)
    assert not shared_patients(splits := read(crossed))
    assert (splits.schema.groups, splits.shape) == (["patient_id"], (5,))


@pytest.mark.parametrize("cells", [[f"x{number}" for number in PATIENT], PATIENT])
def test_a_column_that_only_behaves_as_an_id_must_be_settled(cells):
    frame, key = visits().assign(who=cells), "categorical" if isinstance(cells, list) else "numeric"
    with pytest.raises(BeliefnetsError, match=rf"share a value of 'who'.*data.group=who.*data.{key}=\[who\]"):
        read(frame)
    with pytest.raises(BeliefnetsError, match=re.escape("""options={"data.group": 'who'}""")):
        beliefnets.PBNClassifier().fit(frame.drop(columns="y"), frame.y)
    assert not shared_patients(read(frame, group="who"))
    assert read(frame, **{key: ["who"]}).shape > (5,)


def test_what_is_no_id():
    random = np.random.default_rng(0)
    income, age = np.sort(random.choice(60_000, 300, replace=False)) + 20_000, random.integers(18, 80, 300)
    frame = pd.DataFrame(
        {
            "income": income,
            "age": age,
            "id_verified": random.integers(0, 2, 300),
            "household": random.integers(1, 7, 300),
            "index": random.normal(size=300),
            "store_id": random.choice([11, 23, 35], 300),
            "town": random.choice([f"t{number}" for number in range(30)], 300),
            "subject": random.choice(list("abcdefghijklmnop"), 300),
            "y": age > 50,
        }
    )
    for rows in (frame, frame.sample(frac=1, random_state=0), pd.concat([frame] * 2)):
        schema = read(rows).schema
        assert schema.columns == ["income", "age", "id_verified", "household", "index"]
        assert (list(schema.categories), schema.groups) == (["store_id", "town", "subject"], [])
    assert schema.categories["store_id"] == ["11", "23", "35"]


def test_a_sorted_measurement_decides_the_label(train):
    random = np.random.default_rng(0)
    income = np.unique(random.normal(50_000, 15_000, 200).round())
    frame = pd.DataFrame({"income": income, "a": random.normal(size=len(income)), "y": income > 50_000})
    frame.to_csv("t.csv", index=False)
    assert train("data.path=t.csv", "data.label=y", "calibration_folds=2").result()["metrics"]["test/error"] < 0.1


def test_a_few_patients_with_one_label_each_are_no_categories():
    frame = visits(patients=8).assign(patient_id=np.arange(48) // 6, y=np.arange(48) // 6 % 2)
    assert not shared_patients(read(frame))


def test_an_array_does_not_learn_from_its_row_number():
    random, y = np.random.default_rng(0), np.arange(100) // 50
    x = np.c_[random.normal(size=(100, 2)), np.arange(100)]
    assert DataModule.from_arrays(pd.DataFrame(x, columns=list("abn")), y).splits.schema.id == "n"
    with pytest.warns(BeliefnetsWarning, match=r"'column_3' \(an id\)"):
        fitted = beliefnets.PBNClassifier(calibration_folds=2, random_state=0).fit(x, y)
    moved = x + np.array([0, 0, 500])
    np.testing.assert_array_equal(fitted.predict_proba(moved), fitted.predict_proba(x))
    fitted.save("model.pt")
    moved[0, 0] = np.nan
    for model in (fitted, beliefnets.load("model.pt")):
        np.testing.assert_array_equal(model.impute(moved)[1:], moved[1:])
        assert model.explain(moved).shape == x.shape
    assert fitted.reconstruct(x).shape == fitted.sample(100).shape == x.shape
