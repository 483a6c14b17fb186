"""Sweeps that are written straight to disk, and a report's page as its parser sees it."""

import csv
import hashlib
import json
from html.parser import HTMLParser
from pathlib import Path

from beliefnets.storage.launch import Launch, PlannedJob
from beliefnets.storage.results import Result

UNITS = {"error": "fraction", "sse": "squared error per sample", "novelty_auroc": "area"}


def job(model, seed, metrics, *overrides, **fields):
    """Its data follows its seed and its overrides of the data, as a real job's does."""
    data = repr([seed, *(override for override in overrides if override.startswith("data"))])
    digest = hashlib.sha256(data.encode()).hexdigest()[:16]
    config = {"model": {"name": model}, "data": {"name": "toy"}, "study": None, "seed": seed, "report": {"figures": []}}
    usual = {
        "status": "ok",
        "seconds": 2.0 + seed,
        "units": {name: UNITS.get(name.partition("/")[2], "nats per sample") for name in metrics},
        "bases": {name: "log-density of the columns" for name in metrics if name.endswith(("_density", "_likelihood"))},
        "samples": {"train": 50, "test": 200},
        "data_digests": {"train": digest, "test": digest[::-1]},
        "config": config,
    }
    return Result(
        seed=seed, overrides=[f"model={model}", *overrides, f"seed={seed}"], metrics=metrics, **usual | fields
    )


def write_sweep(folder, results, command=None, config_dir=None):
    """With a ``launch.json`` if the command's overrides are given."""
    for number, result in enumerate(results):
        result.write(folder / str(number))
    if command is not None:
        planned = [PlannedJob(str(number), result.overrides, result.config) for number, result in enumerate(results)]
        Launch(command, True, config_dir, "/home/me", planned, "0.1.0").write(folder)
    return folder


def as_release_0_2_0_wrote(result):
    """It is written in the working folder, and read again."""
    result.write(Path())
    content = json.loads(Path("result.json").read_text())
    later = "bases", "bounds", "file_digests", "cut_short"
    Path("result.json").write_text(json.dumps({key: value for key, value in content.items() if key not in later}))
    return Result.read(Path())


def summary_as_of_version_2(path):
    with path.open() as file:
        return [{key: row[key] for key in row if key not in ("cut_short", "version")} for row in csv.DictReader(file)]


def rows(table):
    return [{column.heading: cell.text for column, cell in zip(table.columns, row, strict=True)} for row in table.rows]


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.cells, self.text, self.code = [], {}, "", ""
        self._within = set()
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))
        self._within.add(tag)
        if tag == "table":
            self._table = self.cells.setdefault(dict(attributes).get("id"), [])
        elif tag == "tr":
            self._table.append([])
        elif tag in ("td", "th"):
            self._table[-1].append("")

    def handle_endtag(self, tag):
        self._within.discard(tag)

    def handle_data(self, data):
        self.text += data
        if self._within & {"td", "th"}:
            self._table[-1][-1] += data
        elif "pre" in self._within:
            self.code += data

    def rows(self, name):
        headings, *body = self.cells[name]
        return [dict(zip(headings, row, strict=True)) for row in body]
