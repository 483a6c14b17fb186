"""The AR Face Database (Martinez and Benavente, 1998), in each of the forms in which people hold it."""

__all__ = ["read_ar_faces"]

import os
import re
import warnings
from pathlib import Path
from typing import NamedTuple

import ncompress
import torch
from PIL import Image

from beliefnets.data.download import user_folder
from beliefnets.data.faces import face_splits, open_grey, portrait
from beliefnets.data.splits import Splits, seeded_generator
from beliefnets.errors import BeliefnetsError, BeliefnetsWarning
from beliefnets.settings.faces import ArFaces

# Where a face is there in several forms, the first of these is read.
_ENDINGS = ("raw", "raw.z", "bmp", "png", "jpg", "jpeg")
_NAME = re.compile(rf"([mwf])-(\d{{1,3}})-(\d{{1,2}})\.({'|'.join(map(re.escape, _ENDINGS))})")
_FRAME = (768, 576)
_PLANE = _FRAME[0] * _FRAME[1]
_HOW_TO_OBTAIN = (
    "The AR Face Database may not be passed on: apply to its author, Aleix Martinez, for it. Then give its folder as "
    "data.path, or put it in FOLDER/ar and set BELIEFNETS_DATA=FOLDER. Its files have names such as m-001-1.raw, "
    "w-060-26.raw.Z or M-001-01.bmp. Without it, data=orl_faces gives 400 other faces the same treatment."
)


class _Face(NamedTuple):
    sex: str
    person: str
    condition: int


def read_ar_faces(settings: ArFaces, seed: int) -> Splits:
    files = _find(settings.path)
    faces = _choose(sorted(files), settings, seed)
    pixels, landscape = [], set()
    for face in faces:
        image = _read(files[face])
        landscape.add(image.width > image.height)
        pixels.append(portrait(image, settings))
    if len(landscape) > 1:
        warnings.warn(
            "The AR files mix whole frames with cropped faces, so the faces differ in scale. Give data.path a folder "
            "that holds one form.",
            BeliefnetsWarning,
            stacklevel=2,
        )
    return face_splits(pixels, [getattr(face, settings.label) for face in faces], settings, seed)


def _find(given: str | None) -> dict[_Face, Path]:
    """One file for each face, from any depth."""
    root = Path(given).expanduser() if given else user_folder()
    if root is None:
        raise BeliefnetsError(f"data=ar_faces needs your own copy of the faces. {_HOW_TO_OBTAIN}")
    found = []
    for folder, _, names in os.walk(root if given or not (root / "ar").is_dir() else root / "ar", followlinks=True):
        for name in names:
            if match := _NAME.fullmatch(name.lower()):
                sex = "m" if match[1] == "m" else "w"
                face = _Face(sex, f"{sex}-{int(match[2]):03}", int(match[3]))
                found.append((_ENDINGS.index(match[4]), Path(folder, name), face))
    if not found:
        raise BeliefnetsError(f"There are no AR faces in {root}. {_HOW_TO_OBTAIN}")
    return {face: path for _, path, face in sorted(found, reverse=True)}


def _choose(faces: list[_Face], settings: ArFaces, seed: int) -> list[_Face]:
    faces = [face for face in faces if face.condition in settings.conditions]
    if len(faces) < (settings.count or 2):
        raise BeliefnetsError(
            f"{len(faces)} of the AR files meet data.conditions, and {settings.count or 2} are needed. Lower "
            "data.count, or add conditions or files."
        )
    order = torch.randperm(len(faces), generator=seeded_generator(seed, "faces"))
    return [faces[index] for index in sorted(order[: settings.count].tolist())]


def _read(path: Path) -> Image.Image:
    content = path.read_bytes()
    if ".raw" not in path.name.lower():
        return open_grey(content, str(path))
    packed = path.suffix.lower() == ".z"
    if packed:
        try:
            content = ncompress.decompress(content)
        except ValueError:
            raise BeliefnetsError(f"{path} is damaged, or not packed by Unix compress. Copy it again.") from None
    if len(content) != 3 * _PLANE:
        raise BeliefnetsError(
            f"{path} {'unpacks to' if packed else 'holds'} {len(content):,} bytes, but an AR frame of 768×576 in three "
            f"colours has {3 * _PLANE:,}. Replace it with a whole copy, or remove it."
        )
    planes = [Image.frombytes("L", _FRAME, content[start : start + _PLANE]) for start in (0, _PLANE, 2 * _PLANE)]
    return Image.merge("RGB", planes).convert("L")
