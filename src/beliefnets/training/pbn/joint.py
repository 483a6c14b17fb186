"""Training a CSFM's networks together with its mixtures: for likelihood, for classification, or for some of each."""

__all__ = ["JointStage"]

from collections.abc import Callable

import torch
from torch import Tensor, nn

from beliefnets.data.splits import Split
from beliefnets.models.mixtures.mixture import log_joint
from beliefnets.models.pbn.csfm import CSFM
from beliefnets.settings.pbn import Joint
from beliefnets.training.batches import Batch
from beliefnets.training.descent import DescentStage
from beliefnets.training.pbn.stages import TRAINING_TOLERANCE

# A mean's step, in deviations of its component, over the learning rate.
_MEAN_GAIN = 10.0


class JointStage(DescentStage):
    """Minimises (1 − λ)(−log G_yy(x))/D + λ(−log softmax(scores/T)_y), where λ is the alignment and D the features.

    The other networks' mixtures for class y ascend their own likelihood, and so follow those networks as they move.
    Whatever the parameters, each G_lm stays a density. ``start`` gives the model with its mixtures from EM, and what EM
    added to each variance, (groups, D).
    """

    loss_name = "cost_nats"
    takes_mixed_precision = False
    settings: Joint
    floors: Tensor
    gains: Tensor
    roots: Tensor
    first_log_weights: Tensor
    first_means: Tensor
    first_whiteners: Tensor

    def __init__(self, start: Callable[[], tuple[CSFM, Tensor]], data: Split, settings: Joint, classes: int) -> None:
        super().__init__("joint", settings, settings.batch_size * classes, steps=settings.steps, key="model.joint")
        self.start, self.data, self.refresh = start, data, self._put_mixtures

    def setup(self, train: Split) -> None:
        self.csfm, floors = self.start()
        mixtures = self.csfm.mixtures
        for name in ("log_weights", "means", "whiteners"):
            self.register_buffer(f"first_{name}", getattr(mixtures, name).clone())
        # Changes from EM's solution, in each component's own units, so that one learning rate suits them all.
        self.reweighting = nn.Parameter(torch.zeros_like(mixtures.log_weights))
        self.shifts = nn.Parameter(torch.zeros_like(mixtures.means))
        self.reshaping = nn.Parameter(torch.zeros_like(mixtures.whiteners))
        self.register_buffer("floors", floors)
        self.register_buffer("gains", self._gains().detach())
        self.register_buffer("roots", mixtures.whiteners.inverse())

    def loss(self, batch: Batch) -> Tensor:
        csfm, alignment = self.csfm, self.settings.alignment
        y = torch.zeros_like(batch.x[:, 0], dtype=torch.long) if batch.y is None else batch.y
        projections = [
            network.project(batch.x, None, TRAINING_TOLERANCE if self.training else None) for network in csfm.networks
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

    def finish(self) -> None:
        super().finish()
        self._put_mixtures()

    @torch.no_grad()
    def _put_mixtures(self) -> None:
        mixtures = self.csfm.mixtures
        mixtures.log_weights, mixtures.means, mixtures.whiteners = self._mixtures()

    def _generative(self, ratios: Tensor, features: Tensor, y: Tensor, mixtures: list[Tensor]) -> Tensor:
        """The mean negative log-likelihood, under noise that stands for the floors and keeps the components wide."""
        csfm, total = self.csfm, features.new_zeros(())
        # The floors follow the weights' lengths, or longer weights would be a way around them.
        growth = (self._gains() / self.gains).repeat(csfm.starts, 1).repeat_interleave(csfm.classes, 0)
        spread = ((self.floors * growth)[:, None, :, None] * mixtures[2].square()).sum((2, 3))
        for label in range(csfm.classes):
            members, owner = y == label, csfm.owners[label, None]
            own = (torch.arange(len(csfm.networks), device=y.device) == owner)[:, None, None]
            z = torch.where(own, features[:, members], features[:, members].detach()).repeat(csfm.starts, 1, 1)
            log_g = self._log_g(z, mixtures, label, spread)
            total = total - ratios[owner][:, members].sum() - log_g.sum() / csfm.starts
        return total / len(y)

    def _log_g(self, z: Tensor, mixtures: list[Tensor], label: int, spread: Tensor | None = None) -> Tensor:
        """One class's mixtures, each at its own network's features: (starts × networks, n, D) -> (the same, n)."""
        groups = slice(label, None, self.csfm.classes)
        log_weights, means, whiteners = (part[groups] for part in mixtures)
        extra = None if spread is None else spread[groups]
        return log_joint(z, log_weights, means, whiteners, self.csfm.mixtures.tails, extra).logsumexp(2)

    def _mixtures(self) -> list[Tensor]:
        change = self.reshaping.triu(1) + self.reshaping.diagonal(dim1=-2, dim2=-1).exp().diag_embed()
        means = self.first_means + _MEAN_GAIN * (self.shifts[:, :, None] @ self.roots)[:, :, 0]
        return [(self.first_log_weights + self.reweighting).log_softmax(1), means, self.first_whiteners @ change]

    def _gains(self) -> Tensor:
        """The squared length of each feature's weights, and 1 for a side statistic: (networks, D)."""
        lengths = torch.stack([network.layers[-1].weight.square().sum(0) for network in self.csfm.networks])
        return nn.functional.pad(lengths, (0, self.csfm.networks[0].features - lengths.shape[1]), value=1.0)
