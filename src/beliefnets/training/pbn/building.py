"""From settings and data to a PBN's preprocessing and its untrained networks."""

__all__ = [
    "build_csfm",
    "build_network",
    "build_transforms",
    "fitting_of",
    "initialise",
    "share_networks",
    "with_strokes",
]

import dataclasses
import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Generator, Tensor

from beliefnets.data.splits import Split, Splits
from beliefnets.errors import BeliefnetsError
from beliefnets.models.pbn.csfm import CSFM, Fitting
from beliefnets.models.pbn.layer import ProjectedLayer
from beliefnets.models.pbn.network import PBN
from beliefnets.models.preprocessing.pipeline import apply_transforms
from beliefnets.models.preprocessing.shaping import Normalise, Power
from beliefnets.models.preprocessing.tables import SCALINGS, drop_redundant, into_range
from beliefnets.models.preprocessing.transforms import Logit, Rescale, Squeeze, Transform, dequantisation
from beliefnets.projection.ranges import DataRange, range_named
from beliefnets.settings import limits
from beliefnets.settings.pbn import UNBOUNDED, Pbn
from beliefnets.settings.rules import known
from beliefnets.training.pbn.defaults import MOST_MIXTURE_VALUES

_RANDOM_DEVIATION = 0.01
# A principal direction with less deviation than this fraction of the first is scaled as if it had that much.
_LEAST_DEVIATION = 0.01
_LEAST_LEAD = 0.2
_LEAST_KNEE = 0.001
_LOOSENING, _IN_SPAN = 0.01, 1e-6
# Added to each pixel's deviation, so that one which is nearly always blank has no strong ties by chance.
_ADDED_DEVIATION = 0.05
# The power of the correlation. It leaves weight on only the nearest few.
_SHARPNESS = 3


def build_transforms(settings: Pbn, splits: Splits) -> tuple[list[Transform], dict[str, Any]]:
    """The fitted transforms, and what to tell the user about them."""
    if settings.dither and splits.is_table:
        raise BeliefnetsError("model.dither needs pixels, and this data is a table. Set model.dither=false.")
    transform, data_range = settings.transform, range_named(known(settings.data_range))
    if splits.is_table:
        if transform == "sqrt":
            raise BeliefnetsError("model.transform=sqrt needs pixels, and this data is a table. Use learned or none.")
        first = range_named("unit") if transform == "logit" else data_range
        transforms, notes = _for_table(splits, first, settings.squeeze)
    else:
        transform = "logit" if transform == "auto" and data_range.has_energy else transform
        transforms, notes = dequantisation(splits.levels, settings.dither or splits.dequantise), {}
        transforms += [Squeeze(settings.squeeze)] * (settings.squeeze > 0)
    if transform == "logit":
        transforms.append(Logit())
    elif transform in UNBOUNDED:
        x = apply_transforms(transforms, splits.train.x)[0]
        power = Power(x.shape[1], data_range.deviation if splits.is_table else max(settings.squeeze, _LEAST_KNEE))
        transforms.append(power.fit(x, splits.train.labels) if transform == "learned" else power)
    if settings.normalise:
        normalise = Normalise(settings.normalise)
        if not splits.is_table:
            normalise.fit(apply_transforms(transforms, splits.train.x)[0])
        transforms.append(normalise)
    if not data_range.is_bounded and (transform in UNBOUNDED or settings.normalise or not splits.is_table):
        transforms.append(Rescale().fit(apply_transforms(transforms, splits.train.x)[0], data_range.deviation))
    return transforms, notes


def _for_table(splits: Splits, data_range: DataRange, margin: float) -> tuple[list[Transform], dict[str, Any]]:
    if not margin and math.isfinite(data_range.unit.support.lower):
        raise BeliefnetsError("A table needs room for values outside its training range. Set model.squeeze above 0.")
    transforms, notes = drop_redundant(splits.train.x, splits.schema.input_names)
    x = apply_transforms(transforms, splits.train.x)[0]
    if x.shape[1] < 2:
        raise BeliefnetsError(
            f"A PBN projects on to fewer features than it is given, but the data has {x.shape[1]} feature(s) that "
            "vary independently. Give it two or more, or use a model of the RBM family."
        )
    transforms += into_range(x, data_range.scaled_as, data_range.deviation, margin)
    return transforms, notes | {"scaling": SCALINGS[data_range.scaled_as]}


def build_csfm(settings: Pbn, networks: Sequence[PBN], owners: Sequence[int] | None = None) -> CSFM:
    components, starts = known(settings.components), known(settings.starts)
    classes = len(owners or networks)
    if (values := starts * components * len(networks) * classes * networks[0].features ** 2) > MOST_MIXTURE_VALUES:
        raise BeliefnetsError(
            f"The mixtures of {classes} classes would hold {values:,} values, and the limit is "
            f"{MOST_MIXTURE_VALUES:,}. Lower model.hidden, model.components, model.starts or model.networks."
        )
    scoring = known(settings.temperature), known(settings.preference), settings.classifier
    return CSFM(networks, components, *scoring, starts, settings.tails, owners)


def fitting_of(settings: Pbn) -> Fitting:
    return Fitting(known(settings.variance_floor), known(settings.noise_floor), settings.em_tolerance)


