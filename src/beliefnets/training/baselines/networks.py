"""Training the DNN, from stacked RBMs, and the CNN."""

__all__ = ["CnnRecipe", "DnnRecipe"]

import torch
from torch import Tensor, nn

from beliefnets.data.splits import Splits
from beliefnets.errors import BeliefnetsError
from beliefnets.models.base import Model
from beliefnets.models.networks import CNN, DNN, Weights
from beliefnets.models.rbm import RBM
from beliefnets.models.unit_groups import Side, UnitGroup
from beliefnets.preprocessing.pipeline import Pipeline
from beliefnets.settings.baselines import BackPropagation, Cnn, Dnn
from beliefnets.settings.rules import known
from beliefnets.training.baselines.recipe import saved_model
from beliefnets.training.boltzmann.recipe import BoltzmannRecipe
from beliefnets.training.datamodule import Batch
from beliefnets.training.descent import DescentStage
from beliefnets.training.recipe import Recipe, adopt_weights, labels_of
from beliefnets.training.runner import Runner


class DnnRecipe(BoltzmannRecipe[Dnn]):
    def fit(self, splits: Splits, start: Model | None) -> Model:
        labels_of(splits, "dnn")
        settings, inputs = self.prepare(splits)
        width = Side(inputs.groups).size
        dnn = DNN([width, *settings.layers, known(settings.hidden), len(splits.classes)], settings.activation)
        pipeline, data = self.assemble(dnn, inputs, splits, start)
        if start is None:
            _initialise(dnn, self.runner)
            if settings.pretrain.epochs:
                self._pretrain(dnn, inputs.groups, data)
        _back_propagate(self.runner, "finetune", dnn, data, settings.finetune, "model.finetune")
        return pipeline

    def _pretrain(self, dnn: DNN, groups: list[UnitGroup], data: Splits) -> None:
        """Each hidden layer takes the weights of an RBM that is trained on the means below it."""
        for depth, layer in enumerate(dnn.layers[:-1]):
            name, hidden = f"layer{depth + 1}", [UnitGroup("bernoulli", len(layer.bias))]
            rbm = RBM(groups, hidden)
            rbm.initialise(data.train.x, self.runner.generator(name, "init"), self.settings.pretrain.initial_bias)
            self.train_rbm(name, rbm, data, self.settings.pretrain, "model.pretrain", shared=True)
            with torch.no_grad():
                layer.weight.copy_(rbm.weight.T)
                layer.bias.copy_(rbm.hidden_bias)
                data, groups = data.for_training(rbm.encode), hidden


class CnnRecipe(Recipe[Cnn]):
    def fit(self, splits: Splits, start: Model | None) -> Model:
        labels_of(splits, "cnn")
        if splits.levels is None or len(splits.shape) < 2:
            raise BeliefnetsError("A CNN needs images, and this data is a table. Use model=dnn.")
        settings = self.settings
        cnn = CNN(splits.shape, settings.layers, settings.kernel_size, settings.hidden, len(splits.classes))
        if start is None:
            _initialise(cnn, self.runner)
        else:
            adopt_weights(cnn, saved_model(start, CNN))
        pipeline = Pipeline([], cnn, 0.0, 1.0)
        runner = self.runner.keeping(pipeline, splits, start)
        _back_propagate(runner, "train", cnn, splits.for_training(lambda x: x), settings, "model")
        return pipeline


class _LabelStage(DescentStage):
    loss_name = "cross_entropy_nats"

    def __init__(self, network: Model, settings: BackPropagation, key: str) -> None:
        super().__init__(settings, key)
        self.network = network

    def loss(self, batch: Batch) -> Tensor:
        scores, y = self.network.class_scores(batch.x), known(batch.y)
        self.record("error_fraction", (scores.argmax(1) != y).float().mean(), batch)
        return nn.functional.nll_loss(scores, y)


def _initialise(network: Model, runner: Runner) -> None:
    for name, layer in network.named_modules():
        if isinstance(layer, Weights):
            layer.initialise(runner.generator("init", name))


def _back_propagate(
    runner: Runner, name: str, network: Model, data: Splits, settings: BackPropagation, key: str
) -> None:
    stage = _LabelStage(network, settings, key)
    checks = {"validate_every": settings.early_stopping.every} if settings.early_stopping.patience else {}
    runner.fit_epochs(name, stage, data, batch_size=settings.batch_size, epochs=settings.epochs, **checks)
