"""An unreliable log Z is marked wherever a figure rests on it."""

import csv
import json
import warnings
from pathlib import Path

import numpy as np
import pytest

import beliefnets
from beliefnets.reporting.summary import group_results, summary_rows
from tests.sweeps import Page, as_release_0_2_0_wrote, job

STORED = Path(__file__).parents[1] / "stored"
JOB = ["model=rbm", "model.hidden=4", "model.epochs=1", "data.train_per_class=10", "data.test_per_class=5"]
ANNEALED = ["model.annealing.exact_bits=0", "model.annealing.steps=5", "model.annealing.doublings=1"]


def test_the_summary_the_report_score_and_evaluate_mark_it(train, cli):
    run = train("-m", *JOB, *ANNEALED, "model.annealing.tolerance=1e-9,5")
    metrics = [run.result(number)["metrics"] for number in (0, 1)]
    assert [(one["log_partition_unreliable"], one["annealing_steps"]) for one in metrics] == [(1, 10), (0, 5)]
    assert metrics[1]["log_partition_reverse"] == pytest.approx(metrics[1]["log_partition"], abs=0.3)
    with (run.folder / "summary.csv").open() as file:
        marked = [row for row in csv.DictReader(file) if row["unreliable"] != "0"]
    assert {row["model.annealing.tolerance"] for row in marked} == {"1e-09"}
    assert {row["metric"] for row in marked} >= {"test/log_likelihood", "log_partition"}
    assert not any("sse" in row["metric"] for row in marked)
    page = Page((run.folder / "report.html").read_text())
    cells = [row["test/log_density (nats)"] for row in page.rows("results_test_error")]
    assert [cell.endswith("(unreliable) [a]") for cell in cells] == [True, False]

    np.save("x.npy", np.eye(3, 196))
    for number, doubted in enumerate((True, False)):
        model = run.folder / str(number)
        assert ("log Z is unreliable: AIS and reverse AIS differ" in cli("score", model, "x.npy").err) == doubted
        printed = cli("evaluate", model, "x.npy", "--unlabelled", "-o", f"{number}.json").out
        assert ("nats per sample (unreliable" in printed) == doubted
        assert ("unreliable" in json.loads(Path(f"{number}.json").read_text())) == doubted


def test_earlier_results_and_models_are_marked_by_what_they_hold():
    warned = job("rbm", 0, {"test/log_likelihood": -89.3}, warnings=["The estimate of log Z is unreliable: fewer"])
    results = {Path("0"): as_release_0_2_0_wrote(warned), Path("1"): job("rbm", 1, {"test/log_likelihood": -90.0})}
    rows = summary_rows(group_results(results))[1]
    marks = {row["metric"]: row["unreliable"] for row in rows}
    assert marks == {"test/log_likelihood": 1, "log_partition_unreliable": 0, "seconds": 0}

    model = beliefnets.load(STORED / "boltzmann" / "rbm.pt")
    x = np.zeros((1, *model.shape))
    with warnings.catch_warnings(action="error"):
        model.score_samples(x)
    model.module.model.log_partition_error.fill_(0.5)
    with pytest.warns(beliefnets.BeliefnetsWarning, match="standard error is 0.50 nats"):
        model.score_samples(x)
