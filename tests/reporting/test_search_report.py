"""What a search's report says of its trials."""

from pathlib import Path

import numpy as np
import pytest

from beliefnets.reporting.report import search as sections
from beliefnets.reporting.report.search import adjusted_means, importance
from beliefnets.reporting.search import uneven_validation
from beliefnets.storage.search import Search, Trial
from tests.sweeps import job, rows

ODD = "'<b>$\\x{$'"


def made_up(score, count=30):
    """A search over a number and a choice, whose objective is a function of the number and of noise."""
    random, space = np.random.default_rng(0), {"size": "interval(0.1,1)", "kind": f"a,{ODD}"}
    search = Search(space, {"size": "log", "kind": "choice"}, [], ["seed=0,1"], 2, {}, count, "validation/sse")
    for number in range(count):
        params = {"size": str(size := random.uniform(0.1, 1)), "kind": str(random.choice(["a", ODD]))}
        search.trials.append(Trial(number, params, "complete", [value := score(size, random.random()), value + 2]))
    return search


def test_the_key_that_decides_gets_the_largest_share_despite_a_diverged_trial():
    search = made_up(lambda size, noise: (size - 0.5) ** 2 + noise / 100)
    search.trials[3].values = [1e9, 1e9]
    table, against_size, _ = sections.importance_blocks(search)
    assert rows(table)[0]["key"] == "size"
    assert int(rows(table)[0]["share (%)"]) > 90
    assert "far worse than the rest: 1 trial" in against_size.caption


def test_no_key_is_said_to_matter_where_the_figures_are_noise(monkeypatch):
    monkeypatch.setattr(sections, "_against_key", lambda *_: None)
    assert sections.importance_blocks(made_up(lambda size, noise: noise))[0].text.startswith("No key is seen to matter")
    assert importance(made_up(lambda size, noise: size, 9)) is None


def test_a_pruned_trial_is_never_the_best_and_its_easy_repeat_does_not_flatter_it(monkeypatch):
    monkeypatch.setattr(sections, "_history", lambda _: None)
    search = made_up(lambda size, noise: 1.0, 4)
    search.trials[0].state, search.trials[0].values = "pruned", [1.5]
    search.trials[1].state, search.trials[1].values, search.trials[1].error = "failed", [], "It diverged."
    assert adjusted_means(search, search.trials[:1]) == pytest.approx([2.5])
    assert "Trial 2 has the lowest validation/sse, 2.00" in sections.best_blocks(search, Path("here"))[0].text
    found = [(row["trial"], row["repeats"], row["cause"]) for row in rows(sections.trial_blocks(search)[1])]
    assert found == [("2", "2 of 2", ""), ("3", "2 of 2", ""), ("0", "1 of 2", ""), ("1", "0 of 2", "It diverged.")]


def test_trials_on_different_validation_data_are_said_not_to_compare():
    search = made_up(lambda size, noise: size, 2)
    results = {
        Path(f"{n}/{seed}"): job("a", seed, {}, data_digests={"validation": seed}) for n in "01" for seed in (0, 1)
    }
    assert not uneven_validation(search, results, Path())
    results[Path("1/0")].data_digests["validation"] = "other"
    assert "different validation data" in uneven_validation(search, results, Path())[0]
