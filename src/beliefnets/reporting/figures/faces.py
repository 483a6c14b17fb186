"""Figures 5 and 6 of the dimensionality paper: error against the code's size, and reconstructed images."""

__all__ = ["draw"]

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator, ScalarFormatter
from numpy.typing import NDArray
from PIL import Image

from beliefnets.reporting.figures import literal
from beliefnets.reporting.summary import Setting
from beliefnets.settings.boltzmann import SHOWN_IMAGES

_SPLITS = {"train": "training images", "test": "held-out images"}
_PAPER_SIZES = (3, 5, 10, 20)
_SHOWN = (0, 3, 6)
_TICKS = (1, 2, 3, 5, 10, 20, 50, 100, 300, 1000)
_DATA_TITLES = {"orl_faces": "ORL faces, standing in for the paper's AR faces", "ar_faces": "AR faces"}

Methods = dict[str, dict[int, Setting]]
"""Settings that differ only in ``model.hidden``, by what else tells them apart and then by that size."""


def draw(settings: Sequence[Setting]) -> dict[str, Figure]:
    """The figures of each data set. Their names end in the data set's if there are several."""
    by_data: dict[str, Methods] = {}
    for setting in settings:
        if "train/sse" in setting.statistics():
            names = {key: value for key, value in setting.names.items() if key != "model.hidden"}
            hidden = next(iter(setting.finished.values())).config["model"]["hidden"]
            by_data.setdefault(names["data"], {}).setdefault(Setting(names).label, {})[hidden] = setting
    figures = {}
    for data, methods in by_data.items():
        title, suffix = literal(_DATA_TITLES.get(data, data)), f"_{data}" if len(by_data) > 1 else ""
        figures[f"errors{suffix}"] = _errors(methods, title)
        for split, words in _SPLITS.items():
            if figure := _reconstructions(methods, split, f"{title}: {words}"):
                figures[f"reconstructions_{split}{suffix}"] = figure
    return figures


def _errors(methods: Methods, title: str) -> Figure:
    tables = {name: {size: sizes[size].statistics() for size in sorted(sizes)} for name, sizes in methods.items()}
    measured = {metric for sizes in tables.values() for table in sizes.values() for metric in table}
    splits = [split for split in _SPLITS if f"{split}/sse" in measured]
    figure = Figure((5.2 * len(splits), 4.2), layout="constrained")
    panels = figure.subplots(1, len(splits), sharey=True, squeeze=False)[0]
    trials = max(table["train/sse"].trials for sizes in tables.values() for table in sizes.values())
    for axes, split in zip(panels, splits, strict=True):
        for (name, sizes), marker in zip(tables.items(), "os^Dv" * len(tables), strict=False):
            points = {size: table[f"{split}/sse"] for size, table in sizes.items() if f"{split}/sse" in table}
            means, spreads = [p.mean for p in points.values()], [p.deviation or 0 for p in points.values()]
            axes.errorbar(list(points), means, spreads, fmt=f"{marker}-", markersize=3.5, label=literal(name))
        axes.set(xscale="log", xlabel="size of the code (model.hidden)", title=_SPLITS[split].capitalize())
        low, high = axes.get_xlim()
        axes.set_xticks([tick for tick in _TICKS if low <= tick <= high])
        axes.xaxis.set(major_formatter=ScalarFormatter(), minor_locator=NullLocator())
        axes.grid(alpha=0.3)
    panels[0].set(ylabel="squared error per image", ylim=(0, None))
    panels[0].legend(title=f"mean ± deviation of {trials} seeds" if trials > 1 else None)
    figure.suptitle(title)
    return figure


def _reconstructions(methods: Methods, split: str, title: str) -> Figure | None:
    """A block for each of a few images, with a row for each method and a column for each size.

    The tiles come from the jobs' own pictures, all of the one seed that has most of them, so the images are the same.
    """
    by_seed: dict[int, dict[tuple[str, int], Path]] = {}
    for name, settings in methods.items():
        for size, setting in settings.items():
            for folder, result in setting.finished.items():
                if (path := folder / "figures" / f"reconstructions_{split}.png").is_file():
                    by_seed.setdefault(result.seed, {})[name, size] = path
    if not by_seed:
        return None
    paths = max(by_seed.values(), key=len)
    names, sizes = list(dict.fromkeys(name for name, _ in paths)), _sizes({size for _, size in paths})
    figure = Figure((len(_SHOWN) * 0.75 * (len(sizes) + 2), len(names) + 0.7), layout="constrained")
    blocks = figure.subfigures(1, len(_SHOWN), squeeze=False, wspace=0.04)[0]
    for block, image in zip(blocks, _SHOWN, strict=True):
        rows = block.subplots(len(names), len(sizes) + 1, squeeze=False)
        for row, name in zip(rows, names, strict=True):
            any_path = next(path for (method, _), path in paths.items() if method == name)
            cells = [(any_path, 0), *((paths.get((name, size)), 1) for size in sizes)]
            for axes, (source, line) in zip(row, cells, strict=True):
                axes.set(xticks=[], yticks=[], frame_on=False)
                if source is not None:
                    axes.imshow(_tile(source, line, image), cmap="gray", vmin=0, vmax=255)
            row[0].set_ylabel(literal(name), fontsize=7)
        for axes, heading in zip(rows[0], ["original", *sizes], strict=True):
            axes.set_title(str(heading), fontsize=9)
    figure.suptitle(title)
    return figure


def _sizes(present: set[int]) -> list[int]:
    """The paper's, or else as many from all through those there are."""
    if present.issuperset(_PAPER_SIZES):
        return list(_PAPER_SIZES)
    places = np.linspace(0, len(present) - 1, len(_PAPER_SIZES)).round().astype(int)
    return sorted({sorted(present)[place] for place in places})


def _tile(path: Path, row: int, column: int) -> NDArray[np.uint8]:
    """From a job's picture, whose first row holds the originals and whose second their reconstructions."""
    with Image.open(path) as picture:
        grid = np.asarray(picture)
    # The tiles are evenly spaced, with one gap more than there are tiles.
    gap = grid.shape[1] % SHOWN_IMAGES
    down, across = (grid.shape[0] - gap) // 2, grid.shape[1] // SHOWN_IMAGES
    return grid[row * down + gap : (row + 1) * down, column * across + gap : (column + 1) * across]
