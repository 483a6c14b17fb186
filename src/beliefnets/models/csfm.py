"""The class-specific feature mixture (CSFM), §V-B of the duality paper."""

__all__ = ["CSFM"]

import math
from collections.abc import Sequence

import torch
from torch import Generator, Tensor, nn

from beliefnets.models.base import Assessment, Model, Samples
from beliefnets.models.mixture import GaussianMixtures
from beliefnets.models.pbn import PBN
from beliefnets.models.rejection import sample_by_rejection


class CSFM(Model):
    """One network per class, and a Gaussian mixture for every pair of network l and class m.

    G_lm(x) is network l's projected density with the mixture fitted to class m. ``classifier`` says what decides:
    "annealed" is equation (23), "csfm" the same at C = 1, and "straight" G_mm alone. Densities always use C = 1,
    since the annealed score is not a density.
    """

    kind = "csfm"
    log_priors: Tensor

    def __init__(
        self, networks: Sequence[PBN], components: int, temperature: float, preference: float, classifier: str
    ) -> None:
        super().__init__(
            networks=list(networks),
            components=components,
            temperature=temperature,
            preference=preference,
            classifier=classifier,
        )
        self.stack = nn.ModuleList(networks)
        self.networks = tuple(networks)
        self.temperature, self.preference, self.classifier = temperature, preference, classifier
        self.classes = len(networks)
        self.mixtures = GaussianMixtures(self.classes**2, components, networks[0].features)
        self.register_buffer("log_priors", torch.full((self.classes,), -math.log(self.classes)))

    @torch.no_grad()
    def fit_mixtures(self, x: Tensor, y: Tensor, variance_floor: float) -> None:
        """Fit the output densities and the class priors, with the networks as they stand."""
        members = [y == label for label in range(self.classes)]
        features = (network.encode(x) for network in self.networks)
        self.mixtures.fit([z[chosen] for z in features for chosen in members], variance_floor)
        self.log_priors.copy_((torch.bincount(y, minlength=self.classes) / len(y)).log())

    def log_table(self, x: Tensor) -> Tensor:
        """log G_lm(x): (B, networks, classes)."""
        rows = []
        for index, network in enumerate(self.networks):
            log_ratio, features = network.project(x)
            own = slice(index * self.classes, (index + 1) * self.classes)
            rows.append(log_ratio[:, None] + self.mixtures.log_prob(features, own))
        return torch.stack(rows, 1)

    def class_scores(self, x: Tensor) -> Tensor:
        return self._scores(self.log_table(x))[self.classifier]

    def log_density(self, x: Tensor) -> Tensor:
        return self._scores(self.log_table(x))["csfm"].logsumexp(1)

    def assess(self, x: Tensor, y: Tensor | None) -> Assessment:
        scores = self._scores(self.log_table(x))
        joint = scores["csfm"]
        likelihood = joint.logsumexp(1) if y is None else (joint - self.log_priors).gather(1, y[:, None])[:, 0]
        if self.classes == 1:
            return Assessment(log_likelihood=likelihood)
        return Assessment(scores.pop(self.classifier), scores, likelihood)

    def encode(self, x: Tensor) -> Tensor:
        """Every network's features, side by side."""
        return torch.cat([network.encode(x) for network in self.networks], 1)

    def reconstruct(self, x: Tensor) -> Tensor:
        """Through the network of the predicted class."""
        if self.classes == 1:
            return self.networks[0].reconstruct(x)
        predicted, reconstruction = self.class_scores(x).argmax(1), torch.empty_like(x)
        for label, network in enumerate(self.networks):
            reconstruction[predicted == label] = network.reconstruct(x[predicted == label])
        return reconstruction

    @torch.no_grad()
    def sample(self, count: int, label: int | None, generator: Generator, method: str | None = None) -> Samples:
        """From G_mm, the class's own network. The other networks' manifolds know little of the class."""
        odds = (self.log_priors.exp() if label is None else self._identity()[label]).to(generator.device)

        def draw(size: int) -> Tensor:
            labels = torch.multinomial(odds, size, replacement=True, generator=generator).to(self.log_priors.device)
            features = self.mixtures.sample(labels * (self.classes + 1), generator)
            parts, places = [], []
            for index, network in enumerate(self.networks):
                rows = (labels == index).nonzero()[:, 0]
                x, kept = network.generate(features[rows], method or "exact", generator)
                parts.append(x)
                places.append(rows[kept])
            return torch.cat(parts)[torch.cat(places).argsort()]

        return sample_by_rejection(draw, count)

    def filters(self) -> dict[str, Tensor]:
        return {f"weights_{label}": network.filters()["weights"] for label, network in enumerate(self.networks)}

    def _scores(self, table: Tensor) -> dict[str, Tensor]:
        """Each classifier's log p(x | m) + log p(m). The normaliser K of (23) is left out, as in the paper."""
        log_weights = self._mixing_weights().log()
        return {
            "annealed": self.temperature * (table / self.temperature + log_weights).logsumexp(1) + self.log_priors,
            "csfm": (table + log_weights).logsumexp(1) + self.log_priors,
            "straight": table.diagonal(dim1=1, dim2=2) + self.log_priors,
        }

    def _mixing_weights(self) -> Tensor:
        """w_lm = (1 + εδ_lm)/(n + ε). The paper divides by 1 + ε, which does not make them sum to 1."""
        return (1 + self.preference * self._identity()) / (self.classes + self.preference)

    def _identity(self) -> Tensor:
        return torch.ones_like(self.log_priors).diag()
