"""The pictures of a trained model that a job leaves in its folder."""

__all__ = ["Grid", "explanation_pictures", "inpainting_pictures", "reconstruction_pictures", "sample_pictures"]

from typing import NamedTuple

import torch
from torch import Tensor

from beliefnets.data.splits import Splits, seeded_generator
from beliefnets.errors import BeliefnetsError
from beliefnets.evaluation import offers
from beliefnets.models.base import Model
from beliefnets.models.images import hidden_quarters
from beliefnets.settings.boltzmann import SHOWN_IMAGES

_MOST_CLASSES = 10
_UNLABELLED_ROWS = 2
_SEARCHED = 1000
# The oddness at which the colour begins, and at which it is full.
_ORDINARY, _ODD = 1.0, 2.5


class Grid(NamedTuple):
    """Images to show side by side, each a row of values in [0, 1]. ``heat`` has as many values, to show in colour."""

    images: Tensor
    columns: int
    heat: Tensor | None = None


@torch.no_grad()
def reconstruction_pictures(model: Model, splits: Splits) -> dict[str, Grid]:
    """For the training and the test set, a row of images from all through it, over a row of their reconstructions."""
    pictures = {}
    for name, split in {"train": splits.train, "test": splits.test}.items():
        if split is not None:
            x = _spaced(split.x, SHOWN_IMAGES)
            pictures[f"reconstructions_{name}"] = Grid(torch.cat([x, model.reconstruct(x)]), SHOWN_IMAGES)
    return pictures


@torch.no_grad()
def explanation_pictures(model: Model, splits: Splits) -> dict[str, Grid]:
    """Rows of test images, of the least typical ones and of any novel inputs, each over a row of their oddness."""
    if splits.test is None or not offers(model.explain, splits.test.x):
        return {}
    x = _spaced(splits.test.x, min(_SEARCHED, len(splits.test)))
    rows = [_spaced(x, SHOWN_IMAGES), x[model.typicality(x).argsort()[torch.arange(SHOWN_IMAGES) % len(x)]]]
    rows += [] if splits.novel is None else [_spaced(splits.novel, SHOWN_IMAGES)]
    heats = [((model.explain(row) - _ORDINARY) / (_ODD - _ORDINARY)).clamp(0, 1) for row in rows]
    images = torch.cat([row.repeat(2, 1) for row in rows])
    heat = torch.cat([part for own in heats for part in (torch.zeros_like(own), own)])
    return {"explanations": Grid(images, SHOWN_IMAGES, heat)}


@torch.no_grad()
def inpainting_pictures(model: Model, splits: Splits) -> dict[str, Grid]:
    """Test images with a quarter hidden, then as the model fills them in, then as they were."""
    if splits.test is None or len(splits.shape) > 3:
        return {}
    x = _spaced(splits.test.x, SHOWN_IMAGES)
    gaps = hidden_quarters(len(x), splits.shape)
    try:
        filled = model.impute(x.masked_fill(gaps, torch.nan)).where(gaps, x)
    except BeliefnetsError:
        # Not every model can, and `impute` says why.
        return {}
    heat = torch.cat([gaps, torch.zeros_like(x), torch.zeros_like(x)])
    return {"inpainting": Grid(torch.cat([x.masked_fill(gaps, 0.5), filled, x]), SHOWN_IMAGES, heat)}


def sample_pictures(model: Model, seed: int, method: str, classes: int = 0) -> dict[str, Grid]:
    """A row for each of the first classes, or some rows of any samples."""
    generator = seeded_generator(seed, "samples")
    rows = [model.sample(SHOWN_IMAGES, label, generator, method).x for label in range(min(classes, _MOST_CLASSES))]
    rows = rows or [model.sample(_UNLABELLED_ROWS * SHOWN_IMAGES, None, generator, method).x]
    return {"samples": Grid(torch.cat(rows), SHOWN_IMAGES)}


def _spaced(x: Tensor, count: int) -> Tensor:
    return x[torch.arange(count) * len(x) // count]
