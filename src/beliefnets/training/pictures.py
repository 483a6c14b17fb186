"""The pictures of a trained model that a job leaves in its folder."""

__all__ = ["Grid", "reconstruction_pictures", "sample_pictures"]

from typing import NamedTuple

import torch
from torch import Tensor

from beliefnets.data.splits import Splits, seeded_generator
from beliefnets.models.base import Model
from beliefnets.settings.boltzmann import SHOWN_IMAGES

_MOST_CLASSES = 10
_UNLABELLED_ROWS = 2


class Grid(NamedTuple):
    """Images to show side by side, each a row of values in [0, 1]."""

    images: Tensor
    columns: int


@torch.no_grad()
def reconstruction_pictures(model: Model, splits: Splits) -> dict[str, Grid]:
    """For the training and the test set, a row of images from all through it, over a row of their reconstructions."""
    pictures = {}
    for name, split in {"train": splits.train, "test": splits.test}.items():
        if split is not None:
            x = split.x[torch.arange(SHOWN_IMAGES) * len(split) // SHOWN_IMAGES]
            pictures[f"reconstructions_{name}"] = Grid(torch.cat([x, model.reconstruct(x)]), SHOWN_IMAGES)
    return pictures


def sample_pictures(model: Model, seed: int, method: str, classes: int = 0) -> dict[str, Grid]:
    """A row for each of the first classes, or some rows of any samples."""
    generator = seeded_generator(seed, "samples")
    rows = [model.sample(SHOWN_IMAGES, label, generator, method).x for label in range(min(classes, _MOST_CLASSES))]
    rows = rows or [model.sample(_UNLABELLED_ROWS * SHOWN_IMAGES, None, generator, method).x]
    return {"samples": Grid(torch.cat(rows), SHOWN_IMAGES)}
