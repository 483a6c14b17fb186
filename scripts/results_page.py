"""Keeps the summaries of real sweeps in docs/results/, and writes the tables of the docs from them.

Usage: .venv/bin/python scripts/results_page.py [SWEEP_DIR ...]

Each sweep that is given replaces the rows of its models and data in its experiment's record. Then every marked table
is written again.
"""

import argparse
import csv
import json
import re
import shlex
import sys
from pathlib import Path

import pandas as pd

from beliefnets.errors import BeliefnetsError
from beliefnets.reporting.report.reading import read_sweep
from beliefnets.reporting.summary import SUMMARY_FILE, write_summary

ROOT = Path(__file__).resolve().parents[1]
RECORDS = ROOT / "docs" / "results"
PAGES = ROOT / "README.md", ROOT / "docs" / "reference" / "results.md"
MARKED = re.compile(r"(<!-- table: (\w+) -->\n).*?(<!-- end -->)", re.DOTALL)

NAMES = {
    "gmm": "GMM",
    "mnist389r/gmm_expanded": "GMM, expanded",
    "mnist389r/gmm_diagonal": "GMM, diagonal",
    "mnist389r/gmm_diagonal_expanded": "GMM, diagonal and expanded",
    "mnist389r/gmm_even_floor": "GMM, expanded, with an even floor",
    "svm": "SVM, polynomial",
    "svm_rbf": "SVM, RBF",
    "dbn": "DBN",
    "dnn": "DNN",
    "pbn_autoencoder": "PBN, auto-encoder",
    "pbn_generative": "PBN, generative",
    "pbn_tuned": "PBN, tuned",
    "pbn_convolutional": "PBN, convolutional",
    **{f"images/cnn_{size}": "CNN, with the same shifts" for size in ("389r", "10", "100", "full")},
    "harmonium_reducer": "Harmonium",
    "dbn_autoencoder": "DBN",
    "pca": "PCA",
    "harmonium": "Harmonium",
    "mnist/dbn": "DBN",
    "mnist/dnn": "DNN",
    "mnist/cnn": "CNN",
    "mnist/csfm_combined": "CSFM, combined",
    "mnist": "MNIST",
    "fashion_mnist": "Fashion-MNIST",
}


def record(folder):
    sweep = read_sweep(folder)
    if sweep.problems or sweep.launch is None:
        raise BeliefnetsError(f"Not every job in {folder} has finished. Finish them with `beliefnets resume`.")
    overrides = [item for item in sweep.launch.overrides if not item.startswith(("hydra", "trainer.threads", "logger"))]
    if not overrides or not overrides[0].startswith("experiment="):
        raise BeliefnetsError(f"{folder} is not of an experiment. Begin its overrides with experiment=NAME.")
    results, target = list(sweep.results.values()), RECORDS / overrides[0].removeprefix("experiment=")
    target.mkdir(parents=True, exist_ok=True)
    earlier = Record(target.name) if (target / SUMMARY_FILE).exists() else None
    write_summary(target, sweep.settings)
    rows = pd.read_csv(target / SUMMARY_FILE, dtype=str).drop(columns=["trainer.threads", "logger"], errors="ignore")
    models, runs, command = [*rows.model.unique()], [], shlex.join(["beliefnets", "train", *overrides])
    if earlier:
        order = [*dict.fromkeys([*earlier.values("model"), *models])]
        replaced = {*zip(rows.model, rows.data, strict=True)}
        kept = [row for row in earlier.rows if (row["model"], row["data"]) not in replaced]
        rows = pd.concat([rows, pd.DataFrame(kept)])
        rows = rows.sort_values("model", key=lambda names: names.map(order.index), kind="stable")
        runs = [run for run in earlier.runs if {row["model"] for row in kept} & {*run["models"]}]
        runs = [run for run in runs if run["command"] != command]
    rows.to_csv(target / SUMMARY_FILE, index=False)
    facts = {
        "command": command,
        "models": models,
        "hardware": sorted({f"{result.device['name']}, {result.device['threads']} thread(s)" for result in results}),
        "jobs": len(results),
        "seconds": round(sum(result.seconds for result in results)),
        "versions": {name: results[0].versions[name] for name in ("beliefnets", "python", "torch")},
    }
    (target / "run.json").write_text(json.dumps([*runs, facts], indent=2) + "\n")


class Record:
    def __init__(self, name):
        with (RECORDS / name / SUMMARY_FILE).open(encoding="utf-8") as file:
            self.rows = list(csv.DictReader(file))
        self.runs = json.loads((RECORDS / name / "run.json").read_text())

    def values(self, key):
        return list(dict.fromkeys(row[key] for row in self.rows))

    def cell(self, metric, setting, *, paper=False, places=2):
        for row in self.rows:
            if row["metric"] == metric and setting.items() <= row.items():
                scale = 100 if row["unit"] == "fraction" else 1
                numbers = [row["paper_mean"], row["paper_std"]] if paper else [row["mean"], row["std"]]
                return " ± ".join(f"{scale * float(value):.{places}f}" for value in numbers if value)
        return ""

    def table(self, headings, rows, words=1):
        origins = [f"`{run['command']}` ({run['seconds'] / 60:.0f} min in all)" for run in self.runs]
        start = "The command is" if len(origins) == 1 else "Each row is from the last of these commands that runs it:"
        return f"{markdown(headings, rows, words)}\n{start} {'; '.join(origins)}.\n"


