"""From settings and data to a PBN's preprocessing and its untrained networks."""

__all__ = ["build_network", "build_transforms", "initialise"]

import torch
from torch import Generator, Tensor

from beliefnets.data.splits import Splits
from beliefnets.errors import BeliefnetsError
from beliefnets.models.layer import ProjectedLayer
from beliefnets.models.pbn import PBN
from beliefnets.preprocessing.pipeline import apply_transforms
from beliefnets.preprocessing.transforms import Dither, Logit, Rescale, Squeeze, Transform
from beliefnets.settings.pbn import Pbn

# The unbounded ranges' densities do not depend on the data's scale, but a good learning rate does. This is the
# deviation of a pixel, so one rate serves all ranges.
_INPUT_DEVIATION = 0.25
_MARGIN, _LOGIT_MARGIN = 0.01, 0.05
_RANDOM_DEVIATION = 0.01
# A principal direction with less deviation than this fraction of the first is scaled as if it had that much.
_LEAST_DEVIATION = 0.01


def build_transforms(settings: Pbn, splits: Splits) -> list[Transform]:
    transforms: list[Transform] = []
    if settings.dither:
        if splits.levels is None:
            raise BeliefnetsError("model.dither needs quantised data, and this data is not. Set model.dither=false.")
        transforms.append(Dither(splits.levels))
    logit = settings.data_range == "real" and settings.transform != "none"
    margin = settings.squeeze
    if margin is None:
        margin = 0.0 if settings.dither else _LOGIT_MARGIN if logit else _MARGIN
    if margin:
        transforms.append(Squeeze(margin))
    if logit:
        transforms.append(Logit())
    if settings.data_range != "unit":
        transforms.append(Rescale().fit(apply_transforms(transforms, splits.train.x)[0], _INPUT_DEVIATION))
    return transforms


def build_network(settings: Pbn, inputs: int) -> PBN:
    layers, data_range = [], settings.data_range
    for depth, hidden in enumerate([*settings.layers, settings.hidden]):
        constant_column = settings.constant_column or data_range == "positive"
        layer = ProjectedLayer(
            inputs,
            hidden,
            data_range,
            settings.activation,
            bias_column=settings.form == 2,
            constant_column=constant_column,
        )
        if layer.columns >= inputs:
            key = "model.hidden" if depth == len(settings.layers) else f"model.layers[{depth}]"
            extra = layer.columns - hidden
            raise BeliefnetsError(
                f"{key} is {hidden}, but a PBN layer must have fewer features than its {inputs} inputs"
                + (f", and its bias and constant columns add {extra}" if extra else "")
                + f". Make it at most {inputs - extra - 1}."
            )
        layers.append(layer)
        inputs, data_range = hidden, layer.activation.data_range
    return PBN(layers)


@torch.no_grad()
def initialise(network: PBN, x: Tensor, deviation: float | None, generator: Generator) -> None:
    """Start each layer from its input's principal directions, scaled to that feature deviation, or else at random."""
    data = x
    for layer in network.layers:
        layer.centre.copy_(x.mean(0))
        if deviation is None:
            scale = _RANDOM_DEVIATION if layer is network.layers[0] else layer.inputs**-0.5
            layer.weight.copy_(scale * torch.randn(layer.weight.shape, generator=generator))
        else:
            layer.weight.copy_(deviation * _whitening_directions(x, layer))
        if layer.bias_column is not None:
            # With h = 0 and h₀ = 1 the belief network then gives the data's mean.
            support = layer.unit.support
            layer.bias_column.copy_(layer.unit.natural(layer.centre.clamp(support.lower + 1e-3, support.upper - 1e-3)))
            layer.bias_column.add_(torch.randn(layer.inputs, generator=generator), alpha=_RANDOM_DEVIATION)
        x = layer.activate(layer(x))
    network.standardise_sides(data)


def _whitening_directions(x: Tensor, layer: ProjectedLayer) -> Tensor:
    """The leading principal directions, each divided by its feature's deviation: (N, hidden).

    At h = 0 the dual network gives the reference's mean, not the data's. So the directions are taken about that mean,
    and the first one leads from it to the data. A bias column does that job itself.
    """
    origin = layer.centre if layer.bias_column is not None else layer.unit.mean(torch.zeros_like(layer.centre))
    about = (x - origin).double()
    if layer.constant_column:
        about = about - about.mean(1, keepdim=True)
    directions = torch.linalg.eigh(about.T @ about).eigenvectors.flip(1)[:, : layer.hidden]
    deviations = (about @ directions).std(0, correction=0)
    if deviations.max() <= 1e-6:
        raise BeliefnetsError("All training samples of a class are the same. Give each class samples that differ.")
    # An eigenvector's sign is arbitrary, and differs between linear algebra libraries.
    signs = directions.gather(0, directions.abs().argmax(0, keepdim=True)).sign()
    return directions * signs / deviations.clamp(min=_LEAST_DEVIATION * float(deviations.max()))
