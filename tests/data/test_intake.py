"""One table gives one model, whatever holds it; and later inputs are read as the training data was."""

import io
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.datasets import load_digits

import beliefnets
from beliefnets import BeliefnetsError
from beliefnets.data.overlap import with_repeats_grouped
from beliefnets.lightning import DataModule, GMMModule, TunedPBNModule
from tests.lightning.small import trainer

pytestmark = pytest.mark.filterwarnings("ignore::beliefnets.BeliefnetsWarning")
LIBRARIES = {"pandas": pd.DataFrame, "polars": pl.from_pandas, "arrow": pa.Table.from_pandas}


def untidy(seed, rows=72):
    """Columns of every kind, in a random order."""
    random = np.random.default_rng(seed)
    y = random.permutation(rows // 3)[np.arange(rows) // 3] % 2
    frame = pd.DataFrame(
        {
            "patient_id": 500 + np.arange(rows) // 3,
            "line": np.arange(rows),
            "size": random.normal(2 * y).round(3),
            "income": np.sort(random.choice(90_000, rows, replace=False)),
            "age": np.where(random.random(rows) < 0.1, -999, random.integers(18, 90, rows)),
            "count": pd.array(np.where(random.random(rows) < 0.1, None, random.poisson(3, rows)), "Int64"),
            "region": random.choice(["NA", "EU", "APAC", None], rows),
            "site_id": random.choice([3, 7, 12], rows),
            "smoker": pd.array(random.choice([True, False, None], rows), "boolean"),
            "seen": pd.Timestamp("2024-01-01") + pd.to_timedelta(random.integers(0, 300, rows), "D"),
            "born": 19_500_101 + 10_000 * random.integers(0, 50, rows),
            "note": [f"row number {row}" for row in range(rows)],
        }
    )
    return frame[random.permutation(frame.columns)], pd.Series(np.array(["ill", "well"])[y], name="y")


def roles(schema):
    return schema.columns, schema.categories, schema.id, schema.ignored, schema.groups, schema.gap_codes


def probabilities(data, new):
    trainer(max_epochs=1).fit(module := GMMModule(components=1, calibration_folds=2), data)
    return module.to_model().predict_proba(new)


@pytest.mark.parametrize("seed", range(3))
def test_every_form_of_a_table_gives_the_same_roles_and_probabilities(seed):
    (x, y), new = untidy(seed), untidy(seed + 10, 12)[0]
    whole = x.assign(y=y)
    whole.to_csv("t.csv", index=False)
    whole.to_excel("t.xlsx", index=False)
    whole.to_parquet("t.parquet")
    forms = [DataModule("table", path=name, label="y") for name in ("t.csv", "t.xlsx", "t.parquet")]
    forms += [DataModule.from_arrays(library(x), y) for library in LIBRARIES.values()]
    schema = forms[0].splits.schema
    assert (sorted(schema.columns), schema.groups) == (["age", "count", "income", "size"], ["patient_id"])
    assert {name: len(values) for name, values in schema.categories.items()} == {"region": 3, "site_id": 3, "smoker": 2}
    expected = probabilities(forms[0], new)
    for data, library in zip(forms[1:], [*LIBRARIES.values()] * 2, strict=False):
        assert roles(data.splits.schema) == roles(schema)
        np.testing.assert_allclose(probabilities(data, library(new[new.columns[::-1]])), expected, atol=1e-9)
    whole.sample(frac=1, random_state=seed).to_csv("shuffled.csv", index=False)
    assert roles(DataModule("table", path="shuffled.csv", label="y").splits.schema) == roles(schema)


def test_the_estimator_and_the_datamodule_train_one_model():
    x, y = untidy(0)
    trainer(max_epochs=-1).fit(
        module := TunedPBNModule(calibration_folds=2, steps=0), DataModule.from_arrays(x, y, test_fraction=0)
    )
    fitted = beliefnets.PBNClassifier(calibration_folds=2, steps=0, random_state=0).fit(x, y)
    np.testing.assert_allclose(fitted.predict_proba(x), module.to_model().predict_proba(x), atol=1e-4)
    later = x.assign(seen=x.seen + pd.Timedelta(days=3000), born=20_240_101, line=x.line + 1000)
    np.testing.assert_array_equal(fitted.novelty_p_values(later), fitted.novelty_p_values(x))


@pytest.mark.parametrize("library", ["polars", "arrow"])
def test_a_frame_comes_back_in_its_own_library(library):
    x, y = untidy(0)
    own = LIBRARIES[library](x.astype({"income": "int32", "region": "category"}))
    labels = pl.Series("y", y) if library == "polars" else pa.chunked_array([y.tolist()])
    fitted = beliefnets.PBNClassifier(calibration_folds=0, options={"windows": 2}, random_state=0).fit(own, labels)
    assert list(fitted.feature_names_in_) == list(x)
    assert set(fitted.predict(own)) == {"ill", "well"}
    for answer in (fitted.impute(own), fitted.reconstruct(own), fitted.sample(5)):
        assert type(answer) is type(own)
        assert pl.DataFrame(answer).schema == pl.DataFrame(own).schema
    filled = pl.DataFrame(fitted.impute(own))
    assert (filled["count"].null_count(), filled["age"].min() > 0) == (0, True)
    assert filled["note"].to_list() == x.note.tolist()
    assert pl.DataFrame(fitted.explain(own)).shape == x.shape


def test_text_in_a_frame_is_a_value_and_nulls_are_gaps():
    words = ["NA", "null", "?", "nan", None, np.nan, pd.NA, pd.NaT]
    splits = DataModule.from_arrays(pd.DataFrame({"a": np.arange(40) / 3, "b": words * 5}), test_fraction=0).splits
    assert splits.schema.categories == {"b": ["?", "NA", "nan", "null"]}
    assert splits.train.x[:8, 1].isnan().tolist() == [False] * 4 + [True] * 4


@pytest.mark.parametrize(
    ("others", "number", "is_value"),
    [
        (["EU", "APAC"], "1", True),
        (["red", "blue"], "", True),
        (["red", "blue"], "1", False),
        (["EU", "US"], "NA", False),
    ],
)
def test_na_in_a_file_is_a_gap_unless_the_file_says_otherwise(others, number, is_value):
    frame = pd.DataFrame({"a": [number, *np.arange(29) / 3], "b": ["NA", *others] * 10})
    frame.to_csv("t.csv", index=False)
    splits = DataModule("table", path="t.csv", test_fraction=0).splits
    assert ("NA" in splits.schema.categories["b"]) == is_value == (not splits.train.x[0, 1].isnan())
    later = beliefnets.data.arrays.array_split(frame[:1], None, [], splits.shape, splits.schema)
    np.testing.assert_array_equal(later.x, splits.train.x[:1])


@pytest.mark.parametrize("label", ["NA", "n/a", "?", "-999"])
def test_a_label_that_may_be_a_gap_must_be_settled(label):
    pd.DataFrame({"a": np.arange(30) / 3, "y": ["1", "0", label] * 10}).to_csv("t.csv", index=False)

    def read(**keys):
        return DataModule("table", path="t.csv", label="y", test_fraction=0, **keys).splits

    with pytest.raises(BeliefnetsError, match=r"line 4, column 'y': the label .*data.not_missing=.*data.missing="):
        read()
    assert (len(read(not_missing=[label]).classes), len(read(missing=[label]).train)) == (3, 20)


def test_a_parquet_files_index_is_its_id_and_its_categories_are_categories():
    random = np.random.default_rng(0)
    frame = pd.DataFrame({"a": random.normal(size=60), "ward": pd.Categorical(random.integers(1, 20, 60))})
    frame = frame.set_axis(pd.Index(np.sort(random.choice(10**6, 60)), name="who"))
    frame.to_parquet("t.parquet")
    for data in (DataModule("table", path="t.parquet"), DataModule.from_arrays(frame)):
        schema = data.splits.schema
        assert (schema.id, schema.columns, list(schema.categories)) == ("who", ["a"], ["ward"])


def test_a_new_file_is_read_by_the_training_files_decimal_mark(train, cli):
    random, y = np.random.default_rng(0), np.arange(60) % 2
    frame = pd.DataFrame({"amount": random.normal(1000 + 900 * y, 90).round(), "w": random.normal(70, 5, 60).round(1)})

    def job(text):
        Path("t.tsv").write_text(text)
        return train("data.path=t.tsv", "data.label=y", "model=gmm", "model.components=1", "calibration_folds=2").folder

    def ask(folder, text, *options, error=None):
        Path("new.txt").write_text(text)
        return cli("predict", folder, "new.txt", *options, error=error).out

    english = frame.assign(amount=frame.amount.map("{:,.0f}".format), y=y).to_csv(sep="\t", index=False)
    german, english = job(english.translate(str.maketrans(",.", ".,"))), job(english)
    right = ask(english, "amount,w\n1950,70\n")
    assert pd.read_csv(io.StringIO(right)).prediction.tolist() == [1]
    for folder, text in (
        (german, "1.950\t70"),
        (english, "1,950\t70"),
        (german, "1950.0\t70.0"),
        (english, "1.950\t70,0"),
    ):
        assert ask(folder, f"amount\tw\n{text}\n") == right
    for folder, text in ((english, "1.950\t70"), (german, "1,950\t70"), (german, "1.950\t70.0")):
        ask(folder, f"amount\tw\n{text}\n", error="may be 1")
    assert ask(english, "amount\tw\n1.950\t70\n", "--decimal", "comma") == right
    model = beliefnets.load(german)
    assert model.predict(pd.DataFrame({"amount": ["1.950"], "w": [70.5]})).tolist() == [1]


def chains(rows, flip, seed=0, length=12):
    """Spins, each of which differs from its neighbour with that probability."""
    turns = np.random.default_rng(seed).random((rows, length)) < np.r_[0.5, [flip] * (length - 1)]
    return 1 - 2 * (turns.cumsum(1) % 2)


@pytest.mark.parametrize("coding", [(-1, 1), (1, 2)])
def test_columns_of_two_values_get_binary_units(coding):
    x, new = (np.where(chains(rows, 0.15, seed, 6) > 0, *coding[::-1]) for rows, seed in ((1000, 0), (1000, 1)))
    rbm = beliefnets.RBM(8, epochs=30, random_state=0).fit(x)
    assert rbm.settings_.visible_unit == "bernoulli"
    every = np.array(coding)[np.indices([2] * 6).reshape(6, -1).T]
    assert np.exp(rbm.score_samples(every)).sum() == pytest.approx(1)
    entropy = np.log(2) - 5 * (0.15 * np.log(0.15) + 0.85 * np.log(0.85))
    assert rbm.score(new) == pytest.approx(-entropy, abs=0.25)
    assert set(rbm.sample(50).ravel()) == set(coding)
    with pytest.raises(BeliefnetsError, match="had only"):
        rbm.transform(new + 5)


@pytest.mark.parametrize(
    ("rows", "are_copies"),
    [
        (chains(2000, 0.05), False),
        (chains(300, 0.1, length=30), False),
        (chains(30, 0.5, length=16)[np.random.default_rng(0).integers(30, size=900)], False),
        (np.random.default_rng(0).normal(size=(300, 3)) * (np.arange(300) % 3 > 0)[:, None], False),
        (np.tile(chains(200, 0.5), (3, 1)), True),
        (chains(200, 0.5, length=40)[np.r_[:200, :60]], True),
        (np.tile(np.c_[chains(200, 0.5, length=5), np.arange(200) / 7], (2, 1))[:300], True),
    ],
)
def test_rows_that_repeat_by_nature_are_no_copies(rows, are_copies):
    splits = DataModule.from_arrays(rows, test_fraction=0.2).splits
    assert (splits.groups is not None) == are_copies
    assert (with_repeats_grouped(splits, if_many=True).groups is not None) == are_copies


def test_flat_rows_are_images_only_if_they_look_it():
    digits = load_digits(n_class=3).data / 16
    assert DataModule.from_arrays(digits).splits.schema.modality == "image"
    assert DataModule.from_arrays(np.random.default_rng(0).permutation(digits.T).T).splits.schema.modality == "table"


@pytest.mark.parametrize("trained", [1, 255, 16])
def test_images_on_another_usual_scale_give_the_same_answers(trained, cli):
    digits = load_digits()
    images = (digits.images[:40] * 15.9375).round() / 255
    short = {"top.epochs": 3, "up_down.epochs": 0}
    fitted = beliefnets.DBNClassifier(5, layers=[], calibration_folds=0, options=short, random_state=0)
    expected = fitted.fit(images * trained, np.arange(40) % 2).predict_log_proba(images * trained)
    for given in (images, images * 255, (images * 255).round().astype(np.uint8)):
        np.testing.assert_allclose(fitted.predict_log_proba(given), expected, atol=1e-6)
        np.testing.assert_allclose(fitted.reconstruct(given) / given.max(), fitted.reconstruct(images), atol=1e-6)
    for given in (images * 4000, images * trained - 2 * trained, images / 255):
        with pytest.raises(BeliefnetsError, match="Scale them as the training images were"):
            fitted.predict(given)
    fitted.save("model.pt")
    np.save("bytes.npy", (images * 255).round().astype(np.uint8))
    np.testing.assert_allclose(
        pd.read_csv(io.StringIO(cli("predict", "model.pt", "bytes.npy").out)).iloc[:, 1:], np.exp(expected), atol=1e-6
    )


def test_a_file_of_images_is_read_as_an_array_of_them_is():
    images = np.random.default_rng(0).integers(0, 256, (20, 5, 4), np.uint8)
    np.savez("t.npz", X=images, y=(y := np.arange(20) % 2))
    file, array = DataModule("table", path="t.npz", label="y").splits, DataModule.from_arrays(images, y).splits
    assert (file.schema.modality, file.schema.white, file.shape) == ("image", 255, (5, 4))
    assert file.train.digest() == array.train.digest()


def test_a_module_refuses_a_test_set_whose_columns_are_in_another_order():
    x, y = untidy(0)
    (own := trainer(max_epochs=1)).fit(module := GMMModule(components=1), DataModule.from_arrays(x, y))
    with pytest.raises(BeliefnetsError, match="Give the same columns and categories in the same order"):
        own.test(module, DataModule.from_arrays(x[x.columns[::-1]], y))
