"""The class-specific feature mixture (CSFM), §V-B of the duality paper."""

__all__ = ["CSFM", "Fitting"]

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import torch
from torch import Generator, Tensor, nn

from beliefnets.models.base import Assessment, Model, Samples
from beliefnets.models.blocks import by_class
from beliefnets.models.inpainting import Component
from beliefnets.models.mixtures.mixture import GaussianMixtures, choose
from beliefnets.models.pbn.network import PBN
from beliefnets.models.rejection import sample_by_rejection


class Fitting(NamedTuple):
    """How the mixtures are fitted."""

    variance_floor: float
    """ρ: each feature gets ρ² of its own variance in the class."""
    noise_floor: float = 0.0
    """The same for a variance that is equal in all directions of the top layer's input."""
    tolerance: float = 1e-3


class CSFM(Model):
    """One network per class, and a Gaussian mixture for every pair of network l and class m.

    G_lm(x) is network l's projected density with the mixture fitted to class m. ``classifier`` says what decides:
    "annealed" is equation (23), "csfm" the same at C = 1, and "straight" G_mm alone. Densities always use C = 1,
    since the annealed score is not a density.

    With several ``starts`` of EM, each network counts that many times, with other mixtures each time.

    ``owners`` gives each class's own network, where there are fewer networks than classes. With a bounded number of
    networks, the cost is linear in the classes.
    """

    kind = "csfm"
    log_priors: Tensor
    owners: Tensor

    def __init__(
        self,
        networks: Sequence[PBN],
        components: int,
        temperature: float,
        preference: float,
        classifier: str,
        starts: int = 1,
        tails: int | None = None,
        owners: Sequence[int] | None = None,
    ) -> None:
        super().__init__(
            networks=list(networks),
            components=components,
            temperature=temperature,
            preference=preference,
            classifier=classifier,
            starts=starts,
            tails=tails,
            owners=None if owners is None else list(owners),
        )
        self.stack = nn.ModuleList(networks)
        self.networks = tuple(networks)
        self.temperature, self.preference, self.classifier = temperature, preference, classifier
        self.classes, self.starts = len(networks if owners is None else owners), starts
        self.register_buffer("owners", torch.tensor(owners or range(self.classes)), persistent=False)
        self.row_values = starts * len(networks) * self.classes
        self.mixtures = GaussianMixtures(self.row_values, components, networks[0].features, tails)
        self.register_buffer("log_priors", torch.full((self.classes,), -math.log(self.classes)))

    @torch.no_grad()
    def fit_mixtures(self, x: Tensor, y: Tensor, variance_floor: float) -> None:
        """Fit the output densities and the class priors, with the networks as they stand."""
        self.fit_features([network.encode(x) for network in self.networks], y, Fitting(variance_floor))

    @torch.no_grad()
    def fit_features(
        self, features: Sequence[Tensor], y: Tensor, fitting: Fitting, generator: Generator | None = None
    ) -> None:
        """The same, from each network's features. The generator serves the starts after the first."""
        samples = [own for z in features for own in by_class(z, y, self.classes)]
        floors = self._noise(samples, fitting) if fitting.noise_floor else None
        for start in range(self.starts):
            self.mixtures.fit(
                samples,
                fitting.variance_floor,
                floors=floors,
                generator=generator if start else None,
                first=start * len(samples),
                tolerance=fitting.tolerance,
            )
        self.log_priors.copy_((torch.bincount(y, minlength=self.classes) / len(y)).log())

    @torch.no_grad()
    def floors(self, x: Tensor, y: Tensor, fitting: Fitting) -> Tensor:
        """What EM adds to each mixture's variances: (groups, features)."""
        samples = [own for network in self.networks for own in by_class(network.encode(x), y, self.classes)]
        own = fitting.variance_floor**2 * torch.stack([z.var(0, correction=0) for z in samples])
        return (own + self._noise(samples, fitting)).repeat(self.starts, 1)

    def _noise(self, samples: Sequence[Tensor], fitting: Fitting) -> Tensor:
        variances = [self.networks[pair // self.classes].even_variances(z) for pair, z in enumerate(samples)]
        return fitting.noise_floor**2 * torch.stack(variances)

    def log_table(self, x: Tensor) -> Tensor:
        """log G_lm(x): (B, starts × networks, classes)."""
        return torch.add(*self.terms([network.project(x) for network in self.networks]))

    def terms(self, projections: Sequence[tuple[Tensor, Tensor]]) -> tuple[Tensor, Tensor]:
        """The table's two terms, from each network's ``project``: the log-ratios, and log g_lm of the features."""
        ratios, densities = [], []
        for row, (log_ratio, features) in enumerate([*projections] * self.starts):
            ratios.append(log_ratio[:, None])
            densities.append(self.mixtures.log_prob(features, slice(row * self.classes, (row + 1) * self.classes)))
        return torch.stack(ratios, 1), torch.stack(densities, 1)

    def typicality(self, x: Tensor) -> Tensor:
        """The best class's mean of log g over the networks. The log-ratios would favour plain inputs of any kind."""
        _, densities = self.terms([(x.new_zeros(len(x)), network.encode(x)) for network in self.networks])
        return densities.mean(1).amax(1)

    def class_scores(self, x: Tensor) -> Tensor:
        return self.scores(self.log_table(x))[self.classifier]

    def log_density(self, x: Tensor) -> Tensor:
        return self.scores(self.log_table(x))["csfm"].logsumexp(1)

    def assess(self, x: Tensor, y: Tensor | None) -> Assessment:
        scores = self.scores(self.log_table(x))
        assessment = Assessment.of_classes(scores["csfm"] - self.log_priors, self.log_priors, y)
        if self.classes > 1:
            assessment.scores, assessment.other_scores = scores.pop(self.classifier), scores
        return assessment

    def components(self) -> Iterator[Component]:
        """Those of each class's own network, from EM's first start."""
        for label, owner in enumerate(self.owners.tolist()):
            group, generate = owner * self.classes + label, self.networks[owner].generate
            yield from self.mixtures.components(group, self.log_priors[label], generate)

    def encode(self, x: Tensor) -> Tensor:
        """Every network's features, side by side."""
        return torch.cat([network.encode(x) for network in self.networks], 1)

    def reconstruct(self, x: Tensor) -> Tensor:
        """Through the network of the predicted class."""
        if self.classes == 1:
            return self.networks[0].reconstruct(x)
        chosen, reconstruction = self.owners[self.class_scores(x).argmax(1)], torch.empty_like(x)
        for index, network in enumerate(self.networks):
            reconstruction[chosen == index] = network.reconstruct(x[chosen == index])
        return reconstruction

    @torch.no_grad()
    def sample(self, count: int, label: int | None, generator: Generator, method: str | None = None) -> Samples:
        """From G_mm, the class's own network. The other networks' manifolds know little of the class."""
        priors = self.log_priors.exp().to(generator.device)
        odds = priors if label is None else (torch.arange(self.classes, device=priors.device) == label).to(priors)

        def draw(size: int) -> Tensor:
            labels = torch.multinomial(odds, size, replacement=True, generator=generator).to(self.log_priors.device)
            owners = self.owners[labels]
            groups = owners * self.classes + labels
            if self.starts > 1:
                starts = choose(self.log_priors.new_ones(size, self.starts), generator)
                groups += len(self.networks) * self.classes * starts
            features = self.mixtures.sample(groups, generator)
            parts, places = [], []
            for index, network in enumerate(self.networks):
                rows = (owners == index).nonzero()[:, 0]
                x, kept = network.generate(features[rows], method or "exact", generator)
                parts.append(x)
                places.append(rows[kept])
            return torch.cat(parts)[torch.cat(places).argsort()]

        return sample_by_rejection(draw, count)

    def filters(self) -> dict[str, Tensor]:
        name = "weights" if len(self.networks) == self.classes else "weights_shared"
        return {f"{name}_{index}": network.filters()["weights"] for index, network in enumerate(self.networks)}

    def scores(self, table: Tensor) -> dict[str, Tensor]:
        """Each classifier's log p(x | m) + log p(m). The normaliser K of (23) is left out, as in the paper."""
        log_weights, labels = self._mixing_weights().log(), torch.arange(self.classes, device=table.device)
        own = table.unflatten(1, (self.starts, -1))[:, :, self.owners, labels]
        return {
            "annealed": self.temperature * (table / self.temperature + log_weights).logsumexp(1) + self.log_priors,
            "csfm": (table + log_weights).logsumexp(1) + self.log_priors,
            "straight": own.logsumexp(1) - math.log(self.starts) + self.log_priors,
        }

    def _mixing_weights(self) -> Tensor:
        """w_lm = (1 + εδ_lm)/(n + ε), shared by the starts. The paper's divisor, 1 + ε, does not make them sum to 1."""
        is_own = (torch.arange(len(self.networks), device=self.owners.device)[:, None] == self.owners).to(
            self.log_priors
        )
        weights = (1 + self.preference * is_own) / (len(self.networks) + self.preference)
        return weights.repeat(self.starts, 1) / self.starts