def markdown(headings, rows, words=1):
    lines = [headings, ["---"] * words + ["--:"] * (len(headings) - words), *rows]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def by_model(name, columns):
    """``columns`` holds each heading's metric, and the options of its cells."""
    kept = Record(name)
    rows = [
        [NAMES[model], *(kept.cell(metric, {"model": model}, **options) for metric, options in columns.values())]
        for model in kept.values("model")
    ]
    return kept.table(["Model", *columns], rows)


def beside_paper(name, metric, heading):
    return by_model(name, {heading: (metric, {}), "The paper's": (metric, {"paper": True})})


def table_iv():
    """The two single CSFMs are the members of the combined one, whose job measures them too."""
    kept, combined = Record("mnist"), {"model": "mnist/csfm_combined"}

    def row(model):
        return [NAMES[model], *(kept.cell("test/error", {"model": model}, paper=paper) for paper in (False, True))]

    members = [
        [f"CSFM, {name} range", kept.cell(f"test/error_{name}", combined), paper]
        for name, paper in (("unit", "1.41"), ("real", "1.37"))
    ]
    rows = [*map(row, ("svm", "mnist/dnn", "mnist/cnn", "mnist/dbn")), *members, row(combined["model"])]
    return kept.table(["Model", "Test error, %", "The paper's"], rows)


def hidden_sizes():
    kept = Record("hidden_sizes")
    sizes = kept.values("model.hidden")
    rows = [
        [NAMES[model], *(kept.cell("test/error", {"model": model, "model.hidden": size}) for size in sizes)]
        for model in kept.values("model")
    ]
    return kept.table(["Test error, %", *(f"{size} units" for size in sizes)], rows)


def faces():
    kept = Record("faces")
    models = kept.values("model")[::-1]

    def cell(setting):
        return " / ".join(kept.cell(metric, setting, places=0) for metric in ("train/sse", "test/sse"))

    sizes = "2", "5", "10", "20", "50", "100", "300"
    rows = [[size, *(cell({"model": model, "model.hidden": size}) for model in models)] for size in sizes]
    return kept.table(["Size", *map(NAMES.get, models)], rows, 0)


def by_data(name, metric, label):
    """A row for each model, which ``label`` names, and the error and the log-loss on each data set."""
    kept, rows = Record(name), []
    measures = {"error, %": (f"{metric}/error", 2), "log-loss": (f"{metric}/log_loss", 3)}
    measures = {heading: measure for heading, measure in measures.items() if measure[0] in kept.values("metric")}
    columns = [(data, heading) for data in kept.values("data") for heading in measures]
    for model in kept.values("model"):
        cells = (
            kept.cell(measures[heading][0], {"model": model, "data": data}, places=measures[heading][1])
            for data, heading in columns
        )
        rows.append([label(model), *cells])
    return kept.table(["Model", *(f"{NAMES[data]}, {heading}" for data, heading in columns)], rows)


def images_headline():
    places = {
        "MNIST-389R": ("389r", {}),
        "MNIST, 10 of a class": ("10", {"data": "mnist"}),
        "MNIST, 100 of a class": ("100", {"data": "mnist"}),
        "Full MNIST": ("mnist", {}),
        "Fashion-MNIST, 100 of a class": ("100", {"data": "fashion_mnist"}),
    }
    kept = [(Record(f"images_{name}"), setting) for name, setting in places.values()]
    rows = [
        [
            NAMES[kept[0][0].values("model")[row]],
            *(one.cell("test/error", setting | {"model": one.values("model")[row]}) for one, setting in kept),
        ]
        for row in range(2)
    ]
    return markdown(["Model", *places], rows)


ERROR = {"Test error, %": ("test/error", {})}
LOG_LOSS = {"Log-loss": ("test/log_loss", {"places": 3})}
NOVELTY = {
    "Novelty AUROC": ("test/novelty_auroc", {"places": 3}),
    "False alarms, %": ("test/false_alarms", {"places": 1}),
    "Novel found, %": ("test/novel_found", {"places": 0}),
}
TABLES = {
    "mnist389r": lambda: beside_paper("mnist389r", "test/error", "Test error, %"),
    "mnist": table_iv,
    "hidden_sizes": hidden_sizes,
    "faces": faces,
    "mnist389r_tuned": lambda: by_model("mnist389r_tuned", ERROR | LOG_LOSS | NOVELTY),
    "images_headline": images_headline,
    "images_389r": lambda: by_model("images_389r", ERROR | LOG_LOSS | NOVELTY),
    "images_10": lambda: by_data("images_10", "test", NAMES.get),
    "images_100": lambda: by_data("images_100", "test", NAMES.get),
    "images_mnist": lambda: by_model("images_mnist", ERROR | LOG_LOSS),
    "images_ablation": lambda: by_data("images_ablation", "validation", "`{}`".format),
    "images_alignment": lambda: by_data("images_alignment", "validation", "`{}`".format),
}


def written(page):
    return MARKED.sub(lambda match: f"{match[1]}\n{TABLES[match[2]]()}\n{match[3]}", page.read_text(encoding="utf-8"))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("sweeps", nargs="*", type=Path, metavar="SWEEP_DIR")
    try:
        for folder in parser.parse_args().sweeps:
            record(folder)
        for page in PAGES:
            page.write_text(written(page), encoding="utf-8")
    except (BeliefnetsError, OSError) as error:
        sys.exit(f"Error: {error}")


if __name__ == "__main__":
    main()
