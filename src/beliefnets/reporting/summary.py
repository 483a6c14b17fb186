"""A sweep's jobs, grouped into settings that differ only in their seed and fold, and ``summary.csv``."""

__all__ = [
    "SUMMARY_FILE",
    "Setting",
    "Statistic",
    "fold_of",
    "group_results",
    "mixed_data",
    "setting_overrides",
    "summary_rows",
    "trial_name",
    "trial_overrides",
    "untested_folds",
    "write_summary",
]

import json
import os
import statistics
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from beliefnets.reporting.published import Published, published_figure
from beliefnets.storage.atomic import write_text
from beliefnets.storage.predictions import join_predictions
from beliefnets.storage.reliability import is_unreliable
from beliefnets.storage.results import Result
from beliefnets.storage.spreadsheet import as_text, csv_text

SUMMARY_FILE = "summary.csv"
_VERSION = 3
_JOBS_NAMED = 5


class Statistic(NamedTuple):
    mean: float
    """Over the trials. Folds are pooled: each counts by the number of its samples."""
    deviation: float | None
    """The sample standard deviation over the trials; None for a single trial."""
    trials: int
    unit: str
    published: Published | None
    unreliable: int = 0
    """How many of the trials' figures rest on an unreliable log Z."""
    basis: str = ""
    """What a likelihood is of. Only figures with the same basis compare."""
    is_bound: bool = False
    """Whether it is a variational bound, which understates the model."""


@dataclass
class Setting:
    """The jobs that share all overrides but the seed and the fold."""

    names: dict[str, str]
    """The model or study, the data, and each override that varies within the sweep."""
    jobs: dict[Path, Result] = field(default_factory=dict)

    @property
    def finished(self) -> dict[Path, Result]:
        return {folder: result for folder, result in self.jobs.items() if result.status == "ok"}

    @property
    def cut_short(self) -> int:
        """How many of the finished jobs ``max_steps`` ended early."""
        return sum(bool(result.cut_short) for result in self.finished.values())

    @property
    def label(self) -> str:
        model, _, *varying = self.names.items()
        return " ".join([model[1], *(f"{key}={value}" for key, value in varying if value)])

    def values(self, metric: str) -> list[float]:
        """Of each finished job that has the metric, which may be "seconds"."""
        results = self.finished.values()
        if metric == "seconds":
            return [result.seconds for result in results]
        return [result.metrics[metric] for result in results if metric in result.metrics]

    def statistics(self) -> dict[str, Statistic]:
        results, table = list(self.finished.values()), {}
        units = {name: unit for result in results for name, unit in result.units.items()}
        for metric, unit in (units | {"seconds": "seconds"}).items() if results else ():
            values, measured = self.values(metric), [result for result in results if metric in result.metrics]
            table[metric] = Statistic(
                statistics.fmean(values, [_weight(result, metric) for result in measured] or None),
                statistics.stdev(values) if len(values) > 1 else None,
                len(values),
                unit,
                published_figure(results[0].config, metric),
                sum(is_unreliable(result, metric) for result in measured),
                " or ".join(sorted({result.bases.get(metric, "") for result in measured})),
                any(metric in result.bounds for result in measured),
            )
        return table


def fold_of(result: Result) -> int | None:
    return result.config.get("data", {}).get("fold")


def trial_name(seed: int, fold: int | None) -> str:
    return str(seed) if fold is None else f"{seed}, fold {fold}"


def trial_overrides(seed: int, fold: int | None) -> str:
    return f"seed={seed}" if fold is None else f"seed={seed} data.fold={fold}"


def untested_folds(settings: Sequence[Setting]) -> str | None:
    """A warning, if some setting has the results of only some of a seed's folds."""
    for setting in settings:
        results = [result for result in setting.finished.values() if fold_of(result) is not None]
        for seed, count in Counter(result.seed for result in results if result.is_tested).items():
            if len(setting.jobs) > 1 and count < (folds := results[0].config["data"]["folds"]):
                return (
                    f"Not every row has been tested: {setting.label} has {count} of its {folds} folds at seed {seed}. "
                    "The figures are of those folds alone."
                )
    return None


def _weight(result: Result, metric: str) -> int:
    return 1 if fold_of(result) is None else result.samples.get(metric.partition("/")[0], 1)


