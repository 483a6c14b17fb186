"""A batch of full-covariance Gaussian mixtures, with the variance floor of §V-A of the duality paper."""

__all__ = ["GaussianMixtures"]

import math
import warnings
from collections.abc import Sequence

import torch
from torch import Generator, Tensor
from torch.nn.utils.rnn import pad_sequence

from beliefnets.errors import BeliefnetsError, BeliefnetsWarning
from beliefnets.models.base import Storable
from beliefnets.projection.frame import row_blocks, widen
from beliefnets.units.base import normal_like, uniform_like

# A feature that is constant in a group still gets this fraction of its mean variance in the other groups.
_LEAST_VARIANCE = 1e-4
# Added to every floor, as a fraction of the feature's variance, so that a covariance can be factorised at ρ = 0.
_JITTER = 1e-6
_KMEANS_STEPS = 10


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
        component = _choose(self.log_weights[groups].exp(), generator)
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
        tolerance: float = 1e-4,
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
        for block in row_blocks(len(samples), largest * components * features, centres.device):
            parts = [widen(sample) for sample in samples[block]]
            z = (pad_sequence(parts, batch_first=True) - centres[block, None]) / deviations[block, None]
            present = pad_sequence([part.new_ones(len(part)) for part in parts], batch_first=True)
            start = _first_shares(z, present, components)
            log_weights, means, whiteners = _em(z, present, start, variance_floor**2 + _JITTER, tolerance, max_steps)
            self.log_weights[block] = log_weights.to(self.means)
            self.means[block] = (centres[block, None] + deviations[block, None] * means).to(self.means)
            self.whiteners[block] = (whiteners / deviations[block, None, :, None]).to(self.means)


def _log_joint(z: Tensor, log_weights: Tensor, means: Tensor, whiteners: Tensor) -> Tensor:
    """log w + log N(z; μ, Σ): z of (groups or 1, n, D) -> (groups, d, n)."""
    white = (z[:, None] - means[:, :, None]) @ whiteners
    constant = whiteners.diagonal(dim1=-2, dim2=-1).log().sum(-1) - z.shape[-1] / 2 * math.log(2 * math.pi)
    return (log_weights + constant)[..., None] - torch.linalg.vector_norm(white, dim=-1).square() / 2


def _maximise(z: Tensor, shares: Tensor, floor: float) -> tuple[Tensor, Tensor, Tensor]:
    """The M-step, from each component's (groups, d, n) share of each sample."""
    counts = shares.sum(-1, keepdim=True) + 1e-12
    shares = shares / counts
    means = shares @ z
    identity = torch.eye(z.shape[-1], dtype=z.dtype, device=z.device)
    moments = ((z.mT[:, None] * shares[:, :, None]).flatten(1, 2) @ z).unflatten(1, means.shape[1:])
    factor = torch.linalg.cholesky(moments - means[..., None] * means[..., None, :] + floor * identity)
    whiteners = torch.linalg.solve_triangular(factor, identity, upper=False).mT
    return (counts / counts.sum(1, keepdim=True))[..., 0].log(), means, whiteners


def _em(
    z: Tensor, present: Tensor, shares: Tensor, floor: float, tolerance: float, max_steps: int
) -> tuple[Tensor, Tensor, Tensor]:
    fitted = _maximise(z, shares, floor)
    previous = z.new_full((len(z),), -math.inf)
    active = torch.arange(len(z), device=z.device)
    for _ in range(max_steps):
        joint = _log_joint(z, *(parameter[active] for parameter in fitted))
        total = joint.logsumexp(1, keepdim=True)
        likelihood = (total[:, 0] * present).sum(1) / present.sum(1)
        # The floor on the exponent keeps denormal numbers, which are slow, out of the M-step.
        shares = (joint - total).clamp_(min=-100).exp_() * present[:, None]
        going = (likelihood - previous).abs() >= tolerance
        if not going.any():
            return fitted
        active, z, present, previous = active[going], z[going], present[going], likelihood[going]
        for parameter, update in zip(fitted, _maximise(z, shares[going], floor), strict=True):
            parameter[active] = update
    warnings.warn(
        f"EM was still moving after {max_steps} steps for {len(active)} mixtures. They are valid densities, but may "
        "not be the best. Raise model.variance_floor or lower model.components.",
        BeliefnetsWarning,
        stacklevel=2,
    )
    return fitted


def _first_shares(z: Tensor, present: Tensor, components: int) -> Tensor:
    """Hard shares, (groups, d, n): equal slices along the principal axis, then a few steps of k-means.

    On held-out digits this start classifies better than k-means++, which gives whole components to outliers.
    """
    axis = torch.linalg.eigh((z * present[..., None]).mT @ z).eigenvectors[..., -1:]
    axis = axis * axis.gather(1, axis.abs().argmax(1, keepdim=True)).sign()
    ranks = (z @ axis)[..., 0].masked_fill(present == 0, math.inf).argsort(stable=True).argsort()
    nearest = (ranks * components // present.sum(1, keepdim=True).long()).clamp(max=components - 1)[:, None]
    for _ in range(_KMEANS_STEPS):
        shares = z.new_zeros(len(z), components, z.shape[1]).scatter_(1, nearest, present[:, None])
        centres = shares @ z / shares.sum(-1, keepdim=True).clamp(min=1)
        nearest = torch.cdist(centres, z).argmin(1, keepdim=True)
    return shares


def _choose(odds: Tensor, generator: Generator) -> Tensor:
    """One index per row, with probability in proportion to the odds."""
    running = odds.cumsum(1)
    return (running < (1 - uniform_like(running[:, :1], generator)) * running[:, -1:]).sum(1)
