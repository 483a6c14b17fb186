"""A sweep's summary for the terminal. Everything goes through ``Text``, so no user's words are read as markup."""

__all__ = ["format_value", "headline_metrics", "print_summary", "print_table", "recalls"]

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from beliefnets.errors import printable
from beliefnets.metrics import class_errors, family, majority_error
from beliefnets.reporting.ranking import Marks, missing_metric, wanted_metric
from beliefnets.reporting.scale import Scale
from beliefnets.reporting.summary import Setting, Statistic, untested_folds

# In order of preference: a model shows the first group whose first kind of metric it has. summary.csv has every metric.
_HEADLINES = (
    ("validation/error", "test/error"),
    ("validation/rmse", "test/rmse", "test/mae", "test/r2", "test/coverage"),
    ("train/sse", "validation/sse", "test/sse", "test/log_density"),
    ("validation/log_density", "test/log_density", "test/bits_per_dim"),
    ("validation/log_likelihood", "test/log_likelihood"),
)
_NAMES_SHOWN, _MOST_RECALLS, _CLASSES_SHOWN = 40, 4, 20
_GAP, _NARROWEST = "  ", 7


def headline_metrics(metrics: Iterable[str], wanted: str | None = None) -> list[str]:
    """``wanted`` is ``report.metric``."""
    present = set(metrics)
    if wanted in present:
        splits = (wanted.replace("test/", split, 1) for split in ("train/", "validation/", "test/"))
        return [name for name in dict.fromkeys(splits) if name in present]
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
    for alike in _by_headline(models, wanted):
        _print_models(console, alike, wanted)
    for warning in filter(None, [missing_metric(results), untested_folds(settings)]):
        console.print(Text(f"Warning: {printable(warning)}", "yellow"))
    for setting in others:
        _print_metrics(console, setting)

    for setting in models if len(models) <= _MOST_RECALLS else ():
        for line in _class_lines(setting, len(models) > 1):
            console.print(Text(printable(line)))

    for line in dict.fromkeys(line for result in results for line in _choices(result.chosen)):
        console.print(Text(printable(line)))
    for message, count in Counter(message for result in results for message in result.warnings).items():
        jobs = f" ({count} of {len(results)} jobs)" if len(results) > 1 else ""
        console.print(Text(f"Warning{jobs}: {printable(message)}", "yellow"))


def print_table(
    console: Console, headings: Sequence[str], rows: Sequence[Sequence[str]], names: int, kept: int = 0
) -> None:
    """The first ``names`` columns name a row, and the others hold figures. No cell is ever folded.

    A table that is too wide first has its headings broken, and then columns moved to further tables. The last
    ``kept`` stay in the first one. If the names leave no room for a figure, each row becomes a list.
    """
    rows = [[printable(cell) for cell in row] for row in rows]
    heads = [[printable(heading)] for heading in headings]
    cells = [max((cell_len(row[place]) for row in rows), default=0) for place in range(len(heads))]

    def widths(places: Iterable[int]) -> list[int]:
        return [max(cells[place], *map(cell_len, heads[place])) for place in places]

    def fits(places: Sequence[int]) -> bool:
        return sum(widths(places)) + len(_GAP) * (len(places) - 1) <= console.width

    if not fits(range(len(heads))):
        heads = [_broken(heading, width) for (heading,), width in zip(heads, cells, strict=True)]
    first, figures = [*range(names)], range(names, len(heads))
    if not all(fits([*first, place]) for place in figures):
        labels = [*map(printable, headings)]
        for row in rows:
            console.print(Text(" ".join(f"{labels[place]}={row[place]}" for place in first if row[place]), "bold"))
            for place in filter(row.__getitem__, figures):
                console.print(Text(f"  {labels[place]}: {row[place]}"), soft_wrap=True)
        return
    tail = [*figures[len(figures) - kept :]] if fits([*first, names, *figures[len(figures) - kept :]]) else []
    parts = [[*first, *tail]]
    for place in figures[: len(figures) - len(tail)]:
        if not fits([*parts[-1], place]):
            parts.append([*first])
        parts[-1].append(place)
    for part in map(sorted, parts):
        depth, sizes = max(len(heads[place]) for place in part), widths(part)
        top = zip(*([""] * (depth - len(heads[place])) + heads[place] for place in part), strict=True)
        body = ([row[place] for place in part] for row in rows if any(row[place] for place in part[names:]))
        console.print(Text("\n".join(_line(line, sizes, names) for line in top), "bold"))
        console.print(Text("─" * (sum(sizes) + len(_GAP) * (len(sizes) - 1))))
        console.print(Text("".join(f"{_line(line, sizes, names)}\n" for line in body)))


