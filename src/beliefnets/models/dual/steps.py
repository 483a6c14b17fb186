"""A user's network as the steps of a PBN: projections and invertible functions (§III-I of the duality paper).

Between two steps the rows are flat, and lie in a data range. A scale and a shift of the user's, such as BatchNorm's or
the part of Tanh that makes it differ from a sigmoid, become part of the step that follows.
"""

__all__ = ["Elementwise", "Projecting", "Step", "Steps", "naming", "read_steps"]

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.utils import parametrize

from beliefnets.errors import BeliefnetsError
from beliefnets.models.activations import activation_named
from beliefnets.models.dual.readings import READINGS, Reading
from beliefnets.models.dual.sequential import BATCH_NORMS, Layer, checked_output
from beliefnets.models.dual.shapes import Shape, shapes_through, windows_of
from beliefnets.projection.banded import Banded
from beliefnets.projection.frame import Frame
from beliefnets.projection.maps import Dense, LinearMap, WithSum
from beliefnets.projection.ranges import DataRange, range_named
from beliefnets.projection.windows import Windows

_Affine = tuple[Tensor, Tensor]
"""The user's values are ``scale * x + shift``, each of (N,)."""


class Projecting(NamedTuple):
    """x -> A′x + offset."""

    name: str
    weight: LinearMap
    offset: Tensor
    data_range: DataRange

    def forward(self, x: Tensor) -> Tensor:
        return self.weight.project(x) + self.offset

    def whole(self) -> LinearMap:
        """A, with a column of ones if the range needs one and A's span lacks it."""
        if not self.data_range.needs_sum:
            return self.weight
        values = self.weight.values.detach()
        basis = Frame(self.weight.holding(values), values.dtype).basis
        miss = (basis.nearest(basis.values.new_ones(1, basis.inputs)) - 1).abs().max()
        if miss < max(100 * torch.finfo(values.dtype).eps, 1e-10):
            return self.weight
        if basis.features + 1 >= basis.inputs:
            raise BeliefnetsError(
                f"It maps {basis.inputs} inputs to {basis.features} outputs. A PBN needs every layer to narrow, by two "
                "on the positive range, where Σx is a feature too."
            )
        return WithSum(self.weight)


class Elementwise(NamedTuple):
    """u -> f(inner · (scale · u + shift)), with the f and the inner factor of the reading."""

    name: str
    scale: Tensor
    shift: Tensor
    reading: Reading
    shape: Shape

    def forward(self, u: Tensor) -> Tensor:
        return self.reading.activation.forward(self._argument(u)).flatten(1)

    def log_jacobian(self, u: Tensor) -> Tensor:
        log_slopes = self.reading.activation.log_slope(self._argument(u)).flatten(1)
        return log_slopes.sum(1) + (self.reading.inner * self.scale).abs().log().sum()

    def inverse(self, x: Tensor) -> Tensor:
        argument = self.reading.activation.inverse(x.unflatten(1, self.shape)).flatten(1)
        return (argument / self.reading.inner - self.shift) / self.scale

    def _argument(self, u: Tensor) -> Tensor:
        return (self.reading.inner * (self.scale * u + self.shift)).unflatten(1, self.shape)


Step = Projecting | Elementwise


class Steps(NamedTuple):
    steps: list[Step]
    top: DataRange
    """Of the last step's output."""
    output: Tensor
    """The network's own, for the input on which it was checked."""


def read_steps(network: nn.Module, layers: Sequence[Layer], x: Tensor, dtype: torch.dtype) -> Steps:
    """The steps of the network as it stands, checked on x, (B, ...). They keep their graph to its parameters."""
    shapes = shapes_through(layers, tuple(x.shape[1:]))
    steps: list[Step] = []
    affine: _Affine | None = None
    last_norm = ""
    # The weights must be the very ones that were checked.
    with parametrize.cached():
        output = checked_output(network, layers, x)
        for layer, shape, after in zip(layers, shapes, shapes[1:], strict=False):
            ones = x.new_ones(math.prod(shape), dtype=dtype)
            if layer.is_linear:
                steps.append(_projecting(layer, shape, after, affine, dtype))
                affine, top = None, range_named("real")
            elif layer.kind in BATCH_NORMS:
                scale, shift = (part.to(dtype).repeat_interleave(len(ones) // shape[0]) for part in _normalising(layer))
                affine = (scale, shift) if affine is None else (scale * affine[0], scale * affine[1] + shift)
                last_norm = layer.name
            elif layer.kind in READINGS:
                reading = layer.reading(len(shape))
                steps.append(Elementwise(layer.name, *affine or (ones, 0 * ones), reading, shape))
                moved = (reading.outer, reading.shift) != (1, 0)
                affine = (reading.outer * ones, reading.shift * ones) if moved else None
                top = range_named(reading.activation.data_range)
    if affine is not None and top.has_energy:
        steps.append(Elementwise(last_norm, *affine, Reading(activation_named("linear")), shapes[-1]))
    return Steps(steps, top, output)


@contextmanager
def naming(step: Step) -> Iterator[None]:
    """Begins any error's message with the layer's name."""
    try:
        yield
    except BeliefnetsError as error:
        raise type(error)(f"{step.name}: {error}") from None


def _projecting(layer: Layer, shape: Shape, after: Shape, affine: _Affine | None, dtype: torch.dtype) -> Projecting:
    kernel, bias, outputs = layer.module.weight.to(dtype), layer.module.bias, math.prod(after)
    offset = kernel.new_zeros(len(kernel)) if bias is None else bias.to(dtype)
    if not offset.isfinite().all():
        raise BeliefnetsError(
            f"{layer.name} has a bias that is not finite. If training made it, lower the learning rate."
        )
    copies = outputs // len(kernel)
    weight: Dense | Banded
    if layer.kind is not nn.Linear:
        weight, offset = Banded.of_kernel(kernel, windows_of(layer, shape)), offset.repeat_interleave(copies)
    elif copies == 1:
        weight = Dense(kernel.T)
    else:
        # Along the last axis of several, it is a convolution with one window in each group.
        windows = Windows((copies, shape[-1]), outputs, shape[-1:], (1,), (1,), ((0, 0),), groups=copies)
        weight, offset = Banded.of_kernel(kernel.repeat(copies, 1), windows), offset.repeat(copies)
    if affine is not None:
        weight, offset = weight.scale_inputs(affine[0]), offset + weight.project(affine[1][None])[0]
    return Projecting(layer.name, weight, offset, layer.data_range)


def _normalising(layer: Layer) -> _Affine:
    """A BatchNorm's scale and shift of each channel."""
    module = layer.module
    scale = (module.running_var + module.eps).rsqrt() * (1 if module.weight is None else module.weight)
    shift = (0 if module.bias is None else module.bias) - scale * module.running_mean
    if not (scale.abs().log() + shift).isfinite().all():
        raise BeliefnetsError(f"{layer.name} has a scale that is zero or not finite, so it has no inverse. Reset it.")
    return scale, shift
