"""The projected belief network: layers joined by the chain rule of §III-H of the duality paper."""

__all__ = ["PBN", "WarmStarts"]

import warnings
from collections.abc import Sequence

import torch
from torch import Generator, Tensor, nn

from beliefnets.errors import BeliefnetsWarning
from beliefnets.models.activations import activation_named
from beliefnets.models.base import Assessment, Model, Samples
from beliefnets.models.pbn.layer import ProjectedLayer
from beliefnets.models.rejection import sample_by_rejection
from beliefnets.projection.checks import reference_unit
from beliefnets.projection.manifold import check_method
from beliefnets.units.base import uniform_like

WarmStarts = list[Tensor]
"""One (B, columns) guess at the saddle points for each layer. The methods that take it put the answers in its place."""

_LOGISTIC = activation_named("sigmoid")


class PBN(Model):
    """A feed-forward network as a density.

    Its features are the top layer's u, before the activation, and then every layer's side statistics. ``project`` and
    ``generate`` leave the features' density g open. On its own the network takes the g of equation (21): the top
    activation's output follows its range's reference (uniform after a sigmoid), and each side statistic is logistic.
    """

    kind = "pbn"
    side_centre: Tensor
    side_scale: Tensor

    def __init__(self, layers: Sequence[ProjectedLayer]) -> None:
        super().__init__(layers=list(layers))
        self.stack = nn.ModuleList(layers)
        self.layers = tuple(layers)
        self.top = layers[-1].hidden
        sides = sum(layer.sides for layer in layers)
        self.features = self.top + sides
        # The buffers standardise the side statistics at the start, so that one learning rate suits the parameters.
        self.register_buffer("side_centre", torch.zeros(sides))
        self.register_buffer("side_scale", torch.ones(sides))
        self.side_shift = nn.Parameter(torch.zeros(sides))
        self.side_log_gain = nn.Parameter(torch.zeros(sides))

    def project(
        self, x: Tensor, starts: WarmStarts | None = None, tolerance: float | None = None
    ) -> tuple[Tensor, Tensor]:
        """log G(x) − log g(features), (B,), and the features, (B, features)."""
        total, sides = x.new_zeros(len(x)), []
        for depth, layer in enumerate(self.layers):
            projection = layer.project(x, None if starts is None else starts[depth], tolerance)
            if starts is not None:
                starts[depth] = projection.h
            linear = layer(x)
            u = linear[:, : layer.hidden]
            sides.append(linear[:, layer.hidden :])
            if projection.log_energy is not None:
                sides.append(projection.log_energy[:, None])
            total = total + projection.log_ratio
            if layer is not self.layers[-1]:
                total, x = total + layer.activation.log_slope(u).sum(1), layer.activate(u)
        return total, torch.cat([u, *sides], 1)

    def encode(self, x: Tensor) -> Tensor:
        """The features alone, which need no saddle point."""
        sides = []
        for layer in self.layers:
            linear = layer(x)
            sides.append(linear[:, layer.hidden :])
            if layer.range.has_energy:
                sides.append(layer.project(x).log_energy[:, None])  # type: ignore[index]
            x = layer.activate(linear)
        return torch.cat([linear[:, : self.top], *sides], 1)

    def log_density(self, x: Tensor, starts: WarmStarts | None = None, tolerance: float | None = None) -> Tensor:
        """Equation (21), and (20) for the other ranges."""
        log_ratio, features = self.project(x, starts, tolerance)
        activation = self.layers[-1].activation
        u = features[:, : self.top]
        log_top = reference_unit(activation.data_range).log_base(activation.forward(u)) + activation.log_slope(u)
        gain = self.side_log_gain.exp() / self.side_scale
        log_sides = _LOGISTIC.log_slope((features[:, self.top :] - self.side_centre) * gain + self.side_shift)
        return log_ratio + log_top.sum(1) + log_sides.sum(1) + gain.log().sum()

    def assess(self, x: Tensor, y: Tensor | None) -> Assessment:
        return Assessment.of_density(self.log_density(x))

    def descend(self, x: Tensor, starts: WarmStarts | None = None) -> tuple[Tensor, int]:
        """The tied-weight auto-encoder of §IV-C, differentiable, and how many codes had to be moved on the way down."""
        ascent = []
        for layer in self.layers:
            ascent.append(layer(x))
            x = layer.activate(ascent[-1])
        moved = 0
        for depth, layer in reversed(list(enumerate(self.layers))):
            linear = ascent[depth]
            if layer is not self.layers[-1]:
                linear = torch.cat([layer.activation.inverse(x), linear[:, layer.hidden :]], 1)
            x, h, count = layer.reconstruct(linear, None if starts is None else starts[depth])
            moved += count
            if starts is not None:
                starts[depth] = h
        return x, moved

    def reconstruct(self, x: Tensor) -> Tensor:
        reconstruction, moved = self.descend(x)
        if moved:
            warnings.warn(
                "Some codes had no manifold in a lower layer, and were moved toward the training mean until they had "
                "one. Their reconstructions do not reproduce their codes.",
                BeliefnetsWarning,
                stacklevel=2,
            )
        return reconstruction

    @torch.no_grad()
    def generate(self, features: Tensor, method: str, generator: Generator | None) -> tuple[Tensor, Tensor]:
        """Samples with the given features, and the indices of the rows that had a manifold in every layer."""
        check_method(method)
        x, *sides = features.split([self.top, *(layer.sides for layer in self.layers)], 1)
        rows = torch.arange(len(features), device=features.device)
        for layer, side in zip(reversed(self.layers), reversed(sides), strict=True):
            u = x if layer is self.layers[-1] else layer.activation.inverse(x)
            joined = torch.cat([u, side[rows]], 1)
            finite = joined.isfinite().all(1)
            x, found = layer.generate(joined[finite], method, generator)
            rows = rows[finite][found]
        return x, rows

    @torch.no_grad()
    def sample(self, count: int, label: int | None, generator: Generator, method: str | None = None) -> Samples:
        activation = self.layers[-1].activation

        def draw(size: int) -> Tensor:
            zeros = self.side_centre.new_zeros(size, self.features)
            output = reference_unit(activation.data_range).sample(zeros[:, : self.top], generator)
            logistic = uniform_like(zeros[:, self.top :], generator).logit()
            sides = self.side_centre + (logistic - self.side_shift) * self.side_scale / self.side_log_gain.exp()
            return self.generate(torch.cat([activation.inverse(output), sides], 1), method or "exact", generator)[0]

        return sample_by_rejection(draw, count)

    @torch.no_grad()
    def standardise_sides(self, x: Tensor) -> None:
        """Fit the side statistics' logistic densities to data, by their moments.

        That of log r keeps a scale of 1: training lowers the energy by many deviations, and must not be held back.
        """
        sides = self.encode(x)[:, self.top :]
        linear = [place < layer.columns - layer.hidden for layer in self.layers for place in range(layer.sides)]
        self.side_centre.copy_(sides.mean(0))
        if any(linear):
            self.side_scale[linear] = sides[:, linear].std(0, correction=0).clamp(min=1e-3) * 3**0.5 / torch.pi

    @torch.no_grad()
    def recentre(self, x: Tensor) -> None:
        """Move each layer's centre to the mean of its input. Every u stays as it is."""
        for layer in self.layers:
            layer.bias.add_((x.mean(0) - layer.centre) @ layer.weight)
            layer.centre.copy_(x.mean(0))
            x = layer.activate(layer(x))

    @torch.no_grad()
    def fix_hidden(self, x: Tensor) -> None:
        """Set each Type II layer's h₀ to the mean of those that its saddle point recovers from data."""
        for layer in self.layers:
            if layer.bias_column is not None:
                layer.fixed_hidden.copy_(layer.project(x).h[:, layer.hidden].mean())
            x = layer.activate(layer(x))

    def even_variances(self, features: Tensor) -> Tensor:
        """The variance that each feature would get from white noise on the top layer's input, (features,).

        The noise is as strong as these rows of features are along the weights' directions, on average. The side
        statistics get none.
        """
        gains = self.layers[-1].weight.square().sum(0)
        strength = (features[:, : self.top].var(0, correction=0) / gains).mean()
        return nn.functional.pad(strength * gains, (0, self.features - self.top))

    def filters(self) -> dict[str, Tensor]:
        return {"weights": self.layers[0].weight.detach().T}
