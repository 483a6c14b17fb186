"""The layers of a user's Sequential: which are allowed, and whether the network really computes them in turn."""

__all__ = [
    "BATCH_NORMS",
    "CONVOLUTIONS",
    "Layer",
    "ShapeError",
    "agree",
    "checked_output",
    "keeping_buffers",
    "layers_of",
    "probe",
]

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.modules.lazy import LazyModuleMixin
from torch.nn.utils import parametrize

from beliefnets.errors import BeliefnetsError
from beliefnets.models.dual.readings import READINGS, Reading
from beliefnets.projection.ranges import DataRange, range_named

CONVOLUTIONS = nn.Conv1d, nn.Conv2d
BATCH_NORMS = nn.BatchNorm1d, nn.BatchNorm2d, nn.BatchNorm3d
_DROPOUTS = nn.Dropout, nn.Dropout1d, nn.Dropout2d, nn.Dropout3d, nn.AlphaDropout, nn.FeatureAlphaDropout
_KINDS = {nn.Linear, *CONVOLUTIONS, nn.Flatten, nn.Unflatten, nn.Identity, *BATCH_NORMS, *_DROPOUTS, *READINGS}
_SUPPORTED = (
    "Linear, Conv1d, Conv2d, Flatten, Unflatten, Identity, Dropout and BatchNorm in eval mode, and the activations "
    + ", ".join(
        f"beliefnets.{kind.__name__}" if "beliefnets" in kind.__module__ else kind.__name__ for kind in READINGS
    )
)
_PROBE_ROWS = 16


class ShapeError(BeliefnetsError):
    """A layer cannot take what it is given."""


class Layer(NamedTuple):
    name: str
    """For messages."""
    module: Any
    kind: type[nn.Module]
    """The supported class whose ``forward`` the module has."""
    data_range: DataRange
    """Of its input, up to a scale and a shift."""

    @property
    def is_linear(self) -> bool:
        return self.kind in (nn.Linear, *CONVOLUTIONS)

    @property
    def is_training(self) -> bool:
        """Whether its output now depends on chance, or on the batch's other rows."""
        return self.module.training and (self.kind in BATCH_NORMS or (self.kind in _DROPOUTS and self.module.p > 0))

    def reading(self, axes: int = 1) -> Reading:
        if (reading := READINGS[self.kind](self.module, axes)) is None:
            raise BeliefnetsError(
                f"{self.name} has no dual: with these settings it is not smooth and invertible. Make its slopes "
                "positive, and leave a Softplus its threshold."
            )
        return reading


def layers_of(network: nn.Module, data_range: str) -> list[Layer]:
    """The layers in order, through any nesting. Whatever no PBN can have, for any input, is refused."""
    current, layers = range_named(data_range), []
    if not isinstance(network, nn.Sequential):
        raise BeliefnetsError(f"The network is a {type(network).__name__}. Pass a torch.nn.Sequential of its layers.")
    for place, module in _leaves(network, ""):
        name = f"Layer {place} ({parametrize.type_before_parametrizations(module).__name__})"
        layers.append(layer := Layer(name, module, _kind_of(module, name), current))
        if layer.kind is nn.Linear and layer.module.out_features >= layer.module.in_features:
            raise BeliefnetsError(
                f"{name} maps {module.in_features} inputs to {module.out_features} outputs. A PBN needs every layer "
                "to narrow."
            )
        if layer.kind in BATCH_NORMS and module.running_mean is None:
            raise BeliefnetsError(
                f"{name} has no running statistics, so a row's output depends on the other rows. Give it "
                "track_running_stats=True."
            )
        if layer.is_linear:
            current = range_named("real")
        elif layer.kind in READINGS:
            if not current.has_energy:
                raise BeliefnetsError(
                    f"{name} does not follow a Linear layer or a convolution, and its input fills only the "
                    f"{current.name!r} range. An activation must be given the whole real line. Leave it out."
                )
            current = range_named(layer.reading().activation.data_range)
    if not any(layer.is_linear for layer in layers):
        raise BeliefnetsError("The network has no Linear layer and no convolution. Give it at least one.")
    return layers


