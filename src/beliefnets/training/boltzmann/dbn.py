"""Training the classifying DBN: each layer in turn, the labelled top RBM, and then up-down."""

__all__ = ["DbnRecipe"]

import dataclasses

import torch
from torch import Tensor

from beliefnets.data.splits import Split, Splits, take_per_class
from beliefnets.errors import BeliefnetsError
from beliefnets.models.base import Model
from beliefnets.models.dbn import DBN
from beliefnets.models.rbm import RBM
from beliefnets.models.unit_groups import UnitGroup
from beliefnets.settings.boltzmann import Dbn
from beliefnets.settings.rules import known
from beliefnets.training.boltzmann.recipe import DeepRecipe, warn_if_saturated
from beliefnets.training.boltzmann.stages import UNLABELLED, UpDownStage
from beliefnets.training.evaluation import Metric
from beliefnets.training.pictures import sample_pictures


class DbnRecipe(DeepRecipe[Dbn]):
    def fit(self, splits: Splits, start: Model | None) -> Model:
        settings, inputs = self.prepare(splits)
        classes = 0 if splits.train.y is None else len(splits.classes)
        layers, groups = self.build_layers(inputs.groups)
        label_group = [UnitGroup("softmax", 1, classes)] if classes else []
        dbn = DBN(layers, RBM([*groups, *label_group], [UnitGroup("bernoulli", known(settings.hidden))]), classes)
        pipeline, data = self.assemble(dbn, inputs, splits, start)
        rows, labels = self._supervision(data.train.y)
        if labels is not None:
            counts = torch.bincount(labels[labels != UNLABELLED], minlength=classes)
            dbn.priors.copy_(counts / counts.sum())

        def supervised(data: Splits) -> Splits:
            return dataclasses.replace(data, train=Split(data.train.x[rows], labels))

        features = self.pretrain_layers(dbn, data, start)
        if dbn.pending:
            mean = torch.cat([features.train.x.mean(0), dbn.priors])
            dbn.top.initialise(mean[None], self.runner.generator("top", "init"), settings.top.initial_bias)
            self.train_rbm(
                "top", dbn.top, supervised(features), settings.top, "model.top", free_labels=settings.free_labels
            )
            dbn.pending.zero_()
        data, up_down = supervised(data), settings.up_down
        stage = UpDownStage(dbn, data.train.x, up_down, "model.up_down", self.noise("up_down"), settings.free_labels)
        self.runner.fit_epochs("up_down", stage, data, batch_size=up_down.batch_size, epochs=up_down.epochs)
        if up_down.epochs:
            warn_if_saturated(dbn.encode, data.train.x, "up_down", "model.up_down.learning_rate")
        self.pictures |= sample_pictures(pipeline, splits, self.runner, "mean", classes)
        return pipeline

    def _supervision(self, y: Tensor | None) -> tuple[Tensor | slice, Tensor | None]:
        """The rows that make an epoch of the labelled stages, and their labels.

        Where only some samples keep their labels, those are repeated until they are about half of the epoch.
        """
        count = self.settings.labelled_per_class
        if count is None:
            return slice(None), y
        if y is None:
            raise BeliefnetsError("model.labelled_per_class is set, but the data has no labels. Set it to null.")
        generator = self.runner.generator("labelled")
        known, unknown = take_per_class(Split(torch.arange(len(y)), y), count, "model.labelled_per_class", generator)
        self.metrics["labelled_samples"] = Metric(len(known), "samples")
        repeated = known.x.repeat(max(1, round(len(unknown) / len(known))))
        return torch.cat([repeated, unknown.x]), torch.cat([y[repeated], torch.full_like(unknown.x, UNLABELLED)])
