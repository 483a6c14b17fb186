"""``model=factor_analysis``: its settings, and the model that a file holds. Neither needs Lightning."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.distributions import LowRankMultivariateNormal

from beliefnets.plugins import Assessment, Descent, Model, ModelSettings, setting


@dataclass
class FactorSettings(Descent, ModelSettings):
    name: str = "factor_analysis"
    _target_: str = "beliefnets_example.module.FactorModule"
    hidden: int = setting(2, at_least=1)  # the number of factors
    epochs: int = setting(40, at_least=0)
    batch_size: int = setting(64, at_least=1)


class FactorAnalysis(Model):
    """A Gaussian for each class. They share one covariance, which is of low rank plus a diagonal."""

    kind = "example.factor_analysis"
    log_priors: Tensor

    def __init__(self, inputs: int, hidden: int, classes: int) -> None:
        # A model file rebuilds the model from these arguments, and then loads its tensors.
        super().__init__(inputs=inputs, hidden=hidden, classes=classes)
        self.means = nn.Parameter(torch.zeros(classes, inputs))
        self.loadings = nn.Parameter(torch.zeros(inputs, hidden))
        self.log_noise = nn.Parameter(torch.zeros(inputs))
        self.register_buffer("log_priors", torch.zeros(classes))

    def class_scores(self, x: Tensor) -> Tensor:
        """log p(x, class): (B, classes)."""
        gaussians = LowRankMultivariateNormal(self.means, self.loadings, self.log_noise.exp(), validate_args=False)
        return gaussians.log_prob(x[:, None]) + self.log_priors

    def log_density(self, x: Tensor) -> Tensor:
        return self.class_scores(x).logsumexp(1)

    def assess(self, x: Tensor, y: Tensor | None) -> Assessment:
        scores = self.class_scores(x)
        own = scores.logsumexp(1) if y is None else (scores - self.log_priors).gather(1, y[:, None])[:, 0]
        return Assessment(scores, log_likelihood=own)
