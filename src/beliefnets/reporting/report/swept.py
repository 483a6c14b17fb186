"""Figures of the main metric against whatever was swept."""

__all__ = ["swept_charts"]

import itertools
import math
import statistics
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullLocator

from beliefnets.metrics import family
from beliefnets.reporting.ranking import marked
from beliefnets.reporting.report.blocks import Block, Chart, left_out, slug
from beliefnets.reporting.report.drawing import MOST_LINES, add_legend, line_style, new_axes, to_chart, words
from beliefnets.reporting.report.entries import Entry, grouped, swept_keys
from beliefnets.reporting.report.scale import Scale

_MOST_CHARTS, _MOST_ROWS, _MOST_TICKS = 12, 24, 8
_PAPER: dict[str, Any] = {"marker": "*", "markersize": 10, "markerfacecolor": "white", "linestyle": "", "zorder": 4}
_UNRELIABLE: dict[str, Any] = {"marker": "x", "markersize": 10, "color": "black", "linestyle": "", "zorder": 4}
_PAPER_LABEL = "the paper's figure"


def swept_charts(entries: Sequence[Entry]) -> list[Block]:
    models = list(dict.fromkeys(entry.names["model"] for entry in entries))
    # Likelihoods of different things do not share an axis.
    by_metric = grouped(
        (e for e in entries if e.main_metric), lambda e: (str(e.main_metric), e.statistics[str(e.main_metric)].basis)
    )
    plans = [plan for (main, _), group in by_metric.items() for plan in _plans(main, group, models)]
    blocks: list[Block] = [plan() for plan in plans[:_MOST_CHARTS]]
    return blocks + left_out({"figure": len(plans) - _MOST_CHARTS}, "The tables have every setting.")


def _plans(metric: str, entries: list[Entry], models: list[str]) -> Iterator[Callable[[], Chart]]:
    """Lines against each key whose values are numbers. If there is none, a row for each setting."""
    keys = [key for key in swept_keys(entries) if key not in ("model", "data")]
    numeric = [key for key in keys if all(_is_number(entry.names[key]) for entry in entries)]
    if not numeric:
        for start in range(0, len(entries), _MOST_ROWS):
            yield partial(_rows, metric, entries[start : start + _MOST_ROWS], models)
    for key in numeric:
        for on_data in grouped(entries, lambda entry: entry.names["data"]).values():
            lines = _split(on_data, key)
            panels = [lines]
            if len(lines) > MOST_LINES and "model" in swept_keys(on_data):
                panels = [_split(part, key) for part in _split(on_data, key, "model")]
            for panel in panels:
                for start in range(0, len(panel), MOST_LINES):
                    yield partial(_lines, metric, key, panel[start : start + MOST_LINES], models)


def _lines(metric: str, key: str, lines: list[list[Entry]], models: list[str]) -> Chart:
    entries = [entry for line in lines for entry in line]
    scale = Scale(entries[0].statistics[metric].unit)
    fixed = [name for name in entries[0].keys if name != key and name not in swept_keys(entries)]
    by_model = len({line[0].names["model"] for line in lines}) == len(lines) and len(models) <= MOST_LINES
    figure, axes = new_axes()
    handles: list[Any] = []
    marks: dict[str, Any] = {}
    for number, line in enumerate(lines):
        line = sorted(line, key=lambda entry: float(entry.names[key]))
        style = line_style(models.index(line[0].names["model"]) if by_model else number)
        x = [float(entry.names[key]) for entry in line]
        means = [scale.factor * entry.statistics[metric].mean for entry in line]
        handles += axes.plot(x, means, markersize=4.5 if len(x) < 15 else 2.5, linewidth=1.3, **style)
        for place, mean, entry in zip(x, means, line, strict=True):
            if entry.statistics[metric].unreliable:
                marks["unreliable log Z"] = axes.plot(place, mean, **_UNRELIABLE)[0]
            if paper := entry.statistics[metric].published:
                marks[_PAPER_LABEL] = axes.plot(place, scale.factor * paper.mean, color=style["color"], **_PAPER)[0]
        bars = [(place, *ends) for place, entry in zip(x, line, strict=True) if (ends := _ends(entry, metric, scale))]
        if bars:
            axes.vlines(*zip(*bars, strict=True), color=style["color"], linewidth=2.5, alpha=0.35)
    _number_axis(axes, sorted({float(entry.names[key]) for entry in entries}))
    title = _title(entries[0], fixed)
    axes.set(xlabel=words(key), ylabel=scale.heading(metric), ylim=_possible(metric, scale, *axes.get_ylim()))
    axes.set_title(words(title), fontsize=10)
    labels = [line[0].label(key, *fixed) or line[0].names["model"] for line in lines]
    labels = [marked(text, 0, line[0].statistics[metric].is_bound) for text, line in zip(labels, lines, strict=True)]
    if len(lines) > 1 or marks:
        add_legend(figure, [*handles, *marks.values()], [*labels, *marks])
    caption = f"Mean {metric} against {key}: {title}.{_bars(entries, metric)}"
    return to_chart(slug(metric, "against", key, entries[0].label("model", *swept_keys(entries), key)), caption, figure)


