"""Tables with the faults that real ones have, from the first command to the answers."""

import io
import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import beliefnets
from tests.tiny import tiny

FLAG = "--false-alarm-rate", "0.05"


def blobs(rows, seed=0, gap=1.3, columns=4):
    random, y = np.random.default_rng(seed), np.arange(rows) % 2
    x = (random.normal(size=(rows, columns)) + gap * y[:, None]).round(2)
    return pd.DataFrame(x, columns=[f"x{n + 1}" for n in range(columns)]).assign(y=np.array(["a", "b"])[y])


def saved(frame, name="new.csv", **options):
    frame.to_csv(name, index=False, **options)
    return name


@pytest.fixture
def fit(train):
    return lambda frame, *keys, **options: train(f"data.path={saved(frame, 't.csv')}", "data.label=y", *keys, **options)


@pytest.fixture
def ask(cli):
    def run(command, job, frame, *options):
        return pd.read_csv(io.StringIO(cli(command, job.folder, saved(frame), *options).out), keep_default_na=False)

    return run


def error_of(job, frame):
    return np.mean(beliefnets.load(job.folder).predict(frame) != frame.y)


def test_the_first_command_takes_a_table_as_it_is(fit, ask, cli):
    frame = blobs(120).assign(
        patient=[f"P{row}" for row in range(120)],
        seen=pd.date_range("2024-01-01", periods=120).strftime("%d/%m/%Y"),
        site=["north", "south", "n/a"] * 40,
    )
    holed = frame.assign(x3=frame.x3.astype(str).mask(frame.index < 3, "?"))
    job = fit(holed)
    assert (job.result()["config"]["model"]["name"], job.result()["warnings"]) == ("pbn_tuned", [])
    told = "site (2 values)", "patient (an id), seen (dates)", "missing values: 43 in all, x3 (3), site (40)"
    assert all(line in job.out and line in cli("check", "t.csv", "--label", "y").out for line in told)
    assert "majority class would give a test error of 50.00%" in job.out
    assert "Recall of each class: a " in job.out
    assert list(ask("predict", job, holed)) == ["patient", "prediction", "probability_a", "probability_b"]
    filled = ask("impute", job, holed)
    pd.testing.assert_frame_equal(filled.drop(columns=["x3", "site"]), frame.drop(columns=["x3", "site"]))
    assert filled.x3[3:].tolist() == frame.x3[3:].tolist()
    np.testing.assert_allclose(filled.x3[:3], beliefnets.load(job.folder).impute(holed).x3[:3].astype(float))
    assert set(filled.site) == {"north", "south"}


def test_check_reports_each_kind_of_finding(cli):
    frame = blobs(60).assign(fault=0.5, total=lambda own: own.x1 + own.x2)
    frame.loc[5, "x4"] = 999999
    out = cli("check", saved(pd.concat([frame, frame[:2]])), "--label", "y").out
    lines = "repeated rows: 2", "constant columns: fault", "determine: total", "wild values: 1", "a (31 rows)", "line 7"
    assert [line for line in lines if line not in out] == []


@pytest.mark.parametrize("model", ["pbn_tuned", "pbn_generative", "gmm"])
def test_a_wild_cell_does_no_harm_and_is_named(fit, model):
    clean, new = blobs(200), blobs(600, 1)
    wild = clean.copy()
    wild.loc[5, ["x1", "x2"]] = 999999
    job = fit(wild, f"model={model}", "data.test_fraction=0")
    assert "t.csv, line 7, column 'x1' (999999)" in job.result()["warnings"][0]
    assert "collinear" not in job.out
    assert error_of(job, new) < 0.13
    assert np.abs(beliefnets.load(job.folder).sample(2000, seed=0).x).max() < 7


