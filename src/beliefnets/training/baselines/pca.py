"""Fitting the PCA baseline, which is one eigendecomposition and has no stage."""

__all__ = ["PCARecipe"]

import math

from torch import Tensor

from beliefnets.data.splits import Splits
from beliefnets.errors import warn
from beliefnets.models.base import Model
from beliefnets.models.baselines.pca import PCA
from beliefnets.models.preprocessing.columns import Standardise
from beliefnets.models.preprocessing.pipeline import Pipeline
from beliefnets.settings.boltzmann import USUAL_CODE, Pca
from beliefnets.training.batches import Batch
from beliefnets.training.boltzmann.defaults import code_size
from beliefnets.training.pictures import Grid, reconstruction_pictures
from beliefnets.training.recipe import Recipe
from beliefnets.training.starting import adopt_weights, inner_model


class PCARecipe(Recipe[Pca]):
    """``model=pca``: principal component analysis."""

    settings_class = Pca
    reconstructs = True
    unlabelled_use = "training"

    def build(self, splits: Splits, start: Model | None) -> Model:
        inputs, transforms = splits.train.x.shape[1], []
        hidden = self.settings.hidden = self.settings.hidden or code_size(USUAL_CODE, splits)
        if splits.is_table:
            x, self.notes["scaling"] = splits.train.x, "each column standardised"
            transforms.append(Standardise(inputs).set(x.mean(0), x.std(0, correction=0)))
        # Unbounded, so that the reconstructions are not clipped and the error is the textbook's.
        pipeline = Pipeline(transforms, pca := PCA(inputs, hidden), -math.inf, math.inf)
        if start is not None:
            # Only a check that it fits: the solution does not depend on a start.
            adopt_weights(pca, inner_model(start, PCA))
        if (found := pca.fit(pipeline.prepare(splits.train.x))) < hidden:
            warn(
                f"The training data varies in only {found} directions, so PCA's other features are always 0. Lower "
                "model.hidden to leave them out."
            )
        return pipeline

    def measure(self, model: Model, batch: Batch) -> dict[str, tuple[Tensor, str]]:
        """The other reducers cannot leave [0, 1]. On pixels, this shows how much of their lead is owed to that."""
        if "scaling" in self.notes:
            return super().measure(model, batch)
        clipped = (model.reconstruct(batch.x).clamp(0, 1) - batch.x).square().sum(1)
        return super().measure(model, batch) | {"sse_clipped": (clipped, "squared error per sample")}

    def pictures(self) -> dict[str, Grid]:
        return reconstruction_pictures(self.model, self.splits)
