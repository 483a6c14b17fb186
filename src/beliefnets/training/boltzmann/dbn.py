"""Training the classifying DBN: each layer in turn, the labelled top RBM, and then up-down."""

__all__ = ["DBNRecipe", "start_transposed"]

from functools import partial

import torch
from torch import Generator, Tensor

from beliefnets.data.splits import UNLABELLED, Split, Splits, take_per_class
from beliefnets.errors import BeliefnetsError
from beliefnets.metrics import Metric
from beliefnets.models.base import Model
from beliefnets.models.boltzmann.dbn import DBN
from beliefnets.models.boltzmann.rbm import RBM
from beliefnets.models.boltzmann.stack import DirectedLayer
from beliefnets.models.boltzmann.unit_groups import UnitGroup
from beliefnets.settings.boltzmann import Dbn
from beliefnets.settings.rules import known
from beliefnets.training.boltzmann.normalised import NormalisedRecipe
from beliefnets.training.boltzmann.recipes import StackRecipe
from beliefnets.training.boltzmann.stages import ContrastiveStage, ReweightedStage, UpDownStage
from beliefnets.training.datamodule import datamodule_of
from beliefnets.training.pictures import Grid, sample_pictures
from beliefnets.training.stage import Stage
from beliefnets.training.starting import inner_model


class DBNRecipe(StackRecipe[Dbn], NormalisedRecipe[Dbn]):
    """``model=dbn``: the classifying deep belief network."""

    settings_class = Dbn

    def build_core(self, groups: list[UnitGroup], splits: Splits) -> Model:
        classes = 0 if splits.train.y is None else len(splits.classes)
        layers, groups = self.build_layers(groups)
        label_group = [UnitGroup("softmax", 1, classes)] if classes else []
        if self.settings.top_start == "transposed":
            _check_transposable(layers[-1], known(self.settings.hidden))
        return DBN(layers, RBM([*groups, *label_group], [UnitGroup("bernoulli", known(self.settings.hidden))]), classes)

    def build(self, splits: Splits, start: Model | None) -> Model:
        model = super().build(splits, start)
        dbn, samples = inner_model(model, DBN), self.settings.importance_samples
        dbn.starts, dbn.importance_samples = None, torch.tensor(samples) if samples > 1 else None
        supervision = self._supervision()
        if (labels := supervision[1] if supervision else splits.train.y) is not None:
            counts = torch.bincount(labels[labels != UNLABELLED], minlength=len(splits.classes))
            dbn.priors.copy_(counts / counts.sum())
        return model

    def stages(self) -> list[Stage]:
        dbn, settings = inner_model(self.model, DBN), self.settings
        top = ContrastiveStage("top", dbn.top, settings.top, "model.top", dbn.priors.cpu(), settings.free_labels)
        if settings.top_start == "transposed":
            top.adjust_start = partial(start_transposed, dbn.layers[-1])
        up_down = UpDownStage(dbn, settings.up_down, "model.up_down", settings.free_labels)
        top.supervision = up_down.supervision = self._supervision()
        last = [ReweightedStage(dbn, settings.reweighted, "model.reweighted")] if settings.reweighted.epochs else []
        return [*self.greedy_stages(top), up_down, *last]

    def undirected(self) -> RBM:
        return self.stack.top

    @torch.no_grad()
    def visible_states(self, count: int, generator: Generator) -> Tensor:
        dbn, x = inner_model(self.model, DBN), super().visible_states(count, generator)
        for layer in dbn.layers:
            x = layer.hidden.sample(layer.up(x), generator)
        return dbn.with_drawn_label(x, generator)

    def reopen(self) -> None:
        super().reopen()
        inner_model(self.model, DBN).starts = None

    def finish(self) -> None:
        super().finish()
        if self.is_whole and self.settings.chain_starts and hasattr(self, "splits"):
            generator = self.generator("chain_starts")
            inner_model(self.model, DBN).keep_starts(
                self.visible_states(self.settings.chain_starts, generator), generator
            )

    def pictures(self) -> dict[str, Grid]:
        return sample_pictures(self.model, self.seed, "mean", inner_model(self.model, DBN).classes)

    def _supervision(self) -> tuple[Tensor, Tensor] | None:
        """Where only some samples keep their labels: the rows of an epoch of the labelled stages, and their labels.

        The labelled samples are repeated until they are about half of the epoch.
        """
        count, y = self.settings.labelled_per_class, self.splits.train.y
        if count is not None and y is None:
            raise BeliefnetsError("model.labelled_per_class is set, but the data has no labels. Set it to null.")
        if y is None or (count is None and (y != UNLABELLED).all()):
            return None
        if self.run.trainer and not datamodule_of(self.run.trainer):
            raise BeliefnetsError("model.labelled_per_class makes its own batches. Use DataModule.from_arrays.")
        if self.splits.on_disk is not None:
            raise BeliefnetsError("model.labelled_per_class needs all rows in memory. Set it to null.")
        rows, generator = Split(torch.arange(len(y)), y), self.generator("labelled")
        known = take_per_class(rows[y != UNLABELLED], count, "model.labelled_per_class", generator)[0].x
        unknown = rows.x[~torch.isin(rows.x, known)]
        self.metrics["labelled_samples"] = Metric(len(known), "samples")
        repeated = known.repeat(max(1, round(len(unknown) / len(known))))
        return torch.cat([repeated, unknown]), torch.cat([y[repeated], torch.full_like(unknown, UNLABELLED)])


@torch.no_grad()
def start_transposed(layer: DirectedLayer, top: RBM) -> None:
    """Give the top RBM's first hidden units the part of the layer's inputs (Hinton, Osindero and Teh, 2006).

    Its distribution over the layer is then the lower RBM's own, but for the small weights of its other units. So the
    bound starts at that RBM's log-likelihood, and training can only be expected to raise it.
    """
    width, inputs = layer.generative_weight.shape
    top.weight[:, :inputs] = 0
    top.weight[:width, :inputs], top.hidden_bias[:inputs] = layer.generative_weight, layer.generative_bias
    # On average, the other units add this to each visible unit's input.
    others = top.weight[:width, inputs:] @ top.encode(top.visible_mean[None])[0, inputs:]
    top.visible_bias[:width] = layer.recognition_bias - others


def _check_transposable(layer: DirectedLayer, hidden: int) -> None:
    if any(group.unit.name != "bernoulli" for group in layer.visible.groups):
        raise BeliefnetsError(
            "model.top_start=transposed needs bernoulli units below the last layer, as the top RBM's hidden units are. "
            "Set it to random."
        )
    if hidden < layer.visible.size:
        raise BeliefnetsError(
            f"model.top_start=transposed needs a top unit for each of the last layer's {layer.visible.size} inputs, "
            f"and model.hidden is {hidden}. Raise it."
        )
