"""MNIST, and the reduced MNIST-389R of §V-A of the duality paper."""

__all__ = ["POOL_FILE", "build_pool", "mnist_arrays", "read_mnist", "read_mnist389r"]

import hashlib
from functools import partial
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray

from beliefnets.data.download import cache_folder, download, user_folder
from beliefnets.data.idx import idx_bytes, parse_idx
from beliefnets.data.splits import Split, Splits, seeded_generator, take_per_class
from beliefnets.errors import BeliefnetsError
from beliefnets.settings.mnist import Mnist, Mnist389r

POOL_FILE = Path(__file__).parent / "shipped" / "mnist389r.npz"
POOL_DIGITS = [3, 8, 9]
MIRRORS = [
    "https://ossci-datasets.s3.amazonaws.com/mnist",
    "https://storage.googleapis.com/cvdf-datasets/mnist",
]
# Of the unpacked bytes, so that raw files and files that were packed again pass too.
SHA256 = {
    "train-images-idx3-ubyte": "ba891046e6505d7aadcbbe25680a0738ad16aec93bde7f9b65e87a2fc25776db",
    "train-labels-idx1-ubyte": "65a50cbbf4e906d70832878ad85ccda5333a97f0f4c3dd2ef09a8a9eef7101c5",
    "t10k-images-idx3-ubyte": "0fa7898d509279e482958e8ce81c8e77db3f2f8254e26661ceb7762c4d494ce7",
    "t10k-labels-idx1-ubyte": "ff7bcfd416de33731a308c3f266cc351222c34898ecbeaf847f06e48f7ec33f2",
}
_SUBFOLDERS = ("mnist", "MNIST/raw", "raw", ".")

Bytes = NDArray[np.uint8]


def read_mnist389r(settings: Mnist389r, seed: int) -> Splits:
    with np.load(POOL_FILE) as pool:
        whole = _split(pool["sums"], pool["digits"], POOL_DIGITS, 4 * 255)
    generator = seeded_generator(seed, "split")
    train, rest = take_per_class(whole, settings.train_per_class, "data.train_per_class", generator, leave=1)
    test, _ = take_per_class(rest, settings.test_per_class, "data.test_per_class", generator)
    return Splits(train, None, test, list(POOL_DIGITS), (14, 14), 4 * 255)


def read_mnist(settings: Mnist, seed: int) -> Splits:
    side, levels = 28 // settings.downsample, 255 * settings.downsample**2
    digits, generator = sorted(settings.digits), seeded_generator(seed, "split")

    def read(part: str, count: int | None, key: str) -> Split:
        images, labels = mnist_arrays(part, settings.path)
        chosen = np.isin(labels, digits)
        whole = _split(_block_sums(images[chosen], settings.downsample), labels[chosen], digits, levels)
        return take_per_class(whole, count, key, generator)[0]

    train = read("train", settings.train_per_class, "data.train_per_class")
    test = read("t10k", settings.test_per_class, "data.test_per_class")
    return Splits(train, None, test, digits, (side, side), levels)


def build_pool(folder: str | None) -> tuple[NDArray[np.uint16], Bytes]:
    """The sums of 2×2 pixels, and the digits, of every 3, 8 and 9 in the training set and then the test set."""
    parts = [mnist_arrays(part, folder) for part in ("train", "t10k")]
    images, labels = (np.concatenate(arrays) for arrays in zip(*parts, strict=True))
    chosen = np.isin(labels, POOL_DIGITS)
    return _block_sums(images[chosen], 2), labels[chosen]


def mnist_arrays(part: str, folder: str | None) -> tuple[Bytes, Bytes]:
    """The verified images and labels of the part "train" or "t10k"."""
    images, labels = f"{part}-images-idx3-ubyte", f"{part}-labels-idx1-ubyte"
    return _read(images, _locate(images, folder)), _read(labels, _locate(labels, folder))


def _locate(name: str, folder: str | None) -> Path:
    root = Path(folder).expanduser() if folder else user_folder()
    spellings = (name, f"{name}.gz", name.replace("-idx", ".idx"))
    for path in (root / sub / spelling for sub in _SUBFOLDERS for spelling in spellings) if root else ():
        if path.is_file():
            return path
    if folder:
        raise BeliefnetsError(f"{folder} holds neither {name} nor {name}.gz. Give the folder of MNIST's four files.")
    return download(
        [f"{mirror}/{name}.gz" for mirror in MIRRORS],
        cache_folder() / "mnist" / f"{name}.gz",
        partial(_read, name),
        "put MNIST's four IDX files in FOLDER/mnist and set BELIEFNETS_DATA=FOLDER. data=mnist389r needs no download.",
    )


def _read(name: str, path: Path) -> Bytes:
    content = idx_bytes(path)
    array = parse_idx(content, 3 if "images" in name else 1, path)
    if hashlib.sha256(content).hexdigest() != SHA256[name]:
        raise BeliefnetsError(f"{path} is not MNIST's {name}: its checksum differs. Replace it with the official file.")
    return array


def _block_sums(images: Bytes, side: int) -> NDArray[np.uint16]:
    return images.reshape(len(images), 28 // side, side, 28 // side, side).sum((2, 4), dtype=np.uint16)


def _split(sums: NDArray[np.uint16], labels: Bytes, digits: list[int], levels: int) -> Split:
    x = torch.from_numpy(sums.reshape(len(sums), -1).astype(np.float32)).div_(levels)
    return Split(x, torch.from_numpy(np.searchsorted(digits, labels)))
