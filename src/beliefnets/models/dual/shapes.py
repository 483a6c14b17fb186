"""The shape of one input as it passes through a user's layers."""

__all__ = ["Shape", "assumed_shape", "shapes_through", "windows_of"]

import math
from collections.abc import Sequence

import torch
from torch import nn

from beliefnets.errors import BeliefnetsError
from beliefnets.models.dual.sequential import CONVOLUTIONS, Layer, ShapeError
from beliefnets.projection.windows import Windows

Shape = tuple[int, ...]
"""Without the batch's axis."""


def assumed_shape(layers: Sequence[Layer]) -> Shape | None:
    """The flat input that the first layers imply. A convolution implies none."""
    for layer in layers:
        if layer.kind is nn.Linear:
            return (layer.module.in_features,)
        if layer.kind is nn.Unflatten and -1 not in layer.module.unflattened_size:
            return (math.prod(layer.module.unflattened_size),)
        if layer.kind in CONVOLUTIONS:
            break
    return None


def shapes_through(layers: Sequence[Layer], shape: Shape) -> list[Shape]:
    """Each layer's input, and then the output."""
    shapes = [shape]
    for layer in layers:
        if layer.kind is nn.Linear:
            if shape[-1] != layer.module.in_features:
                raise ShapeError(
                    f"{layer.name} takes {layer.module.in_features} inputs, not {shape[-1]}: it is given "
                    f"{_spelt(shape)}. Correct the layer or the input's shape."
                )
            shape = *shape[:-1], layer.module.out_features
        elif layer.kind in CONVOLUTIONS:
            windows = windows_of(layer, shape)
            shape = windows.channels, *windows.positions
        elif layer.kind in (nn.Flatten, nn.Unflatten):
            shape = _reshaped(layer, shape)
        shapes.append(shape)
    return shapes


def windows_of(layer: Layer, shape: Shape) -> Windows:
    """The geometry of a convolution on this input. It must narrow."""
    module, axes = layer.module, len(layer.module.kernel_size)
    if len(shape) != axes + 1 or shape[0] != module.in_channels:
        raise ShapeError(
            f"{layer.name} takes (B, {module.in_channels}, {'L' if axes == 1 else 'H, W'}), but is given "
            f"{_spelt(shape)}. Reshape the input, with the batch first."
        )
    if module.padding == "same":
        totals = [gap * (size - 1) for gap, size in zip(module.dilation, module.kernel_size, strict=True)]
        padding = tuple((total // 2, total - total // 2) for total in totals)
    else:
        padding = tuple((margin, margin) for margin in ([0] * axes if module.padding == "valid" else module.padding))
    geometry = tuple(module.kernel_size), tuple(module.stride), tuple(module.dilation)
    windows = Windows(shape, module.out_channels, *geometry, padding, module.padding_mode, module.groups)
    if min(windows.positions) < 1:
        raise ShapeError(f"{layer.name} is given {_spelt(shape)}, which is smaller than its kernel. Give it more.")
    if (outputs := windows.channels * math.prod(windows.positions)) >= math.prod(shape):
        raise BeliefnetsError(
            f"{layer.name} maps {math.prod(shape)} inputs to {outputs} outputs. A PBN needs every layer to narrow: "
            "use a longer stride, fewer output channels or less padding."
        )
    return windows


def _reshaped(layer: Layer, shape: Shape) -> Shape:
    try:
        # With two sizes of batch, a layer that mixes the rows cannot go unnoticed.
        one, two = (layer.kind.forward(layer.module, torch.empty(rows, *shape, device="meta")).shape for rows in (1, 2))
    except (IndexError, RuntimeError) as error:
        raise ShapeError(f"{layer.name} cannot take {_spelt(shape)}: {error}. Correct its sizes.") from None
    if (one[0], two[0]) != (1, 2) or len(two) < 2:
        raise ShapeError(f"{layer.name} changes the batch's axis. Let it begin at axis 1.")
    return tuple(two[1:])


def _spelt(shape: Shape) -> str:
    return f"(B, {', '.join(map(str, shape))})"
