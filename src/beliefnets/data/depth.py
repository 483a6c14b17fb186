"""Images of more than 8 bits. Pillow would clip the grey ones at 255, and keeps only the high byte of the others."""

__all__ = ["FULL_SCALE", "DeepImage", "Opener", "deep_image", "to_eight_bits", "white_level_of"]

import sys
from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageOps, TiffImagePlugin

from beliefnets.errors import BeliefnetsError, warn

FULL_SCALE = 65535
_CAMERA_BITS = 8, 10, 12, 14, 16
_WHITE_IS_ZERO, _SEPARATE_PLANES = 0, 2
_NATIVE = {"I;16BS": "I;16NS", "I;32BS": "I;32NS", "F;32BF": "F;32NF"}

# Pillow has an entry only for the little-endian kind of 16-bit WhiteIsZero. ImageJ writes the other.
TiffImagePlugin.OPEN_INFO.setdefault((TiffImagePlugin.MM, _WHITE_IS_ZERO, (1,), 1, (16,), ()), ("I;16B", "I;16B"))

Opener = Callable[[], AbstractContextManager[Any]]
"""Opens one file anew, with its pixels not yet decoded."""


class DeepImage(NamedTuple):
    values: NDArray[Any]
    """(height, width, 1 or 3), upright."""
    alpha: NDArray[Any] | None = None
    """(height, width), from 0 to ``FULL_SCALE``."""
    white: int | None = None
    """The end of the scale, if the file tells it. A file of 16 bits does not, since many cameras fill fewer."""
    inverted: bool = False
    """Whether 0 is white."""
    coarse: bool = False
    """Whether only the high bytes could be read."""


def deep_image(image: Any, reopen: Opener) -> DeepImage | None:
    """None for an image that Pillow reads in full, which is then left undecoded."""
    if image.mode.startswith(("I", "F")):
        deep = _grey(image)
    elif image.mode in ("RGB", "RGBA") and _has_sixteen_bits(image):
        deep = _colour(image, reopen)
    else:
        return None
    if (key := image.info.get("transparency")) is None:
        return deep
    return deep._replace(alpha=(deep.values != np.array(key)).any(2) * np.uint16(FULL_SCALE))


def white_level_of(brightest: float) -> int:
    """The end of the scale of the least camera that can give that value."""
    return next((2**bits - 1 for bits in _CAMERA_BITS if brightest < 2**bits), 2 ** int(brightest).bit_length() - 1)


def to_eight_bits(deep: DeepImage, path: Path, white_level: int) -> Image.Image:
    white, least, most = deep.white or white_level, deep.values.min(), deep.values.max()
    if not 0 <= least <= most <= white:
        remedy = "" if deep.white or least < 0 else f", or train with data.white_level={white_level_of(most)}"
        raise BeliefnetsError(
            f"{path} has values from {least:g} to {most:g}, but black is 0 and white is {white}. Rescale it{remedy}."
        )
    if deep.coarse and white < FULL_SCALE:
        raise BeliefnetsError(
            f"{path} has each colour in a compressed plane of its own, and only its high bytes can be read, which is "
            f"too few where white is {white}. Save it as PNG, or without compression."
        )
    if deep.white is None and 0 < most < white / 16:
        warn(
            f"Some images in {path.parent} are nearly black, as white is {white}. If they are on another scale than "
            "the rest, or than data.white_level, rescale them."
        )
    bands = [np.rint(band * np.float32(255 / white)).astype(np.uint8) for band in np.moveaxis(deep.values, 2, 0)]
    bands = [255 - band for band in bands] if deep.inverted else bands
    mode = "L" if len(bands) == 1 else "RGB"
    if deep.alpha is not None:
        bands.append(np.rint(deep.alpha * np.float32(255 / FULL_SCALE)).astype(np.uint8))
        mode += "A"
    return Image.merge(mode, [Image.fromarray(band) for band in bands])


def _grey(image: Any) -> DeepImage:
    tags, white = getattr(image, "tag_v2", {}), None
    if image.mode == "F":
        white = 1
    elif tags.get(ExifTags.Base.BitsPerSample) == (12,):
        white = 4095
    elif image.format == "PPM" and _maximum(image) != FULL_SCALE:
        # Pillow has stretched the file's own maximum to this.
        white = FULL_SCALE
    if image.format == "TIFF" and (tile := image.tile[0]).codec_name == "libtiff" and tile.args[0] in _NATIVE:
        # libtiff gives the values in the machine's order of bytes, which Pillow overlooks for these kinds.
        image.tile = [tile._replace(args=(_NATIVE[tile.args[0]], *tile.args[1:]))]
    inverted = tags.get(ExifTags.Base.PhotometricInterpretation) == _WHITE_IS_ZERO
    return DeepImage(_upright(image)[..., None], white=white, inverted=inverted)


def _maximum(image: Any) -> int:
    """Of a PGM or PPM file."""
    arguments = image.tile[0].args
    return arguments[1] if isinstance(arguments, tuple) else FULL_SCALE if ";16" in arguments else 255


def _has_sixteen_bits(image: Any) -> bool:
    if image.format == "TIFF":
        return image.tag_v2.get(ExifTags.Base.BitsPerSample, (8,))[0] == 16
    if image.format == "PPM":
        return image.tile[0].codec_name == "ppm" and _maximum(image) == FULL_SCALE
    return image.format == "PNG" and ";16" in image.tile[0].args


def _colour(image: Any, reopen: Opener) -> DeepImage:
    """Told the wrong order of bytes, Pillow keeps the low ones. So the file is decoded once in each order."""
    tags, tile = getattr(image, "tag_v2", {}), image.tile[0]
    if tile.args == "LA;16B":
        image.tile = [tile._replace(args="RGBA")]
        pairs = np.ascontiguousarray(_upright(image)).view(">u2")
        return DeepImage(pairs[..., :1], pairs[..., 1])
    compressed = tile.codec_name == "libtiff"
    coarse = compressed and tags.get(ExifTags.Base.PlanarConfiguration) == _SEPARATE_PLANES
    little = sys.byteorder == "little" if compressed else getattr(tags, "prefix", None) == TiffImagePlugin.II
    halves = []
    for order in "LB" if little else "BL":
        with reopen() as again:
            again.tile = again.tile if coarse else [_in_order(each, order) for each in again.tile]
            halves.append(_upright(again))
    values = halves[0].astype(np.uint16) << 8 | halves[1]
    colours, alpha = values[..., :3], values[..., 3] if image.mode == "RGBA" else None
    if alpha is not None and tags.get(ExifTags.Base.ExtraSamples) == (1,) and not coarse:
        # The colours have been multiplied by alpha.
        colours = np.minimum(colours * (np.float32(FULL_SCALE) / np.maximum(alpha, 1))[..., None], FULL_SCALE).round()
    return DeepImage(colours, alpha, coarse=coarse)


def _in_order(tile: Any, order: str) -> Any:
    """A part of a file for Pillow to decode, as 16-bit values whose bytes are in the order L or B."""
    if tile.codec_name == "ppm":
        return tile._replace(codec_name="raw", args=f"RGB;16{order}")
    layout, *rest = (tile.args,) if isinstance(tile.args, str) else tile.args
    return tile._replace(args=(f"{layout.partition(';')[0].upper()};16{order}", *rest))


def _upright(image: Image.Image) -> NDArray[Any]:
    return np.asarray(ImageOps.exif_transpose(image))
