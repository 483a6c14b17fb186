import dataclasses
import re
from pathlib import Path

import pytest
from markdown_it import MarkdownIt
from scipy import stats

from beliefnets.reporting import summary
from beliefnets.reporting.published import Published
from beliefnets.reporting.report.best import best_settings
from beliefnets.reporting.report.blocks import Cell, Column, TableBlock
from beliefnets.reporting.report.entries import make_entries
from beliefnets.reporting.report.markup import to_latex, to_markdown
from beliefnets.reporting.report.paired import paired_tables
from beliefnets.reporting.report.results import result_tables
from beliefnets.reporting.scale import Scale
from tests.sweeps import Page, job, rows

A, B, C = [0.10, 0.12, 0.11, 0.15], [0.13, 0.16, 0.11, 0.17], [0.30, 0.34, 0.30, 0.36]
AWKWARD = ["a|b", "<b>x</b> &amp;", "*a* _b_ `c` ~~d~~", "[x](y) ![z](w)", "\\", "$1$ 50% #2 {^}", "[1,2]", "--x"]


def entries(*results):
    return make_entries(summary.group_results({Path(str(number)): result for number, result in enumerate(results)}))


def trials(model, errors, *overrides, metric="test/error"):
    return [job(model, seed, {metric: error}, *overrides) for seed, error in enumerate(errors)]


def percent(interval, sign=""):
    return f"[{100 * interval.low:{sign}.2f}, {100 * interval.high:{sign}.2f}]"


def test_the_table_has_t_intervals_a_marked_binomial_one_and_the_papers_figure(monkeypatch):
    paper = Published("test/error", 0.125, None, "Someone, Table 9", "Other code.", {})
    monkeypatch.setattr(
        summary, "published_figure", lambda config, _: paper if config["model"]["name"] == "a" else None
    )
    failed = [job(model, 1, {}, status="failed") for model in ("once", "never")]
    (table,) = result_tables(entries(*trials("a", A), *trials("once", [0.1]), *failed, *trials("same", [0.2, 0.2])))
    many, once, never, same = rows(table)
    assert many == {
        "model": "a",
        "trials": "4",
        "test/error (%)": "12.00",
        "deviation": f"{100 * stats.tstd(A):.2f}",
        "95% interval": percent(stats.ttest_1samp(A, 0).confidence_interval()),
        "paper's test/error (%)": "12.50 (1)",
        "seconds per trial": "3.5",
    }
    assert once["95% interval"] == percent(stats.binomtest(20, 200).proportion_ci(method="wilson")) + "†"
    assert (once["trials"], once["deviation"], once["paper's test/error (%)"]) == ("1 of 2", "–", "")
    assert (never["trials"], never["test/error (%)"], same["95% interval"]) == ("0 of 1", "", "–")
    assert "(1) The paper's figure, not measured here: Someone, Table 9. Other code." in table.notes
    assert any(note.startswith("† One trial: Wilson's") for note in table.notes)


def test_each_kind_of_model_has_its_table():
    study = job("s", 0, {"test/sse": 1.0})
    study.config["study"] = {"name": "s"}
    classifier = job("c", 0, {"test/error": 0.1, "test/log_loss": 0.25, "test/novelty_auroc": 0.9, "test/odd": 1})
    reducer, density = job("r", 0, {"train/sse": 3.0, "test/sse": 4.0}), job("d", 0, {"test/log_likelihood": -7.0})
    errors, sse, likelihood, studies = (
        rows(table)[0] for table in result_tables(entries(study, density, reducer, classifier))
    )
    assert (errors["test/log_loss (nats)"], errors["test/novelty_auroc"]) == ("0.2500", "0.9000")
    assert (sse["test/sse"], sse["train/sse"], sse["95% interval"]) == ("4.00", "3.00", "–")
    assert (likelihood["test/log_likelihood (nats)"], studies["model"]) == ("-7.00 [a]", "s")


def test_a_small_number_is_not_written_as_zero():
    assert [Scale("fraction").number(value) for value in (0, 2e-5, -2e-5)] == ["0.00", "0.002", "-0.002"]


def test_models_are_paired_by_seed_at_equal_values_of_the_other_keys():
    small = *trials("a", A, "model.hidden=1"), *trials("b", B, "model.hidden=1")[::-1]
    (table,) = paired_tables(entries(*small, *trials("a", C, "model.hidden=2"), *trials("b", A, "model.hidden=2")))
    weak, strong = rows(table)
    tests = stats.ttest_rel(A, B), stats.ttest_rel(C, A)
    assert list(weak.values())[:5] == ["1", "a", "b", "4", "-2.25"]
    assert weak["95% interval"] == percent(tests[0].confidence_interval(), "+")
    assert (weak["A wins / ties / loses"], strong["A wins / ties / loses"]) == ("3 / 1 / 0", "0 / 0 / 4")
    assert weak["p"] == weak["p (Holm)"] == f"{tests[0].pvalue:.4f}"
    assert (strong["p"], strong["p (Holm)"]) == ("< 0.0001", f"{2 * tests[1].pvalue:.4f}")
    assert [row[-1].strong for row in table.rows] == [False, True]


