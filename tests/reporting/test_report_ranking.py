"""``report.metric``, and likelihoods that must not be ranked or tested against each other."""

import csv

import pytest

from beliefnets.reporting.report.best import best_settings
from beliefnets.reporting.report.blocks import Note, TableBlock
from beliefnets.reporting.report.paired import paired_tables
from beliefnets.reporting.report.results import result_tables
from beliefnets.reporting.report.swept import swept_charts
from tests.reporting.test_report_tables import entries
from tests.sweeps import Page, as_release_0_2_0_wrote, job, rows, write_sweep

DENSITY, MASS = "log-density of the pixels", "log-probability of the pixels"


def trials(model, mean, basis, metric="test/log_density", *, unreliable=0, bound=False, **report):
    found = []
    for seed, noise in enumerate((0.0, 0.1 * len(model), 0.5)):
        likelihoods = {"test/log_density": mean + noise, "validation/log_density": mean}
        metrics = likelihoods | {"test/error": 0.1 * len(model), "log_partition_unreliable": unreliable}
        bases = dict.fromkeys(likelihoods, basis) if basis else {}
        found.append(job(model, seed, metrics, bases=bases, bounds=[*likelihoods] * bound))
        found[-1].config["report"] |= {"metric": metric, **report}
    return found if basis else [*map(as_release_0_2_0_wrote, found)]


def sweep(**keys):
    return [
        *trials("rbm", -90, MASS, unreliable=1, **keys),
        *trials("p", 300, DENSITY, **keys),
        *trials("deep", -85, MASS, bound=True, **keys),
        *trials("gmmmm", 200, DENSITY, **keys),
    ]


def test_a_rank_a_test_a_choice_and_a_figure_each_stay_within_one_basis():
    found = entries(*sweep())
    (table,) = result_tables(found)
    assert [(row["model"], row["rank"], row["test/log_density (nats)"]) for row in rows(table)] == [
        ("deep", "1 of 2", "-84.70 (bound) [a]"),
        ("rbm", "2 of 2", "-89.73 (unreliable) [a]"),
        ("p", "1 of 2", "300.20 [b]"),
        ("gmmmm", "2 of 2", "200.33 [b]"),
    ]
    assert {f"[a] The {MASS}.", f"[b] The {DENSITY}."} < set(table.notes)
    paired, note = paired_tables(found)
    pairs = [(row["A"], row["B"], row["A wins / ties / loses"]) for row in rows(paired)]
    assert pairs == [("rbm (unreliable) [a]", "deep (bound) [a]", "0 / 0 / 3"), ("p [b]", "gmmmm [b]", "3 / 0 / 0")]
    assert "4 pairs of settings whose likelihoods are of different things" in note.text
    (best,) = best_settings(found)
    assert [row[0].text for row in best.rows if row[0].strong] == ["deep", "p"]
    assert [MASS in chart.caption for chart in swept_charts(found)] == [True, False]


def test_results_that_do_not_record_a_basis_compare_only_within_one_model():
    blocks = paired_tables(entries(*trials("rbm", -90, None), *trials("p", 300, None)))
    assert [type(block) for block in blocks] == [Note]


@pytest.mark.parametrize(("rising", "first"), [(None, "p"), (True, "gmmmm")])
def test_any_metric_can_rank_in_either_direction(rising, first):
    (table,) = result_tables(entries(*sweep(metric="test/error", higher_is_better=rising)))
    assert (rows(table)[0]["model"], rows(table)[0]["rank"]) == (first, "1 of 4")


def test_a_metric_that_no_job_has_is_named_with_those_that_there_are():
    note, table = result_tables(entries(*sweep(metric="test/log_densty")))
    assert "No job has the metric test/log_densty" in note.text
    assert isinstance(table, TableBlock)
    assert "rank" not in rows(table)[0]


def test_the_command_ranks_a_finished_sweep_and_the_summary_has_the_bases(cli, tmp_path):
    folder = write_sweep(tmp_path / "sweep", sweep(metric=None))
    cli("report", folder, "--metric", "test/bits", error="one of: log_partition_unreliable, test/error")
    cli("report", folder, "--metric", "seconds")
    assert Page((folder / "report.html").read_text()).rows("results_seconds")[0]["rank"] == "1 of 4"
    with (folder / "summary.csv").open() as file:
        found = {
            r["model"]: (r["basis"], r["bound"]) for r in csv.DictReader(file) if r["metric"] == "test/log_density"
        }
    assert found == {"rbm": (MASS, "0"), "p": (DENSITY, "0"), "deep": (MASS, "1"), "gmmmm": (DENSITY, "0")}
