"""The ORL Database of Faces, by AT&T Laboratories Cambridge (Samaria and Harter, 1994)."""

__all__ = ["orl_images", "read_orl_faces"]

import hashlib
import re
import zipfile
import zlib
from collections.abc import Callable, Iterable
from pathlib import Path

from PIL import Image

from beliefnets.data.download import cache_folder, download, user_folder
from beliefnets.data.faces import face_splits, open_grey, portrait
from beliefnets.data.splits import Splits
from beliefnets.errors import BeliefnetsError
from beliefnets.settings.faces import OrlFaces

URL = "https://www.cl.cam.ac.uk/Research/DTG/attarchive/pub/data/att_faces.zip"
# Of the decoded pixels, so that the images pass however they are packed.
SHA256 = "2e4844a9f4fa4397058f69d6208047170f2e9d399cda18b55c1e8d28f0a83431"
_FACES = [(person, shot) for person in range(1, 41) for shot in range(1, 11)]
_NAME = re.compile(r"(?:^|/)s(\d+)/(\d+)\.pgm$", re.IGNORECASE)
_ARCHIVE = "att_faces.zip"
_PLACES = (f"orl/{_ARCHIVE}", _ARCHIVE, "orl", "att_faces", "orl_faces")
_REMEDY = f"Use a whole copy of {URL}"


def read_orl_faces(settings: OrlFaces, seed: int) -> Splits:
    faces = [portrait(image, settings) for image in orl_images(_locate(settings.path))]
    return face_splits(faces, [person for person, _ in _FACES], settings, seed)


def orl_images(path: Path) -> list[Image.Image]:
    """The 400 verified images, by person and then by number, from any depth of a zip archive or a folder."""
    if path.is_dir():
        names = (file.relative_to(path).as_posix() for file in path.rglob("*"))
        return _decode(path, names, lambda name: (path / name).read_bytes())
    try:
        with zipfile.ZipFile(path) as archive:
            return _decode(path, archive.namelist(), archive.read)
    except (zipfile.BadZipFile, zlib.error, EOFError):
        raise BeliefnetsError(f"{path} is cut off, damaged or not a zip archive. {_REMEDY}") from None


def _decode(path: Path, names: Iterable[str], read: Callable[[str], bytes]) -> list[Image.Image]:
    found = {(int(match[1]), int(match[2])): name for name in sorted(names) if (match := _NAME.search(name))}
    for person, shot in (face for face in _FACES if face not in found):
        raise BeliefnetsError(f"{path} does not hold s{person}/{shot}.pgm, one of ORL's 400 faces. {_REMEDY}")
    images = [open_grey(read(found[face]), f"{found[face]} in {path}") for face in _FACES]
    if hashlib.sha256(b"".join(image.tobytes() for image in images)).hexdigest() != SHA256:
        raise BeliefnetsError(f"The images in {path} are not ORL's: their checksum differs. {_REMEDY}")
    return images


def _locate(given: str | None) -> Path:
    if given:
        path = Path(given).expanduser()
        if not path.exists():
            raise BeliefnetsError(f"data.path is {given}, which does not exist. Give {_ARCHIVE}, or its folder.")
        return path / _ARCHIVE if (path / _ARCHIVE).is_file() else path
    root = user_folder()
    for path in (root / place for place in _PLACES) if root else ():
        if path.exists():
            return path
    remedy = f"fetch {_ARCHIVE} another way and give it as data.path. data=mnist389r needs no download."
    return download([URL], cache_folder() / "orl" / _ARCHIVE, orl_images, remedy)