def test_the_corrected_p_is_shown_beside_the_plain_one():
    (table,) = paired_tables(entries(*trials("a", A), *trials("b", B), *trials("c", B)))
    p = stats.ttest_rel(A, B).pvalue
    assert [(row["p"], row["p (Holm)"]) for row in rows(table)] == [(f"{p:.4f}", f"{2 * p:.4f}")] * 2 + [("–", "–")]


def test_only_trials_on_the_same_data_are_paired():
    others = trials("b", B)
    others[0].data_digests["train"] = others[1].data_digests["test"] = "other"
    others[2].data_digests["validation"] = "more"
    (table,) = paired_tables(entries(*trials("a", A), *others))
    assert list(rows(table)[0].values())[2:] == ["1", "-2.00", "–", "1 / 0 / 0", "–", "–"]
    unknown = (dataclasses.replace(result, data_digests={}) for result in (*trials("a", A), *trials("b", B)))
    (note,) = paired_tables(entries(*unknown))
    assert note.text.startswith("Not compared: 1 pair")


def test_a_higher_likelihood_wins_and_one_models_settings_are_compared():
    sides = (
        trials("a", values, f"model.form={form}", metric="test/log_likelihood") for form, values in enumerate((C, A))
    )
    (table,) = paired_tables(entries(*(result for side in sides for result in side)))
    assert (rows(table)[0]["A"], rows(table)[0]["A wins / ties / loses"]) == ("model.form=0 [a]", "4 / 0 / 0")


@pytest.mark.parametrize(("metric", "best"), [("error", "2"), ("sse", "2"), ("log_likelihood", "1")])
def test_validation_alone_chooses_the_best_setting(metric, best):
    # The test set favours 3, which ties with 2 on the validation set, or else 4.
    scores = {1: (0.3, 0.2), 2: (0.1, 0.3), 3: (0.1, 0.1), 4: (0.2, 0.4)}
    results = (
        job("a", 0, {f"validation/{metric}": validation, f"test/{metric}": test}, f"model.hidden={hidden}")
        for hidden, (validation, test) in scores.items()
    )
    sentence, table = best_settings(entries(*results))
    assert [row["model.hidden"] for row in rows(table)] == [best]
    assert f"is a model.hidden={best}," in sentence.text
    assert ("ties with 1 other" in sentence.text) == (best == "2")


def test_the_best_is_chosen_within_each_data_and_never_without_validation():
    scores = [("a", 5, 0.3), ("b", 5, 0.4), ("a", 50, 0.2), ("b", 50, 0.1)]
    results = (job(model, 0, {"validation/error": error}, f"data.size={size}") for model, size, error in scores)
    (table,) = best_settings(entries(*results))
    assert [(row[0].text, row[1].text) for row in table.rows if row[0].strong] == [("a", "5"), ("b", "50")]
    (note,) = best_settings(entries(*trials("a", A), *trials("b", B)))
    assert "data.validation=" in note.text


def awkward_table(copies=1):
    body = [[Cell(text), Cell(text, strong=True)] for text in AWKWARD * copies]
    return TableBlock("t", AWKWARD[1], [Column(AWKWARD[0], "name"), Column("two\nlines", "prose")], body, [AWKWARD[3]])


def test_text_stays_text_in_markdown():
    page = Page(MarkdownIt("commonmark").enable(["table", "strikethrough"]).render(to_markdown(awkward_table())))
    assert page.cells[None] == [[AWKWARD[0], "two\\nlines"], *([text, text] for text in AWKWARD)]
    assert {tag for tag, _ in page.tags} == {"p", "table", "thead", "tbody", "tr", "th", "td", "strong"}


@pytest.mark.parametrize(("copies", "environment"), [(1, "tabular"), (6, "longtable")])
def test_text_stays_text_in_latex(copies, environment):
    latex = to_latex(awkward_table(copies))
    assert f"\\begin{{{environment}}}" in latex
    signs = {"backslash": "\\", "asciitilde": "~", "asciicircum": "^", "less": "<", "greater": ">", "bar": "|"}
    signs["asciigrave"] = "`"
    token = re.compile(r"\\text(\w+)\{\}|\\([&%$#_{}])|\{([\[\]*]?)\}|([^\\&%$#_{}~^<>|`\[\]*])")
    lines = latex.rpartition("\\midrule\n")[2].removeprefix("\\endhead\n").partition("\\bottomrule")[0].splitlines()
    for line, text in zip(lines, AWKWARD * copies, strict=True):
        cell = line.partition(" & ")[0]
        assert line == f"{cell} & \\textbf{{{cell}}} \\\\"
        assert not token.sub("", cell)
        assert "--" not in cell
        assert token.sub(lambda found: signs[found[1]] if found[1] else found[found.lastindex], cell) == text
