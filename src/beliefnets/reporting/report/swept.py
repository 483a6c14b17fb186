"""Figures of the main metric against whatever was swept."""

__all__ = ["MOST_CHARTS", "Panel", "swept_charts", "swept_panels"]

import itertools
import math
import statistics
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullLocator
from matplotlib.transforms import ScaledTranslation

from beliefnets.metrics import family
from beliefnets.reporting.ranking import marked
from beliefnets.reporting.report.blocks import Block, Chart, counted, left_out, slug
from beliefnets.reporting.report.drawing import MOST_LINES, add_legend, line_style, new_axes, to_chart, words
from beliefnets.reporting.report.entries import Entry, grouped, swept_keys
from beliefnets.reporting.scale import Scale
from beliefnets.reporting.summary import fold_of

MOST_CHARTS, _MOST_ROWS, _MOST_TICKS = 12, 24, 8
_PAPER: dict[str, Any] = {"marker": "*", "markersize": 10, "markerfacecolor": "white", "linestyle": "", "zorder": 4}
_UNRELIABLE: dict[str, Any] = {"marker": "x", "markersize": 10, "color": "black", "linestyle": "", "zorder": 4}
_PAPER_LABEL = "the paper's figure"
_LINES_DPI, _NUDGE = 220, 0.055
# A figure may be shown away from the page, where a config's name says little. Any other name is left as it is.
_READABLE = {
    "pbn_autoencoder": "Auto-encoding PBN",
    "pbn_generative": "Generative PBN",
    "pbn_deterministic": "Deterministic PBN",
    "pbn_tuned": "Tuned PBN",
    "pbn_combined": "Combined PBN",
    "pbn_convolutional": "Convolutional PBN",
    "dbn": "Deep belief network",
    "dbn_autoencoder": "DBN auto-encoder",
    "harmonium": "Harmonium",
    "harmonium_reducer": "Harmonium reducer",
    "svm_rbf": "Gaussian SVM",
    **{name: name.upper() for name in ("rbm", "pca", "gmm", "svm", "dnn", "cnn", "mnist")},
    "mnist389r": "MNIST-389R",
    "fashion_mnist": "Fashion-MNIST",
    "binarized_mnist": "Binarised MNIST",
    "orl_faces": "ORL faces",
    "ar_faces": "AR faces",
    "model.hidden": "Hidden units",
    "data.train_per_class": "Training samples per class",
    "test/error (%)": "Test error (%)",
    "validation/error (%)": "Validation error (%)",
    "test/rmse": "Root mean square error on the test set",
    "test/sse": "Squared error per test sample",
}


class Panel(NamedTuple):
    """What one figure shows."""

    metric: str
    key: str | None
    """The one along the horizontal axis. Without one, each setting is a line of its own, and gets a row."""
    lines: list[list[Entry]]

    @property
    def entries(self) -> list[Entry]:
        return [entry for line in self.lines for entry in line]

    @property
    def fixed(self) -> list[str]:
        """The sweep's keys that have one value here."""
        varying = [self.key, *swept_keys(self.entries)]
        return [name for name in self.entries[0].keys if name not in varying]

    @property
    def title(self) -> str:
        entry, swept = self.entries[0], swept_keys(self.entries)
        shared = _label(entry, "data", *(key for key in entry.keys if key not in self.fixed))
        return " on ".join(filter(None, [shared, "" if "data" in swept else _readable(entry.names["data"])]))

    def labels(self) -> list[str]:
        """Of each line."""
        found = []
        for line in self.lines:
            text = _label(line[0], self.key or "", *self.fixed) or _readable(line[0].names["model"])
            value, cut = line[0].statistics[self.metric], sum(entry.setting.cut_short for entry in line)
            found.append(marked(text, 0 if self.key else value.unreliable, value.is_bound, cut))
        return found


