"""Fitting one Gaussian mixture to each class."""

__all__ = ["GMMRecipe"]

import warnings

import torch
from torch import Tensor

from beliefnets.data.splits import Splits
from beliefnets.errors import BeliefnetsError
from beliefnets.models.base import Model
from beliefnets.models.baselines.gmm import GMM, DiagonalMixtures
from beliefnets.models.baselines.pca import PCA
from beliefnets.models.mixtures.mixture import GaussianMixtures
from beliefnets.models.preprocessing.transforms import Logit, Squeeze, Transform, dequantisation, margin_of
from beliefnets.settings import limits
from beliefnets.settings.baselines import Gmm
from beliefnets.training.baselines.layerless import LayerlessRecipe
from beliefnets.training.pictures import Grid, sample_pictures
from beliefnets.training.starting import adopt_weights, inner_model

_MOST_STEPS = 500


class GMMRecipe(LayerlessRecipe[Gmm]):
    """``model=gmm``: one Gaussian mixture for each class."""

    settings_class = Gmm

    def pictures(self) -> dict[str, Grid]:
        return sample_pictures(self.model, self.seed, "mean", len(self.splits.classes))

    def transforms(self, splits: Splits) -> list[Transform]:
        first = dequantisation(splits.levels, splits.dequantise)
        if self.settings.transform == "none" and not splits.dequantise:
            return first
        if splits.is_table:
            raise BeliefnetsError("model.transform=logit needs pixels, and this data is a table. Set it to none.")
        return [*first, Squeeze(margin_of(self.settings.squeeze, Gmm.squeeze, splits.dequantise)), Logit()]

    def fit_scaled(self, x: Tensor, splits: Splits, start: Model | None) -> Model:
        y = splits.train.labels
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
            adopt_weights(gmm, inner_model(start, GMM))
        # Over all classes. With the variance within a class, a pixel that is always blank in one would decide alone.
        variances = x.var(0, correction=0).double()
        scale = variances.clamp(min=self.settings.least_variance * variances.mean()).sqrt()
        for label in range(len(sizes)):
            self._fit_class(gmm.mixtures, label, x[y == label], scale, start is not None)
        gmm.floors.copy_((self.settings.variance_floor * scale) ** 2)
        gmm.log_priors.copy_((sizes / len(y)).log())
        return gmm

    def _fit_class(
        self, mixtures: GaussianMixtures | DiagonalMixtures, label: int, x: Tensor, scale: Tensor, warm: bool
    ) -> None:
        """EM runs on x / scale, where the floor is ρ² for every feature."""
        from sklearn.exceptions import ConvergenceWarning  # scikit-learn takes a second to import
        from sklearn.mixture import GaussianMixture

        full = isinstance(mixtures, GaussianMixtures)
        rows = scale[:, None] if full else scale
        if warm:
            whiteners = mixtures.whiteners[label] * rows
            precisions = whiteners @ whiteners.mT if full else whiteners.square()
            weights, means = mixtures.log_weights[label].double().softmax(0), mixtures.means[label] / scale
        else:
            parts = [part / scale for part in _slices(x, self.settings.components)]
            weights, means = (
                scale.new_tensor([len(part) / len(x) for part in parts]),
                torch.stack([p.mean(0) for p in parts]),
            )
            precisions = torch.stack([_precision(part, self.settings.variance_floor**2, full) for part in parts])
        em = GaussianMixture(
            self.settings.components,
            covariance_type="full" if full else "diag",
            reg_covar=self.settings.variance_floor**2,
            max_iter=_MOST_STEPS,
            weights_init=weights.numpy(),
            means_init=means.numpy(),
            precisions_init=precisions.numpy(),
            random_state=0,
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


def _slices(x: Tensor, count: int) -> list[Tensor]:
    """Equal parts along the principal axis. k-means often gives a few outliers a component, whose small volume then
    draws other classes' samples."""
    axis = PCA(x.shape[1], 1)
    axis.fit(x)
    return [x[rows] for rows in axis.encode(x)[:, 0].argsort(stable=True).tensor_split(count)]


def _precision(x: Tensor, floor: float, full: bool) -> Tensor:
    if not full:
        return 1 / (x.var(0, correction=0) + floor)
    centred = x - x.mean(0)
    variances, axes = torch.linalg.eigh(centred.T @ centred / len(x))
    return axes / (variances.clamp(min=0) + floor) @ axes.T