def setting_overrides(overrides: Iterable[str]) -> dict[str, str]:
    """The overrides that tell one setting from another, by key."""
    pairs = (override.lstrip("+").partition("=") for override in overrides)
    return {key: value for key, _, value in pairs if key not in ("seed", "data.fold")}


def group_results(results: Mapping[Path, Result]) -> list[Setting]:
    overrides = {folder: setting_overrides(result.overrides) for folder, result in results.items()}
    keys = dict.fromkeys(key for pairs in overrides.values() for key in pairs)
    varying = [key for key in keys if len({pairs.get(key) for pairs in overrides.values()}) > 1]
    settings: dict[tuple[str, ...], Setting] = {}
    for folder, result in results.items():
        config, pairs = result.config, overrides[folder]
        names = {
            "model": pairs.get("study") or pairs.get("model") or (config["study"] or config["model"])["name"],
            "data": pairs.get("data") or config["data"]["name"],
        }
        names |= {key: pairs.get(key, "") for key in varying if key not in ("model", "study", "data")}
        settings.setdefault(tuple(names.values()), Setting(names)).jobs[folder] = result
    return list(settings.values())


def summary_rows(settings: Sequence[Setting]) -> tuple[list[str], list[dict[str, Any]]]:
    """The columns, and one row for each setting and metric. A setting whose jobs all failed still has a row."""
    columns = ["metric", "unit", "mean", "std", "count", "failed", "paper_mean", "paper_std", "paper_source"]
    rows = []
    for setting in settings:
        shared: dict[str, Any] = {**setting.names, "failed": len(setting.jobs) - len(setting.finished)}
        shared["cut_short"] = setting.cut_short
        if not setting.finished:
            rows.append(shared | {"count": 0})
        for metric, (mean, deviation, trials, unit, paper, unreliable, basis, is_bound) in setting.statistics().items():
            row = {"metric": metric, "unit": unit, "mean": mean, "std": deviation, "count": trials}
            row |= {"unreliable": unreliable, "basis": basis, "bound": int(is_bound)}
            if paper is not None:
                source = f"{paper.source}. {paper.note}"
                row |= {"paper_mean": paper.mean, "paper_std": paper.deviation, "paper_source": source}
            rows.append(shared | row)
    return [*settings[0].names, *columns, "unreliable", "basis", "bound", "cut_short"], rows


def write_summary(folder: Path, settings: Sequence[Setting]) -> None:
    """With the out-of-fold predictions beside it, if the jobs are folds."""
    columns, rows = summary_rows(settings)
    lines = ([*(as_text(row.get(column)) for column in columns), _VERSION] for row in rows)
    write_text(folder / SUMMARY_FILE, csv_text([[*columns, "version"], *lines]))
    jobs = ((job, result, setting) for setting in settings for job, result in setting.finished.items())
    tested = ((job, result, one) for job, result, one in jobs if fold_of(result) is not None and result.is_tested)
    if folds := {job: one.names | {"seed": result.seed} for job, result, one in tested}:
        join_predictions(folder, folds)


def mixed_data(results: Mapping[Path, Result], folder: Path) -> list[str]:
    """One warning for each file that changed between two of the jobs."""
    by_file: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    by_keys: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for job, result in results.items():
        name = os.path.relpath(job, folder)
        for path, digest in result.file_digests.items():
            by_file[path][digest].append(name)
        if result.data_digests:
            keys = json.dumps([result.seed, result.config["data"]], sort_keys=True)
            by_keys[keys][json.dumps(result.data_digests, sort_keys=True)].append(name)
    changes = [(f"{path} changed between them", jobs) for path, jobs in by_file.items() if len(jobs) > 1]
    # Some results have no file's digest.
    others = [("the same seed and data keys gave other samples", jobs) for jobs in by_keys.values() if len(jobs) > 1]
    return [
        f"The jobs ran on different data: {cause} ({' against '.join(map(_listed, jobs.values()))}). Their figures "
        "should not be averaged or compared. Train them again in a new folder."
        for cause, jobs in changes or others[:1]
    ]


def _listed(jobs: Iterable[str]) -> str:
    names = list(jobs)
    more = f" and {len(names) - _JOBS_NAMED} more" if len(names) > _JOBS_NAMED else ""
    return f"{'jobs' if len(names) > 1 else 'job'} {', '.join(names[:_JOBS_NAMED])}{more}"
