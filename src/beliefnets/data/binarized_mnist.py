"""The fixed binarisation of MNIST (Larochelle and Murray, 2011), on which log-likelihoods are usually published."""

__all__ = ["read_binarized_mnist"]

import hashlib
from functools import partial
from pathlib import Path

import numpy as np
import torch

from beliefnets.data.download import cache_folder, download, user_folder
from beliefnets.data.idx import idx_bytes
from beliefnets.data.splits import Split, Splits
from beliefnets.errors import BeliefnetsError
from beliefnets.settings.mnist import BinarizedMnist

ADDRESS = "http://www.cs.toronto.edu/~larocheh/public/datasets/binarized_mnist"
SHA256 = {
    "binarized_mnist_train.amat": "ad693b29f94c14277b095f5238ddefbbdaaae0939789dd2f4f0205278cee3e4d",
    "binarized_mnist_valid.amat": "1de3d397c40fe8eeb33dafd4099a1f665ec01e96d9be234aaeeac8a34930e2e2",
    "binarized_mnist_test.amat": "e6687bfea3f820c174f33b7865140b2a2dd2930ef786f35d45795fc193b5ab2c",
}
"""Of the unpacked bytes."""
_FOLDER, _SHAPE = "binarized_mnist", (28, 28)


def read_binarized_mnist(settings: BinarizedMnist, seed: int) -> Splits:
    """The three sets are fixed, so the seed has no say."""

    def read(part: str, count: int | None, key: str) -> Split:
        name = f"binarized_mnist_{part}.amat"
        digits = _verified(name, _locate(name, settings.path)).translate(None, b" \r\n")
        pixels = np.frombuffer(digits, np.uint8).reshape(-1, _SHAPE[0] * _SHAPE[1])
        if count is not None and count > len(pixels):
            raise BeliefnetsError(f"{key} asks for {count} images, and {name} has {len(pixels)}. Lower it.")
        return Split(torch.from_numpy(pixels[:count] == ord("1")).float())

    train = read("train", settings.train_samples, "data.train_samples")
    validation, test = (read(part, settings.test_samples, "data.test_samples") for part in ("valid", "test"))
    return Splits(train, validation, test, [], _SHAPE, levels=1)


def _locate(name: str, folder: str | None) -> Path:
    root = Path(folder).expanduser() if folder else user_folder()
    for place in () if root is None else (root / _FOLDER, root):
        if found := next(filter(Path.is_file, (place / name, place / f"{name}.gz")), None):
            return found
    if folder:
        raise BeliefnetsError(f"{folder} holds neither {name} nor {name}.gz. Give the folder of the three .amat files.")
    remedy = f"put the three .amat files of binarised MNIST in FOLDER/{_FOLDER} and set BELIEFNETS_DATA=FOLDER."
    return download([f"{ADDRESS}/{name}"], cache_folder() / _FOLDER / name, partial(_verified, name), remedy)


def _verified(name: str, path: Path) -> bytes:
    content = idx_bytes(path)
    if hashlib.sha256(content).hexdigest() != SHA256[name]:
        raise BeliefnetsError(f"{path} is not the published {name}: its checksum differs. Replace it with that file.")
    return content
