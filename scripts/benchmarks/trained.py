"""The trained networks and the real images that the parts share."""

import dataclasses
from functools import cache

import torch

from beliefnets.lightning import DataModule, GenerativePBNModule
from beliefnets.training.trainer import make_trainer, quietly
from benchmarks.measuring import QUICK

SIZES = ("196×36", "784×32")


@cache
def mnist():
    """Full MNIST, or in a quick run the shipped digits at its size."""
    if not QUICK:
        return DataModule("mnist")

    def enlarged(split):
        images = torch.nn.functional.interpolate(split.x.view(-1, 1, 14, 14), 28, mode="bilinear")
        return dataclasses.replace(split, x=images.flatten(1).mul(255).round().div(255))

    small = DataModule("mnist389r", train_per_class=2000).splits
    large = {"train": enlarged(small.train), "test": enlarged(small.test), "shape": (28, 28), "levels": 255}
    return DataModule.from_splits(dataclasses.replace(small, **large))


@cache
def pbn(size):
    """The default generative PBN on MNIST-389R or on full MNIST, and its data."""
    data, hidden = (DataModule("mnist389r"), 36) if size == SIZES[0] else (mnist(), 32)
    module = GenerativePBNModule(hidden=hidden, components=1, calibration_folds=0)
    with quietly():
        make_trainer(data).fit(module, data)
    return module.model, data.splits


def case(size, count, device, *, own_class=False):
    """The weight of the network of threes, with test images of all classes or with its own training images."""
    model, splits = pbn(size)
    label = splits.classes.index(3)
    x = splits.train.x[splits.train.y == label] if own_class else splits.test.x
    x = x[torch.randperm(len(x), generator=torch.Generator().manual_seed(0))[:count]]
    return model(x)[0].to(device), model.model.networks[label].layers[0].weight.detach().to(device)
