"""Three small files that stand in for those of binarised MNIST."""

import hashlib

import numpy as np

from beliefnets.data import binarized_mnist

IMAGES = {
    part: np.random.default_rng(count).random((count, 784)) < 0.2
    for part, count in {"train": 20, "valid": 6, "test": 5}.items()
}


def write_files(root, monkeypatch):
    (folder := root / "binarized_mnist").mkdir(parents=True)
    for part, images in IMAGES.items():
        np.savetxt(path := folder / f"binarized_mnist_{part}.amat", images, fmt="%d")
        monkeypatch.setitem(binarized_mnist.SHA256, path.name, hashlib.sha256(path.read_bytes()).hexdigest())
    return folder
