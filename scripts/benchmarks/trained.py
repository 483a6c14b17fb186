"""The trained networks and the real images that the parts share."""

from functools import cache

import torch

from beliefnets.data.reading import read_data
from beliefnets.settings.mnist import Mnist, Mnist389r
from beliefnets.settings.pbn import GenerativePbn
from beliefnets.training.recipe import recipe_for

SIZES = ("196×36", "784×32")


@cache
def pbn(size):
    """The default generative PBN on MNIST-389R or on full MNIST, and its data."""
    data, hidden = (Mnist389r(), 36) if size == SIZES[0] else (Mnist(), 32)
    splits = read_data(data, 0)
    return recipe_for(GenerativePbn(hidden=hidden, components=1), Runner()).fit(splits, None), splits


def case(size, count, device, *, own_class=False):
    """The weight of the network of threes, with test images of all classes or with its own training images."""
    model, splits = pbn(size)
    label = splits.classes.index(3)
    x = splits.train.x[splits.train.y == label] if own_class else splits.test.x
    x = x[torch.randperm(len(x), generator=torch.Generator().manual_seed(0))[:count]]
    return model(x)[0].to(device), model.model.networks[label].layers[0].weight.detach().to(device)
