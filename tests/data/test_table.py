"""What a table's columns become, how it is split, and how new rows are matched to it."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

from beliefnets.data.matching import Wanted, frame_blocks, table_batches
from beliefnets.data.reading import read_data
from beliefnets.data.schema import Schema
from beliefnets.data.tables.base import Form
from beliefnets.data.tables.opening import open_table
from beliefnets.errors import BeliefnetsError, BeliefnetsWarning
from beliefnets.lightning import DataModule
from beliefnets.settings.files import TableData


@pytest.fixture
def cells():
    random = np.random.default_rng(0)
    return pd.DataFrame({"a": random.normal(size=60), "b": random.normal(size=60), "kind": ["x"] * 40 + ["y"] * 20})


def read(frame, seed=0, **options):
    frame.to_csv("t.csv", index=False)
    return read_data(TableData(**{"path": "t.csv", "label": "kind", **options}), seed)


def refused(message):
    return pytest.raises(BeliefnetsError, match=re.escape(message))


@pytest.mark.parametrize(
    ("written", "classes"),
    [
        (["10", "-1", "2"], [-1, 2, 10]),
        (["01", "10", "02"], ["01", "02", "10"]),
        (["1.0", "0.5", "2.0"], [0.5, 1.0, 2.0]),
        (["1.0", "2", "+3"], ["1.0", "2", "+3"]),
        (["NA", "None", "nan"], ["NA", "None", "nan"]),
        (["nan", "inf", "1.0"], ["1.0", "inf", "nan"]),
        (["=1+1", "<b>", "True"], ["<b>", "=1+1", "True"]),
    ],
)
def test_labels_come_back_as_written(cells, written, classes):
    task = "classification" if "0.5" in written else None
    splits = read(cells.assign(kind=written * 20), test_fraction=0, not_missing=["NA", "nan"], task=task)
    assert splits.classes == classes
    assert [str(splits.classes[index]) for index in splits.train.y] == written * 20


def test_a_value_that_was_typed_in_several_ways_is_one(cells):
    clean = cells.assign(kind=["yes", "yes", "no"] * 20, town=["New York", "Ulm"] * 30, sex=list("MFMM") * 15)
    typed = clean.copy()
    typed.loc[:8, "kind"], typed.loc[:2, "town"] = typed.kind[:9].str.upper(), ["new  york", "ULM", "NEW YORK"]
    typed.loc[:19, "sex"] = typed.sex[:20].str.lower()
    assert (read(typed).schema, read(typed).train.digest()) == (read(clean).schema, read(clean).train.digest())
    with pytest.warns(BeliefnetsWarning, match="'AA', 'Aa', 'aa' are taken as different"):
        assert read(cells.assign(kind=["AA", "Aa", "aa"] * 20)).classes == ["AA", "Aa", "aa"]


def test_categories_follow_the_numbers_one_hot(cells):
    frame = cells.assign(site=["north", "NA", "east"] * 20, name=[f"n{row}" for row in range(60)], note="")
    keys = {"categorical": ["Site"], "id": "name", "ignore": ["note"], "not_missing": ["NA"], "test_fraction": 0}
    splits = read(frame[["site", *frame.columns.drop("site")]], **keys)
    assert splits.schema == Schema(["a", "b"], {"site": ["NA", "east", "north"]}, "kind", "name", ["note"])
    assert (splits.shape, splits.levels, splits.train.x.dtype, splits.test) == ((5,), None, torch.float64, None)
    np.testing.assert_array_equal(splits.train.x, np.c_[cells[["a", "b"]], np.eye(3)[[2, 0, 1] * 20]])


def test_each_column_is_taken_for_what_its_cells_say(cells):
    days = pd.date_range("2024-01-01", periods=60)
    frame = cells.assign(
        town=["Ulm", "Bonn", "?"] * 20,
        doors=["2", "4", "5more"] * 20,
        band=["10-14", "15-19"] * 30,
        code=[f"P-{row}" for row in range(60)],
        iso=days,
        german=days.strftime("%d.%m.%Y"),
        words=days.strftime("%b %d, %Y"),
        note=[f"seen {row} times" for row in range(60)],
        unused="",
    )
    splits = read(frame, test_fraction=0)
    categories = {"town": ["Bonn", "Ulm"], "doors": ["2", "4", "5more"], "band": ["10-14", "15-19"]}
    assert splits.schema == Schema(["a", "b"], categories, "kind", "code", ["iso", "german", "words", "note", "unused"])
    causes = [entry.split(" (")[1][:5] for entry in splits.notes["columns set aside"]]
    assert causes == ["an id", "dates", "dates", "dates", "free ", "empty"]
    assert splits.notes["missing values"] == ["20 in all", "town (20)"]
    dated = read(frame, numeric=["iso"], categorical=["code"], ignore=["town"], test_fraction=0)
    assert (list(dated.schema.categories), dated.schema.dates) == (["doors", "band", "code"], ["iso"])
    assert dated.train.x[:2, 2].tolist() == [19723, 19724]


def test_all_ambiguous_columns_are_named_at_once_with_overrides_to_paste(cells):
    prices = [f"${row}.50" for row in range(60)]
    frame = cells.assign(a=cells.a.astype(str).mask(cells.index == 3, "unknown"), **{"unit price": prices})
    with refused("line 5, column 'a': 'unknown' is not a number; t.csv, line 2, column 'unit price': '$0.50'") as error:
        read(frame)
    assert """'data.categorical=[a,"unit price"]'""" in str(error.value)
    splits = read(frame, missing=["Unknown"], ignore=["unit price"], test_fraction=0)
    assert splits.train.x.isnan().nonzero().tolist() == [[3, 0]]


@pytest.mark.parametrize("gap", ["", "?", "NA", "n/a", "NaN", "null", " NULL ", "-999", "-999.0"])
def test_the_spellings_of_a_missing_value(cells, gap):
    frame = cells.assign(
        b=cells.b.astype(str).mask(cells.index == 1, gap), site=["x", gap.removesuffix(".0"), "y"] * 20
    )
    x = read(frame, missing=["-999"], test_fraction=0).train.x
    assert x.isnan()[:3].tolist() == [[False] * 4, [False, True, True, True], [False] * 4]


def test_rows_without_a_label_are_set_apart(cells):
    splits = read(cells.assign(kind=cells.kind.mask(cells.index.isin([2, 50]))), test_fraction=0)
    np.testing.assert_array_equal(splits.unlabelled.x, cells.loc[[2, 50], ["a", "b"]])
    np.testing.assert_array_equal(splits.train.x, cells[["a", "b"]].drop([2, 50]))


def test_copies_of_a_row_stay_on_one_side_of_the_test_split(cells):
    splits = read(pd.concat([cells] * 3))
    assert not set(splits.train.x[:, 0].tolist()) & set(splits.test.x[:, 0].tolist())
    with pytest.warns(BeliefnetsWarning, match="equal to a training sample"):
        read(pd.concat([cells] * 3), split_repeats=True)


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("n", np.arange(60)[::-1] + 1),
        ("n", np.arange(60) * 3 // 2),
        ("patient_id", np.arange(60) ** 2),
        ("caseID", np.arange(60) * 7),
    ],
)
def test_a_row_id_is_not_used_unless_declared(cells, name, values):
    frame = cells.assign(**{name: values})
    assert (read(frame).schema.id, read(frame).notes["columns set aside"]) == (name, [f"{name} (an id)"])
    assert read(frame).shape == read(frame, id=name).shape == read(frame, ignore=[name]).shape == (2,)
    assert read(frame, numeric=[name]).shape == (3,)


def test_counts_are_not_taken_for_ids(cells):
    assert read(cells.assign(lipid=np.arange(60) % 7, age=np.arange(60) // 2)).shape == (4,)


def test_a_column_has_one_role(cells):
    with refused("'kind' is in both data.label and data.ignore"):
        read(cells, ignore=["kind"])


def test_the_split_is_stratified_seeded_and_loses_no_row(cells):
    splits = read(cells, validation=0.25)
    parts = splits.train, splits.validation, splits.test
    assert [part.y.bincount().tolist() for part in parts] == [[24, 12], [8, 4], [8, 4]]
    assert sorted(torch.cat([part.x[:, 0] for part in parts]).tolist()) == sorted(cells.a)
    assert splits.test.digest() == read(cells).test.digest() != read(cells, seed=1).test.digest()


def test_a_class_too_small_to_test_is_pointed_out(cells):
    with pytest.warns(BeliefnetsWarning, match="holds out no sample of 'z'"):
        splits = read(cells.assign(kind=["x"] * 58 + ["z"] * 2))
    assert splits.train.y.bincount().tolist() == [46, 2]


@pytest.mark.parametrize("seed", range(5))
def test_groups_are_never_split_apart(cells, seed):
    patient = np.arange(60) // 4
    splits = read(cells.assign(b=patient + 0.5, patient=patient), seed, group="patient", validation=0.25)
    parts = splits.train, splits.validation, splits.test
    assert sorted(group for part in parts for group in set(part.x[:, 1].tolist())) == list(np.arange(15) + 0.5)
    assert [part.y.bincount().tolist() for part in parts] == [[24, 12], [8, 4], [8, 4]]
    assert splits.groups.tolist() == (splits.train.x[:, 1] - 0.5).tolist()
    assert splits.schema.columns == ["a", "b"]


def test_groups_that_cannot_be_spared_are_an_error(cells):
    with refused("data.test_fraction cannot hold out any group"):
        read(cells.assign(site=cells.kind), group="site")


def test_a_separate_test_file_is_matched_by_name(cells):
    other = cells[:45].assign(a=cells.a + 1)
    other[["kind", "b", "a"]].rename(columns=str.upper).to_parquet("test.parquet")
    splits = read(cells, test_path="test.parquet")
    assert (len(splits.train), splits.test.y.tolist()) == (60, [0] * 40 + [1] * 5)
    np.testing.assert_array_equal(splits.test.x, other[["a", "b"]])
    other.assign(kind="z").to_csv("test.csv", index=False)
    with refused("test.csv, line 2, column 'kind': 'z' is not a class of the training data"):
        read(cells, test_path="test.csv")


def test_a_test_file_must_not_share_groups_with_the_training_file(cells):
    frame = cells.assign(patient=np.arange(60) // 3, kind=np.arange(60) % 2)
    for keys in ({}, {"group": "patient"}):
        with refused("share the groups '0', '1'"):
            read(frame, test_path="t.csv", **keys)
    with pytest.warns(BeliefnetsWarning, match="60 of the 60 test samples are equal"):
        read(frame, test_path="t.csv", split_ids=True)
    x, y = frame.drop(columns="kind"), frame.kind
    with refused("share the groups '16', so"):
        DataModule.from_arrays(x[:50], y[:50], test=(x[50:], y[50:]))


def frame_to_rows(frame, schema, source):
    return np.concatenate([*frame_blocks(frame, schema, source, 100)])


SCHEMA = Schema(["Mean Radius", "b"], {"grade": ["1", "2"]})


def test_a_frame_follows_the_rules_of_files():
    frame = pd.DataFrame({"grade": [2.0, 1.0], "extra": "x", "B": [True, False], " mean_radius": ["0.5", 1.234]})
    assert frame_to_rows(frame, SCHEMA, "X").tolist() == [[0.5, 1, 0, 1], [1.234, 0, 1, 0]]
    assert frame_to_rows(frame[:0], SCHEMA, "X").shape == (0, 4)
    with refused("X has no column 'b'"):
        frame_to_rows(frame.drop(columns="B"), SCHEMA, "X")
    with pytest.warns(BeliefnetsWarning, match="X, row 1, column 'grade': '3' is not a category"):
        rows = frame_to_rows(frame.assign(B=pd.array([1, None], "Int64"), grade=[None, "3"]), SCHEMA, "X")
    np.testing.assert_array_equal(rows, [[0.5, 1, np.nan, np.nan], [1.234, np.nan, 0, 0]])


def test_names_that_differ_only_in_case_stay_apart():
    schema = Schema(["a", "A"])
    assert frame_to_rows(pd.DataFrame({"A": [1], "a": [2]}), schema, "X").tolist() == [[2, 1]]
    with refused("X has no column 'A'"):
        frame_to_rows(pd.DataFrame({"a": [2]}), schema, "X")


def test_without_names_columns_go_by_position():
    assert frame_to_rows(pd.DataFrame({"p": [1], "q": [2]}), Schema(), "X").tolist() == [[1, 2]]
    assert frame_to_rows(pd.DataFrame([[1, 2, 0, 1]]), SCHEMA, "X").tolist() == [[1, 2, 0, 1]]
    with refused("X has 3 columns, but the model takes 4 inputs"):
        frame_to_rows(pd.DataFrame([[1, 2, 1]]), SCHEMA, "X")


@pytest.mark.parametrize(("line", "row"), [("5,6", [5, 6]), ("9,5,6,1", [5, 6]), ("5,6,1", None)])
def test_a_headerless_file_has_the_features_alone_or_all_the_training_columns(line, row):
    schema = Schema(["column_2", "column_3"], label="column_4", id="column_1")
    Path("new.csv").write_text(line)
    with open_table(Path("new.csv"), Form(header=0)) as table:
        batches = table_batches(table, schema, 2, Wanted(carry=False))
        if row is None:
            with refused("new.csv has 3 columns, but the model takes 2 inputs"):
                next(batches)
        else:
            assert next(batches).x.tolist() == [row]
