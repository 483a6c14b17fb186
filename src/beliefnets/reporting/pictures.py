"""Writing a figure or an image to disk."""

__all__ = ["DPI", "Picture", "save_picture"]

from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

from PIL.Image import Image

from beliefnets.storage.atomic import atomic_write

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Picture: TypeAlias = "Figure | Image"
DPI = 130


def save_picture(picture: Picture, path: Path) -> Path:
    with atomic_write(path) as file:
        if isinstance(picture, Image):
            picture.save(file, "png")
        else:
            picture.savefig(file, format="png", dpi=DPI)
    return path
