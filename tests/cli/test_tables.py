"""The commands that use a model, on tables."""

import io
import json
import os
import signal
import subprocess
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from scipy.stats import binomtest
from sklearn import metrics

import beliefnets
from beliefnets.data.tables import base
from beliefnets.errors import BeliefnetsError
from beliefnets.inference.trained import TrainedModel
from beliefnets.storage.spreadsheet import as_text


def table(text):
    return pd.read_csv(io.StringIO(text), dtype=str, keep_default_na=False)


def assert_close(actual, expected):
    """The networks compute in float32, whose rounding depends on the size of the batch."""
    np.testing.assert_allclose(np.asarray(actual, float), expected, rtol=1e-3, atol=1e-4)


@pytest.fixture(autouse=True)
def _new_file(cells, monkeypatch):
    monkeypatch.setattr(base, "_BLOCK_ROWS", 25)
    cells.new.to_csv("new.csv", index=False)


@pytest.fixture
def model(cells):
    return beliefnets.load(cells.job)


def test_predict_gives_a_row_for_each_with_its_id_and_keeps_text_as_text(cli, cells, model):
    cells.new.assign(name=["=cmd()", "-5", "", *cells.new.name[3:]]).to_csv("new.csv", index=False)
    printed = cli("predict", cells.job, "new.csv").out
    rows = table(printed)
    assert list(rows) == ["name", "prediction", "probability_-1", "probability_<b>", "probability_=1+1"]
    assert rows.name.tolist() == ["'=cmd()", "-5", "", *cells.new.name[3:]]
    assert set(rows.prediction) == {"-1", "<b>", "'=1+1"}
    assert rows.prediction.str.lstrip("'").tolist() == model.predict(cells.x).tolist()
    assert_close(rows.iloc[:, 2:], model.predict_proba(cells.x))
    assert cli("predict", cells.job, "new.csv", "-o", "out/p.TSV").out == ""
    assert Path("out/p.TSV").read_text() == printed.replace(",", "\t")


@pytest.mark.parametrize(
    "save",
    [
        lambda frame: frame.to_csv("messy", sep=";", decimal=",", encoding="utf-16", lineterminator="\r\n"),
        lambda frame: frame.to_parquet("messy"),
        lambda frame: frame.to_excel(Path("messy").open("wb", buffering=0), startrow=2, startcol=1),  # noqa: SIM115
    ],
)
def test_columns_are_matched_by_name_in_any_format(cli, cells, save):
    frame = cells.new.drop(columns="kind").assign(remark="fine").iloc[:, ::-1]
    save(frame.rename(columns={"Mean Area": "mean_area ", "name": "NAME", "=depth": "'=depth"}))
    clean, messy = (table(cli("predict", cells.job, name).out) for name in ("new.csv", "messy"))
    assert messy.iloc[:, :2].equals(clean.iloc[:, :2])
    assert_close(messy.iloc[:, 2:], clean.iloc[:, 2:].astype(float))


@pytest.mark.parametrize(
    ("command", "method", "array", "headings"),
    [
        ("score", "score_samples", "log_density", ["log_density"]),
        ("encode", "transform", "code", ["code_1", "code_2"]),
        ("reconstruct", "reconstruct", "x", ["radius", "Mean Area", "'=depth", "mass"]),
    ],
)
def test_each_output_format_holds_the_models_answer(cli, cells, model, command, method, array, headings):
    expected = getattr(model, method)(cells.x)
    rows = table(cli(command, cells.job, "new.csv").out)
    assert list(rows)[: len(headings) + 1] == ["name", *headings]
    assert_close(rows[headings], expected.reshape(60, -1)[:, : len(headings)])
    for ending in ("npy", "npz"):
        cli(command, cells.job, "new.csv", "-o", f"out.{ending}")
    assert_close(np.load("out.npy"), expected)
    with np.load("out.npz") as saved:
        assert saved["name"].tolist() == rows.name.tolist() == cells.new.name.tolist()
        assert_close(saved[array], expected)


def test_an_array_goes_by_position_and_says_that_it_has_no_ids(cli, cells, model):
    np.save("new.npy", cells.x)
    finished = cli("score", cells.job, "new.npy")
    assert "has no column 'name'" in finished.err
    assert_close(table(finished.out), model.score_samples(cells.x)[:, None])


