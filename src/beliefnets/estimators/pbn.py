"""The PBN as a classifier, as a regressor and as a density."""

__all__ = ["PBNClassifier", "PBNDensity", "PBNRegressor"]

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from beliefnets.data.intake import Given
from beliefnets.data.splits import Splits
from beliefnets.errors import BeliefnetsError
from beliefnets.estimators.base import Density, Estimator, Reducer, seed_of
from beliefnets.estimators.supervised import Classifier, Regressor
from beliefnets.models.calibration.novelty import check_rate
from beliefnets.settings.convolutional import ConvolutionalPbn
from beliefnets.settings.job import ModelSettings
from beliefnets.settings.pbn import AutoencoderPbn, DeterministicPbn, GenerativePbn, TunedPbn
from beliefnets.settings.series import SeriesPbn
from beliefnets.training.outliers import outliers_of

_TRAININGS = {
    "generative": GenerativePbn,
    "autoencoder": AutoencoderPbn,
    "deterministic": DeterministicPbn,
    "tuned": TunedPbn,
}
_FLAT_ONLY = "layers", "data_range", "variance_floor", "temperature", "preference"


class _Pbn(Estimator):
    training: str = "tuned"

    def novelty_p_values(self, X: ArrayLike) -> NDArray[Any]:
        """For each row, the share of held-out training samples that looked at least as strange."""
        rows = self._rows(X)
        return self.model_.novelty_p_values(rows)

    def is_novel(self, X: ArrayLike, false_alarm_rate: float = 0.05) -> NDArray[Any]:
        """Whether each row is unlike every class. Of each class's ordinary rows, about that share is flagged."""
        rows = self._rows(X)
        return self.model_.is_novel(rows, false_alarm_rate)

    def _defaults(self) -> ModelSettings:
        if self.training not in _TRAININGS:
            raise BeliefnetsError(f"training is {self.training!r}. Choose one of: {', '.join(_TRAININGS)}.")
        if self.modality == "series":
            for key in (key for key in ("hidden", "steps", *_FLAT_ONLY) if getattr(self, key, None) is not None):
                raise BeliefnetsError(f"The model of series has no {key}. Leave it out.")
            if self.training != "tuned":
                raise BeliefnetsError("The paper's ways of training take no series. Leave out training.")
            return SeriesPbn()
        if self._image is None or self.training != "tuned":
            return _TRAININGS[self.training]()
        for key in (key for key in _FLAT_ONLY if getattr(self, key, None) is not None):
            raise BeliefnetsError(
                f"X holds images, and the convolutional PBN has no {key}. Leave it out, or make each image a flat row."
            )
        return ConvolutionalPbn()


class PBNClassifier(Classifier, _Pbn):
    """A classifier made of projected belief networks, which also gives densities, samples and a test of novelty.

    By default it trains ``model=pbn_tuned`` on a table, ``pbn_convolutional`` on images and ``pbn_series`` on series.

    Args:
        hidden: the number of features that each network gives.
        layers: the sizes of each network's layers below the top one.
        data_range: where the inputs lie: "unit", "positive", "truncated_gaussian" or "real".
        components: the number of components in each mixture.
        variance_floor: how much each feature's variance is raised, which guards against overfitting.
        temperature: how evenly the networks count. At 1 the best-fitting one decides, and at 1000 all count alike.
        preference: how much more a class's own network counts than the others.
        steps: the number of optimiser steps.
        training: "tuned", or one of the paper's methods: "generative", "autoencoder" or "deterministic".
        calibration_folds: the folds that calibrate the probabilities and the test of novelty. 0 skips them.
        class_weight: "balanced", or a dict of weights by label.
        unlabelled: a label that marks a row as having none, such as -1. NaN and None always do.
        modality: "series" if X holds series. By default X is a table if it has two axes, and otherwise images.
        options: any other config key below ``model``, such as ``{"windows": 0}``.
        random_state: the seed of the starting weights and of every draw.
        device: where it trains and answers: "cpu", "cuda" or "cuda:1".

    Examples:
        >>> from sklearn.datasets import load_digits
        >>> digits = load_digits()
        >>> classifier = PBNClassifier(calibration_folds=2, random_state=0).fit(digits.images[:60], digits.target[:60])
        >>> classifier.predict(digits.images[100:103])
        array([4, 0, 5])
        >>> classifier.explain(digits.images[100:103]).shape
        (3, 8, 8)
    """

    def __init__(
        self,
        hidden: int | None = None,
        *,
        layers: Sequence[int] | None = None,
        data_range: str | None = None,
        components: int | None = None,
        variance_floor: float | None = None,
        temperature: float | None = None,
        preference: float | None = None,
        steps: int | None = None,
        training: str = "tuned",
        calibration_folds: int | None = None,
        class_weight: str | Mapping[Any, float] | None = None,
        unlabelled: Any = None,
        modality: str | None = None,
        options: Mapping[str, Any] | None = None,
        random_state: int | np.random.RandomState | None = None,
        device: str = "cpu",
    ) -> None:
        self.hidden = hidden
        self.layers = layers
        self.data_range = data_range
        self.components = components
        self.variance_floor = variance_floor
        self.temperature = temperature
        self.preference = preference
        self.steps = steps
        self.training = training
        self.calibration_folds = calibration_folds
        self.class_weight = class_weight
        self.unlabelled = unlabelled
        self.modality = modality
        self.options = options
        self.random_state = random_state
        self.device = device

    def score_samples(self, X: ArrayLike) -> NDArray[Any]:
        """The log-density of each row in nats, over all classes."""
        rows = self._rows(X)
        return self.model_.score_samples(rows)