def swept_charts(entries: Sequence[Entry]) -> list[Block]:
    models, panels = list(dict.fromkeys(entry.names["model"] for entry in entries)), swept_panels(entries)
    blocks: list[Block] = [(_lines if panel.key else _rows)(panel, models) for panel in panels[:MOST_CHARTS]]
    return blocks + left_out({"figure": len(panels) - MOST_CHARTS}, "The tables have every setting.")


def swept_panels(entries: Sequence[Entry]) -> list[Panel]:
    models = [entry for entry in entries if entry.main_metric]
    if sum(len(entry.setting.finished) for entry in models) < 2:
        return []
    shown = [(str(entry.main_metric), entry) for entry in models]
    if models[0].wanted is None and all("test/sse" in entry.statistics for entry in models):
        shown += [("test/sse", entry) for entry in models if entry.main_metric != "test/sse"]
    # Likelihoods of different things do not share an axis.
    by_metric = grouped(shown, lambda pair: (pair[0], pair[1].statistics[pair[0]].basis))
    return [panel for (metric, _), pairs in by_metric.items() for panel in _panels(metric, [e for _, e in pairs])]


def _panels(metric: str, entries: list[Entry]) -> Iterator[Panel]:
    """Lines against each key whose values are numbers. If there is none, a row for each setting."""
    keys = [key for key in swept_keys(entries) if key not in ("model", "data")]
    numeric = [key for key in keys if all(_is_number(entry.names[key]) for entry in entries)]
    if not numeric:
        for start in range(0, len(entries), _MOST_ROWS):
            yield Panel(metric, None, [[entry] for entry in entries[start : start + _MOST_ROWS]])
    for key in numeric:
        for on_data in grouped(entries, lambda entry: entry.names["data"]).values():
            lines = _split(on_data, key)
            parts = [lines]
            if len(lines) > MOST_LINES and "model" in swept_keys(on_data):
                parts = [_split(part, key) for part in _split(on_data, key, "model")]
            for part in parts:
                ordered = [sorted(line, key=lambda entry: float(entry.names[key])) for line in part]
                for start in range(0, len(ordered), MOST_LINES):
                    yield Panel(metric, key, ordered[start : start + MOST_LINES])


def _lines(panel: Panel, models: list[str]) -> Chart:
    metric, key, lines, entries = panel.metric, str(panel.key), panel.lines, panel.entries
    scale = Scale(entries[0].statistics[metric].unit)
    by_model = len({line[0].names["model"] for line in lines}) == len(lines) and len(models) <= MOST_LINES
    places = sorted({float(entry.names[key]) for entry in entries})
    figure, axes = new_axes(3.4)
    handles: list[Any] = []
    marks: dict[str, Any] = {}
    drawn = []
    for number, line in enumerate(lines):
        style = line_style(models.index(line[0].names["model"]) if by_model else number)
        x = [float(entry.names[key]) for entry in line]
        means = [scale.factor * entry.statistics[metric].mean for entry in line]
        size = {"markersize": 5.5, "markeredgecolor": "white", "markeredgewidth": 0.5} if len(x) < 15 else {"ms": 2.5}
        own: list[Any] = axes.plot(x, means, linewidth=1.7, zorder=3, **style | size)
        handles.append(own[0])
        for place, mean, entry in zip(x, means, line, strict=True):
            if entry.statistics[metric].unreliable:
                own += axes.plot(place, mean, **_UNRELIABLE)
                marks["unreliable log Z"] = own[-1]
            if paper := entry.statistics[metric].published:
                own += axes.plot(place, scale.factor * paper.mean, color=style["color"], **_PAPER)
                marks[_PAPER_LABEL] = own[-1]
        bars = [(place, *ends) for place, entry in zip(x, line, strict=True) if (ends := _ends(entry, metric, scale))]
        if bars:
            own.append(axes.vlines(*zip(*bars, strict=True), color=style["color"], linewidth=2.2, alpha=0.5))
        drawn.append(own)
    _number_axis(axes, places)
    axes.set(xlabel=words(_readable(key)), ylabel=words(_readable(scale.heading(metric)), 36))
    axes.set(xlim=axes.get_xlim(), ylim=_possible(metric, scale, *axes.get_ylim()))
    axes.grid(False, axis="x")
    axes.set_title(words(panel.title), fontsize=11)
    has_bars = any(entry.interval(metric) for entry in entries)
    # Where the ticks are the swept values, the lines stand a little apart, so that no interval hides another.
    for number, own in enumerate(drawn if has_bars and list(axes.get_xticks()) == places else ()):
        inches = (number - (len(lines) - 1) / 2) * _NUDGE * min(1, 5 / len(lines))
        for artist in own:
            artist.set_transform(axes.transData + ScaledTranslation(inches, 0, figure.dpi_scale_trans))
    legend_title = _over_trials(entries, metric) if has_bars else ""
    add_legend(figure, [*handles, *marks.values()], [*panel.labels(), *marks], legend_title)
    caption = f"Mean {metric} against {key}: {panel.title}.{_remarks(entries, metric)}"
    name = slug(metric, "against", key, entries[0].label("model", *swept_keys(entries), key))
    return to_chart(name, caption, figure, _LINES_DPI)


