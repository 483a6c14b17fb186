"""Reading a user's feed-forward network as a PBN (§III-I of the duality paper)."""

__all__ = ["pbn_from_sequential"]

from collections.abc import Iterator
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from beliefnets.errors import BeliefnetsError
from beliefnets.models.activations import TED
from beliefnets.models.layer import ProjectedLayer
from beliefnets.models.pbn import PBN
from beliefnets.projection.frame import Frame

_SUPPORTED = "Linear, Sigmoid, Tanh, Softplus, LeakyReLU, Identity and beliefnets.TED"
# Below this, torch's Softplus leaves the smooth function while the two still differ visibly.
_LEAST_SOFTPLUS_THRESHOLD = 15


@dataclass(frozen=True)
class _Reading:
    """A torch activation written as ``outer * f(inner * u) + shift``, with f one of ours."""

    name: str
    inner: float = 1.0
    outer: float = 1.0
    shift: float = 0.0
    leak: float = 1.0


@torch.no_grad()
def pbn_from_sequential(network: nn.Module, data_range: str) -> PBN:
    """A PBN with copies of the network's weights, whose top features are the last Linear layer's output."""
    pairs = _pairs(network)
    dtype = torch.float64 if pairs[0][1].weight.dtype == torch.float64 else torch.float32
    layers: list[ProjectedLayer] = []
    below = _Reading("linear")
    for name, linear, reading in pairs:
        if layers and layers[-1].hidden != linear.in_features:
            raise BeliefnetsError(f"{name} takes {linear.in_features} inputs, not {layers[-1].hidden}. Correct it.")
        weight = linear.weight.T.cpu().to(dtype)
        bias = torch.zeros_like(weight[0]) if linear.bias is None else linear.bias.cpu().to(dtype)
        constant_column = data_range == "positive" and not _spans_constant(weight)
        layer = ProjectedLayer(
            linear.in_features, linear.out_features, data_range, reading.name, reading.leak, False, constant_column
        ).to(dtype)
        if layer.columns >= layer.inputs:
            raise BeliefnetsError(
                f"{name} maps {layer.inputs} inputs to {layer.hidden} outputs. A PBN needs every layer to narrow"
                + (", by two on the positive range, where Σx is a feature too." if constant_column else ".")
            )
        # The affine parts of an activation move into the weights on either side. The top keeps the user's scale.
        inner = 1.0 if len(layers) == len(pairs) - 1 else reading.inner
        layer.centre.copy_(layer.unit.mean(layer.centre))
        layer.weight.copy_(inner * below.outer * weight)
        layer.bias.copy_(inner * (bias + below.shift * weight.sum(0)) + layer.centre @ layer.weight)
        try:
            Frame(layer.matrix(), dtype)
        except BeliefnetsError as error:
            raise BeliefnetsError(f"{name}: {error}") from None
        layers.append(layer)
        data_range, below = layer.activation.data_range, reading
    return PBN(layers).to(dtype)


def _pairs(network: nn.Module) -> list[tuple[str, nn.Linear, _Reading]]:
    """Each Linear layer, with a name for messages and the activation that follows it."""
    if not isinstance(network, nn.Sequential):
        raise BeliefnetsError(f"The network is a {type(network).__name__}. Pass a torch.nn.Sequential of its layers.")
    pairs: list[tuple[str, nn.Linear, _Reading]] = []
    is_open = False
    for place, module in _leaves(network, ""):
        name = f"Layer {place} ({type(module).__name__})"
        if type(module) is nn.Linear:
            pairs.append((name, module, _Reading("linear")))
            is_open = True
        elif type(module) is not nn.Identity:
            reading = _read_activation(module, name)
            if not is_open:
                raise BeliefnetsError(
                    f"{name} does not follow a Linear layer. Give each Linear one activation at most."
                )
            pairs[-1], is_open = (*pairs[-1][:2], reading), False
    if not pairs:
        raise BeliefnetsError("The network has no Linear layer. Give it at least one.")
    return pairs


def _leaves(network: nn.Sequential, prefix: str) -> Iterator[tuple[str, nn.Module]]:
    # By position, since named_children lists a module that is used twice only once.
    for place, module in enumerate(network):
        if type(module) is nn.Sequential:
            yield from _leaves(module, f"{prefix}{place}.")
        else:
            yield f"{prefix}{place}", module


def _read_activation(module: nn.Module, name: str) -> _Reading:
    if type(module) is nn.Sigmoid:
        return _Reading("sigmoid")
    if type(module) is TED:
        return _Reading("ted")
    if type(module) is nn.Tanh:
        return _Reading("sigmoid", inner=2, outer=2, shift=-1)
    if type(module) is nn.Softplus and module.beta > 0 and module.threshold >= _LEAST_SOFTPLUS_THRESHOLD:
        return _Reading("softplus", inner=module.beta, outer=1 / module.beta)
    if type(module) is nn.LeakyReLU and module.negative_slope > 0:
        return _Reading("leaky_relu", leak=float(module.negative_slope))
    raise BeliefnetsError(
        f"{name} has no dual: a PBN needs linear maps and invertible activations. The supported layers are "
        f"{_SUPPORTED}. Replace it, or leave it out if it does nothing after training."
    )


def _spans_constant(weight: Tensor) -> bool:
    basis = torch.linalg.qr(weight.double()).Q
    return bool((basis @ basis.sum(0) - 1).abs().max() < 100 * torch.finfo(weight.dtype).eps)
