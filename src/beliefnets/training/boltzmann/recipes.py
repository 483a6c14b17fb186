"""What the modules of the RBM family share: the preprocessing, and the greedy training of a stack."""

__all__ = ["BoltzmannRecipe", "StackRecipe"]

import copy
from collections.abc import Sequence
from functools import partial
from typing import TypeVar

import torch
from torch import Tensor

from beliefnets.data.splits import Split, Splits
from beliefnets.errors import BeliefnetsError
from beliefnets.models.base import Model
from beliefnets.models.boltzmann.rbm import RBM
from beliefnets.models.boltzmann.stack import DirectedLayer, Stack
from beliefnets.models.boltzmann.unit_groups import UnitGroup
from beliefnets.models.preprocessing.pipeline import Pipeline
from beliefnets.settings.boltzmann import Boltzmann, Contrastive, Deep
from beliefnets.training.boltzmann.building import prepare_inputs
from beliefnets.training.boltzmann.defaults import choose_defaults
from beliefnets.training.boltzmann.stages import ContrastiveStage
from beliefnets.training.recipe import Recipe
from beliefnets.training.stage import Stage
from beliefnets.training.starting import adopt_weights, inner_model

B = TypeVar("B", bound=Boltzmann)
D = TypeVar("D", bound=Deep)


class BoltzmannRecipe(Recipe[B]):
    unlabelled_use = "training"

    def build_core(self, groups: list[UnitGroup], splits: Splits) -> Model:
        """The model over these visible units, without its preprocessing."""
        raise NotImplementedError

    def build(self, splits: Splits, start: Model | None) -> Model:
        self.settings = choose_defaults(self.settings, splits)
        inputs = prepare_inputs(self.settings, splits)
        self.notes |= {"scaling": inputs.scaling} if inputs.scaling else {}
        pipeline = Pipeline(inputs.transforms, self.build_core(inputs.groups, splits), inputs.lower, inputs.upper)
        if start is not None:
            if not isinstance(start, Pipeline):
                raise BeliefnetsError(f"start_from is a {start.kind}. Start {self.settings.name} from its own kind.")
            adopt_weights([pipeline.model, *pipeline.transforms], [start.model, *start.transforms])
        return pipeline

    def layer_stage(self, depth: int, rbm: RBM, settings: Contrastive) -> ContrastiveStage:
        """The training of an RBM below the top of a stack. It does not depend on what lies above, so jobs share it."""
        stage = ContrastiveStage(f"layer{depth + 1}", rbm, settings, "model.pretrain")
        stage.shared = settings, [group.arguments for group in (*rbm.visible.groups, *rbm.hidden.groups)]
        return stage


class StackRecipe(BoltzmannRecipe[D]):
    @property
    def stack(self) -> Stack:
        return inner_model(self.model, Stack)

    def build(self, splits: Splits, start: Model | None) -> Model:
        model = super().build(splits, start)
        if start is None:
            inner_model(model, Stack).pending.fill_(len(self.settings.layers) + 1)
        return model

    def build_layers(self, groups: Sequence[UnitGroup]) -> tuple[list[DirectedLayer], list[UnitGroup]]:
        """The directed layers over these visible units, and the units that they offer to the top RBM."""
        layers = []
        for size in self.settings.layers:
            layers.append(DirectedLayer(groups, [UnitGroup(self.settings.layer_unit, size)]))
            groups = layers[-1].hidden.groups
        return layers, list(groups)

    def greedy_stages(self, top: ContrastiveStage) -> list[Stage]:
        """Each directed layer as an RBM on the means below it, and then the top. A saved model may have some."""
        rbms = [RBM(layer.visible.groups, layer.hidden.groups) for layer in self.stack.layers]
        stages = [*(self.layer_stage(depth, rbm, self.settings.pretrain) for depth, rbm in enumerate(rbms)), top]
        for depth, stage in enumerate(stages):
            stage.inputs, stage.after = partial(self._means, depth), partial(self._keep_rbm, depth, stage.update.rbm)
            stage.needed = int(self.stack.pending) >= len(stages) - depth
        return [*stages]

    def untie(self, depth: int, rbm: RBM) -> None:
        """Take a trained RBM's weights into the model."""
        if depth < len(self.stack.layers):
            self.stack.layers[depth].untie(rbm)

    def model_in_training(self, stage: Stage) -> Model:
        """A model refuses to answer until all its layers are pre-trained. A curve still needs a value at each epoch."""
        if not self.stack.pending:
            return self.model
        inner_model(model := copy.deepcopy(self.model), Stack).pending.zero_()
        return model

    @torch.no_grad()
    def _means(self, depth: int, x: Tensor) -> Tensor:
        x = self.prepare(x)
        for layer in self.stack.layers[:depth]:
            x = layer.hidden.mean(layer.up(x))
        return x

    def _keep_rbm(self, depth: int, rbm: RBM, _: Split) -> None:
        self.untie(depth, rbm)
        self.stack.pending.fill_(len(self.stack.layers) - depth)
