"""A sweep's summary for the terminal. Everything goes through ``Text``, so no user's words are read as markup."""

__all__ = ["format_value", "headline_metrics", "print_summary", "recalls"]

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from beliefnets.errors import printable
from beliefnets.metrics import class_errors, family, majority_error
from beliefnets.reporting.ranking import Bases, marked, missing_metric, wanted_metric
from beliefnets.reporting.summary import Setting, Statistic, untested_folds

# In order of preference: a model shows the first group whose first kind of metric it has. summary.csv has every metric.
_HEADLINES = (
    ("validation/error", "test/error"),
    ("train/sse", "validation/sse", "test/sse", "test/log_density"),
    ("validation/log_density", "test/log_density", "test/bits_per_dim"),
    ("validation/log_likelihood", "test/log_likelihood"),
)
_NAMES_SHOWN, _MOST_RECALLS, _CLASSES_SHOWN = 40, 4, 20


def headline_metrics(metrics: Iterable[str], wanted: str | None = None) -> list[str]:
    """``wanted`` is ``report.metric``."""
    present = set(metrics)
    if wanted in present:
        return [name for name in dict.fromkeys([wanted.replace("test/", "validation/", 1), wanted]) if name in present]
    kinds = set(map(family, present))
    groups = (group for group in _HEADLINES if family(group[0]) in kinds and present.intersection(group))
    return [name for name in next(groups, ()) if name in present]


def format_value(mean: float, deviation: float | None, unit: str) -> str:
    """Fractions as percentages, and other values to a fitting number of places."""
    scale, suffix = (100, "%") if unit == "fraction" else (1, "")
    if unit == "fraction" or abs(mean) >= 1:
        form = ".0f" if unit == "count" else ".2f"
    else:
        form = ".4f" if abs(mean) >= 1e-3 else ".1e"
    spread = "" if deviation is None else f" ± {scale * deviation:{form}}"
    return f"{scale * mean:{form}}{spread}{suffix}"


def print_summary(console: Console, settings: Sequence[Setting]) -> None:
    results = [result for setting in settings for result in setting.jobs.values()]
    wanted = wanted_metric(results)
    models = [one for one in settings if headline_metrics(one.statistics(), wanted) or not one.finished]
    others = [setting for setting in settings if setting not in models]
    if any(setting.finished for setting in models):
        bases = Bases()
        console.print(_model_table(models, wanted, bases))
        for note in bases.notes():
            console.print(Text(printable(note), "dim"))
    for warning in filter(None, [missing_metric(results), untested_folds(settings)]):
        console.print(Text(f"Warning: {printable(warning)}", "yellow"))
    if others:
        console.print(_metric_table(others))
    papers = (value.published for setting in models for value in setting.statistics().values() if value.published)
    for note in dict.fromkeys(f"paper: {paper.source}. {paper.note}" for paper in papers):
        console.print(Text(note, "dim"))

    for setting in models if len(models) <= _MOST_RECALLS else ():
        for line in _class_lines(setting, len(models) > 1):
            console.print(Text(printable(line)))

    for line in dict.fromkeys(line for result in results for line in _choices(result.chosen)):
        console.print(Text(printable(line)))
    for message, count in Counter(message for result in results for message in result.warnings).items():
        jobs = f" ({count} of {len(results)} jobs)" if len(results) > 1 else ""
        console.print(Text(f"Warning{jobs}: {printable(message)}", "yellow"))


def recalls(classes: Sequence[Any], confusion: Sequence[Sequence[int]]) -> list[str]:
    """A phrase for each class that has samples. Of many classes, only for those that fare worst."""
    errors, phrases = class_errors(confusion), {}
    for index in errors:
        right, size = confusion[index][index], sum(confusion[index])
        phrases[index] = f"{classes[index]} {right / size:.1%} ({right} of {size})"
    if len(errors) <= _CLASSES_SHOWN:
        return list(phrases.values())
    worst = sorted(errors, key=lambda index: -errors[index])[:_CLASSES_SHOWN]
    return [*map(phrases.__getitem__, worst), f"and {len(errors) - _CLASSES_SHOWN} classes that fare no worse"]


