"""The data sets that come as MNIST's four IDX files: finding them, checking them, and making splits of them."""

__all__ = ["Source", "block_sums", "read_arrays", "read_splits", "to_split"]

import hashlib
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from beliefnets.data.download import cache_folder, download, user_folder
from beliefnets.data.idx import idx_bytes, parse_idx
from beliefnets.data.splits import Split, Splits, seeded_generator, take_per_class
from beliefnets.errors import BeliefnetsError
from beliefnets.settings.mnist import Mnist

Bytes = NDArray[np.uint8]


class Source(NamedTuple):
    title: str
    subfolders: Sequence[str]
    """Where the files may lie within BELIEFNETS_DATA. The first is also their folder in the cache."""
    mirrors: Sequence[str]
    sha256: Mapping[str, str]
    """Of the unpacked bytes, so that raw files and files that were packed again pass too."""
    installed: Sequence[Path] = ()
    """Where a system's package puts them."""


def read_splits(source: Source, settings: Mnist, seed: int) -> Splits:
    side, levels = 28 // settings.downsample, 255 * settings.downsample**2
    digits, generator = sorted(settings.digits), seeded_generator(seed, "split")

    def read(part: str, count: int | None, key: str, wanted: list[int]) -> Split:
        images, labels = read_arrays(source, part, settings.path)
        chosen = np.isin(labels, wanted)
        whole = to_split(block_sums(images[chosen], settings.downsample), labels[chosen], wanted, levels)
        return take_per_class(whole, count, key, generator)[0]

    train = read("train", settings.train_per_class, "data.train_per_class", digits)
    test = read("t10k", settings.test_per_class, "data.test_per_class", digits)
    others = sorted(set(range(10)) - set(digits))
    novel = read("t10k", settings.test_per_class, "data.test_per_class", others).x if settings.novel else None
    return Splits(train, None, test, digits, (side, side), levels, novel=novel)


def read_arrays(source: Source, part: str, folder: str | None) -> tuple[Bytes, Bytes]:
    """The verified images and labels of the part "train" or "t10k"."""
    names = f"{part}-images-idx3-ubyte", f"{part}-labels-idx1-ubyte"
    images, labels = (_read(source, name, _locate(source, name, folder)) for name in names)
    return images, labels


def block_sums(images: Bytes, side: int) -> NDArray[np.uint16]:
    return images.reshape(len(images), 28 // side, side, 28 // side, side).sum((2, 4), dtype=np.uint16)


def to_split(sums: NDArray[np.uint16], labels: Bytes, digits: list[int], levels: int) -> Split:
    x = torch.from_numpy(sums.reshape(len(sums), -1).astype(np.float32)).div_(levels)
    return Split(x, torch.from_numpy(np.searchsorted(digits, labels)))


def _locate(source: Source, name: str, folder: str | None) -> Path:
    if folder:
        places = [Path(folder).expanduser() / sub for sub in (*source.subfolders, "raw", ".")]
    else:
        places = [*(root / sub for sub in source.subfolders if (root := user_folder())), *source.installed]
    for path in (place / file for place in places for file in (name, f"{name}.gz", name.replace("-idx", ".idx"))):
        if path.is_file():
            return path
    if folder:
        raise BeliefnetsError(
            f"{folder} holds neither {name} nor {name}.gz. Give the folder of {source.title}'s four files."
        )
    return download(
        [f"{mirror}/{name}.gz" for mirror in source.mirrors],
        cache_folder() / source.subfolders[0] / f"{name}.gz",
        partial(_read, source, name),
        f"put {source.title}'s four IDX files in FOLDER/{source.subfolders[0]} and set BELIEFNETS_DATA=FOLDER. "
        "data=mnist389r needs no download.",
    )


def _read(source: Source, name: str, path: Path) -> Bytes:
    content = idx_bytes(path)
    array = parse_idx(content, 3 if "images" in name else 1, path)
    if hashlib.sha256(content).hexdigest() != source.sha256[name]:
        raise BeliefnetsError(
            f"{path} is not {source.title}'s {name}: its checksum differs. Replace it with the official file."
        )
    return array
