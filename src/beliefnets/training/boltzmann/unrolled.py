"""Training the reducing DBN: each RBM in turn, the harmonium, and then back-propagation through them all."""

__all__ = ["DBNAutoencoderRecipe"]

import torch
from torch import Tensor

from beliefnets.data.splits import Split, Splits
from beliefnets.models.base import Model
from beliefnets.models.boltzmann.rbm import RBM
from beliefnets.models.boltzmann.unit_groups import UnitGroup
from beliefnets.models.boltzmann.unrolled import UnrolledDBN
from beliefnets.settings.boltzmann import DbnAutoencoder, FineTuning
from beliefnets.settings.rules import known
from beliefnets.training.batches import Batch, Batches
from beliefnets.training.boltzmann.recipes import StackRecipe
from beliefnets.training.boltzmann.stages import ContrastiveStage, warn_if_saturated
from beliefnets.training.collectives import own_stream
from beliefnets.training.descent import DescentStage
from beliefnets.training.pictures import Grid, reconstruction_pictures, sample_pictures
from beliefnets.training.stage import Stage
from beliefnets.training.starting import inner_model
from beliefnets.units.base import uniform_like


class DBNAutoencoderRecipe(StackRecipe[DbnAutoencoder]):
    """``model=dbn_autoencoder``: the reducing deep belief network."""

    settings_class = DbnAutoencoder
    reconstructs = True

    def build_core(self, groups: list[UnitGroup], splits: Splits) -> Model:
        layers, groups = self.build_layers(groups)
        return UnrolledDBN(layers, RBM(groups, [UnitGroup("gaussian", known(self.settings.hidden))]))

    def stages(self) -> list[Stage]:
        network, settings = inner_model(self.model, UnrolledDBN), self.settings
        top = ContrastiveStage("top", network.top, settings.top, "model.top")
        return [*self.greedy_stages(top), _STAGES[settings.finetune.loss](network, settings.finetune)]

    def untie(self, depth: int, rbm: RBM) -> None:
        network = inner_model(self.model, UnrolledDBN)
        (*network.layers, network.code)[depth].untie(rbm)

    def pictures(self) -> dict[str, Grid]:
        return reconstruction_pictures(self.model, self.splits) | sample_pictures(self.model, self.seed, "gaussian")


class _SquaredErrorStage(DescentStage):
    """The top harmonium is no part of the unrolled network, so it gets no gradient and stays as it is."""

    loss_name = "squared_error_per_sample"

    def __init__(self, network: UnrolledDBN, settings: FineTuning) -> None:
        super().__init__("finetune", settings, settings.batch_size, epochs=settings.epochs, key="model.finetune")
        self.network, self.refresh, self.corruption = network, self._fit_codes, settings.corruption

    def setup(self, train: Split) -> None:
        # Labels would decide the order of the batches, and an unsupervised stage must not depend on them at all.
        super().setup(Split(train.x))
        self._means = self.data.x.mean(0)
        self._fit_codes()

    def finish(self) -> None:
        super().finish()
        self._fit_codes()
        if self.step and self.network.layers:
            warn_if_saturated(self.network.ascend, self.data.x, self.title, f"{self.key}.optimizer.learning_rate")

    @torch.no_grad()
    def _fit_codes(self) -> None:
        self.network.fit_codes(torch.cat([self.network.encode(batch.x) for batch in Batches(self.data)]))

    def corrupted(self, x: Tensor) -> Tensor:
        """What the encoder sees. Each other input moves away from its mean, so that on average nothing changes."""
        if not (self.corruption and self.training):
            return x
        generator = own_stream(self.generator("corruption", self.step), x.device, self.strategy.global_rank)
        kept = uniform_like(x, generator) >= self.corruption
        return self._means.to(x).lerp(x, kept.to(x.dtype) / (1 - self.corruption))

    def loss(self, batch: Batch) -> Tensor:
        return (self.network.bottom.mean(self.network(self.corrupted(batch.x))) - batch.x).square().sum(1).mean()


class _LikelihoodStage(_SquaredErrorStage):
    """−log p(x | code) under the visible units, which for Bernoulli units is the cross-entropy."""

    loss_name = "negative_log_likelihood_nats"

    def loss(self, batch: Batch) -> Tensor:
        network = self.network
        a = network(self.corrupted(batch.x))
        error = (network.bottom.mean(a.detach()) - batch.x).square().sum(1).mean()
        self.record(_SquaredErrorStage.loss_name, error, batch)
        return -network.bottom.log_prob(batch.x, a).mean()


_STAGES = {"squared_error": _SquaredErrorStage, "likelihood": _LikelihoodStage}
