"""What the recipes of the RBM family share: the pipeline, one RBM's training, and the greedy training of a stack."""

__all__ = ["BoltzmannRecipe", "DeepRecipe", "warn_if_saturated", "without_labels"]

import dataclasses
import math
import warnings
from collections.abc import Callable, Sequence
from functools import partial
from typing import TypeVar

import torch
from torch import Tensor

from beliefnets.data.splits import Split, Splits
from beliefnets.errors import BeliefnetsError, BeliefnetsWarning
from beliefnets.models.base import Model
from beliefnets.models.rbm import RBM
from beliefnets.models.stack import DirectedLayer, Stack
from beliefnets.models.unit_groups import UnitGroup
from beliefnets.preprocessing.pipeline import Pipeline
from beliefnets.settings.boltzmann import Boltzmann, Contrastive, Deep
from beliefnets.training.boltzmann.building import Inputs, prepare_inputs
from beliefnets.training.boltzmann.defaults import choose_defaults
from beliefnets.training.boltzmann.stages import ContrastiveStage, Noise
from beliefnets.training.recipe import Recipe, adopt_weights

B = TypeVar("B", bound=Boltzmann)
D = TypeVar("D", bound=Deep)

# A unit is saturated if its mean stays this near 0, or this near 1, for every sample.
_SATURATION_MARGIN = 0.02
_SATURATED_SHARE = 1 / 4
_SATURATION_SAMPLES = 2000


class BoltzmannRecipe(Recipe[B]):
    def prepare(self, splits: Splits) -> tuple[B, Inputs]:
        """The settings, with those that follow the data filled in, and the way from the data to the visible units."""
        self.settings = choose_defaults(self.settings, splits)
        inputs = prepare_inputs(self.settings, splits)
        if inputs.scaling is not None:
            self.notes["scaling"] = inputs.scaling
        return self.settings, inputs

    def assemble(self, model: Model, inputs: Inputs, splits: Splits, start: Model | None) -> tuple[Pipeline, Splits]:
        """The model behind its preprocessing, with any starting weights, and the data that the model itself sees."""
        pipeline = Pipeline(inputs.transforms, model, inputs.lower, inputs.upper)
        if start is not None:
            if not isinstance(start, Pipeline):
                raise BeliefnetsError(f"start_from is a {start.kind}. Start {self.settings.name} from its own kind.")
            adopt_weights([model, *pipeline.transforms], [start.model, *start.transforms])
        self.runner = self.runner.keeping(pipeline, splits, start)
        return pipeline, splits.for_training(lambda x: pipeline(x)[0])

    def noise(self, stage: str) -> Noise:
        return partial(self.runner.generator, stage, "noise")

    def train_rbm(
        self,
        name: str,
        rbm: RBM,
        data: Splits,
        settings: Contrastive,
        key: str,
        *,
        shared: bool = False,
        free_labels: bool = False,
    ) -> None:
        """Contrastive divergence from the RBM's present weights. It sees the labels if it has columns for them."""
        classes = rbm.visible.size - data.train.x.shape[1]
        data = data if classes else without_labels(data)
        stage = ContrastiveStage(rbm, data.train.x, settings, key, self.noise(name), classes, free_labels)
        decisive = (settings, [group.arguments for group in (*rbm.visible.groups, *rbm.hidden.groups)])
        self.runner.fit_epochs(
            name,
            stage,
            data,
            batch_size=settings.batch_size,
            epochs=settings.epochs,
            shared=decisive if shared else None,
        )

        def means(x: Tensor) -> Tensor:
            return rbm.encode(torch.cat([x, rbm.visible_mean[x.shape[1] :].expand(len(x), -1)], 1))

        if settings.epochs and rbm.hidden.bounded:
            warn_if_saturated(means, data.train.x, name, f"{key}.learning_rate")


class DeepRecipe(BoltzmannRecipe[D]):
    def build_layers(self, groups: Sequence[UnitGroup]) -> tuple[list[DirectedLayer], list[UnitGroup]]:
        """The directed layers over these visible units, and the units that they offer to the top RBM."""
        layers = []
        for size in self.settings.layers:
            layers.append(DirectedLayer(groups, [UnitGroup(self.settings.layer_unit, size)]))
            groups = layers[-1].hidden.groups
        return layers, list(groups)

    def pretrain_layers(self, stack: Stack, data: Splits, start: Model | None) -> Splits:
        """Train each directed layer that needs it as an RBM on the means below it. Returns the top RBM's data."""
        if start is None:
            stack.pending.fill_(len(stack.layers) + 1)
        for depth, layer in enumerate(stack.layers):
            if stack.pending > len(stack.layers) - depth:
                name, rbm = f"layer{depth + 1}", RBM(layer.visible.groups, layer.hidden.groups)
                rbm.initialise(data.train.x, self.runner.generator(name, "init"), self.settings.pretrain.initial_bias)
                self.train_rbm(name, rbm, data, self.settings.pretrain, "model.pretrain", shared=True)
                layer.untie(rbm)
                stack.pending.sub_(1)
            data = data.for_training(partial(_means_above, layer))
        return data


def without_labels(data: Splits) -> Splits:
    """Labels would decide the order of the batches, and an unsupervised stage must not depend on them at all."""
    return dataclasses.replace(data, train=Split(data.train.x), validation=data.validation and Split(data.validation.x))


@torch.no_grad()
def warn_if_saturated(means: Callable[[Tensor], Tensor], x: Tensor, stage: str, key: str) -> None:
    """``means`` gives those of a layer of bounded units, for rows of x."""
    low, high = means(x[:: math.ceil(len(x) / _SATURATION_SAMPLES)]).aminmax(dim=0)
    if ((high < _SATURATION_MARGIN) | (low > 1 - _SATURATION_MARGIN)).float().mean() > _SATURATED_SHARE:
        warnings.warn(
            f"Over a quarter of the hidden units of the stage {stage} are saturated: they are on, or off, for every "
            f"sample, and carry no information. Lower {key}, or use fewer units.",
            BeliefnetsWarning,
            stacklevel=2,
        )


@torch.no_grad()
def _means_above(layer: DirectedLayer, x: Tensor) -> Tensor:
    return layer.hidden.mean(layer.up(x))
