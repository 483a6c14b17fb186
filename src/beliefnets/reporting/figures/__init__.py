"""Figures of a whole sweep. ``report.figures`` names the modules, each of which has ``draw(settings)``."""

__all__ = ["check_figures", "draw_figures", "draw_module", "literal", "wanted_figures"]

import importlib
import pkgutil
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from beliefnets.errors import BeliefnetsError
from beliefnets.reporting.summary import Setting

if TYPE_CHECKING:
    from beliefnets.reporting.pictures import Picture


def check_figures(names: Iterable[str]) -> None:
    known = [module.name for module in pkgutil.iter_modules(__path__)]
    for name in set(names) - set(known):
        raise BeliefnetsError(f"report.figures holds {name!r}. Choose from: {', '.join(known)}.")


def wanted_figures(settings: Sequence[Setting]) -> list[str]:
    """The modules that the finished jobs' configs ask for."""
    configs = (result.config for setting in settings for result in setting.finished.values())
    return list(dict.fromkeys(name for config in configs for name in config["report"]["figures"]))


def draw_module(module: str, settings: Sequence[Setting]) -> dict[str, "Picture"]:
    check_figures([module])
    return importlib.import_module(f"{__name__}.{module}").draw([setting for setting in settings if setting.finished])


def draw_figures(folder: Path, settings: Sequence[Setting]) -> list[Path]:
    """Draw whatever the finished jobs' configs ask for, into the folder."""
    from beliefnets.reporting.pictures import save_picture  # Pillow is not needed to check a config

    drawn = (item for module in wanted_figures(settings) for item in draw_module(module, settings).items())
    return [save_picture(picture, folder / f"{name}.png") for name, picture in drawn]


def literal(text: object) -> str:
    """Text that matplotlib will not read as mathematics."""
    return str(text).replace("$", r"\$")
