"""MNIST, and the reduced MNIST-389R of §V-A of the duality paper."""

__all__ = ["POOL_FILE", "build_pool", "read_mnist", "read_mnist389r"]

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from beliefnets.data.idx_sets import Source, block_sums, read_arrays, read_splits, to_split
from beliefnets.data.splits import Splits, seeded_generator, take_per_class
from beliefnets.settings.mnist import Mnist, Mnist389r

POOL_FILE = Path(__file__).parent / "shipped" / "mnist389r.npz"
POOL_DIGITS = [3, 8, 9]
MIRRORS = [
    "https://ossci-datasets.s3.amazonaws.com/mnist",
    "https://storage.googleapis.com/cvdf-datasets/mnist",
]
SHA256 = {
    "train-images-idx3-ubyte": "ba891046e6505d7aadcbbe25680a0738ad16aec93bde7f9b65e87a2fc25776db",
    "train-labels-idx1-ubyte": "65a50cbbf4e906d70832878ad85ccda5333a97f0f4c3dd2ef09a8a9eef7101c5",
    "t10k-images-idx3-ubyte": "0fa7898d509279e482958e8ce81c8e77db3f2f8254e26661ceb7762c4d494ce7",
    "t10k-labels-idx1-ubyte": "ff7bcfd416de33731a308c3f266cc351222c34898ecbeaf847f06e48f7ec33f2",
}
_LEVELS = 4 * 255


def read_mnist389r(settings: Mnist389r, seed: int) -> Splits:
    with np.load(POOL_FILE) as pool:
        whole = to_split(pool["sums"], pool["digits"], POOL_DIGITS, _LEVELS)
    generator = seeded_generator(seed, "split")
    train, rest = take_per_class(whole, settings.train_per_class, "data.train_per_class", generator, leave=1)
    test, _ = take_per_class(rest, settings.test_per_class, "data.test_per_class", generator)
    novel = None
    if settings.novel:
        images, labels = read_arrays(_source(), "t10k", None)
        others = ~np.isin(labels, POOL_DIGITS)
        novel = to_split(block_sums(images[others], 2), labels[others], list(range(10)), _LEVELS).x
    return Splits(train, None, test, list(POOL_DIGITS), (14, 14), _LEVELS, novel=novel)


def read_mnist(settings: Mnist, seed: int) -> Splits:
    return read_splits(_source(), settings, seed)


def build_pool(folder: str | None) -> tuple[NDArray[np.uint16], NDArray[np.uint8]]:
    """The sums of 2×2 pixels, and the digits, of every 3, 8 and 9 in the training set and then the test set."""
    parts = [read_arrays(_source(), part, folder) for part in ("train", "t10k")]
    images, labels = (np.concatenate(arrays) for arrays in zip(*parts, strict=True))
    chosen = np.isin(labels, POOL_DIGITS)
    return block_sums(images[chosen], 2), labels[chosen]


def _source() -> Source:
    return Source("MNIST", ("mnist", "MNIST/raw", "raw", "."), MIRRORS, SHA256)
