"""A batch of full-covariance Gaussian mixtures, with the variance floor of §V-A of the duality paper."""

__all__ = ["GaussianMixtures", "choose", "log_joint"]

import math
from collections.abc import Callable, Iterator, Sequence

import torch
from torch import Generator, Tensor
from torch.nn.utils.rnn import pad_sequence

from beliefnets.errors import BeliefnetsError
from beliefnets.models.base import Storable
from beliefnets.models.inpainting import Component
from beliefnets.models.mixtures.em import fit_groups
from beliefnets.projection.frame import row_blocks, widen
from beliefnets.units.base import normal_like, uniform_like

# A feature that is constant in a group still gets this fraction of its mean variance in the other groups.
_LEAST_VARIANCE = 1e-4
# Added to every floor, as a fraction of the feature's variance, so that a covariance can be factorised at ρ = 0.
_JITTER = 1e-6


class GaussianMixtures(Storable):
    """``groups`` independent mixtures, each of d components on D features.

    With ``tails``, each component is a Student's t with that many degrees of freedom, and the same centre and scale.

    Attributes:
        log_weights: (groups, d).
        means: (groups, d, D).
        whiteners: (groups, d, D, D), upper triangular, with W W′ the inverse covariance.
    """

    kind = "gaussian_mixtures"
    log_weights: Tensor
    means: Tensor
    whiteners: Tensor

    def __init__(self, groups: int, components: int, features: int, tails: int | None = None) -> None:
        super().__init__(groups=groups, components=components, features=features, tails=tails)
        self.tails = tails
        self.register_buffer("log_weights", torch.full((groups, components), -math.log(components)))
        self.register_buffer("means", torch.zeros(groups, components, features))
        self.register_buffer("whiteners", torch.eye(features).repeat(groups, components, 1, 1))

    def log_prob(self, z: Tensor, groups: slice = slice(None)) -> Tensor:
        """Each chosen mixture's log-density at each row: (B, D) -> (B, groups)."""
        parameters = self.log_weights[groups], self.means[groups], self.whiteners[groups]
        blocks = row_blocks(len(z), parameters[1].numel(), z.device)
        return torch.cat([log_joint(z[None, rows], *parameters, self.tails).logsumexp(2).T for rows in blocks])

    def sample(self, groups: Tensor, generator: Generator) -> Tensor:
        """One draw from each listed group: (B,) -> (B, D)."""
        component = choose(self.log_weights[groups].exp(), generator)
        means = self.means[groups, component]
        noise = normal_like(means, generator)[:, None, :]
        if self.tails:
            noise /= normal_like(means.new_empty(len(means), 1, self.tails), generator).square().mean(2, True).sqrt()
        whiteners = self.whiteners[groups, component]
        return means + torch.linalg.solve_triangular(whiteners, noise, upper=True, left=False)[:, 0]

    def components(
        self, group: int, log_prior: Tensor, generate: Callable[..., tuple[Tensor, Tensor]]
    ) -> Iterator[Component]:
        """One group's, in the space that a PBN's ``generate`` leads to. An axis needs a manifold at both its ends."""
        for log_weight, mean, whitener in zip(
            self.log_weights[group], self.means[group], self.whiteners[group], strict=True
        ):
            axes = torch.linalg.inv(whitener)
            points, rows = generate(torch.cat([mean + axes, mean - axes]), "mean", None)
            if (paired := torch.isin((rows + len(axes)) % (2 * len(axes)), rows)).any():
                yield Component(log_prior + log_weight, points[paired])

    @torch.no_grad()
    def fit(
        self,
        samples: Sequence[Tensor],
        variance_floor: float,
        *,
        floors: Tensor | None = None,
        generator: Generator | None = None,
        first: int = 0,
        tolerance: float = 1e-3,
        max_steps: int = 500,
    ) -> None:
        """Fit each group to its own (n, D) sample by EM, beginning with the group ``first``.

        Every M-step adds to the diagonal ρ² times each feature's variance within the group, and any ``floors``,
        (groups, D). A group stops when a step changes its mean log-likelihood by less than ``tolerance``. Given a
        generator EM starts from random samples, and otherwise nothing in it is random.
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
        floor = variance_floor**2 + _JITTER
        if floors is not None:
            total = floor * deviations.square() + floors
            floor = float((total / deviations.square()).mean())
            deviations = (total / floor).sqrt()

        # EM runs on standardised features, where the floor is the same number for all of them.
        largest = max(len(sample) for sample in samples)
        for block in row_blocks(len(samples), largest * (features + components), centres.device):
            parts = [widen(sample) for sample in samples[block]]
            z = (pad_sequence(parts, batch_first=True) - centres[block, None]) / deviations[block, None]
            present = pad_sequence([part.new_ones(len(part)) for part in parts], batch_first=True)
            log_weights, means, whiteners = fit_groups(
                z, present, components, floor, samples[0].dtype, tolerance, max_steps, generator
            )
            place = slice(first + block.start, first + block.start + len(parts))
            self.log_weights[place] = log_weights.to(self.means)
            self.means[place] = (centres[block, None] + deviations[block, None] * means).to(self.means)
            self.whiteners[place] = (whiteners / deviations[block, None, :, None]).to(self.means)


def log_joint(
    z: Tensor, log_weights: Tensor, means: Tensor, whiteners: Tensor, tails: int | None, spread: Tensor | None = None
) -> Tensor:
    """log w + each component's log-density: z of (groups or 1, n, D) -> (groups, n, d).

    ``spread``, (groups, d), is added to the squared distances.
    """
    # About each group's own middle, so that one product serves all its components and rounding stays small.
    middle, size = means.mean(1, keepdim=True), z.shape[-1]
    shifts = ((middle - means)[:, :, None] @ whiteners).flatten(1)[:, None]
    white = torch.baddbmm(shifts, z - middle, whiteners.transpose(1, 2).flatten(2)).unflatten(2, (-1, size))
    squares = torch.linalg.vector_norm(white, dim=-1).square()
    if spread is not None:
        squares = squares + spread[:, None]
    constants = (log_weights + whiteners.diagonal(dim1=-2, dim2=-1).log().sum(-1))[:, None]
    if tails is None:
        return constants - size / 2 * math.log(2 * math.pi) - squares / 2
    volume = math.lgamma((tails + size) / 2) - math.lgamma(tails / 2) - size / 2 * math.log(tails * math.pi)
    return constants + volume - (tails + size) / 2 * (squares / tails).log1p()


def choose(odds: Tensor, generator: Generator) -> Tensor:
    """One index per row, with probability in proportion to the odds."""
    running = odds.cumsum(1)
    return (running < (1 - uniform_like(running[:, :1], generator)) * running[:, -1:]).sum(1)
