"""A density for several classes, which share one network."""

__all__ = ["SharedPBN"]

from collections.abc import Iterator

import torch
from torch import Generator, Tensor

from beliefnets.models.base import Assessment, Model, Samples
from beliefnets.models.inpainting import Component
from beliefnets.models.mixtures.mixture import GaussianMixtures, choose
from beliefnets.models.pbn.network import PBN
from beliefnets.models.rejection import sample_by_rejection


class SharedPBN(Model):
    """G_m(x) is the network's projected density with class m's mixture. Its cost is linear in the classes."""

    kind = "shared_pbn"
    log_priors: Tensor

    def __init__(self, network: PBN, mixtures: GaussianMixtures) -> None:
        super().__init__(network=network, mixtures=mixtures)
        self.network, self.mixtures = network, mixtures
        self.register_buffer("log_priors", torch.zeros(len(mixtures.means)))

    def log_likelihoods(self, x: Tensor) -> Tensor:
        """log G_m(x): (B, classes)."""
        log_ratio, features = self.network.project(x)
        return log_ratio[:, None] + self.mixtures.log_prob(features)

    def log_density(self, x: Tensor) -> Tensor:
        return (self.log_likelihoods(x) + self.log_priors).logsumexp(1)

    def assess(self, x: Tensor, y: Tensor | None) -> Assessment:
        return Assessment.of_classes(self.log_likelihoods(x), self.log_priors, y)

    def components(self) -> Iterator[Component]:
        for label, log_prior in enumerate(self.log_priors):
            yield from self.mixtures.components(label, log_prior, self.network.generate)

    def encode(self, x: Tensor) -> Tensor:
        return self.network.encode(x)

    def reconstruct(self, x: Tensor) -> Tensor:
        return self.network.reconstruct(x)

    @torch.no_grad()
    def sample(self, count: int, label: int | None, generator: Generator, method: str | None = None) -> Samples:
        def draw(size: int) -> Tensor:
            odds = self.log_priors.exp().expand(size, -1)
            labels = choose(odds, generator) if label is None else odds.new_full((size,), label, dtype=torch.long)
            return self.network.generate(self.mixtures.sample(labels, generator), method or "exact", generator)[0]

        return sample_by_rejection(draw, count)

    def filters(self) -> dict[str, Tensor]:
        return self.network.filters()
