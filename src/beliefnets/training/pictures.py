"""The pictures of a trained model that a recipe leaves in the job's folder."""

__all__ = ["reconstruction_pictures", "sample_pictures"]

import torch

from beliefnets.data.splits import Splits
from beliefnets.models.base import Model
from beliefnets.settings.boltzmann import SHOWN_IMAGES
from beliefnets.training.recipe import Grid
from beliefnets.training.runner import Runner

_MOST_CLASSES = 10
_UNLABELLED_ROWS = 2


@torch.no_grad()
def reconstruction_pictures(model: Model, splits: Splits, runner: Runner) -> dict[str, Grid]:
    """For the training and the test set, a row of images from all through it, over a row of their reconstructions."""
    pictures = {}
    for name, split in {"train": splits.train, "test": splits.test}.items():
        if split is not None and _wanted(splits, runner):
            x = split.x[torch.arange(SHOWN_IMAGES) * len(split) // SHOWN_IMAGES]
            pictures[f"reconstructions_{name}"] = Grid(torch.cat([x, model.reconstruct(x)]), SHOWN_IMAGES)
    return pictures


def sample_pictures(model: Model, splits: Splits, runner: Runner, method: str, classes: int = 0) -> dict[str, Grid]:
    """A row for each of the first classes, or some rows of any samples."""
    if not _wanted(splits, runner):
        return {}
    generator = runner.generator("samples")
    rows = [model.sample(SHOWN_IMAGES, label, generator, method).x for label in range(min(classes, _MOST_CLASSES))]
    rows = rows or [model.sample(_UNLABELLED_ROWS * SHOWN_IMAGES, None, generator, method).x]
    return {"samples": Grid(torch.cat(rows), SHOWN_IMAGES)}


def _wanted(splits: Splits, runner: Runner) -> bool:
    return runner.presents and splits.levels is not None and len(splits.shape) >= 2
