"""One feed-forward layer, read in both directions (Figures 6 and 7 of the duality paper)."""

__all__ = ["ProjectedLayer", "make_activation"]

import torch
from torch import Generator, Tensor, nn

from beliefnets.models.activations import Activation, activation_named
from beliefnets.models.base import Storable
from beliefnets.models.monotone import Monotone
from beliefnets.projection.likelihood import Projection, project
from beliefnets.projection.manifold import Manifolds
from beliefnets.projection.maps import Dense
from beliefnets.projection.ranges import DataRange, range_named
from beliefnets.projection.saddle import conditional_mean


def make_activation(name: str, features: int, leak: float = 1.0) -> Activation | Monotone:
    """The activation of a layer with so many outputs. A trainable one gives each a function of its own."""
    return Monotone(features) if name == "monotone" else activation_named(name, leak)


class ProjectedLayer(Storable):
    """u = A′(x − centre) + bias, followed by an activation.

    The layer's features are u and then its side statistics, which skip the later layers: z₀ = b′(x − centre) in Type
    II, Σ(x − centre) with the constant column, and log r on the real range. The centre changes no density; it keeps
    the features still while the weights move.
    """

    kind = "projected_layer"
    centre: Tensor
    fixed_hidden: Tensor
    """h₀, which drives the bias column of a Type II layer."""

    def __init__(
        self,
        inputs: int,
        hidden: int,
        data_range: str,
        activation: str,
        leak: float = 1.0,
        bias_column: bool = False,
        constant_column: bool = False,
    ) -> None:
        super().__init__(
            inputs=inputs,
            hidden=hidden,
            data_range=data_range,
            activation=activation,
            leak=leak,
            bias_column=bias_column,
            constant_column=constant_column,
        )
        self.inputs, self.hidden, self.data_range = inputs, hidden, data_range
        self.unit = self.range.unit
        self.activation = make_activation(activation, hidden, leak)
        self.constant_column = constant_column
        self.columns = hidden + bias_column + constant_column
        self.sides = self.columns - hidden + self.range.has_energy
        self.weight = nn.Parameter(torch.zeros(inputs, hidden))
        self.bias = nn.Parameter(torch.zeros(hidden))
        self.bias_column = nn.Parameter(torch.zeros(inputs)) if bias_column else None
        self.register_buffer("centre", torch.zeros(inputs))
        self.register_buffer("fixed_hidden", torch.ones(()))

    @property
    def range(self) -> DataRange:
        return range_named(self.data_range)

    def matrix(self, *, with_bias_column: bool = True) -> Tensor:
        """[A | b | 1], with the columns that the layer has."""
        parts: list[Tensor] = [self.weight]
        if self.bias_column is not None and with_bias_column:
            parts.append(self.bias_column[:, None])
        if self.constant_column:
            parts.append(torch.ones_like(self.weight[:, :1]))
        return torch.cat(parts, 1)

    def forward(self, x: Tensor) -> Tensor:
        """The linear features: (B, N) -> (B, columns)."""
        return (x - self.centre) @ self.matrix() + self._padded_bias()

    def activate(self, features: Tensor) -> Tensor:
        """The next layer's input."""
        return self.activation.forward(features[:, : self.hidden])

    def project(self, x: Tensor, start: Tensor | None = None, tolerance: float | None = None) -> Projection:
        return project(x, self.matrix(), self.data_range, start=start, tolerance=tolerance)

    @torch.no_grad()
    def generate(self, features: Tensor, method: str, generator: Generator | None) -> tuple[Tensor, Tensor]:
        """A sample for each row of (B, hidden + sides) features that has a manifold, and which rows those are."""
        z = self._uncentred(features[:, : self.columns])
        if self.bias_column is None or method == "exact":
            manifolds = Manifolds(z, self.matrix(), self.data_range)
        else:
            z = torch.cat([z[:, : self.hidden], z[:, self.hidden + 1 :]], 1)
            offset = self.bias_column * self.fixed_hidden
            manifolds = Manifolds(z, self.matrix(with_bias_column=False), self.data_range, offset)
        energy = features[manifolds.found, -1] if self.range.has_energy else None
        return manifolds.draw(manifolds.found, energy, method, generator), manifolds.found

    def reconstruct(self, features: Tensor, start: Tensor | None = None) -> tuple[Tensor, Tensor, int]:
        """The conditional mean λ(Aγ⁻¹(z)) of §IV-C, from (B, columns) linear features. Differentiable.

        Features that came down from a higher layer may have no manifold. Those are moved toward the features of the
        centre until they have one. Returns the means, the saddle points, and the number of rows moved.
        """
        return conditional_mean(self._uncentred(features), Dense(self.matrix()), self.range, self.centre, start)

    def _uncentred(self, features: Tensor) -> Tensor:
        """z = [A | b | 1]′x from the linear features."""
        return features - self._padded_bias() + self.centre @ self.matrix()

    def _padded_bias(self) -> Tensor:
        return nn.functional.pad(self.bias, (0, self.columns - self.hidden))
