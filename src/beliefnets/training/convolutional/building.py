"""Choosing the convolutional PBN's sizes, building it, and fitting its filters and mixtures."""

__all__ = [
    "are_aligned",
    "build_density",
    "build_views",
    "choose_settings",
    "count_distinct",
    "fit_density",
    "fit_views",
]

import dataclasses
import math
from collections.abc import Callable
from typing import cast

import torch
from torch import Generator, Tensor

from beliefnets.data.overlap import number_rows
from beliefnets.data.splits import Split, Splits
from beliefnets.errors import BeliefnetsError
from beliefnets.models.convolutional.maps import ORIENTATIONS
from beliefnets.models.convolutional.mixtures import WindowMixtures
from beliefnets.models.convolutional.pbn import ConvolutionalPBN
from beliefnets.models.convolutional.view import View
from beliefnets.models.convolutional.windows import SlidingWindows, count_windows
from beliefnets.models.images import MOVES, as_images, image_sizes
from beliefnets.models.mixtures.mixture import GaussianMixtures
from beliefnets.models.pbn.layer import ProjectedLayer
from beliefnets.models.pbn.network import PBN
from beliefnets.models.pbn.shared import SharedPBN
from beliefnets.models.preprocessing.pipeline import Pipeline
from beliefnets.models.preprocessing.shaping import Power
from beliefnets.models.preprocessing.transforms import Squeeze, Transform, dequantised_logits
from beliefnets.settings import limits
from beliefnets.settings.convolutional import ConvolutionalPbn
from beliefnets.settings.options import fill_nulls
from beliefnets.settings.rules import known
from beliefnets.training.pbn.building import initialise
from beliefnets.training.pbn.defaults import MOST_MIXTURE_VALUES

_FEW_POSITIONS, _ALIGNED, _TEXTURE_FEATURES = 4, 0.1, 11_264
_MOST_COMPONENTS, _USUAL_VALUES = 16, 15_000_000
_HIDDEN, _SQUEEZE, _DENSITY_TAILS = 60, 0.01, 20
# With smaller classes the mixtures already get nearly every training image right, which leaves nothing to align.
_ALIGNED_FROM, _IMAGES_PER_STEP, _MOST_STEPS = 300, 50, 1000
_FILTER_IMAGES, _MOST_PER_CLASS, _BLOCK = 500, 6000, 256
_DENSITY_IMAGES, _DENSITY_VALUES, _DENSITY_PER_CLASS = 5000, 2**24, 2000
_VARIANCE_FLOOR, _NOISE_FLOOR, _TOLERANCE = 0.1, 0.2, 0.05


@dataclasses.dataclass(frozen=True)
class _Layer:
    """The sizes of one layer of windows."""

    channels: int
    size: list[int]
    positions: int
    features: int


def count_distinct(splits: Splits) -> Tensor:
    """Each class's training images, without repeats, which is what weights become, and without distorted copies."""
    real = splits.train[: len(splits.train) - splits.copies]
    pairs = torch.stack([real.labels, torch.from_numpy(number_rows(real))], 1).unique(dim=0)
    return pairs[:, 0].bincount()


