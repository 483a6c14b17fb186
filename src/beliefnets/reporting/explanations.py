"""One input, with the parts of it that spoke for a model's answer and those that look strange."""

__all__ = ["draw_image", "draw_series"]

from typing import Any

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import NDArray

from beliefnets.data.schema import Schema
from beliefnets.data.series.sounds import mel_levels
from beliefnets.reporting.images import as_tiles
from beliefnets.reporting.report.drawing import line_style, words

_FOR, _AGAINST = "#0072b2", "#d55e00"
_MOST_CHANNELS, _ORDINARY, _STRANGE = 8, 1.5, 3.0
Map = NDArray[Any] | None


def draw_series(
    x: NDArray[Any], reasons: Map, oddness: Map, times: NDArray[Any], schema: Schema, title: tuple[str, str]
) -> Figure:
    """x and the maps are (channels, points), with any padding after the last of the ``times``."""
    x, count = x[:, : len(times)], 1 + (reasons is not None) + (oddness is not None)
    figure, is_gap = _titled((9, 2.4 + 1.5 * count), title), np.isnan(x).all(0)
    top, *others = figure.subplots(count, sharex=True, height_ratios=[2, 1, 1][:count], squeeze=False)[:, 0]
    times = times - times[0] * bool(schema.dates)
    if schema.sound:
        frequencies, decibels = mel_levels(x, schema.sound)
        top.pcolormesh(times, np.arange(len(frequencies)), decibels, cmap="magma", shading="nearest")
        top.set_yticks(range(0, len(frequencies), 8), [f"{own:,.0f}" for own in frequencies[::8]])
        top.set_ylabel("Frequency, Hz")
    elif len(x) == 1:
        top.plot(times, x[0], color="#333333", linewidth=1, marker="." if len(times) < 50 else "")
        top.set_ylabel(words([*schema.channels, "Value"][0], 24))
    else:
        shown, names = np.ma.masked_invalid(x[:_MOST_CHANNELS]), schema.channels or range(1, len(x) + 1)
        shown = (shown - shown.mean(1, keepdims=True)) / (1.1 * shown.ptp(1)[:, None] + 1e-30)
        for number, channel in enumerate(shown):
            top.plot(times, channel - number, color=line_style(number)["color"], linewidth=1)
        top.set_yticks(-np.arange(len(shown)), [words(name, 20) for name in names[: len(shown)]])
        top.set_ylabel("Channel" if len(shown) == len(x) else f"The first {len(shown)} of {len(x)} channels")
    if reasons is not None:
        axes, total = others.pop(0), np.where(is_gap, np.nan, reasons[:, : len(times)].sum(0))
        sides = ("raises it", "lowers it") if schema.target == "number" else ("for the answer", "against it")
        for part, colour, name in zip((total.clip(min=0), total.clip(max=0)), (_FOR, _AGAINST), sides, strict=True):
            axes.fill_between(times, part, color=colour, linewidth=0, label=name)
        axes.set_ylabel("Evidence")
        axes.legend(loc="lower right", bbox_to_anchor=(1, 0.97), ncols=2, frameon=False, borderpad=0)
    if oddness is not None:
        axes, curve = others.pop(0), np.where(is_gap, np.nan, oddness[:, : len(times)].max(0))
        axes.axhspan(0, _ORDINARY, color="#e8e8e8", label="ordinary")
        axes.plot(times, curve, color=_AGAINST)
        axes.set(ylabel="Strangeness", ylim=(0, max(_STRANGE, 1.1 * np.nanmax(curve))))
        axes.legend(loc="lower right", bbox_to_anchor=(1, 0.97), frameon=False, borderpad=0)
    unit = "Seconds" if schema.sound else "Days from the start" if schema.dates else schema.time or "Point"
    figure.axes[-1].set_xlabel(words(unit))
    for axes in figure.axes:
        axes.spines[["top", "right"]].set_visible(False)
    figure.align_ylabels()
    return figure


def draw_image(x: NDArray[Any], reasons: Map, oddness: Map, shape: tuple[int, ...], title: tuple[str, str]) -> Figure:
    count = 1 + (reasons is not None) + (oddness is not None)
    figure, image = _titled((max(7, 3.3 * count), 4.6), title), as_tiles(x.clip(0, 1), shape)[0]
    first, *others = figure.subplots(1, count)
    first.imshow(image if image.shape[2] == 3 else image[..., 0], cmap="gray", vmin=0, vmax=1)
    maps: list[tuple[str, NDArray[Any], dict[str, Any]]] = []
    if reasons is not None:
        reach = np.abs(values := as_tiles(reasons, shape)[0].mean(2)).max() + 1e-30
        maps.append(
            ("Against the answer (red), or for it (blue)", values, {"cmap": "RdBu", "vmin": -reach, "vmax": reach})
        )
    if oddness is not None:
        values = as_tiles(oddness, shape)[0].max(2)
        colours = {"cmap": "Reds", "vmin": 1, "vmax": max(_STRANGE, values.max())}
        maps.append((f"Strangeness (ordinary parts stay below {_ORDINARY})", values, colours))
    for axes, (name, values, colours) in zip(others, maps, strict=True):
        axes.imshow(image.mean(2), cmap="gray")
        drawn = axes.imshow(values, alpha=0.7, **colours)
        # A pixel's share is a long decimal, of which only a few fit side by side.
        figure.colorbar(drawn, ax=axes, location="bottom", shrink=0.8, label=name).ax.locator_params("x", nbins=3)
    for axes in figure.axes[:count]:
        axes.set_axis_off()
    return figure


def _titled(size: tuple[float, float], lines: tuple[str, str]) -> Figure:
    figure = Figure(size, layout="constrained")
    name, verdict = lines
    figure.suptitle(f"{words('…' * (len(name) > 70) + name[-70:], 80)}\n{words(verdict, 80)}", fontsize=11)
    return figure
