"""The Gaussian mixture classifier on the data itself, the first baseline of §V-A of the duality paper."""

__all__ = ["GMM", "DiagonalMixtures"]

import math

import torch
from torch import Generator, Tensor

from beliefnets.models.base import Assessment, Model, Samples, Storable
from beliefnets.models.mixtures.mixture import GaussianMixtures, choose
from beliefnets.projection.frame import row_blocks
from beliefnets.units.base import normal_like


class DiagonalMixtures(Storable):
    """``GaussianMixtures`` with diagonal covariances. ``whiteners`` is (groups, d, D): one over each deviation."""

    kind = "diagonal_mixtures"
    log_weights: Tensor
    means: Tensor
    whiteners: Tensor

    def __init__(self, groups: int, components: int, features: int) -> None:
        super().__init__(groups=groups, components=components, features=features)
        self.register_buffer("log_weights", torch.full((groups, components), -math.log(components)))
        self.register_buffer("means", torch.zeros(groups, components, features))
        self.register_buffer("whiteners", torch.ones(groups, components, features))

    def log_prob(self, z: Tensor) -> Tensor:
        """(B, D) -> (B, groups)."""
        constants = self.log_weights + (self.whiteners.log() - math.log(2 * math.pi) / 2).sum(-1)
        blocks = row_blocks(len(z), self.means.numel(), z.device)
        distances = [((z[rows, None, None] - self.means) * self.whiteners).square().sum(-1) for rows in blocks]
        return (constants - torch.cat(distances) / 2).logsumexp(-1)

    def sample(self, groups: Tensor, generator: Generator) -> Tensor:
        component = choose(self.log_weights[groups].exp(), generator)
        means = self.means[groups, component]
        return means + normal_like(means, generator) / self.whiteners[groups, component]


class GMM(Model):
    """``mixtures`` has one group for each class, or a single one for unlabelled data."""

    kind = "gmm"
    log_priors: Tensor
    floors: Tensor
    """What EM added to each feature's variance."""

    def __init__(self, mixtures: GaussianMixtures | DiagonalMixtures) -> None:
        super().__init__(mixtures=mixtures)
        self.mixtures, self.classes = mixtures, len(mixtures.means)
        self.row_values = self.classes * mixtures.means.shape[1]
        self.register_buffer("log_priors", torch.full((self.classes,), -math.log(self.classes)))
        self.register_buffer("floors", torch.zeros(mixtures.means.shape[-1]))

    def class_scores(self, x: Tensor) -> Tensor:
        return self.mixtures.log_prob(x) + self.log_priors

    def log_density(self, x: Tensor) -> Tensor:
        return self.class_scores(x).logsumexp(1)

    def assess(self, x: Tensor, y: Tensor | None) -> Assessment:
        likelihoods = self.mixtures.log_prob(x)
        assessment = Assessment.of_classes(likelihoods, self.log_priors, y)
        assessment.scores = likelihoods + self.log_priors if self.classes > 1 else None
        return assessment

    def sample(self, count: int, label: int | None, generator: Generator, method: str | None = None) -> Samples:
        """The method "mean" leaves out the noise that the variance floor adds."""
        if method not in (None, "exact", "mean"):
            self._refuse(f"sample by the method {method!r}, but only by 'exact' or 'mean'")
        labels = choose(self.log_priors.exp().expand(count, -1), generator)
        labels = labels if label is None else labels.fill_(label)
        if method == "mean":
            return Samples(self._without_floor(labels, generator))
        blocks = row_blocks(count, self.mixtures.whiteners[0, 0].numel(), labels.device)
        return Samples(torch.cat([self.mixtures.sample(labels[rows], generator) for rows in blocks]))

    def _without_floor(self, labels: Tensor, generator: Generator) -> Tensor:
        mixtures = self.mixtures
        components = choose(mixtures.log_weights[labels].exp(), generator)
        x = normal_like(mixtures.means[labels, components], generator)
        for label, component in torch.stack([labels, components], 1).unique(dim=0).tolist():
            rows, whitener = (labels == label) & (components == component), mixtures.whiteners[label, component]
            if whitener.ndim == 1:
                x[rows] *= (whitener**-2 - self.floors).clamp(min=0).sqrt()
            else:
                root = torch.linalg.inv(whitener.double())
                variances, axes = torch.linalg.eigh(root.T @ root - self.floors.diag())
                x[rows] = x[rows] @ (axes * variances.clamp(min=0).sqrt()).T.to(x.dtype)
        return x + mixtures.means[labels, components]