def are_aligned(splits: Splits) -> bool:
    """Whether the mean image shows a shape: its variance is over a tenth of that within an image, beyond chance."""
    images = as_images(splits.train.x[:: 1 + len(splits.train) // _FILTER_IMAGES], splits.shape).mean(1).flatten(1)
    return bool(images.mean(0).var() > (_ALIGNED + 1 / len(images)) * images.var(1).mean())


def choose_settings(settings: ConvolutionalPbn, splits: Splits, sizes: Tensor) -> ConvolutionalPbn:
    """The settings with each null filled in. ``sizes`` counts each class's distinct images."""
    real, usual, (_, height, _) = int(sizes.sum()), int(sizes.median()), image_sizes(splits.shape)
    affordable = _USUAL_VALUES // _values(settings, splits)
    choices = {
        "components": max(1, min(round(math.sqrt(usual)), _MOST_COMPONENTS, affordable)),
        "shift": max(1, round(height / _grid(settings, splits.shape)[0] / 2)),
        "steps": min(_MOST_STEPS, real // _IMAGES_PER_STEP) if len(sizes) > 1 and usual >= _ALIGNED_FROM else 0,
        # An image in the span of the network would have an infinite density.
        "hidden": max(1, min(_HIDDEN, real // 2 - 1, splits.train.x.shape[1] // 2)),
        "textures": len(splits.train) * _TEXTURE_FEATURES <= limits.VALUES
        and (
            splits.train.x.shape[1] > image_sizes(splits.shape)[0] * (2 * settings.cells) ** 2
            or not are_aligned(splits)
        ),
    }
    return fill_nulls(settings, choices)


def build_views(settings: ConvolutionalPbn, splits: Splits) -> list[View]:
    classes, components = max(1, len(splits.classes)), known(settings.components)
    if (values := components * _values(settings, splits)) > MOST_MIXTURE_VALUES:
        raise BeliefnetsError(
            f"The mixtures of {classes} classes would hold {values:,} values, and the limit is "
            f"{MOST_MIXTURE_VALUES:,}. Lower model.components, model.filters or model.cells."
        )

    def build(layer: _Layer) -> SlidingWindows:
        mixtures = WindowMixtures(layer.positions, classes, components, layer.features, settings.tails)
        return SlidingWindows(layer.channels, _grid(settings, splits.shape), layer.size, mixtures)

    return [View(*kind, [*map(build, layers)]) for kind, layers in _plan(settings, splits.shape).items() if layers]


def build_density(settings: ConvolutionalPbn, splits: Splits, sizes: Tensor) -> Pipeline:
    """A linear PBN on the square roots of the pixels, or on their logits if they are dequantised."""
    inputs, hidden = splits.train.x.shape[1], known(settings.hidden)
    if hidden >= inputs:
        raise BeliefnetsError(
            f"model.hidden is {hidden}, but a PBN must have fewer features than its {inputs} inputs. Lower it."
        )
    network = PBN([ProjectedLayer(inputs, hidden, "real", "linear")])
    components = max(1, min(round(math.sqrt(sizes.min() / 5)), int(sizes.min()) // 20, _MOST_COMPONENTS))
    mixtures = GaussianMixtures(len(sizes), components, network.features, _DENSITY_TAILS)
    transforms: list[Transform] = [Squeeze(_SQUEEZE), Power(inputs, _SQUEEZE)]
    if splits.dequantise:
        transforms = dequantised_logits(known(splits.levels))
    return Pipeline(transforms, SharedPBN(network, mixtures), 0.0, 1.0)


def _grid(settings: ConvolutionalPbn, shape: tuple[int, ...]) -> list[int]:
    """About ``cells``² square cells, none smaller than a pixel."""
    _, height, width = image_sizes(shape)
    side = max(1.0, math.sqrt(height * width) / settings.cells)
    return [max(1, min(round(length / side), settings.cells**2)) for length in (height, width)]


def _plan(settings: ConvolutionalPbn, shape: tuple[int, ...]) -> dict[tuple[bool, bool], list[_Layer]]:
    """The layers of each view, by whether it shows edges and whether it is upright."""
    grid = _grid(settings, shape)

    def layer(side: int, channels: int) -> _Layer:
        size = [min(side, cells) for cells in grid]
        positions = math.prod(map(count_windows, grid, size))
        wanted = settings.filters * (2 if positions <= _FEW_POSITIONS else 1)
        return _Layer(channels, size, positions, min(wanted, max(1, channels * math.prod(size) - 1)))

    return {
        (False, False): [layer(side, image_sizes(shape)[0]) for side in settings.pixel_windows],
        (True, False): [layer(side, ORIENTATIONS) for side in settings.edge_windows],
        (True, True): [layer(side, ORIENTATIONS) for side in settings.upright_windows],
    }


def _values(settings: ConvolutionalPbn, splits: Splits) -> int:
    """Of the windows' mixtures, for each component."""
    layers = [layer for view in _plan(settings, splits.shape).values() for layer in view]
    return max(1, len(splits.classes)) * sum(one.positions * one.features * (one.features // 2 + 2) for one in layers)


@torch.no_grad()
def fit_views(
    model: ConvolutionalPBN,
    train: Split,
    noise_floor: float,
    shift: int,
    generator: Callable[..., Generator],
    *,
    has_filters: bool,
    rough: bool,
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
                layer.mixtures.fit(label, layer(maps), noise_floor**2, generator("starts", label), rough=rough)
    for precisions in (layer.mixtures.precisions for layer in model.layers):
        # The model file then holds them in float16, which halves it.
        precisions.copy_(precisions.half())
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