def _rows(metric: str, entries: list[Entry], models: list[str]) -> Chart:
    scale = Scale(entries[0].statistics[metric].unit)
    fixed = [name for name in entries[0].keys if name not in (swept_keys(entries) or ["model"])]
    shown = [(entry.label(*fixed), entry.statistics[metric]) for entry in entries]
    labels = [words(marked(label, value.unreliable, value.is_bound), 28) for label, value in shown]
    figure, axes = new_axes(1.2 + len(entries) * (0.17 + 0.16 * max(label.count("\n") + 1 for label in labels)))
    legend: dict[str, Any] = {}
    for row, entry in enumerate(entries):
        colour, value = line_style(models.index(entry.names["model"]))["color"], entry.statistics[metric]
        if ends := _ends(entry, metric, scale):
            axes.hlines(row, *ends, color=colour, linewidth=3, alpha=0.35)
        legend.setdefault("mean", *axes.plot(scale.factor * value.mean, row, "o", color=colour))
        if value.trials > 1:
            trials = [scale.factor * trial for trial in entry.setting.values(metric)]
            legend["a trial"] = axes.plot(trials, [row + 0.25] * len(trials), "|", color="#555555", markersize=5)[0]
        if value.published:
            legend[_PAPER_LABEL] = axes.plot(scale.factor * value.published.mean, row - 0.22, color="k", **_PAPER)[0]
    axes.set_yticks(range(len(entries)), labels, fontsize=9)
    axes.set(xlabel=scale.heading(metric), xlim=_possible(metric, scale, *axes.get_xlim()))
    axes.set_ylim(len(entries) - 0.4, -0.6)
    axes.xaxis.set_major_locator(MaxNLocator(5))
    axes.grid(False, axis="y")
    title = _title(entries[0], fixed) if "data" not in swept_keys(entries) else entries[0].label(*swept_keys(entries))
    axes.set_title(words(title, 36), fontsize=10)
    if len(legend) > 1:
        add_legend(figure, list(legend.values()), list(legend))
    shared = f" ({title})" if title else ""
    caption = f"Mean {metric} of each setting{shared}.{_bars(entries, metric)}"
    return to_chart(slug(metric, "by setting"), caption, figure)


def _title(entry: Entry, fixed: Sequence[str]) -> str:
    """What all the figure's settings have in common."""
    shared = entry.label("data", *(key for key in entry.keys if key not in fixed))
    return f"{shared} on {entry.names['data']}" if shared else entry.names["data"]


def _bars(entries: Sequence[Entry], metric: str) -> str:
    drawn = [entry for entry in entries if entry.interval(metric)]
    kinds = {"Wilson's for one trial" if e.binomial_count(metric) else "Student's t over the trials" for e in drawn}
    bars = f" The bars are 95% intervals: {', and '.join(sorted(kinds))}." if kinds else ""
    return bars + (f" Each figure is the {basis}." if (basis := entries[0].statistics[metric].basis) else "")


def _ends(entry: Entry, metric: str, scale: Scale) -> tuple[float, float] | None:
    interval = entry.interval(metric)
    return interval and (scale.factor * interval[0], scale.factor * interval[1])


def _possible(metric: str, scale: Scale, low: float, high: float) -> tuple[float, float]:
    """Limits that leave out values which the metric cannot take, but for a margin that keeps a marker at 0 whole."""
    if scale.unit not in ("fraction", "area", "seconds") and family(metric) not in ("sse", "log_loss"):
        return low, high
    high = min(high, 102) if scale.unit == "fraction" else high
    return max(low, -0.03 * high), high


def _number_axis(axes: Axes, values: list[float]) -> None:
    """Logarithmic where the values are spaced more like powers than like multiples."""
    low, high, middle = values[0], values[-1], statistics.median(values)
    logarithmic = low > 0 and high >= 4 * low and middle < (math.sqrt(low * high) + (low + high) / 2) / 2
    if logarithmic:
        axes.set_xscale("log")
        axes.xaxis.set(minor_locator=NullLocator())
    places = [math.log(value) for value in values] if logarithmic else values
    gaps = [right - left for left, right in itertools.pairwise(places)]
    if len(values) <= _MOST_TICKS and min(gaps, default=0) >= (places[-1] - places[0]) / 12:
        axes.set_xticks(values)
    elif logarithmic:
        axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if high < 300 * low else (1,)))
    else:
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=all(value.is_integer() for value in values)))
    axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))


def _split(entries: list[Entry], *keys: str) -> list[list[Entry]]:
    """Into groups that differ only in these keys."""
    return list(grouped(entries, lambda entry: entry.label(*keys)).values())


def _is_number(text: str) -> bool:
    try:
        return math.isfinite(float(text))
    except ValueError:
        return False