def _broken(heading: str, width: int) -> list[str]:
    """After a slash or a dot, and between words."""
    lines = [""]
    for piece in re.split(r"(?<=[/. ])", heading):
        if lines[-1] and cell_len((lines[-1] + piece).rstrip()) > max(width, _NARROWEST):
            lines.append("")
        lines[-1] += piece
    return [line.rstrip() for line in lines]


def _line(cells: Sequence[str], widths: Sequence[int], names: int) -> str:
    padded = ((cell, " " * (width - cell_len(cell))) for cell, width in zip(cells, widths, strict=True))
    return _GAP.join(cell + pad if n < names else pad + cell for n, (cell, pad) in enumerate(padded)).rstrip()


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
        if areas := setting.values(f"{split}/auc"):
            yield f"The {split} AUC is {np.mean(areas):.3f}, where guessing gives 0.5."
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


def _by_headline(settings: Sequence[Setting], wanted: str | None) -> list[list[Setting]]:
    """The rows of each table. A setting without a trial goes with its model's others, so that its gap shows."""
    kinds = [family(found[0]) if (found := headline_metrics(one.statistics(), wanted)) else "" for one in settings]
    homes = {setting.names["model"]: kind for setting, kind in zip(settings, kinds, strict=True) if kind}
    tables: dict[str, list[Setting]] = {kind: [] for kind in kinds if kind}
    for setting, kind in zip(settings, kinds, strict=True) if tables else ():
        tables[kind or homes.get(setting.names["model"]) or next(iter(tables))].append(setting)
    return list(tables.values())


def _print_models(console: Console, settings: Sequence[Setting], wanted: str | None) -> None:
    statistics, marks = [setting.statistics() for setting in settings], Marks()
    metrics = list(dict.fromkeys(name for table in statistics for name in headline_metrics(table, wanted)))
    if wanted is None and "test/sse" not in metrics and all("test/sse" in table for table in statistics if table):
        metrics.append("test/sse")
    units = {name: value.unit for table in statistics for name, value in table.items()}
    papers = [name for name in metrics if any(name in table and table[name].published for table in statistics)]
    names = [name for name in settings[0].names if name != "data" or len({s.names["data"] for s in settings}) > 1]
    headings = [name if units[name] == "fraction" else Scale(units[name]).heading(name) for name in metrics]
    headings += [f"paper's {name}" for name in papers]
    rows, sources = [], []
    for setting, values in zip(settings, statistics, strict=True):
        row = [marks.name(setting.names["model"], setting.cut_short), *(setting.names[name] for name in names[1:])]
        row += [_cell(values.get(name), marks) for name in metrics]
        for name in papers:
            paper = values[name].published if name in values else None
            row.append(format_value(paper.mean, paper.deviation, units[name]) if paper else "")
            if paper:
                sources.append(f"paper: {paper.source}. {paper.note}")
        rows.append([*row, _trials(setting), f"{values['seconds'].mean:.1f}" if values else ""])
    if "data" not in names:
        console.print(Text(printable(settings[0].names["data"]), "italic"))
    print_table(console, [*names, *headings, "trials", "s/trial"], rows, len(names), kept=2)
    _print_notes(console, [*marks.notes(), *dict.fromkeys(sources)])


def _print_metrics(console: Console, setting: Setting) -> None:
    """All that a study has measured."""
    marks, values = Marks(), setting.statistics()
    title = f"{marks.name(setting.label, setting.cut_short)}, trials: {_trials(setting)}"
    console.print(Text(printable(title), "italic"))
    if rows := [[name, value.unit, _cell(value, marks)] for name, value in values.items() if name != "seconds"]:
        print_table(console, ["metric", "unit", "value"], rows, 2)
    _print_notes(console, marks.notes())


def _print_notes(console: Console, notes: Iterable[str]) -> None:
    for note in notes:
        console.print(Text(printable(note), "dim"))


def _cell(value: Statistic | None, marks: Marks) -> str:
    return "" if value is None else marks.figure(format_value(value.mean, value.deviation, value.unit), value)


def _trials(setting: Setting) -> str:
    finished, planned = len(setting.finished), len(setting.jobs)
    return str(finished) if finished == planned else f"{finished} of {planned}"
