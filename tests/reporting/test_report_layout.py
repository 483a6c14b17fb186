"""Sections that have content, notes that match their marks, and tables that fit a terminal."""

import io
import re
from pathlib import Path

import pytest
from rich.console import Console

from beliefnets.reporting.report import swept, writing
from beliefnets.reporting.report.blocks import Chart, Note, TableBlock
from beliefnets.reporting.report.entries import make_entries
from beliefnets.reporting.report.reading import read_sweep
from beliefnets.reporting.report.results import result_tables
from beliefnets.reporting.summary import group_results
from beliefnets.reporting.terminal import print_summary
from tests.sweeps import job, rows, write_sweep

MODELS = "pbn_autoencoder", "pbn_generative", "dbn", "harmonium"
ERRORS = {"validation/error": 0.2, "test/error": 0.3}
REDUCER = {"train/sse": 100.0, "validation/sse": 200.0, "test/sse": 300.0, "test/log_density": -4000.0}
# Each mark as a cell has it, and as a note names it.
MARKS = {"†": "†", "‡": "‡", "^–$": "–", "±": "±", r"\(bound\)": "marked bound", r"\[a\]": "[a]", r"\[b\]": "[b]"}


def grid(metrics, models=MODELS, seeds=2, *overrides, **fields):
    return [
        job(model, seed, {name: value * (1 + seed / len(model)) for name, value in metrics.items()}, *keys, **fields)
        for model in models
        for keys in (["model.hidden=8", *overrides], ["model.hidden=64", *overrides])
        for seed in range(seeds)
    ]


def settings(results):
    return group_results({Path(str(number)): result for number, result in enumerate(results)})


def printed(results):
    print_summary(Console(file=(screen := io.StringIO()), width=80), settings(results))
    lines = screen.getvalue().splitlines()
    assert max(map(len, lines)) <= 80
    return [re.split(r"\s{2,}", line.strip()) for line in lines]


FAILED = job("dbn", 9, {}, "model.hidden=8", status="failed")
SWEEPS = {
    "one job": ([job("a", 0, ERRORS)], []),
    "one setting": ([job("a", seed, ERRORS) for seed in (0, 1)], ["swept"]),
    "one seed": (grid(ERRORS, seeds=1), ["swept", "paired", "best"]),
    "no validation": (grid({"test/error": 0.1}, cut_short=["top"]), ["swept", "paired"]),
    "reducers": (grid(REDUCER, bounds=["test/log_density"]), ["swept", "paired", "best"]),
    "nothing in common": ([job("a", 0, ERRORS), job("b", 0, REDUCER)], ["swept"]),
    "a failure": ([*grid(ERRORS, cut_short=["top"]), FAILED], ["swept", "paired", "best", "failures"]),
    "only failures": ([FAILED], None),
}


@pytest.mark.parametrize("name", SWEEPS)
def test_every_section_has_content_and_every_mark_its_note(name, tmp_path, monkeypatch):
    results, between = SWEEPS[name]
    for draw in ("_lines", "_rows"):
        monkeypatch.setattr(swept, draw, lambda *_: Chart("chart", "", b"", b"", 1))
    sweep = read_sweep(write_sweep(tmp_path, results))
    sections, remarks = writing._with_content(writing._sections(sweep, make_entries(sweep.settings), []))
    expected = ["failures", "command"] if between is None else ["results", *between, "command", "appendix"]
    assert [section.anchor for section in sections] == expected
    assert remarks == ["No job has finished, so there are no results."] * (between is None)
    advice = [block.text for block in sections[0].blocks if isinstance(block, Note)]
    assert any("data.validation=0.2" in text for text in advice) == (name == "no validation")
    for table in (block for section in sections for block in section.blocks if isinstance(block, TableBlock)):
        cells, notes = [cell for row in table.rows for cell in row], " ".join(table.notes)
        for mark, named in MARKS.items():
            assert any(re.search(mark, cell.text) for cell in cells) == (named in notes), (table.name, mark)
        assert any(cell.strong for cell in cells) == ("Bold" in notes), table.name


def test_four_models_are_one_table_of_their_errors_in_80_columns():
    results = [*grid(ERRORS, MODELS[:3], cut_short=["top"]), *grid(ERRORS | REDUCER, MODELS[3:])]
    lines = printed(results)
    assert ["pbn_autoencoder ‡", "64", "20.67 ± 0.94%", "31.00 ± 1.41%", "2", "2.5"] in lines
    assert ["harmonium", "8", "21.11 ± 1.57%", "31.67 ± 2.36%", "2", "2.5"] in lines
    assert sum(line[0].startswith("─") for line in lines) == 1
    assert lines[-1] == ["‡ Cut short: max_steps ended training early in at least one trial."]


def test_columns_that_do_not_fit_go_on_in_another_table_and_long_names_in_a_list():
    lines = printed(grid(REDUCER, ["dbn_autoencoder"]))
    assert ["dbn_autoencoder", "8", "103.33 ± 4.71", "206.67 ± 9.43", "2", "2.5"] in lines
    assert ["dbn_autoencoder", "8", "310.00 ± 14.14", "-4133.33 ± 188.56 [a]"] in lines
    name = "[bold]" + "x" * 64
    lines = printed(grid(ERRORS, [name]))
    assert [f"model={name}"] in lines
    assert ["test/error: 30.21 ± 0.30%"] in lines


def test_reducers_alone_are_shown_by_both_metrics_unless_one_is_asked_for():
    results = grid(ERRORS | REDUCER, ["pca"], 1)
    assert ["pca", "8", "20.00%", "30.00%", "300.00", "1", "2.0"] in printed(results)
    entries = make_entries(settings(results))
    assert rows(result_tables(entries)[0])[0]["test/sse"] == "300.00"
    assert [panel.metric for panel in swept.swept_panels(entries)] == ["test/error", "test/sse"]
    for result in results:
        result.config["report"]["metric"] = "test/sse"
    assert ["pca", "8", "100.00", "200.00", "300.00", "1", "2.0"] in printed(results)
    assert [panel.metric for panel in swept.swept_panels(make_entries(settings(results)))] == ["test/sse"]