def checked_output(network: nn.Module, layers: Sequence[Layer], x: Tensor) -> Tensor:
    """The network's output, which must be what its layers' own classes make of x.

    Calling the network also runs its hooks. Those of ``spectral_norm`` and its like leave the true weights in place.
    """
    for layer in layers:
        if layer.is_training:
            raise BeliefnetsError(
                f"{layer.name} is in training mode, where it is not a fixed function of one row. Call .eval() on the "
                "network or on that layer. Gradients still reach the parameters."
            )
    try:
        # A parametrised weight may differ each time that it is computed, and an activation may work in place.
        with parametrize.cached():
            output, replayed = network(x.detach().clone()), x.detach().clone()
            for layer in layers:
                replayed = layer.kind.forward(layer.module, replayed)
    except (RuntimeError, TypeError, ValueError) as error:
        raise ShapeError(
            f"The network fails on an input of shape {tuple(x.shape)} and dtype {x.dtype} on {x.device}: {error}. "
            "Give it an input that it takes, and all of its layers one dtype and one device."
        ) from error
    if not agree(output, replayed):
        raise BeliefnetsError(
            "The network's output is not what its layers give in turn, so their PBN would be that of another network. "
            f"{_suspects(network)} Remove it, or write what it does as layers."
        )
    return output


def agree(output: object, expected: Tensor) -> bool:
    """Whether the two are the same but for rounding, and for their shapes."""
    if not isinstance(output, Tensor) or output.numel() != expected.numel():
        return False
    output, expected = output.detach().flatten().to(expected), expected.detach().flatten()
    margin = torch.finfo(expected.dtype).eps ** 0.5 / 10 * expected.abs().nan_to_num(0, 0, 0).mean()
    return bool((((output - expected).abs() <= margin) | torch.isclose(output, expected, equal_nan=True)).all())


def probe(data_range: DataRange, shape: Sequence[int], like: Tensor) -> Tensor:
    """A few inputs on which to check a network when there is no data. They leave the global random state alone."""
    natural = torch.zeros(_PROBE_ROWS, *shape, device="cpu")
    return data_range.unit.sample(natural, torch.Generator().manual_seed(0)).to(like)


@contextmanager
def keeping_buffers(network: nn.Module) -> Iterator[None]:
    """Undoes what a call of the network does to its buffers, as the power iteration of ``spectral_norm`` does."""
    saved = [(buffer, buffer.clone()) for buffer in network.buffers()]
    try:
        yield
    finally:
        for buffer, before in saved:
            if not buffer.equal(before):
                buffer.detach().copy_(before)


def _leaves(network: nn.Sequential, prefix: str) -> Iterator[tuple[str, nn.Module]]:
    # By position, since named_children lists a module that is used twice only once.
    for place, module in enumerate(network):
        if isinstance(module, nn.Sequential):
            yield from _leaves(module, f"{prefix}{place}.")
        else:
            yield f"{prefix}{place}", module


def _kind_of(module: nn.Module, name: str) -> type[nn.Module]:
    """A subclass counts as its base if it computes nothing of its own."""
    if isinstance(module, LazyModuleMixin):
        raise BeliefnetsError(f"{name} has no weights yet. Pass a batch through the network first.")
    for kind in type(module).__mro__:
        if kind in _KINDS:
            return kind
        if vars(kind).keys() & {"forward", "_conv_forward"}:
            break
    raise BeliefnetsError(
        f"{name} has no dual: a PBN needs linear maps and invertible activations. The supported layers are "
        f"{_SUPPORTED}. Replace it, or leave it out if it does nothing after training."
    )


def _suspects(network: nn.Module) -> str:
    found = []
    for place, module in network.named_modules():
        name = f"{f'layer {place}' if place else 'the network'} ({type(module).__name__})"
        own = isinstance(module, nn.Sequential) and type(module).forward is not nn.Sequential.forward
        found += [f"the own forward of {name}"] * (own or "forward" in vars(module))
        found += [f"a hook on {name}"] * bool(module._forward_hooks or module._forward_pre_hooks)
    return f"The cause is {' or '.join(found) or 'a global hook, or a forward that was replaced'}."
