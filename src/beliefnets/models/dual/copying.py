"""Copying a user's feed-forward network into a PBN that can be stored (§III-I of the duality paper)."""

__all__ = ["pbn_from_sequential"]

from collections.abc import Sequence
from typing import cast

import torch
from torch import Tensor, nn

from beliefnets.errors import BeliefnetsError
from beliefnets.models.dual.sequential import Layer, agree, keeping_buffers
from beliefnets.models.dual.steps import Elementwise, Projecting, Step, naming, read_steps
from beliefnets.models.monotone import Monotone
from beliefnets.models.pbn.layer import ProjectedLayer
from beliefnets.models.pbn.network import PBN
from beliefnets.projection.frame import Frame
from beliefnets.projection.maps import Dense, WithSum
from beliefnets.projection.precision import full_precision

_MOST_CONVOLUTION_ELEMENTS = 2**21
_USE_PBN = "Use beliefnets.PBN, which takes it."


@torch.no_grad()
def pbn_from_sequential(network: nn.Module, layers: Sequence[Layer], x: Tensor) -> PBN:
    """A PBN with copies of the network's weights, checked on x. Its top features are the top activation's input."""
    dtype = torch.float64 if x.dtype == torch.float64 else torch.float32
    with full_precision(x.device), keeping_buffers(network):
        steps, _, output = read_steps(network, layers, x, dtype)
        pairs = _pairs(steps)
        copies = [_copy(*pair, pair is pairs[-1], dtype) for pair in pairs]
        if not agree(network(x.clone()), output):
            raise BeliefnetsError(
                "The network's output changes from one call to the next, as under spectral_norm in training mode, so "
                "no copy would be that network. Call .eval() on it first."
            )
    return PBN(copies).to(dtype)


def _pairs(steps: Sequence[Step]) -> list[tuple[Projecting, Elementwise | None]]:
    """Each linear map, with the activation that follows it."""
    pairs: list[tuple[Projecting, Elementwise | None]] = []
    for step in steps:
        if isinstance(step, Projecting):
            pairs.append((step, None))
        elif pairs and pairs[-1][1] is None:
            pairs[-1] = pairs[-1][0], step
        else:
            raise BeliefnetsError(
                f"{step.name} does not follow a Linear layer, and dual gives each one activation at most. {_USE_PBN}"
            )
    return pairs


def _copy(linear: Projecting, after: Elementwise | None, is_top: bool, dtype: torch.dtype) -> ProjectedLayer:
    inputs, outputs = linear.weight.inputs, linear.weight.features
    if not isinstance(linear.weight, Dense) and inputs * outputs > _MOST_CONVOLUTION_ELEMENTS:
        raise BeliefnetsError(
            f"{linear.name} has {inputs} inputs and {outputs} outputs, too many for the dense matrix that dual would "
            f"store. {_USE_PBN}"
        )
    weight, bias, name, leak = linear.weight.matrix(), linear.offset, "linear", 1.0
    if after is not None:
        # The affine parts of an activation move into the weights on either side. The top keeps the user's scale.
        inner, activation = 1.0 if is_top else after.reading.inner, after.reading.activation
        weight, bias = inner * after.scale * weight, inner * (after.scale * bias + after.shift)
        name, leak = ("monotone", 1.0) if isinstance(activation, Monotone) else (activation.name, _one_leak(after))
    with naming(linear):
        constant_column = isinstance(linear.whole(), WithSum)
        layer = ProjectedLayer(inputs, outputs, linear.data_range.name, name, leak, False, constant_column).to(dtype)
        layer.centre.copy_(layer.unit.mean(layer.centre))
        layer.weight.copy_(weight)
        layer.bias.copy_(bias.cpu() + layer.centre @ layer.weight)
        Frame(layer.matrix(), dtype)
    if after is not None and isinstance(source := after.reading.activation, Monotone):
        assert isinstance(layer.activation, Monotone)
        layer.activation.log_slopes.copy_(source.log_slopes.repeat_interleave(outputs // source.channels, 0))
    return layer


def _one_leak(step: Elementwise) -> float:
    leak = cast(float | Tensor, step.reading.activation.leak)
    leaks = leak.unique().tolist() if isinstance(leak, Tensor) else [leak]
    if len(leaks) > 1:
        raise BeliefnetsError(f"{step.name} has a slope for each channel, and dual stores only one. {_USE_PBN}")
    return float(leaks[0])
