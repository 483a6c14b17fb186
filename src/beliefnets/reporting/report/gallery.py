"""The pictures that jobs have left in their folders, and the figures that ``report.figures`` names."""

__all__ = ["job_pictures", "named_figures"]

import os
from collections.abc import Sequence
from pathlib import Path

from PIL import Image

from beliefnets.reporting.figures import draw_module, wanted_figures
from beliefnets.reporting.pictures import DPI
from beliefnets.reporting.report.blocks import Block, Chart, Note, left_out, slug
from beliefnets.reporting.report.drawing import image_chart, to_chart
from beliefnets.reporting.report.entries import Entry, some_entries
from beliefnets.reporting.report.reading import Sweep

_MOST_SETTINGS, _MOST_STUDIES, _MOST_WEIGHTS = 6, 12, 3
_MOST_BYTES, _LONGEST_SIDE = 4_000_000, 1600
_MEANINGS = {
    "samples": "samples from the model",
    "explanations": (
        "test images, then the least typical ones, then any novel inputs. Below each row, red marks what the model "
        "finds odd, from 1 deviation to full red at 2.5"
    ),
    "inpainting": "test images with the red quarter hidden, then as the model fills it in, then as they were",
    "reconstructions_test": "test images, above their reconstructions",
    "reconstructions_train": "training images, above their reconstructions",
}


def named_figures(sweep: Sweep) -> dict[str, Chart]:
    """By the name that each has in the sweep's folder."""
    charts = {}
    for module in wanted_figures(sweep.settings):
        try:
            for name, picture in draw_module(module, sweep.settings).items():
                caption = f"Drawn by report.figures=[{module}]."
                if isinstance(picture, Image.Image):
                    charts[name] = image_chart(slug(name), caption, picture)
                else:
                    charts[name] = to_chart(slug(name), caption, picture, DPI)
        except Exception as error:
            # The modules read the jobs' files as they please, so a damaged one can raise anything.
            cause = f"{type(error).__name__}: {error}".replace(f"{sweep.folder}{os.sep}", "")
            sweep.damage.append(f"The figures of report.figures=[{module}] could not be drawn. {cause}")
    return charts


def job_pictures(sweep: Sweep, entries: Sequence[Entry]) -> list[Block]:
    """Those of each setting's lowest seed, so that none is picked for its looks."""
    found = {entry: own for entry in entries if (own := _pictures(entry))}
    shown = some_entries([entry for entry in found if not entry.is_study], _MOST_SETTINGS)
    shown += some_entries([entry for entry in found if entry.is_study], _MOST_STUDIES)
    blocks: list[Block] = []
    size, left = 0, 0
    for entry in shown:
        seed, paths = found[entry]
        for path in paths:
            if size > _MOST_BYTES:
                left += 1
                continue
            meaning = _MEANINGS.get(path.stem, path.stem.replace("_", " "))
            caption = f"{entry.caption()}, seed {seed}: {meaning}."
            try:
                with Image.open(path, formats=["PNG"]) as image:
                    image.load()
                    image.thumbnail((_LONGEST_SIDE, _LONGEST_SIDE))
                    chart = image_chart(slug(path.stem, entry.label()), caption, image)
            except (OSError, ValueError, SyntaxError, Image.DecompressionBombError):
                sweep.damage.append(f"{sweep.job_name(path)} cannot be read, and is left out.")
                continue
            blocks.append(chart)
            size += len(chart.png)
    blocks += left_out({"setting": len(found) - len(shown), "picture": left}, "See each job's figures/.")
    if any(not entry.is_study and found[entry][1][0].stem not in _MEANINGS for entry in shown):
        blocks.append(
            Note(
                "Where a job left no samples or reconstructions, its weights are shown. The commands sample and "
                "reconstruct make them from a model that offers them."
            )
        )
    return blocks


def _pictures(entry: Entry) -> tuple[int, list[Path]] | None:
    for job, result in sorted(entry.setting.finished.items(), key=lambda item: item[1].seed):
        if paths := {path.stem: path for path in sorted((job / "figures").glob("*.png"))}:
            if entry.is_study:
                return result.seed, list(paths.values())
            made = [paths[name] for name in _MEANINGS if name in paths]
            return result.seed, made or list(paths.values())[:_MOST_WEIGHTS]
    return None
