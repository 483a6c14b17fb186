"""Image files: which files of a folder are images, and their pixels at a model's size."""

__all__ = ["LEVELS", "find_images", "find_white_level", "has_colour", "image_size", "is_image", "read_image"]

import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from beliefnets.data.depth import FULL_SCALE, deep_image, to_eight_bits, white_level_of
from beliefnets.data.files import find_files
from beliefnets.data.schema import Schema
from beliefnets.data.tables.base import refusing_damage
from beliefnets.errors import BeliefnetsError
from beliefnets.models.images import channels_first, image_sizes
from beliefnets.settings import limits

LEVELS = 255
# Pillow reads others too, but some of them by starting an outside program.
_FORMATS = ("PNG", "JPEG", "TIFF", "BMP", "GIF", "WEBP", "PPM")
_ENDINGS = {f".{ending}" for ending in "png jpg jpeg jpe jfif tif tiff bmp gif webp pgm ppm pbm pnm".split()}  # noqa: SIM905
# These are refused, and not passed over, since each is surely meant as a sample.
_UNREADABLE = {".heic", ".heif", ".avif", ".jp2", ".jxl", ".dcm", ".svg", ".psd", ".dng", ".cr2", ".nef", ".arw"}
_TURNED = (5, 6, 7, 8)  # the EXIF orientations that swap height and width
_DRAFT_MARGIN = 8
_TINT = 3  # lossy compression may part the channels of a grey pixel by so many levels


def is_image(path: Path) -> bool:
    return path.suffix.lower() in _ENDINGS | _UNREADABLE


def find_images(folder: Path) -> list[Path]:
    return find_files(
        folder, [*sorted(_ENDINGS, key=lambda ending: ending not in (".png", ".jpg")), *_UNREADABLE], kind="images"
    )


def image_size(path: Path) -> tuple[int, int]:
    """The height and width as the image is shown."""
    with _opened(path) as image:
        # Asking a PNG file for its EXIF data would decode its pixels.
        known = image.format != "PNG" or "exif" in image.info
        turned = known and image.format != "TIFF" and image.getexif().get(ExifTags.Base.Orientation) in _TURNED
        return image.size if turned else (image.height, image.width)


def find_white_level(paths: Iterable[Path]) -> int:
    """The value of white that these images suggest, from those that have more than 8 bits and do not tell it."""
    brightest = 0.0
    for path in paths:
        with _opened(path) as image:
            if (deep := deep_image(image, partial(_opened, path))) is not None and deep.white is None:
                brightest = max(brightest, float(deep.values.max()))
    return white_level_of(brightest) if brightest else FULL_SCALE


def has_colour(path: Path, size: tuple[int, int], schema: Schema) -> bool:
    """Whether any pixel is other than grey, at that height and width."""
    with _opened(path) as image:
        if Image.getmodebase(image.mode) == "L":
            return False
    return LEVELS * np.ptp(read_image(path, (*size, 3), schema).reshape(-1, 3), axis=1).max() > _TINT + 0.5


def read_image(path: Path, shape: tuple[int, ...], schema: Schema, *, gaps: bool = False) -> NDArray[np.float32]:
    """A flat row of multiples of 1/255: upright, on white where transparent, and resized by averaging.

    With ``gaps``, a pixel that any transparency has touched is NaN.
    """
    channels, height, width = image_sizes(shape)
    if channels not in (1, 3):
        raise BeliefnetsError(
            f"The model takes images of {channels} channels, which {path} cannot hold. Give an npy file."
        )
    size, mode = (width, height), "RGB" if channels == 3 else "L"
    with _opened(path) as stored:
        # A large JPEG decodes many times faster at a fraction of its size.
        stored.draft(None, (_DRAFT_MARGIN * max(size),) * 2)
        if (deep := deep_image(stored, partial(_opened, path))) is not None:
            image = to_eight_bits(deep, path, schema.white_level)
        else:
            _scale_transparency(stored)
            image = ImageOps.exif_transpose(stored)
        clear = None
        if image.has_transparency_data:
            clear = ImageOps.invert(image.convert("RGBA").getchannel("A")) if gaps else None
            image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
        pixels = _resized(image.convert(mode), size, schema.resize)
        if clear is not None:
            pixels = np.where(_resized(clear, size, schema.resize) > 0, np.float32("nan"), pixels)
    return (np.moveaxis(pixels, 2, 0) if channels_first(shape) else pixels).ravel() / np.float32(LEVELS)


def _resized(image: Image.Image, size: tuple[int, int], method: str) -> NDArray[np.float32]:
    """(height, width, channels)."""
    if method == "crop":
        image = ImageOps.fit(image, size, Image.Resampling.BOX)
    elif method == "pad":
        image = ImageOps.pad(image, size, Image.Resampling.BOX, color="black")
    return np.asarray(image.resize(size, Image.Resampling.BOX), np.float32).reshape(size[1], size[0], -1)


@contextmanager
def _opened(path: Path) -> Iterator[Image.Image]:
    if path.suffix.lower() in _UNREADABLE:
        raise BeliefnetsError(f"{path} is in a format that cannot be read. Convert it to PNG or JPEG.")
    if not path.is_file():
        raise BeliefnetsError(f"There is no file {path}. Check the path, or the link.")
    too_large = BeliefnetsError(f"{path} has more than the limit of {limits.IMAGE_PIXELS:,} pixels. Shrink it first.")
    with path.open("rb") as file, refusing_damage(path, "an image"), warnings.catch_warnings():
        # Pillow warns of sizes that are within our limit, and of damaged metadata that is not used.
        warnings.filterwarnings("ignore", module="PIL")
        try:
            image = Image.open(file, formats=_FORMATS)
        except Image.DecompressionBombError:
            raise too_large from None
        except UnidentifiedImageError:
            raise ValueError("its format is not recognised") from None
        if image.width * image.height > limits.IMAGE_PIXELS:
            raise too_large
        # A camera's MPO file is a JPEG with a preview attached.
        if image.format != "MPO" and getattr(image, "is_animated", False):
            raise BeliefnetsError(f"{path} holds several frames or pages. Save each as an image of its own.")
        yield image


def _scale_transparency(image: Any) -> None:
    """Pillow stretches a PNG's greys of 2 or 4 bits to 255, but not the one among them that is transparent."""
    if (
        image.format == "PNG"
        and "transparency" in image.info
        and (most := {"L;2": 3, "L;4": 15}.get(image.tile[0].args))
    ):
        image.info["transparency"] *= LEVELS // most if image.info["transparency"] <= most else 1
