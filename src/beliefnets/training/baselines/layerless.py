"""What the baselines that take no training steps share."""

__all__ = ["LayerlessRecipe"]

import math
from typing import TypeVar

from threadpoolctl import threadpool_limits
from torch import Tensor, get_num_threads

from beliefnets.data.splits import Splits
from beliefnets.errors import BeliefnetsError
from beliefnets.models.base import Model
from beliefnets.models.preprocessing.columns import Standardise
from beliefnets.models.preprocessing.pipeline import Pipeline, apply_transforms
from beliefnets.models.preprocessing.transforms import Transform
from beliefnets.settings.baselines import Layerless
from beliefnets.training.recipe import Recipe

L = TypeVar("L", bound=Layerless)


class LayerlessRecipe(Recipe[L]):
    """scikit-learn does the fitting, on the CPU, and the result is copied into tensors."""

    unlabelled_use = "self_training"

    def build(self, splits: Splits, start: Model | None) -> Model:
        if self.settings.hidden is not None:
            self.notes["size"] = f"model.hidden has no effect on model={self.settings.name}"
        x, bounds, transforms = splits.train.x, (0.0, 1.0), self.transforms(splits)
        if splits.is_table:
            bounds, self.notes["scaling"] = (-math.inf, math.inf), "each column standardised"
            transforms = [Standardise(x.shape[1]).set(x.mean(0), x.std(0, correction=0))]
        x = apply_transforms(transforms, x)[0]
        if not x.var(0, correction=0).any():
            raise BeliefnetsError("All training samples are the same. Give samples that differ.")
        with threadpool_limits(get_num_threads()):
            return Pipeline(transforms, self.fit_scaled(x, splits, start), *bounds)

    def transforms(self, splits: Splits) -> list[Transform]:
        """What is done to pixels."""
        return []

    def fit_scaled(self, x: Tensor, splits: Splits, start: Model | None) -> Model:
        """The model of x, which is the training set after the transforms."""
        raise NotImplementedError
