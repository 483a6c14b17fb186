"""The part of the convolutional PBN's training that takes no gradient: principal directions, and EM."""

__all__ = ["fit_density", "fit_views"]

from collections.abc import Callable
from typing import cast

import torch
from torch import Generator, Tensor

from beliefnets.convolutional.pbn import ConvolutionalPBN
from beliefnets.data.splits import Split
from beliefnets.models.images import MOVES
from beliefnets.models.shared import SharedPBN
from beliefnets.preprocessing.pipeline import Pipeline
from beliefnets.training.pbn.building import initialise

_FILTER_IMAGES, _MOST_PER_CLASS, _BLOCK = 500, 6000, 256
_DENSITY_IMAGES, _DENSITY_VALUES, _DENSITY_PER_CLASS = 5000, 2**24, 2000
_VARIANCE_FLOOR, _NOISE_FLOOR, _TOLERANCE = 0.1, 0.2, 0.05


@torch.no_grad()
def fit_views(
    model: ConvolutionalPBN,
    train: Split,
    noise_floor: float,
    shift: int,
    generator: Callable[..., Generator],
    *,
    has_filters: bool,
) -> None:
    """Each class's mixtures see its images after every move, or a random part of those if there are many."""
    device, moves, labels = model.log_priors.device, MOVES if shift else 1, train.labels

    def draw(rows: Tensor, most: int, *purpose: object) -> list[tuple[Tensor, Tensor]]:
        # Images that are not moved come first, so that none is left out for the sake of another's copy.
        order = torch.randperm(len(rows) * moves, generator=generator("moves", *purpose))
        chosen = order[(order >= len(rows)).byte().argsort(stable=True)][:most]
        return [
            (model.images(train.x[rows[part % len(rows)]].to(device)), (part // len(rows)).to(device))
            for part in chosen.split(_BLOCK)
        ]

    some = draw(torch.arange(len(train)), _FILTER_IMAGES)
    for view in () if has_filters else model.views:
        view.fit_size(torch.cat([images for images, _ in some]))
        maps = torch.cat([view.maps(*part, model.distance(shift)) for part in some])
        for layer in view.layers:
            layer.fit_filters(maps)
    for label in range(model.classes):
        own = draw((labels == label).nonzero()[:, 0], _MOST_PER_CLASS, label)
        for view in model.views:
            maps = torch.cat([view.maps(*part, model.distance(shift)) for part in own])
            for layer in view.layers:
                layer.mixtures.fit(label, layer(maps), noise_floor**2, generator("starts", label))
    model.log_priors.copy_((labels.bincount() / len(labels)).log())


@torch.no_grad()
def fit_density(pipeline: Pipeline, train: Split, distinct: Tensor, generator: Generator) -> None:
    """The network is the images' principal directions, and each class gets a mixture of its features.

    ``distinct`` counts each class's images that differ.
    """
    model, order = cast(SharedPBN, pipeline.model), torch.randperm(len(train), generator=generator)
    network, labels, device = model.network, train.labels[order], model.log_priors.device
    count = min(_DENSITY_IMAGES, max(2 * network.features + 2, _DENSITY_VALUES // train.x.shape[1]))
    initialise(network, pipeline.prepare(train.x[order[:count]].to(device)), 1.0, generator, loosen=True)
    samples = [
        torch.cat([pipeline.encode(train.x[part].to(device)) for part in rows[:_DENSITY_PER_CLASS].split(_BLOCK)])
        for rows in (order[labels == label] for label in range(len(model.log_priors)))
    ]
    # The smaller a class, the less its own covariance can be trusted.
    noise = (_NOISE_FLOOR * (1 + network.features / distinct.to(device)).sqrt())[:, None] ** 2
    together = torch.cat(samples)
    floors = network.even_variances(together)
    floors[network.top :] = together[:, network.top :].var(0, correction=0)
    model.mixtures.fit(samples, _VARIANCE_FLOOR, floors=noise * floors, tolerance=_TOLERANCE)
    model.log_priors.copy_((labels.bincount() / len(labels)).log())
