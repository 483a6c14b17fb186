"""Learning curves: a figure for each quantity of each stage, with a line for each setting."""

__all__ = ["curve_charts"]

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator
from numpy.typing import NDArray

from beliefnets.reporting.report.blocks import Block, Chart, Note, left_out, slug
from beliefnets.reporting.report.drawing import add_legend, line_style, new_axes, to_chart, words
from beliefnets.reporting.report.entries import Entry, grouped, some_entries
from beliefnets.reporting.report.reading import Sweep, explain_damage
from beliefnets.storage.results import CURVES_FILE, read_curves

_MOST_SETTINGS, _MOST_CHARTS, _MOST_TRIALS, _MOST_POINTS = 8, 12, 10, 400
_SPLITS = ("train", "validation")

_Points = NDArray[np.float64]
"""(points, 2): the step and the value."""


class _Curve(NamedTuple):
    entry: Entry
    stage: str
    quantity: str
    split: str
    """"train" or "validation", where the curve's name begins with one."""
    trials: list[_Points]


def curve_charts(sweep: Sweep, entries: Sequence[Entry]) -> list[Block]:
    found = {entry: curves for entry in entries if (curves := _read(sweep, entry))}
    shown = some_entries(list(found), _MOST_SETTINGS)
    drawn = (curve for entry in shown for curve in found[entry])
    panels = list(grouped(drawn, lambda curve: (_source(curve.entry), curve.stage, curve.quantity)).values())
    # Each setting's last stages come first in the queue for a place, since those make the model.
    ranked = sorted(panels, key=lambda panel: min(_from_end(curve, found[curve.entry]) for curve in panel))
    kept = {id(panel) for panel in ranked[:_MOST_CHARTS]}
    blocks: list[Block] = [_chart(panel, shown) for panel in panels if id(panel) in kept]
    left = {"setting": len(found) - len(shown), "figure": len(panels) - len(kept)}
    blocks += left_out(left, f"See each job's {CURVES_FILE}.")
    models = dict.fromkeys(entry.names["model"] for entry in entries if entry.main_metric)
    without = [model for model in models if all(entry.names["model"] != model for entry in found)]
    if found and without:
        blocks.append(Note(f"There are no curves of {', '.join(without)}."))
    return blocks


def _read(sweep: Sweep, entry: Entry) -> list[_Curve]:
    trials: dict[str, list[_Points]] = {}
    for job in entry.setting.finished:
        try:
            own = {name: np.array(points, np.float64).reshape(-1, 2) for name, points in read_curves(job).items()}
        except FileNotFoundError:
            continue
        except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
            sweep.damage.append(explain_damage(job / CURVES_FILE, error, sweep.folder))
            continue
        for name, points in own.items():
            if len(points := points[np.isfinite(points).all(1)]):
                trials.setdefault(name, []).append(points)
    curves = []
    for name, some in trials.items():
        stage, _, quantity = name.rpartition("/")
        split = next((split for split in _SPLITS if quantity.startswith(f"{split}_")), "")
        curves.append(_Curve(entry, stage, quantity.removeprefix(f"{split}_"), split, some))
    return curves


def _source(entry: Entry) -> str:
    """A study may make its own data, whatever its config names."""
    return f"in {entry.names['model']}" if entry.is_study else f"on {entry.names['data']}"


def _from_end(curve: _Curve, own: list[_Curve]) -> int:
    return list(dict.fromkeys(other.stage for other in reversed(own))).index(curve.stage)


def _chart(curves: list[_Curve], shown: list[Entry]) -> Chart:
    figure, axes = new_axes(3)
    legend: dict[str, Any] = {}
    means = set()
    for curve in curves:
        colour = line_style(shown.index(curve.entry))["color"]
        dashes = "--" if curve.split == "validation" else "-"
        if len(curve.trials) > 1:
            lines = [_thinned(trial) for trial in curve.trials[:_MOST_TRIALS]]
            axes.add_collection(LineCollection(lines, colors=colour, linewidths=0.6, alpha=0.3, linestyles=dashes))
        mean = _thinned(_mean(curve.trials))
        means.add(mean.tobytes())
        axes.plot(*mean.T, dashes, color=colour, linewidth=1.5, marker="o" if len(mean) < 12 else "", markersize=3)
        legend.setdefault(curve.entry.caption("data"), Line2D([], [], color=colour))
    first = curves[0]
    splits = " and ".join(split for split in _SPLITS if any(curve.split == split for curve in curves))
    if "validation" in splits:
        legend["(validation)"] = Line2D([], [], color="#555555", linestyle="--")
    quantity, data = first.quantity.replace("_", " "), _source(first.entry)
    quantity = f"{splits} {quantity}".strip()
    axes.set(xlabel="optimiser step", ylabel=words(quantity, 28))
    axes.set_title(words(f"stage {first.stage}, {data}"), fontsize=10)
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, steps=[1, 2, 5, 10], min_n_ticks=1))
    axes.autoscale_view()
    add_legend(figure, list(legend.values()), list(legend))
    caption = f"Stage {first.stage} {data}: {quantity}."
    if "validation" in splits:
        caption += " Dashes are on the validation set."
    if len(means) < len(curves):
        caption += " Some settings have the same curve, so one hides another."
    if (most := max(len(curve.trials) for curve in curves)) > 1:
        thin = "the trials" if most <= _MOST_TRIALS else f"the first {_MOST_TRIALS} trials"
        caption += f" Thin lines are {thin}, and thick ones the mean of all, at the steps that all have."
    if any(len(trial) > _MOST_POINTS for curve in curves for trial in curve.trials):
        caption += f" At most {_MOST_POINTS} evenly spaced points of a curve are drawn."
    place = data if "data" in first.entry.keys or first.entry.is_study else ""
    return to_chart(slug("curves", first.stage, first.quantity, place), caption, figure)


def _mean(trials: list[_Points]) -> _Points:
    """Only where every trial has a value: a mean over those that have not yet stopped early would jump."""
    tables = [dict(trial.tolist()) for trial in trials]
    steps = sorted(set(tables[0]).intersection(*tables))
    return np.array([(step, math.fsum(table[step] for table in tables) / len(tables)) for step in steps]).reshape(-1, 2)


def _thinned(points: _Points) -> _Points:
    return points[np.linspace(0, len(points) - 1, min(len(points), _MOST_POINTS)).round().astype(int)]
