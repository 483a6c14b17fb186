"""A setting with its statistics, and the metrics by which settings are judged."""

__all__ = ["Entry", "comparable", "grouped", "main_metrics_of", "make_entries", "some_entries", "swept_keys"]

import itertools
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import TypeVar

from beliefnets.metrics import wilson_interval
from beliefnets.reporting.intervals import Interval, student_interval
from beliefnets.reporting.ranking import higher_is_better, marked, wanted_metric
from beliefnets.reporting.summary import Setting, Statistic

_MAIN_METRICS = (
    *("test/error", "validation/error"),
    *("test/rmse", "validation/rmse"),
    *("test/sse", "validation/sse", "train/sse"),
    *("test/log_density", "validation/log_density"),
    *("test/log_likelihood", "validation/log_likelihood"),
)
"""A model is shown by ``report.metric``, or else by the first of these that it has."""

_Key = TypeVar("_Key", bound=Hashable)
_Item = TypeVar("_Item")


@dataclass(eq=False)
class Entry:
    setting: Setting
    statistics: dict[str, Statistic]
    keys: list[str]
    """The names that tell the sweep's settings apart. The first is always "model"."""
    wanted: str | None = None
    """``report.metric``."""

    @property
    def names(self) -> dict[str, str]:
        return self.setting.names

    @property
    def is_study(self) -> bool:
        return any(result.config["study"] for result in self.setting.jobs.values())

    @property
    def main_metric(self) -> str | None:
        present = (name for name in main_metrics_of([self]) if name in self.statistics)
        return None if self.is_study else next(present, None)

    def higher_is_better(self, metric: str) -> bool:
        return higher_is_better(metric, self.setting.jobs.values())

    def label(self, *without: str) -> str:
        shown = (key for key in self.keys if key not in without and self.names[key])
        return " ".join(self.names[key] if key == "model" else f"{key}={self.names[key]}" for key in shown)

    def caption(self, *without: str) -> str:
        """The label, for a place that has no footnotes."""
        return marked(self.label(*without), cut_short=self.setting.cut_short)

    def binomial_count(self, metric: str) -> int | None:
        """The size of the split, if the metric is the error rate of a single trial."""
        split, _, name = metric.partition("/")
        if name != "error" or self.statistics[metric].trials != 1:
            return None
        (result,) = (result for result in self.setting.finished.values() if metric in result.metrics)
        return result.samples.get(split) or None

    def interval(self, metric: str) -> Interval | None:
        if count := self.binomial_count(metric):
            return wilson_interval(self.statistics[metric].mean, count)
        values = self.setting.values(metric)
        # Folds of unequal size are pooled, which moves the mean a little.
        interval, shift = student_interval(values), self.statistics[metric].mean - fmean(values)
        return interval and (interval[0] + shift, interval[1] + shift)


def make_entries(settings: Sequence[Setting]) -> list[Entry]:
    keys = [key for key in settings[0].names if key == "model" or len({s.names[key] for s in settings}) > 1]
    wanted = wanted_metric(result for setting in settings for result in setting.jobs.values())
    return [Entry(setting, setting.statistics(), keys, wanted) for setting in settings]


def main_metrics_of(entries: Sequence[Entry]) -> list[str]:
    """The metrics by which a model may be shown, in order of preference."""
    return list(dict.fromkeys(filter(None, [entries[0].wanted, *_MAIN_METRICS])))


def comparable(entries: Sequence[Entry], metric: str) -> list[list[Entry]]:
    """The entries that have the metric, in groups with the same data and, for a likelihood, the same basis."""
    keys = [key for key in entries[0].keys if key.partition(".")[0] == "data"]
    measured = (entry for entry in entries if metric in entry.statistics)
    return [*grouped(measured, lambda e: (e.statistics[metric].basis, *(e.names[key] for key in keys))).values()]


def swept_keys(entries: Sequence[Entry]) -> list[str]:
    """Those that vary among these entries."""
    return [key for key in entries[0].keys if len({entry.names[key] for entry in entries}) > 1]


def grouped(items: Iterable[_Item], key: Callable[[_Item], _Key]) -> dict[_Key, list[_Item]]:
    groups: dict[_Key, list[_Item]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return groups


def some_entries(entries: Sequence[Entry], most: int) -> list[Entry]:
    """Each model on each data set in turn, by its last, its first and its middle settings. No result has a say."""
    groups = grouped(entries, lambda entry: (entry.names["model"], entry.names["data"])).values()
    turns = itertools.zip_longest(*map(_spread, groups))
    chosen = [entry for turn in turns for entry in turn if entry is not None][:most]
    return [entry for entry in entries if entry in chosen]


def _spread(entries: list[Entry]) -> list[Entry]:
    eighths = (round(part / 8 * (len(entries) - 1)) for part in (8, 0, 4, 2, 6, 1, 5, 3, 7))
    return [entries[place] for place in dict.fromkeys([*eighths, *range(len(entries))])]
