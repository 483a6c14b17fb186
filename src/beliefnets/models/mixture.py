"""A batch of full-covariance Gaussian mixtures, with the variance floor of §V-A of the duality paper."""

__all__ = ["GaussianMixtures", "choose"]

import math
from collections.abc import Sequence

import torch
from torch import Generator, Tensor
from torch.nn.utils.rnn import pad_sequence

from beliefnets.errors import BeliefnetsError
from beliefnets.models.base import Storable
from beliefnets.models.em import fit_groups
from beliefnets.projection.frame import row_blocks, widen
from beliefnets.units.base import normal_like, uniform_like

# A feature that is constant in a group still gets this fraction of its mean variance in the other groups.
_LEAST_VARIANCE = 1e-4
# Added to every floor, as a fraction of the feature's variance, so that a covariance can be factorised at ρ = 0.
_JITTER = 1e-6


class GaussianMixtures(Storable):
    """``groups`` independent mixtures, each of d components on D features.

    Attributes:
        log_weights: (groups, d).
        means: (groups, d, D).
        whiteners: (groups, d, D, D), upper triangular, with W W′ the inverse covariance.
    """

    kind = "gaussian_mixtures"
    log_weights: Tensor
    means: Tensor
    whiteners: Tensor

    def __init__(self, groups: int, components: int, features: int) -> None:
        super().__init__(groups=groups, components=components, features=features)
        self.register_buffer("log_weights", torch.full((groups, components), -math.log(components)))
        self.register_buffer("means", torch.zeros(groups, components, features))
        self.register_buffer("whiteners", torch.eye(features).repeat(groups, components, 1, 1))

    def log_prob(self, z: Tensor, groups: slice = slice(None)) -> Tensor:
        """Each chosen mixture's log-density at each row: (B, D) -> (B, groups)."""
        parameters = self.log_weights[groups], self.means[groups], self.whiteners[groups]
        blocks = row_blocks(len(z), parameters[1].numel(), z.device)
        return torch.cat([_log_joint(z[None, rows], *parameters).logsumexp(1).T for rows in blocks])

    def sample(self, groups: Tensor, generator: Generator) -> Tensor:
        """One draw from each listed group: (B,) -> (B, D)."""
        component = choose(self.log_weights[groups].exp(), generator)
        means = self.means[groups, component]
        noise = normal_like(means, generator)[:, None, :]
        whiteners = self.whiteners[groups, component]
        return means + torch.linalg.solve_triangular(whiteners, noise, upper=True, left=False)[:, 0]

    @torch.no_grad()
    def fit(
        self,
        samples: Sequence[Tensor],
        variance_floor: float,
        *,
        tolerance: float = 1e-3,
        max_steps: int = 500,
    ) -> None:
        """Fit each group to its own (n, D) sample by EM. Nothing in it is random.

        Every M-step adds ρ² times each feature's variance within the group to the diagonal. A group stops when a step
        changes its mean log-likelihood by less than ``tolerance``.
        """
        _, components, features = self.means.shape
        smallest = min(len(sample) for sample in samples)
        if smallest < components:
            raise BeliefnetsError(
                f"A class has {smallest} training samples, too few for {components} mixture components. "
                "Lower model.components, or train on more data."
            )
        centres = torch.stack([widen(sample).mean(0) for sample in samples])
        variances = torch.stack([widen(sample).var(0, correction=0) for sample in samples])
        least = _LEAST_VARIANCE * variances.mean(0)
        deviations = torch.where(variances > 1e-8 * least, variances, torch.where(least > 0, least, 1e-12)).sqrt()

        # EM runs on standardised features, where the floor is the same number for all of them.
        largest = max(len(sample) for sample in samples)
        for block in row_blocks(len(samples), largest * (features + components), centres.device):
            parts = [widen(sample) for sample in samples[block]]
            z = (pad_sequence(parts, batch_first=True) - centres[block, None]) / deviations[block, None]
            present = pad_sequence([part.new_ones(len(part)) for part in parts], batch_first=True)
            log_weights, means, whiteners = fit_groups(
                z, present, components, variance_floor**2 + _JITTER, samples[0].dtype, tolerance, max_steps
            )
            self.log_weights[block] = log_weights.to(self.means)
            self.means[block] = (centres[block, None] + deviations[block, None] * means).to(self.means)
            self.whiteners[block] = (whiteners / deviations[block, None, :, None]).to(self.means)


def _log_joint(z: Tensor, log_weights: Tensor, means: Tensor, whiteners: Tensor) -> Tensor:
    """log w + log N(z; μ, Σ): z of (groups or 1, n, D) -> (groups, d, n)."""
    white = (z[:, None] - means[:, :, None]) @ whiteners
    constant = whiteners.diagonal(dim1=-2, dim2=-1).log().sum(-1) - z.shape[-1] / 2 * math.log(2 * math.pi)
    return (log_weights + constant)[..., None] - torch.linalg.vector_norm(white, dim=-1).square() / 2


def choose(odds: Tensor, generator: Generator) -> Tensor:
    """One index per row, with probability in proportion to the odds."""
    running = odds.cumsum(1)
    return (running < (1 - uniform_like(running[:, :1], generator)) * running[:, -1:]).sum(1)