def test_another_id_can_be_carried_even_under_one_of_our_names(cli, cells):
    cells.new.rename(columns={"name": "prediction"}).to_csv("new.csv", index=False)
    rows = table(cli("predict", cells.job, "new.csv", "--id", "prediction").out)
    assert rows.input_prediction.tolist() == cells.new.name.tolist()


def test_evaluate_agrees_with_other_libraries(cli, cells, model):
    cells.new[:50].rename(columns={"kind": "truth"}).to_csv("new.csv", index=False)
    cli("evaluate", cells.job, "new.csv", error="has no column 'kind', which should hold the labels")
    printed = cli("evaluate", cells.job, "new.csv", "--label", "truth", "-o", "e.json").out
    saved, x, truth = json.loads(Path("e.json").read_text()), cells.x[:50], cells.new.kind[:50]
    wrong = int((model.predict(x) != truth).sum())
    assert 0 < wrong < 15
    low, high = binomtest(wrong, 50).proportion_ci(method="wilson")
    expected = {
        "error": wrong / 50,
        "error_low": low,
        "error_high": high,
        "balanced_error": 1 - metrics.balanced_accuracy_score(truth, model.predict(x)),
        "majority_error": 1 - truth.value_counts(normalize=True).max(),
        "log_loss": metrics.log_loss(truth, model.predict_proba(x)),
        "auc": metrics.roc_auc_score(truth, model.predict_proba(x), multi_class="ovr"),
        "log_density": model.score_samples(x).mean(),
        "sse": np.square(model.reconstruct(x) - x).sum(1).mean(),
    }
    assert saved["metrics"] == pytest.approx(expected, rel=1e-4)
    assert saved["confusion"] == metrics.confusion_matrix(truth, model.predict(x)).tolist()
    assert (saved["format"], saved["version"], saved["samples"]) == ("beliefnets-evaluation", 1, 50)
    lines = {line.split()[0]: line for line in printed.splitlines() if line}
    assert all(unit in lines[name] for name, unit in saved["units"].items())
    assert "sse" in (unlabelled := cli("evaluate", cells.job, "new.csv", "--unlabelled").out)
    assert "fraction" not in unlabelled


def test_samples_are_seeded_and_can_be_read_back(cli, cells):
    command = "sample", cells.job, "--label", "=1+1", "--label", "-1", "--count", 30
    first, again, other = (cli(*command, "--seed", seed) for seed in (1, 1, 2))
    assert first.out == again.out != other.out
    assert "Efficiency: " in first.err
    rows = table(first.out)
    assert rows.kind.tolist() == ["'=1+1"] * 30 + ["-1"] * 30
    assert set(rows.site) == {"'@home", "lab"}
    Path("samples.csv").write_text(first.out)
    cli("evaluate", cells.job, "samples.csv", "-o", "e.json")
    assert json.loads(Path("e.json").read_text())["metrics"]["error"] < 0.3


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--count", 0], "--count is 0"),
        (["--label", "cat"], "no class 'cat'"),
        (["--method", "gibbs"], "exact, asymptotic, mean"),
        (["-o", "s.png"], "not of images"),
        (["-o", "s.xlsx"], "Use one of: .csv, .tsv"),
        (["-o", "."], "is a folder"),
    ],
)
def test_bad_requests_for_samples(cli, cells, options, message):
    assert cli("sample", cells.job, *options, error=message).out == ""


@pytest.mark.parametrize(
    ("column", "value", "message"),
    [
        ("mass", "inf", "new.csv, line 57, column 'mass': 'inf' is not a finite number"),
        ("mass", "heavy", "new.csv, line 57, column 'mass': 'heavy' is not a number"),
    ],
)
def test_a_late_error_leaves_no_output(cli, cells, column, value, message):
    cells.new.assign(**{column: cells.new[column].astype(str).mask(cells.new.index == 55, value)}).to_csv(
        "new.csv", index=False
    )
    Path("out.csv").write_text("earlier")
    assert cli("predict", cells.job, "new.csv", error=message).out == ""
    cli("predict", cells.job, "new.csv", "-o", "out.csv", error=message)
    assert Path("out.csv").read_text() == "earlier"
    assert sorted(path.name for path in Path().iterdir()) == ["new.csv", "out.csv"]


