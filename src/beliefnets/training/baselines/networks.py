"""Training the DNN, from stacked RBMs, and the CNN."""

__all__ = ["CNNRecipe", "DNNRecipe"]

import dataclasses
from functools import partial

import torch
from torch import Tensor, nn

from beliefnets.data.splits import UNLABELLED, Split, Splits, labels_of, seeded_generator
from beliefnets.errors import BeliefnetsError
from beliefnets.models.base import Model
from beliefnets.models.baselines.networks import CNN, DNN, Weights
from beliefnets.models.boltzmann.rbm import RBM
from beliefnets.models.boltzmann.unit_groups import Side, UnitGroup
from beliefnets.models.images import as_images, flatten_images, shifted
from beliefnets.models.preprocessing.pipeline import Pipeline
from beliefnets.settings.baselines import BackPropagation, Cnn, Dnn
from beliefnets.settings.rules import known
from beliefnets.training.batches import Batch
from beliefnets.training.boltzmann.building import prepare_inputs
from beliefnets.training.boltzmann.recipes import BoltzmannRecipe
from beliefnets.training.descent import DescentStage
from beliefnets.training.recipe import Recipe
from beliefnets.training.shifts import random_moves
from beliefnets.training.stage import Stage
from beliefnets.training.starting import adopt_weights, inner_model


class DNNRecipe(BoltzmannRecipe[Dnn]):
    """``model=dnn``: a dense network, pre-trained as stacked RBMs."""

    settings_class = Dnn

    def build_core(self, groups: list[UnitGroup], splits: Splits) -> Model:
        labels_of(splits, "dnn")
        settings = self.settings
        sizes = [Side(groups).size, *settings.layers, known(settings.hidden), len(splits.classes)]
        return _initialised(DNN(sizes, settings.activation), self.seed)

    def stages(self) -> list[Stage]:
        """Each hidden layer takes the weights of an RBM that is trained on the means below it."""
        dnn, groups = inner_model(self.model, DNN), prepare_inputs(self.settings, self.splits).groups
        stages: list[Stage] = []
        for depth, layer in enumerate(dnn.layers[:-1] if self.settings.pretrain.epochs else ()):
            rbm = RBM(groups, groups := [UnitGroup("bernoulli", len(layer.bias))])
            stage = self.layer_stage(depth, rbm, self.settings.pretrain)
            stage.inputs, stage.after = partial(self._means, dnn, depth), partial(_take_weights, layer, rbm)
            stage.needed = self.is_fresh
            stages.append(stage)
        return [*stages, _LabelStage("finetune", dnn, self.settings.finetune, "model.finetune")]

    @torch.no_grad()
    def _means(self, dnn: DNN, depth: int, x: Tensor) -> Tensor:
        x = self.prepare(x)
        for layer in dnn.layers[:depth]:
            x = torch.addmm(layer.bias, x, layer.weight.T.contiguous()).sigmoid()
        return x


class CNNRecipe(Recipe[Cnn]):
    """``model=cnn``: a convolutional network for images."""

    settings_class = Cnn

    def build(self, splits: Splits, start: Model | None) -> Model:
        labels_of(splits, "cnn")
        if splits.is_table or len(splits.shape) < 2:
            raise BeliefnetsError("A CNN needs images, and this data is a table. Use model=dnn.")
        if len(splits.shape) > 3:
            raise BeliefnetsError(
                f"The images have the shape {splits.shape}. Give (height, width), with any channels before or after."
            )
        settings = self.settings
        cnn = CNN(splits.shape, settings.layers, settings.kernel_size, settings.hidden, len(splits.classes))
        if start is not None:
            adopt_weights(cnn, inner_model(start, CNN))
        return Pipeline([], cnn if start else _initialised(cnn, self.seed), 0.0, 1.0)

    def stages(self) -> list[Stage]:
        return [_ImageStage(inner_model(self.model, CNN), self.settings)]


class _LabelStage(DescentStage):
    loss_name = "cross_entropy_nats"

    def __init__(self, name: str, network: Model, settings: BackPropagation, key: str) -> None:
        super().__init__(name, settings, settings.batch_size, epochs=settings.epochs, key=key)
        self.network = network

    def setup(self, train: Split) -> None:
        super().setup(train if (is_known := train.labels != UNLABELLED).all() else train[is_known])

    def loss(self, batch: Batch) -> Tensor:
        scores, y = self.network.class_scores(batch.x), known(batch.y)
        self.record("error_fraction", (scores.argmax(1) != y).float().mean(), batch)
        return nn.functional.nll_loss(scores, y)


class _ImageStage(_LabelStage):
    def __init__(self, network: CNN, settings: Cnn) -> None:
        super().__init__("train", network, settings, "model")
        self.shape, self.shift = network.shape, settings.shift

    def loss(self, batch: Batch) -> Tensor:
        if not self.shift:
            return super().loss(batch)
        images = shifted(as_images(batch.x, self.shape), random_moves(self, batch), self.shift)
        return super().loss(dataclasses.replace(batch, x=flatten_images(images, self.shape)))


def _initialised(network: Model, seed: int) -> Model:
    for name, layer in network.named_modules():
        if isinstance(layer, Weights):
            layer.initialise(seeded_generator(seed, "init", name))
    return network


@torch.no_grad()
def _take_weights(layer: Weights, rbm: RBM, _: Split) -> None:
    layer.weight.copy_(rbm.weight.T)
    layer.bias.copy_(rbm.hidden_bias)