class PBNRegressor(Regressor, _Pbn):
    """Predicts a quantity, with intervals and reasons. It also gives the rows' density and a test of novelty.

    The prediction is that of Gaussian processes, whose centres are drawn from a PBN's density of the rows.

    Args:
        calibration_folds: the folds that calibrate the test of novelty. 0 skips them. The intervals need none.
        modality: "series" if X holds series. By default X is a table if it has two axes, and otherwise images.
        options: any config key below ``model``, or one of ``data=table`` that speaks of columns.
        random_state: the seed of every draw.
        device: where it trains and answers: "cpu", "cuda" or "cuda:1".

    Examples:
        >>> from sklearn.datasets import load_diabetes
        >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
        >>> regressor = PBNRegressor(calibration_folds=0, random_state=0).fit(X[:200], y[:200])
        >>> regressor.score(X[200:], y[200:]) > 0.45, regressor.predict_interval(X[200:], coverage=0.9).shape
        (True, (242, 2))
        >>> sorted(X.columns[regressor.feature_importances_.argsort()[-2:]])
        ['bmi', 's5']
    """

    def __init__(
        self,
        *,
        calibration_folds: int | None = None,
        modality: str | None = None,
        options: Mapping[str, Any] | None = None,
        random_state: int | np.random.RandomState | None = None,
        device: str = "cpu",
    ) -> None:
        self.calibration_folds = calibration_folds
        self.modality = modality
        self.options = options
        self.random_state = random_state
        self.device = device

    def score_samples(self, X: ArrayLike) -> NDArray[Any]:
        """The log-density of each row in nats, whatever its quantity."""
        rows = self._rows(X)
        return self.model_.score_samples(rows)


class PBNDensity(Density, Reducer, _Pbn):
    """A projected belief network of unlabelled data: a density, a code and a test of novelty.

    Args:
        hidden: the number of features that each network gives.
        layers: the sizes of each network's layers below the top one.
        data_range: where the inputs lie: "unit", "positive", "truncated_gaussian" or "real".
        components: the number of components in each mixture.
        variance_floor: how much each feature's variance is raised, which guards against overfitting.
        steps: the number of optimiser steps.
        training: "tuned", or one of the paper's methods: "generative", "autoencoder" or "deterministic".
        calibration_folds: the folds that calibrate the test of novelty. 0 skips them, and leaves no such test.
        modality: "series" if X holds series. By default X is a table if it has two axes, and otherwise images.
        options: any other config key below ``model``, such as ``{"windows": 0}``.
        random_state: the seed of the starting weights and of every draw.
        device: where it trains and answers: "cpu", "cuda" or "cuda:1".

    Attributes:
        outlier_scores_: after ``fit_predict``, each row's score. The higher it is, the stranger the row.

    Examples:
        >>> from sklearn.datasets import load_iris
        >>> density = PBNDensity(calibration_folds=2, random_state=0).fit(load_iris().data)
        >>> density.is_novel([[5.0, 3.4, 1.5, 0.2], [5.0, 3.4, 6.5, 0.2]])
        array([False,  True])
    """

    def __init__(
        self,
        hidden: int | None = None,
        *,
        layers: Sequence[int] | None = None,
        data_range: str | None = None,
        components: int | None = None,
        variance_floor: float | None = None,
        steps: int | None = None,
        training: str = "tuned",
        calibration_folds: int | None = None,
        modality: str | None = None,
        options: Mapping[str, Any] | None = None,
        random_state: int | np.random.RandomState | None = None,
        device: str = "cpu",
    ) -> None:
        self.hidden = hidden
        self.layers = layers
        self.data_range = data_range
        self.components = components
        self.variance_floor = variance_floor
        self.steps = steps
        self.training = training
        self.calibration_folds = calibration_folds
        self.modality = modality
        self.options = options
        self.random_state = random_state
        self.device = device

    def fit_predict(self, X: ArrayLike, y: Any = None, *, false_alarm_rate: float = 0.05) -> NDArray[Any]:
        """Train on X as ``fit`` does, and give −1 for each outlier of X itself and +1 for each other row.

        No row vouches for itself, nor a cluster of under 8% of the rows for its members. About ``false_alarm_rate`` of
        the ordinary rows is flagged too. ``is_novel`` is for rows that the model was not trained on.
        """
        from beliefnets.training.trainer import torch_threads  # late, as in _train

        check_rate(false_alarm_rate)
        if self.modality == "series":
            raise BeliefnetsError("fit_predict takes no series. Fit on ordinary ones, and give the others to is_novel.")
        splits = self._take_in(X, Given())
        with torch_threads(1):
            outliers = outliers_of(splits, false_alarm_rate, seed_of(self.random_state))
        self._train(splits)
        self.outlier_scores_ = outliers.scores.numpy()
        return np.where(outliers.flags.numpy(), -1, 1)

    def _take_in(self, X: Any, given: Given) -> Splits:
        self.__dict__.pop("outlier_scores_", None)
        return super()._take_in(X, given)