def test_huge_values_that_mark_a_rare_class_are_kept(fit):
    frame = blobs(200, gap=0)
    frame.loc[:5, "x1"], frame.loc[:5, "y"] = 1e6 + np.arange(6), "fraud"
    job = fit(frame, "data.test_fraction=0")
    assert job.result()["warnings"] == []
    assert error_of(job, frame[:6]) == 0


@pytest.mark.parametrize("model", ["pbn_tuned", "pbn_generative"])
def test_impossible_values_and_changes_in_left_out_columns_are_flagged_with_their_reason(fit, ask, model):
    random = np.random.default_rng(0)
    frame = blobs(200).assign(age=random.integers(18, 84, 200), fault=0, total=lambda own: own.x1 + own.x2)
    frame = frame.assign(**{f"c{n}": random.choice(list("pqrs"), 200) for n in range(6)})
    job, new = fit(frame, f"model={model}"), frame[:5].copy()
    new.loc[0, "age"], new.loc[1, "fault"], new.loc[2, "total"], new.loc[3, "c2"], new.loc[4, "x1"] = (
        190,
        1,
        3,
        "z",
        1e6,
    )
    for command in ("predict", "score"):
        flagged = ask(command, job, new, *FLAG)
        assert flagged.novel.all()
        assert flagged.iloc[:, -1].tolist() == flagged.reason.tolist() == ["age", "fault", "total", "c2", "x1"]
    ordinary = ask("score", job, frame, *FLAG)
    assert ordinary.novel.mean() < 0.08
    assert (ordinary.novel == (ordinary.reason != "")).all()


def test_an_unseen_category_gets_an_answer_a_flag_and_a_warning(fit, ask, cli):
    frame = blobs(90).assign(site=list("nsw") * 30)
    job, new = fit(frame), frame[:3].assign(site=["n", "e", ""])
    answers = ask("predict", job, new)
    assert answers.unseen.tolist() == ["", "site", ""]
    assert answers.probability_a[1] == pytest.approx(
        ask("predict", job, new.assign(site="")).probability_a[1], abs=0.02
    )
    assert "line 3, column 'site': 'e' is not a category" in cli("predict", job.folder, saved(new)).err


def test_repeated_rows_make_neither_false_alarms_nor_false_confidence(fit, ask):
    """The rate holds on average over training sets. For one set of 60 rows, even an exact test's varies by 3 points."""
    new, rates, excesses = blobs(400, 1, 0.3, 12), [], []
    for seed in 0, 2, 3, 4, 5, 6:
        job = fit(pd.concat([blobs(60, seed, 0.3, 12)] * 4), "data.test_fraction=0")
        answers = ask("predict", job, new, *FLAG)
        rates.append(answers.novel.mean())
        confidence = answers.filter(like="probability").max(axis=1).mean()
        excesses.append(confidence - (answers.prediction == new.y).mean())
    assert np.mean(rates) < 0.1, rates
    assert -0.12 < np.mean(excesses) <= max(excesses) < 0.12, excesses


def test_a_tiny_class_does_not_harm_the_large_ones(fit):
    frame, new = blobs(300), blobs(1000, 1)
    tiny_class = blobs(3, 2).assign(x1=-4.0, y="c")
    errors = [error_of(fit(part, "data.test_fraction=0"), new) for part in (frame, pd.concat([frame, tiny_class]))]
    assert errors[1] < errors[0] + 0.015


def test_a_rare_class_is_found_and_weights_find_more_of_it(fit, cli):
    frame, new = blobs(1400, 0, 2.2), blobs(400, 1, 2.2)
    frame = frame[(frame.y == "a") | (frame.index < 20)].assign(w=lambda own: np.where(own.y == "a", 0.5, 35))
    recalls = []
    for keys in (["data.ignore=[w]"], ["data.ignore=[w]", "data.class_weight=balanced"], ["data.sample_weight=w"]):
        out = cli("evaluate", fit(frame, *keys).folder, saved(new), "-o", "e.json").out
        recalls.append(json.loads(Path("e.json").read_text())["confusion"][1][1] / 200)
        assert f"b {recalls[-1]:.1%} ({200 * recalls[-1]:.0f} of 200)" in out
    assert 0.5 < recalls[0] < recalls[1] == recalls[2]
    fit(frame, "data.class_weight={c:2}", error="class_weight: 'c' is not a class")