def test_a_row_that_the_model_refuses_is_located(cli, cells, monkeypatch):
    def score_samples(self, x):
        if (x[:, 0] == cells.x[37, 0]).any():
            raise BeliefnetsError("It is too odd.")
        return x[:, 0]

    monkeypatch.setattr(TrainedModel, "score_samples", score_samples)
    cli("score", cells.job, "new.csv", error="new.csv, line 39: the model cannot take this input. It is too odd.")


def test_termination_leaves_no_file(cli, cells, monkeypatch):
    monkeypatch.setattr(TrainedModel, "transform", lambda self, x: signal.raise_signal(signal.SIGTERM))
    assert cli("encode", cells.job, "new.csv", "-o", "out.npz", error="").code == 143
    assert [path.name for path in Path().iterdir()] == ["new.csv"]


def test_the_input_is_never_replaced(cli, cells):
    Path("link.csv").symlink_to("new.csv")
    before = Path("new.csv").read_bytes()
    for target in ("new.csv", "link.csv"):
        cli("predict", cells.job, "new.csv", "-o", target, error="would replace new.csv")
    assert Path("new.csv").read_bytes() == before


def test_bad_inputs_and_models(cli, cells):
    cells.new.drop(columns=["mass", "site"]).to_csv("few.csv", index=False)
    cli("predict", cells.job, "few.csv", error="few.csv has no columns 'mass', 'site'")
    cells.new[:0].to_csv("none.csv", index=False)
    cli("predict", cells.job, "none.csv", error="none.csv has no rows")
    cli("predict", cells.job, "absent.csv", error="There is no file or folder absent.csv")
    cli("predict", cells.job, "new.csv", "few.csv", error="one at a time")
    cli("predict", cells.job, "new.csv", "--delimiter", "dash", error="--delimiter dash is not a delimiter")
    Path("cut.pt").write_bytes((cells.job / "model.pt").read_bytes()[:-100])
    cli("predict", "cut.pt", "new.csv", error="cut.pt is cut off")
    torch.save(torch.load(cells.job / "model.pt") | {"version": 99}, "newer.pt")
    cli("predict", "newer.pt", "new.csv", error="newer.pt is in version 99")


@pytest.mark.parametrize("ending", ["csv", "npy", "npz"])
def test_memory_does_not_grow_with_the_input(cli, cells, monkeypatch, ending):
    monkeypatch.setattr(base, "_BLOCK_ROWS", 200)
    monkeypatch.setattr("beliefnets.data.tables.text._CHUNK", 2**14)
    monkeypatch.setattr(TrainedModel, "score_samples", lambda self, x: x[:, 0].copy())
    peaks = []
    for copies in (1, 20, 200):
        pd.concat([cells.new] * copies).to_csv("big.csv", index=False)
        np.save("big.npy", np.tile(cells.x, (4 * copies, 1)))
        np.savez("big.npz", np.load("big.npy"))
        tracemalloc.start()
        cli("score", cells.job, f"big.{ending}", "-o", "out.npy")
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < 1.5 * peaks[1]


@pytest.mark.parametrize(
    ("value", "escaped"),
    [
        *((text, True) for text in ("=1+1", "+A1", "-2+3", "@SUM(A1)", "\t=1", "＝1")),
        *((text, False) for text in ("-1", "+1.5e3", "-1,5", "-", "+", "<b>", "a=b")),
    ],
)
def test_what_counts_as_a_formula(value, escaped):
    assert as_text(value) == "'" * escaped + value


def test_the_commands_import_no_training_library(cells):
    program = f"""
import contextlib, sys
from beliefnets.cli.main import main
commands = "predict", "score", "encode", "evaluate", "reconstruct"
for command in (*commands, "sample", "data"):
    with contextlib.suppress(SystemExit):
        main([command, "--help"])
assert not {{"torch", "numpy"}} & sys.modules.keys()
for command in commands:
    main([command, {str(cells.job)!r}, "new.csv"])
main(["sample", {str(cells.job)!r}])
assert not {{"pytorch_lightning", "torchmetrics", "hydra", "sklearn"}} & sys.modules.keys()
"""
    environment = {**os.environ, "PYTHONPATH": str(Path(beliefnets.__file__).parents[1])}
    finished = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, env=environment)
    assert finished.returncode == 0, finished.stderr
