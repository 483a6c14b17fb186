"""Fitting the PCA baseline, which is one eigendecomposition and has no stage."""

__all__ = ["PcaRecipe"]

import dataclasses
import math
import warnings

from beliefnets.data.splits import Splits
from beliefnets.errors import BeliefnetsError, BeliefnetsWarning
from beliefnets.models.base import Model
from beliefnets.models.pca import PCA
from beliefnets.preprocessing.columns import Standardise
from beliefnets.preprocessing.pipeline import Pipeline
from beliefnets.settings.boltzmann import USUAL_CODE, Pca
from beliefnets.training.boltzmann.defaults import code_size
from beliefnets.training.evaluation import Metric
from beliefnets.training.pictures import reconstruction_pictures
from beliefnets.training.recipe import Recipe, adopt_weights


class PcaRecipe(Recipe[Pca]):
    reconstructs = True

    def fit(self, splits: Splits, start: Model | None) -> Model:
        inputs, hidden = splits.train.x.shape[1], self.settings.hidden or code_size(USUAL_CODE, splits)
        self.settings, pca = dataclasses.replace(self.settings, hidden=hidden), PCA(inputs, hidden)
        transforms = []
        if splits.levels is None:
            x, self.notes["scaling"] = splits.train.x, "each column standardised"
            transforms.append(Standardise(inputs).set(x.mean(0), x.std(0, correction=0)))
        # Unbounded, so that the reconstructions are not clipped and the error is the textbook's.
        pipeline = Pipeline(transforms, pca, -math.inf, math.inf)
        if start is not None:
            if not isinstance(start, Pipeline):
                raise BeliefnetsError(f"start_from is a {start.kind}. Start pca from its own kind.")
            # Only a check that it fits: the solution does not depend on a start.
            adopt_weights(pca, start.model)
        found = pca.fit(pipeline(splits.train.x)[0])
        if found < hidden:
            warnings.warn(
                f"The training data varies in only {found} directions, so PCA's other features are always 0. Lower "
                "model.hidden to leave them out.",
                BeliefnetsWarning,
                stacklevel=2,
            )
        # The other reducers cannot leave [0, 1]. This shows how much of their lead is owed to that alone.
        for name, split in {"train": splits.train, "validation": splits.validation, "test": splits.test}.items():
            if split is not None and splits.levels is not None:
                error = (pipeline.reconstruct(split.x).clamp(0, 1) - split.x).square().sum(1).double().mean()
                self.metrics[f"{name}/sse_clipped"] = Metric(float(error), "squared error per sample")
        self.pictures |= reconstruction_pictures(pipeline, splits, self.runner)
        return pipeline
