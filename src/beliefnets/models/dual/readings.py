"""torch's invertible activations, each written in terms of one of ours."""

__all__ = ["READINGS", "Reading"]

from collections.abc import Callable
from typing import Any, NamedTuple

from torch import nn

from beliefnets.models.activations import TED, Activation, SmoothReLU, activation_named
from beliefnets.models.monotone import Monotone

# Below this, torch's Softplus leaves the smooth function while the two still differ visibly.
_LEAST_SOFTPLUS_THRESHOLD = 15
_SELU_ALPHA, _SELU_SCALE = 1.6732632423543772, 1.0507009873554805


class Reading(NamedTuple):
    """The function ``outer * f(inner * u) + shift``, where f takes the real line on to one of the data ranges."""

    activation: Activation | Monotone
    inner: float = 1.0
    outer: float = 1.0
    shift: float = 0.0


def _softplus(module: nn.Softplus, axes: int) -> Reading | None:
    smooth = module.beta > 0 and module.threshold >= _LEAST_SOFTPLUS_THRESHOLD
    return Reading(activation_named("softplus"), module.beta, 1 / module.beta) if smooth else None


def _leaky_relu(module: nn.LeakyReLU, axes: int) -> Reading | None:
    slope = float(module.negative_slope)
    return Reading(activation_named("leaky_relu", slope)) if slope > 0 else None


def _prelu(module: nn.PReLU, axes: int) -> Reading | None:
    slopes = module.weight.reshape(-1, *[1] * (axes - 1))
    return Reading(activation_named("leaky_relu", slopes)) if (slopes > 0).all() else None


def _elu(module: nn.ELU, axes: int) -> Reading | None:
    return Reading(activation_named("elu", float(module.alpha)), shift=-module.alpha) if module.alpha > 0 else None


def _celu(module: nn.CELU, axes: int) -> Reading | None:
    return Reading(activation_named("elu"), 1 / module.alpha, module.alpha, -module.alpha) if module.alpha > 0 else None


def _fixed(name: str, leak: float = 1.0, **affine: float) -> Callable[[Any, int], Reading]:
    return lambda module, axes: Reading(activation_named(name, leak), **affine)


READINGS: dict[type[nn.Module], Callable[[Any, int], Reading | None]] = {
    nn.Sigmoid: _fixed("sigmoid"),
    nn.Tanh: _fixed("sigmoid", inner=2, outer=2, shift=-1),
    nn.Softsign: _fixed("softsign", outer=2, shift=-1),
    nn.Softplus: _softplus,
    nn.LogSigmoid: _fixed("softplus", inner=-1, outer=-1),
    nn.ELU: _elu,
    nn.CELU: _celu,
    nn.SELU: _fixed("elu", _SELU_ALPHA, outer=_SELU_SCALE, shift=-_SELU_SCALE * _SELU_ALPHA),
    nn.LeakyReLU: _leaky_relu,
    nn.PReLU: _prelu,
    TED: _fixed("ted"),
    SmoothReLU: _fixed("smooth_relu"),
    Monotone: lambda module, axes: Reading(module),
}
"""Each takes the module and the number of axes of one input, and gives None if its settings allow no inverse."""
