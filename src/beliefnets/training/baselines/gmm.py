"""Fitting one Gaussian mixture to each class."""

__all__ = ["GmmRecipe"]

import warnings
from typing import Any

import torch
from sklearn.exceptions import ConvergenceWarning
from sklearn.mixture import GaussianMixture
from torch import Tensor

from beliefnets.data import limits
from beliefnets.data.splits import Splits
from beliefnets.errors import BeliefnetsError
from beliefnets.models.base import Model
from beliefnets.models.gmm import GMM, DiagonalMixtures
from beliefnets.models.mixture import GaussianMixtures
from beliefnets.preprocessing.transforms import Logit, Squeeze, Transform
from beliefnets.settings.baselines import Gmm
from beliefnets.training.baselines.recipe import LayerlessRecipe, saved_model
from beliefnets.training.pictures import sample_pictures
from beliefnets.training.recipe import adopt_weights

# The floor follows each feature's variance over all classes, and is at least that of this fraction of the mean
# variance. With the variance within a class, a pixel that is always blank in one class would decide alone.
_LEAST_VARIANCE = 0.01
_MOST_STEPS = 500


class GmmRecipe(LayerlessRecipe[Gmm]):
    def fit(self, splits: Splits, start: Model | None) -> Model:
        model = super().fit(splits, start)
        self.pictures |= sample_pictures(model, splits, self.runner, "exact", len(splits.classes))
        return model

    def transforms(self, splits: Splits) -> list[Transform]:
        if self.settings.transform == "none":
            return []
        if splits.levels is None:
            raise BeliefnetsError("model.transform=logit needs pixels, and this data is a table. Set it to none.")
        return [Squeeze(self.settings.squeeze), Logit()]

    def fit_scaled(self, x: Tensor, splits: Splits, start: Model | None) -> Model:
        y = torch.zeros(len(x), dtype=torch.long) if splits.train.y is None else splits.train.y
        sizes, components, full = y.bincount(), self.settings.components, self.settings.covariance == "full"
        if sizes.min() < max(2, components):
            raise BeliefnetsError(
                f"A class has {int(sizes.min())} training samples, too few for {components} mixture components. "
                "Lower model.components, or train on more data."
            )
        if full and (values := len(sizes) * components * x.shape[1] ** 2) > limits.VALUES:
            raise BeliefnetsError(
                f"The covariances would hold {values:,} values, and the limit is {limits.VALUES:,}. Set "
                "model.covariance=diagonal."
            )
        gmm = GMM((GaussianMixtures if full else DiagonalMixtures)(len(sizes), components, x.shape[1]))
        if start is not None:
            adopt_weights(gmm, saved_model(start, GMM))
        variances = x.var(0, correction=0).double()
        scale = variances.clamp(min=_LEAST_VARIANCE * variances.mean()).sqrt()
        for label in range(len(sizes)):
            self._fit_class(gmm.mixtures, label, x[y == label], scale, start is not None)
        gmm.log_priors.copy_((sizes / len(y)).log())
        return gmm

    def _fit_class(
        self, mixtures: GaussianMixtures | DiagonalMixtures, label: int, x: Tensor, scale: Tensor, warm: bool
    ) -> None:
        """EM runs on x / scale, where the floor is ρ² for every feature."""
        full = isinstance(mixtures, GaussianMixtures)
        rows, first = scale[:, None] if full else scale, dict[str, Any]()
        if warm:
            whiteners = mixtures.whiteners[label] * rows
            first["precisions_init"] = (whiteners @ whiteners.mT if full else whiteners.square()).numpy()
            first["weights_init"] = mixtures.log_weights[label].double().softmax(0).numpy()
            first["means_init"] = (mixtures.means[label] / scale).numpy()
        em = GaussianMixture(
            self.settings.components,
            covariance_type="full" if full else "diag",
            reg_covar=self.settings.variance_floor**2,
            max_iter=_MOST_STEPS,
            random_state=self.runner.generator("em", label).initial_seed() % 2**32,
            **first,
        )
        remedy = "Raise model.variance_floor or lower model.components."
        try:
            with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
                em.fit((x / scale).numpy())
        except ValueError:
            raise BeliefnetsError(f"A component's covariance became singular. {remedy}") from None
        if not em.converged_:
            raise BeliefnetsError(f"EM was still moving after {_MOST_STEPS} steps. {remedy}")
        mixtures.log_weights[label] = torch.from_numpy(em.weights_).log()
        mixtures.means[label] = torch.from_numpy(em.means_) * scale
        mixtures.whiteners[label] = torch.from_numpy(em.precisions_cholesky_) / rows
