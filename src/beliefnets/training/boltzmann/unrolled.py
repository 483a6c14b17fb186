"""Training the reducing DBN: each RBM in turn, the harmonium, and then back-propagation through them all."""

__all__ = ["UnrolledRecipe"]

import torch
from torch import Tensor

from beliefnets.data.splits import Splits
from beliefnets.models.base import Model
from beliefnets.models.rbm import RBM
from beliefnets.models.unit_groups import UnitGroup
from beliefnets.models.unrolled import UnrolledDBN
from beliefnets.settings.boltzmann import DbnAutoencoder, FineTuning
from beliefnets.settings.rules import known
from beliefnets.training.boltzmann.recipe import DeepRecipe, warn_if_saturated, without_labels
from beliefnets.training.datamodule import Batch, Batches
from beliefnets.training.descent import DescentStage
from beliefnets.training.pictures import reconstruction_pictures, sample_pictures


class UnrolledRecipe(DeepRecipe[DbnAutoencoder]):
    reconstructs = True

    def fit(self, splits: Splits, start: Model | None) -> Model:
        settings, inputs = self.prepare(splits)
        layers, groups = self.build_layers(inputs.groups)
        network = UnrolledDBN(layers, RBM(groups, [UnitGroup("gaussian", known(settings.hidden))]))
        pipeline, data = self.assemble(network, inputs, splits, start)

        features = self.pretrain_layers(network, data, start)
        if network.pending:
            network.top.initialise(features.train.x, self.runner.generator("top", "init"), settings.top.initial_bias)
            self.train_rbm("top", network.top, features, settings.top, "model.top")
            network.code.untie(network.top)
            network.pending.zero_()
        self._fit_codes(network, data)
        finetune = settings.finetune
        self.runner.fit_epochs(
            "finetune",
            _STAGES[finetune.loss](network, finetune),
            without_labels(data),
            batch_size=finetune.batch_size,
            epochs=finetune.epochs,
            # Without early stopping, once an epoch is enough for the curve.
            **{"validate_every": finetune.early_stopping.every} if finetune.early_stopping.patience else {},
        )
        self._fit_codes(network, data)
        if finetune.epochs and layers:
            warn_if_saturated(network.ascend, data.train.x, "finetune", "model.finetune.optimizer.learning_rate")
        self.pictures |= reconstruction_pictures(pipeline, splits, self.runner)
        self.pictures |= sample_pictures(pipeline, splits, self.runner, "gaussian")
        return pipeline

    @torch.no_grad()
    def _fit_codes(self, network: UnrolledDBN, data: Splits) -> None:
        network.fit_codes(torch.cat([network.encode(batch.x) for batch in Batches(data.train)]))


class _SquaredErrorStage(DescentStage):
    """The top harmonium is no part of the unrolled network, so it gets no gradient and stays as it is."""

    loss_name = "squared_error_per_sample"

    def __init__(self, network: UnrolledDBN, settings: FineTuning) -> None:
        super().__init__(settings, "model.finetune")
        self.network = network

    def loss(self, batch: Batch) -> Tensor:
        return (self.network.bottom.mean(self.network(batch.x)) - batch.x).square().sum(1).mean()


class _LikelihoodStage(_SquaredErrorStage):
    """−log p(x | code) under the visible units, which for Bernoulli units is the cross-entropy."""

    loss_name = "negative_log_likelihood_nats"

    def loss(self, batch: Batch) -> Tensor:
        network = self.network
        a = network(batch.x)
        error = (network.bottom.mean(a.detach()) - batch.x).square().sum(1).mean()
        self.record(_SquaredErrorStage.loss_name, error, batch)
        return -network.bottom.log_prob(batch.x, a).mean()


_STAGES = {"squared_error": _SquaredErrorStage, "likelihood": _LikelihoodStage}