def test_a_corrected_command_may_use_the_folder_and_new_files_need_no_header_either(cli):
    frame = blobs(60).assign(**{f"c{n}": list("pqr") * 20 for n in range(5)})
    command = (
        "train",
        f"data.path={saved(frame, header=False)}",
        "data.label=column_5",
        "logger=none",
        "hydra.run.dir=job",
    )
    cli(*command, error="data.label")
    cli(*command, "data.header=0")
    cli(*command, "data.header=0", error="already holds results")
    whole = cli("predict", "job", "new.csv").out
    assert len(whole.splitlines()) == 61
    assert cli("predict", "job", saved(frame.drop(columns="y"), header=False)).out == whole


@pytest.mark.parametrize("model", ["pbn_autoencoder", "pbn_combined", "rbm", "dbn", "pca", "svm", "dnn"])
def test_a_model_that_cannot_sum_out_a_gap_fills_it_and_says_so(fit, cli, model):
    frame = blobs(80, columns=12).assign(site=["n", "s", "s", None] * 20)
    frame.loc[:7, "x2"] = np.nan
    keys = [key for key in tiny(model) if not key.startswith("data")]
    job = fit(frame, *keys, "data.validation=0.2", "calibration_folds=2")
    assert "cannot sum out missing values" in " ".join(job.result()["warnings"])
    loaded, command = beliefnets.load(job.folder), "encode" if model in ("rbm", "pca") else "predict"
    holed = cli(command, job.folder, saved(frame))
    assert "filled in" in holed.err
    assert holed.out == cli(command, job.folder, saved(loaded.impute(frame))).out
    cli("evaluate", job.folder, saved(frame))


def test_users_text_stays_text(fit, cli):
    frame = blobs(40).rename(columns={"x1": "x\x1b[31m"}).assign(id="r\r=3+0", y=["a\rb", "c"] * 20)
    frame.to_csv("t.csv", index=False, lineterminator="\r\n")
    job = cli("train", "data.path=t.csv", "data.label=y", "data.id=id", "logger=none", "hydra.run.dir=job")
    assert r"x\x1b[31m" in job.out
    assert not {"\x1b", "\r"} & {*job.out, *cli("check", "t.csv").out, *cli("evaluate", "job", "t.csv").out}
    for command in ("predict", "impute"):
        cli(command, "job", "t.csv", "-o", "out.csv")
        assert pd.read_csv("out.csv").id.tolist() == frame.id.tolist()


def test_a_huge_cell_in_the_test_file_costs_only_its_own_row(fit, ask):
    frame = blobs(60).assign(ok=[True, False, None] * 20)
    job = fit(frame, f"data.test_path={saved(blobs(40, 1).assign(ok=True, x1=[1e300] + [0.5] * 39))}")
    assert job.result()["metrics"]["test/error"] < 0.3
    assert ask("impute", job, frame).ok.dtype == bool


def test_a_job_that_release_0_2_0_launched_keeps_that_releases_defaults(fit, cli):
    job = fit(blobs(60).assign(site=["NA", "EU"] * 30), "data.categorical=[site]", "calibration_folds=0")
    launch = json.loads((job.folder / "launch.json").read_text())
    shutil.rmtree(job.folder)
    job.folder.mkdir()
    (job.folder / "launch.json").write_text(json.dumps(launch | {"release": "0.2.0"}))
    cli("resume", job.folder)
    assert job.result()["config"]["model"]["windows"] == 0
    assert beliefnets.load(job.folder).schema.categories == {"site": ["EU", "NA"]}
