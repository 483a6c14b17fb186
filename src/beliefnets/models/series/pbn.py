"""The model of series, to which an ensemble or a regression adds its members."""

__all__ = ["SeriesPBN"]

from collections.abc import Callable

import torch
from torch import Generator, Tensor

from beliefnets.errors import BeliefnetsError
from beliefnets.models.base import Assessment, Model, Samples
from beliefnets.models.basis import Basis
from beliefnets.models.series.density import SeriesDensity
from beliefnets.models.series.features import SeriesFeatures, bridged
from beliefnets.models.series.novelty import SeriesNovelty


class SeriesPBN(Model):
    """A row holds its channels end to end, and may have any length. NaN is a gap, or follows the series's end.

    The features of ``front`` are what the members see, and give the code and the test of novelty. The log-density, the
    samples and the filled gaps are those of ``density``.
    """

    kind = "series_pbn"
    takes_float64 = True

    def __init__(self, front: SeriesFeatures, density: SeriesDensity, novelty: SeriesNovelty) -> None:
        super().__init__(front=front, density=density, novelty=novelty)
        self.front, self.density, self.novelty = front, density, novelty

    def member_inputs(self, x: Tensor) -> Tensor:
        return self.front.describe(x).features

    def encode(self, x: Tensor) -> Tensor:
        """How much the whole series uses each component."""
        return self.member_inputs(x)[:, : self.front.shares].to(x.dtype)

    def attribute(self, x: Tensor, score: Callable[[Tensor], Tensor]) -> Tensor:
        with torch.enable_grad():
            (slopes,) = torch.autograd.grad(score(features := self.member_inputs(x).requires_grad_()).sum(), features)
        return self.front.spread(x, features.detach(), slopes).to(x.dtype)

    def typicality(self, x: Tensor) -> Tensor:
        return -self.novelty.strangeness(self.novelty.measure(self.front.describe(x)))

    def explain(self, x: Tensor) -> Tensor:
        """In all channels alike, with lines between the cells' middles.

        A cell at the training cells' usual distance has 1, and nine of ten held-out series stay below 1.5 throughout.
        """
        (_, cells, places), cell, length = self.front.describe(x), self.front.cell, x.shape[1] // self.front.channels
        curve = x.new_full((len(x), 1, length), torch.nan)
        reach = 2 * self.novelty.strangeness.scales[:, 0].sum().clamp(min=0.05)
        middles = (places[:, 1] * cell + cell // 2).clamp(max=length - 1)
        curve[places[:, 0], 0, middles] = (1 + self.novelty.cells(cells).log() / reach).clamp(min=0).to(x.dtype)
        return bridged(curve).expand(-1, self.front.channels, -1).flatten(1).masked_fill(x.isnan(), 0)

    def class_scores(self, x: Tensor) -> Tensor:
        z = self.front.standardised(x)
        log_jacobian = -((~z.isnan()).sum(2).double() @ self.front.scaling[1].log())
        return self.density.given(z, self.front.lengths(x))[0] + log_jacobian

    def log_density(self, x: Tensor) -> Tensor:
        return self.class_scores(x).logsumexp(1)

    def assess(self, x: Tensor, y: Tensor | None) -> Assessment:
        return Assessment.of_classes(self.class_scores(x) - self.density.log_priors, self.density.log_priors, y)

    def basis(self) -> Basis:
        return Basis(sums_out=True)

    def impute(self, x: Tensor) -> Tensor:
        filled = self.density.given(self.front.standardised(x), self.front.lengths(x), fills=True)[1]
        return (filled * self.front.scaling[1] + self.front.scaling[0]).flatten(1)

    def sample(self, count: int, label: int | None, generator: Generator, method: str | None = None) -> Samples:
        if method not in (None, "exact"):
            raise BeliefnetsError(f"A model of series has no sampling method {method!r}. Leave it out.")
        y = torch.multinomial(self.density.log_priors.exp(), count, replacement=True, generator=generator)
        z = self.density.sample(y if label is None else y.fill_(label), self.front.length, generator)
        return Samples((z * self.front.scaling[1] + self.front.scaling[0]).flatten(1))
