"""Figures of a whole sweep. ``report.figures`` names the modules, each of which has ``draw(settings)``."""

__all__ = ["check_figures", "draw_figures", "literal"]

import importlib
import pkgutil
from collections.abc import Iterable, Sequence
from pathlib import Path

from beliefnets.errors import BeliefnetsError
from beliefnets.reporting.summary import Setting


def check_figures(names: Iterable[str]) -> None:
    known = [module.name for module in pkgutil.iter_modules(__path__)]
    for name in set(names) - set(known):
        raise BeliefnetsError(f"report.figures holds {name!r}. Choose from: {', '.join(known)}.")


def draw_figures(folder: Path, settings: Sequence[Setting]) -> list[Path]:
    """Draw whatever the finished jobs' configs ask for, into the folder."""
    from beliefnets.reporting.pictures import save_picture  # Pillow is not needed to check a config

    finished = [setting for setting in settings if setting.finished]
    configs = (result.config for setting in finished for result in setting.finished.values())
    paths = []
    for module in dict.fromkeys(name for config in configs for name in config["report"]["figures"]):
        for name, picture in importlib.import_module(f"{__name__}.{module}").draw(finished).items():
            paths.append(save_picture(picture, folder / f"{name}.png"))
    return paths


def literal(text: object) -> str:
    """Text that matplotlib will not read as mathematics."""
    return str(text).replace("$", r"\$")