def _rows(panel: Panel, models: list[str]) -> Chart:
    metric, entries, title = panel.metric, panel.entries, panel.title
    scale, labels = Scale(entries[0].statistics[metric].unit), [words(label, 28) for label in panel.labels()]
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
    axes.set(xlabel=words(_readable(scale.heading(metric))), xlim=_possible(metric, scale, *axes.get_xlim()))
    axes.set_ylim(len(entries) - 0.4, -0.6)
    axes.xaxis.set_major_locator(MaxNLocator(5))
    axes.grid(False, axis="y")
    axes.set_title(words(title, 36), fontsize=10)
    if len(legend) > 1:
        add_legend(figure, list(legend.values()), list(legend))
    shared = f" ({title})" if title else ""
    caption = f"Mean {metric} of each setting{shared}.{_remarks(entries, metric)}"
    return to_chart(slug(metric, "by setting"), caption, figure)


def _readable(name: str) -> str:
    return _READABLE.get(name, name)


def _label(entry: Entry, *without: str) -> str:
    rest = entry.label("model", *without)
    return rest if "model" in without else ", ".join(filter(None, [_readable(entry.names["model"]), rest]))


def _over_trials(entries: Sequence[Entry], metric: str) -> str:
    fewest, *more = sorted({entry.statistics[metric].trials for entry in entries})
    folds = any(fold_of(result) is not None for entry in entries for result in entry.setting.finished.values())
    noun = "trial" if folds else "seed"
    return f"Mean and 95% interval, from {f'{fewest} to {more[-1]} {noun}s' if more else counted(fewest, noun)}"


def _remarks(entries: Sequence[Entry], metric: str) -> str:
    drawn = [entry for entry in entries if entry.interval(metric)]
    kinds = {"Wilson's for one trial" if e.binomial_count(metric) else "Student's t over the trials" for e in drawn}
    bars = f" The bars are 95% intervals: {', and '.join(sorted(kinds))}." if kinds else ""
    if any(entry.statistics[metric].is_bound for entry in entries):
        bars += " A bound understates its model."
    if any(entry.setting.cut_short for entry in entries):
        bars += " Where a model is cut short, max_steps ended its training early."
    return bars + (f" Each figure is the {basis}." if (basis := entries[0].statistics[metric].basis) else "")


def _ends(entry: Entry, metric: str, scale: Scale) -> tuple[float, float] | None:
    interval = entry.interval(metric)
    return interval and (scale.factor * interval[0], scale.factor * interval[1])


def _possible(metric: str, scale: Scale, low: float, high: float) -> tuple[float, float]:
    """Limits that leave out values which the metric cannot take, but for a margin that keeps a marker at 0 whole."""
    if scale.unit not in ("fraction", "area", "seconds") and family(metric) not in ("sse", "log_loss", "rmse", "mae"):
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
