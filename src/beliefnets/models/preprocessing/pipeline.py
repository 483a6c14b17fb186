"""A model behind its transforms, which takes and gives data in the data's own units."""

__all__ = ["Pipeline", "apply_transforms", "basis_through", "invert_transforms"]

import math
from collections.abc import Sequence

from torch import Generator, Tensor, nn

from beliefnets.models.base import Assessment, Model, Samples
from beliefnets.models.basis import Basis
from beliefnets.models.inpainting import conditional_mean
from beliefnets.models.preprocessing.transforms import Transform
from beliefnets.projection.checks import check_range
from beliefnets.units.base import Support


def apply_transforms(transforms: Sequence[Transform], x: Tensor) -> tuple[Tensor, Tensor]:
    """x after each transform in turn, and the sum of their log-Jacobians."""
    log_det = x.new_zeros(len(x))
    for transform in transforms:
        x, term = transform(x)
        log_det = log_det + term
    return x, log_det


def invert_transforms(transforms: Sequence[Transform], y: Tensor) -> Tensor:
    for transform in reversed(transforms):
        y = transform.inverse(y)
    return y


def basis_through(transforms: Sequence[Transform], basis: Basis) -> Basis:
    """From the basis of a model of the transforms' output."""
    for transform in reversed(transforms):
        basis = transform.basis(basis)
    return basis


class Pipeline(Model):
    """A model behind its preprocessing. Its log-densities include the Jacobian of each transform.

    Args:
        transforms: the steps that an input goes through, in order.
        model: the model of their output.
        lower: the least value of an input. Samples and reconstructions are clipped to it on the way out.
        upper: the greatest.

    Examples:
        >>> import torch
        >>> from beliefnets.plugins import Model, Standardise
        >>> scaling = Standardise(1).set(torch.tensor([10.0]), torch.tensor([5.0]))
        >>> Pipeline([scaling], Model(), 0, 100).prepare(torch.tensor([[20.0]]))
        tensor([[2.]])
    """

    kind = "pipeline"

    def __init__(self, transforms: Sequence[Transform], model: Model, lower: float, upper: float) -> None:
        super().__init__(transforms=list(transforms), model=model, lower=lower, upper=upper)
        self.stack = nn.ModuleList(transforms)
        self.transforms = tuple(transforms)
        self.model = model
        self.support = Support(lower, upper)

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """The model's input, and the log-Jacobian of the way there."""
        check_range(x, self.support, "The input", "Scale it as the training data was: divide 8-bit pixels by 255.")
        return apply_transforms(self.transforms, x)

    def prepare(self, x: Tensor) -> Tensor:
        """The model's input alone."""
        return self(x)[0]

    def inverse(self, y: Tensor) -> Tensor:
        return invert_transforms(self.transforms, y).clamp(self.support.lower, self.support.upper)

    def class_scores(self, x: Tensor) -> Tensor:
        return self.model.class_scores(self.prepare(x))

    def log_density(self, x: Tensor) -> Tensor:
        inner, log_det = self(x)
        return self.model.log_density(inner) + log_det

    def assess(self, x: Tensor, y: Tensor | None) -> Assessment:
        inner, log_det = self(x)
        assessment = self.model.assess(inner, y)
        if assessment.log_likelihood is not None:
            assessment.log_likelihood = assessment.log_likelihood + log_det
        if assessment.log_density is not None:
            assessment.log_density = assessment.log_density + log_det
        return assessment

    def free_energy(self, x: Tensor) -> Tensor:
        inner, log_det = self(x)
        return self.model.free_energy(inner) - log_det

    def run_chains(self, x: Tensor | int, sweeps: int, generator: Generator) -> Tensor:
        return self.inverse(self.model.run_chains(x if isinstance(x, int) else self.prepare(x), sweeps, generator))

    def couplings(self) -> tuple[Tensor, Tensor, Tensor]:
        return self.model.couplings()

    def basis(self) -> Basis:
        return basis_through(self.transforms, self.model.basis())

    def typicality(self, x: Tensor) -> Tensor:
        return self.model.typicality(self.prepare(x))

    def impute(self, x: Tensor) -> Tensor:
        gaps, inner = x.isnan(), self.prepare(x.nan_to_num(0.5))
        if (components := self.model.components()) is not None:
            return conditional_mean((one._replace(points=self.inverse(one.points)) for one in components), x)
        # A softmax unit takes several columns for each pixel.
        gaps = gaps.repeat_interleave(inner.shape[1] // x.shape[1], 1)
        return self.inverse(self.model.impute(inner.masked_fill(gaps, math.nan)))

    def encode(self, x: Tensor) -> Tensor:
        return self.model.encode(self.prepare(x))

    def reconstruct(self, x: Tensor) -> Tensor:
        return self.inverse(self.model.reconstruct(self.prepare(x)))

    def sample(self, count: int, label: int | None, generator: Generator, method: str | None = None) -> Samples:
        samples = self.model.sample(count, label, generator, method)
        x = samples.x
        for transform in reversed(self.transforms):
            x = transform.inverse(x) if method == "exact" else transform.inverse_of_sample(x)
        return samples._replace(x=x.clamp(self.support.lower, self.support.upper))

    def filters(self) -> dict[str, Tensor]:
        return self.model.filters()
