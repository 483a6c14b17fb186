import csv
import dataclasses
import io

import pytest
from rich.console import Console

from beliefnets.reporting.published import published_figure
from beliefnets.reporting.report.reading import read_sweep
from beliefnets.reporting.summary import write_summary
from beliefnets.reporting.terminal import print_summary
from beliefnets.settings.job import JobSettings
from beliefnets.settings.mnist import Mnist389r
from beliefnets.settings.pbn import AutoencoderPbn, GenerativePbn
from beliefnets.storage.results import Result


def config(model, data=None):
    return dataclasses.asdict(JobSettings(data or Mnist389r(), model))


def paper(method, **changes):
    return method(
        **{"hidden": 36, "components": 3, "data_range": "unit", "variance_floor": method.paper_floor} | changes
    )


@pytest.mark.parametrize(
    ("job", "expected"),
    [
        (config(paper(GenerativePbn)), 0.032),
        (config(paper(GenerativePbn, steps=5)), 0.032),
        (config(paper(AutoencoderPbn)), 0.034),
        (config(paper(GenerativePbn, hidden=24)), None),
        (config(paper(GenerativePbn, data_range="real")), None),
        (config(paper(GenerativePbn, temperature=100)), None),
        (config(paper(GenerativePbn), Mnist389r(train_per_class=100)), None),
        (config(paper(GenerativePbn), Mnist389r(validation=0.1)), None),
    ],
)
def test_the_papers_figure_stands_only_beside_the_papers_settings(job, expected):
    assert getattr(published_figure(job, "test/error"), "mean", None) == expected


def test_tables_hold_the_statistics_and_keep_text_as_text(tmp_path):
    trials = [("=1+1", 0.02), ("=1+1", 0.04), ("[bold]x", 0.05)]
    for seed, (name, error) in enumerate(trials):
        overrides, metrics = [f"logger.group={name}", f"seed={seed}"], {"test/error": error}
        result = Result(
            "ok", seed, overrides, 1, metrics, {"test/error": "fraction"}, config=config(paper(GenerativePbn))
        )
        result.write(tmp_path / str(seed))
    settings = read_sweep(tmp_path).settings
    write_summary(tmp_path, settings)
    row = next(csv.DictReader((tmp_path / "summary.csv").read_text().splitlines()))
    assert (row["logger.group"], row["mean"], row["count"], row["paper_mean"]) == ("'=1+1", "0.03", "2", "0.032")

    screen = io.StringIO()
    print_summary(Console(file=screen, width=200), settings)
    for expected in ("3.00 ± 1.41%", "3.20 ± 0.12%", "[bold]x", "The optimiser and the preprocessing are ours"):
        assert expected in screen.getvalue()
