"""Training a CSFM's networks together with its mixtures: for likelihood, for classification, or for some of each."""

__all__ = ["JointStage"]

import torch
from torch import Tensor, nn

from beliefnets.models.csfm import CSFM
from beliefnets.models.mixture import log_joint
from beliefnets.settings.pbn import Joint
from beliefnets.training.datamodule import Batch
from beliefnets.training.descent import DescentStage

# In nats, as in the generative stage.
_TOLERANCE = 0.5
# A mean's step, in deviations of its component, over the learning rate.
_MEAN_GAIN = 10.0


class JointStage(DescentStage):
    """Minimises (1 − λ)(−log G_yy(x))/D + λ(−log softmax(scores/T)_y), where λ is the alignment and D the features.

    The other networks' mixtures for class y ascend their own likelihood, and so follow those networks as they move.
    Whatever the parameters, each G_lm stays a density. ``floors`` is (groups, D): what EM added to each variance.
    """

    loss_name = "cost_nats"
    settings: Joint
    floors: Tensor
    gains: Tensor
    roots: Tensor

    def __init__(self, csfm: CSFM, floors: Tensor, settings: Joint, key: str) -> None:
        super().__init__(settings, key)
        self.csfm, mixtures = csfm, csfm.mixtures
        # Changes from EM's solution, in each component's own units, so that one learning rate suits them all.
        self.reweighting = nn.Parameter(torch.zeros_like(mixtures.log_weights))
        self.shifts = nn.Parameter(torch.zeros_like(mixtures.means))
        self.reshaping = nn.Parameter(torch.zeros_like(mixtures.whiteners))
        self.register_buffer("floors", floors)
        self.register_buffer("gains", self._gains().detach())
        self.register_buffer("roots", mixtures.whiteners.inverse(), persistent=False)

    def loss(self, batch: Batch) -> Tensor:
        csfm, alignment = self.csfm, self.settings.alignment
        y = torch.zeros_like(batch.rows) if batch.y is None else batch.y
        projections = [
            network.project(batch.x, None, _TOLERANCE if self.training else None) for network in csfm.networks
        ]
        ratios, features = (torch.stack(part) for part in zip(*projections, strict=True))
        mixtures = self._mixtures()
        cost = (1 - alignment) * self._generative(ratios, features, y, mixtures) / features.shape[-1]
        if alignment:
            z = features.repeat(csfm.starts, 1, 1)
            densities = [self._log_g(z, mixtures, label) for label in range(csfm.classes)]
            table = (ratios.repeat(csfm.starts, 1)[..., None] + torch.stack(densities, 2)).transpose(0, 1)
            scores = csfm.scores(table)[csfm.classifier]
            self.record("error_fraction", (scores.argmax(1) != y).float().mean(), batch)
            cost = cost + alignment * nn.functional.cross_entropy(scores / self.settings.softness, y)
        return cost

    @torch.no_grad()
    def finish(self) -> None:
        """Put the trained mixtures into the model."""
        mixtures = self.csfm.mixtures
        mixtures.log_weights, mixtures.means, mixtures.whiteners = self._mixtures()

    def _generative(self, ratios: Tensor, features: Tensor, y: Tensor, mixtures: list[Tensor]) -> Tensor:
        """The mean negative log-likelihood, under noise that stands for the floors and keeps the components wide."""
        csfm, total = self.csfm, features.new_zeros(())
        # The floors follow the weights' lengths, or longer weights would be a way around them.
        growth = (self._gains() / self.gains).repeat(csfm.starts, 1).repeat_interleave(csfm.classes, 0)
        spread = ((self.floors * growth)[:, None, :, None] * mixtures[2].square()).sum((2, 3))
        for label in range(csfm.classes):
            members, own = y == label, (torch.arange(csfm.classes, device=y.device) == label)[:, None, None]
            z = torch.where(own, features[:, members], features[:, members].detach()).repeat(csfm.starts, 1, 1)
            log_g = self._log_g(z, mixtures, label, spread)
            total = total - ratios[label, members].sum() - log_g.sum() / csfm.starts
        return total / len(y)

    def _log_g(self, z: Tensor, mixtures: list[Tensor], label: int, spread: Tensor | None = None) -> Tensor:
        """One class's mixtures, each at its own network's features: (starts × networks, n, D) -> (the same, n)."""
        groups = slice(label, None, self.csfm.classes)
        log_weights, means, whiteners = (part[groups] for part in mixtures)
        extra = None if spread is None else spread[groups]
        return log_joint(z, log_weights, means, whiteners, self.csfm.mixtures.tails, extra).logsumexp(2)

    def _mixtures(self) -> list[Tensor]:
        start = self.csfm.mixtures
        change = self.reshaping.triu(1) + self.reshaping.diagonal(dim1=-2, dim2=-1).exp().diag_embed()
        means = start.means + _MEAN_GAIN * (self.shifts[:, :, None] @ self.roots)[:, :, 0]
        return [(start.log_weights + self.reweighting).log_softmax(1), means, start.whiteners @ change]

    def _gains(self) -> Tensor:
        """The squared length of each feature's weights, and 1 for a side statistic: (networks, D)."""
        lengths = torch.stack([network.layers[-1].weight.square().sum(0) for network in self.csfm.networks])
        return nn.functional.pad(lengths, (0, self.csfm.networks[0].features - lengths.shape[1]), value=1.0)