def build_network(settings: Pbn, inputs: int) -> PBN:
    layers, data_range = [], known(settings.data_range)
    for depth, hidden in enumerate([*settings.layers, known(settings.hidden)]):
        constant_column = settings.constant_column or range_named(data_range).needs_sum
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
def initialise(network: PBN, x: Tensor, deviation: float | None, generator: Generator, *, loosen: bool = False) -> None:
    """Start each layer from its input's principal directions, scaled to that feature deviation, or else at random.

    A class of a table may fill fewer directions than there are features, and would then have an infinite density.
    With ``loosen``, such a class's directions are tilted a little.
    """
    data = x
    for layer in network.layers:
        layer.centre.copy_(x.mean(0))
        if deviation is None:
            scale = _RANDOM_DEVIATION if layer is network.layers[0] else layer.inputs**-0.5
            layer.weight.copy_(scale * torch.randn(layer.weight.shape, generator=generator))
        else:
            layer.weight.copy_(deviation * _whitening_directions(x, layer))
            if loosen and layer.range.has_energy and _spans(layer.weight, x):
                noise = torch.randn(layer.weight.shape, generator=generator)
                layer.weight.add_(_LOOSENING * layer.weight.square().mean(0).sqrt() * noise)
        if layer.bias_column is not None:
            # With h = 0 and h₀ = 1 the belief network then gives the data's mean.
            support = layer.unit.support
            layer.bias_column.copy_(layer.unit.natural(layer.centre.clamp(support.lower + 1e-3, support.upper - 1e-3)))
            layer.bias_column.add_(torch.randn(layer.inputs, generator=generator), alpha=_RANDOM_DEVIATION)
        x = layer.activate(layer(x))
    network.standardise_sides(data)


def _spans(weight: Tensor, x: Tensor) -> bool:
    """Whether most rows lie in the weight's span."""
    basis, x = torch.linalg.qr(weight.double()).Q, x.double()
    return bool(((x - x @ basis @ basis.T).norm(dim=1) / x.norm(dim=1)).median() < _IN_SPAN)


def _whitening_directions(x: Tensor, layer: ProjectedLayer) -> Tensor:
    """The mean and the leading principal directions, each divided by its feature's deviation: (N, hidden).

    At h = 0 the dual network gives the reference's mean, not the data's. So the first direction leads from the one to
    the other, unless they nearly agree or a bias column does that job.
    """
    centred = (x - layer.centre).double()
    lead = (layer.centre - layer.unit.mean(torch.zeros_like(layer.centre))).double()
    if layer.constant_column:
        centred, lead = centred - centred.mean(1, keepdim=True), lead - lead.mean()
    wanted = layer.bias_column is None and lead.norm() > _LEAST_LEAD * centred.square().mean().sqrt()
    leads = (lead / lead.norm())[None] if wanted else centred[:0]
    rest = centred - centred @ leads.T @ leads
    if len(rest) < layer.inputs:
        principal = torch.linalg.svd(rest, full_matrices=False).Vh
    else:
        principal = torch.linalg.eigh(rest.T @ rest).eigenvectors.flip(1).T
    # Where the data has too few directions, QR supplies arbitrary ones in place of the zeros.
    candidates = torch.cat([leads, principal, rest.new_zeros(layer.hidden, layer.inputs)])
    directions = torch.linalg.qr(candidates[: layer.hidden].T).Q
    deviations = (centred @ directions).std(0, correction=0)
    if deviations.max() <= 1e-6:
        raise BeliefnetsError("All training samples of a class are the same. Give each class samples that differ.")
    # An eigenvector's sign is arbitrary, and differs between linear algebra libraries.
    signs = directions.gather(0, directions.abs().argmax(0, keepdim=True)).sign()
    return directions * signs / deviations.clamp(min=_LEAST_DEVIATION * float(deviations.max()))


def share_networks(x: Tensor, y: Tensor, networks: int) -> list[int]:
    """Each class's network. Classes that lie near each other share one, since they need the same features.

    The classes' means are cut in two along their principal direction, and so on, into groups of about equal size.
    """
    sizes = y.bincount()
    means = x.new_zeros(len(sizes), x.shape[1]).index_add_(0, y, x).double() / sizes[:, None]
    owners = torch.zeros_like(sizes)

    def cut(classes: Tensor, first: int, count: int) -> None:
        owners[classes] = first
        if count > 1:
            centred = means[classes] - means[classes].mean(0)
            places = torch.linalg.eigh(centred @ centred.T).eigenvectors[:, -1]
            # An eigenvector's sign is arbitrary, and differs between linear algebra libraries.
            order = classes[(places * places[places.abs().argmax()].sign()).argsort(stable=True)]
            middle = len(classes) * (count // 2) // count
            cut(order[:middle], first, count // 2)
            cut(order[middle:], first + count // 2, count - count // 2)

    cut(torch.arange(len(sizes)), 0, networks)
    return owners.tolist()


def with_strokes(splits: Splits, strength: float) -> Splits:
    """The training set, then all of it bolder, then all of it lighter.

    A pixel's neighbours are those that it correlates with in the training set. So if every image's pixels are shuffled
    alike, the result is shuffled in the same way and is otherwise unchanged.
    """
    if not strength:
        return splits
    x, y = splits.train.x, splits.train.y
    if splits.is_table:
        raise BeliefnetsError("model.strokes needs pixels, and this data is a table. Set model.strokes=0.")
    if max(x.shape[1], 3 * len(x)) * x.shape[1] > limits.VALUES:
        raise BeliefnetsError(f"model.strokes would take over {limits.VALUES:,} values of memory. Set it to 0.")
    standard = (x - x.mean(0)) / (x.std(0) + _ADDED_DEVIATION)
    ties = (standard.T @ standard / len(x)).clamp_(min=0).pow_(_SHARPNESS)
    ties.diagonal().add_(1e-6)
    around = x @ ties / ties.sum(0)
    versions = torch.cat([x, x + strength * around * (1 - x), x - strength * (1 - around) * x]).clamp_(0, 1)
    train = Split(versions, None if y is None else y.repeat(3))
    return dataclasses.replace(splits, train=train, groups=None, copies=splits.copies + 2 * len(x))