def _class_lines(setting: Setting, named: bool) -> Iterator[str]:
    """How each class fares over a setting's trials, for a user's files or wherever the classes differ in size."""
    results = [result for result in setting.finished.values() if result.confusion]
    if not results or any(result.classes != results[0].classes for result in results):
        return
    split = "test" if "test" in results[0].confusion else next(iter(results[0].confusion))
    counts = np.sum([result.confusion[split] for result in results if split in result.confusion], 0)
    sizes, title = counts.sum(1), f"{setting.label}: " if named else ""
    if "path" in results[0].config.get("data", {}) or sizes.max() > 2 * sizes.min():
        baseline = majority_error(sizes.tolist())
        yield f"{title}Always answering the majority class would give a {split} error of {baseline:.2%}."
        yield f"Recall of each class: {', '.join(recalls(results[0].classes, counts.tolist()))}"


def _choices(chosen: dict[str, Any]) -> Iterator[str]:
    if settings := [f"{key}={value}" for key, value in chosen.items() if key.startswith("model.")]:
        yield f"Chosen from the data: {' '.join(settings)}"
    for key, value in chosen.items():
        if isinstance(value, list) and not key.startswith("model."):
            more = f" and {len(value) - _NAMES_SHOWN} more" if len(value) > _NAMES_SHOWN else ""
            value = ", ".join(value[:_NAMES_SHOWN]) + more
        if not key.startswith("model."):
            yield f"  {key}: {value}"


def _model_table(settings: Sequence[Setting], wanted: str | None, bases: Bases) -> Table:
    statistics = [setting.statistics() for setting in settings]
    metrics = list(dict.fromkeys(name for table in statistics for name in headline_metrics(table, wanted)))
    units = {name: value.unit for table in statistics for name, value in table.items()}
    has_paper = any(value.published for table in statistics for value in table.values())
    names = [name for name in settings[0].names if name != "data" or len({s.names["data"] for s in settings}) > 1]
    headings = [name if units[name] == "fraction" else f"{name}\n({units[name]})" for name in metrics]
    if has_paper:
        headings.append("paper")
    table = _table(names, [*headings, "trials", "s/trial"])
    if "data" not in names:
        table.title = Text(settings[0].names["data"])
    for setting, values in zip(settings, statistics, strict=True):
        cells = [setting.names[name] for name in names] + [_cell(values.get(name), bases) for name in metrics]
        if has_paper:
            papers = (format_value(p.mean, p.deviation, v.unit) for v in values.values() if (p := v.published))
            cells.append(next(papers, ""))
        cells += [_trials(setting), f"{values['seconds'].mean:.1f}" if values else ""]
        table.add_row(*(Text(printable(cell)) for cell in cells))
    return table


def _metric_table(settings: Sequence[Setting]) -> Table:
    table = _table(["metric", "unit"], ["value", "trials"])
    for setting in settings:
        table.add_row(Text(setting.label, "bold"), "", "", _trials(setting))
        for name, value in setting.statistics().items():
            if name != "seconds":
                table.add_row(*map(Text, (f"  {name}", value.unit, _cell(value))))
    return table


def _table(words: Sequence[str], numbers: Sequence[str]) -> Table:
    table = Table(box=box.SIMPLE_HEAD, title_justify="left", pad_edge=False, collapse_padding=True)
    for heading in (*words, *numbers):
        table.add_column(Text(heading), justify="left" if heading in words else "right", overflow="fold")
    return table


def _cell(value: Statistic | None, bases: Bases | None = None) -> str:
    if value is None:
        return ""
    figure = format_value(value.mean, value.deviation, value.unit)
    return marked(figure, value.unreliable, value.is_bound) + (bases.mark(value.basis) if bases else "")


def _trials(setting: Setting) -> str:
    finished, planned = len(setting.finished), len(setting.jobs)
    return str(finished) if finished == planned else f"{finished} of {planned}"
