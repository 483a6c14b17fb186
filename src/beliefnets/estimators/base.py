"""What the estimators share: checking the data, training, and asking the trained model."""

__all__ = ["Classifier", "Density", "Estimator", "Reducer"]

import dataclasses
import os
import pkgutil
from collections.abc import Mapping
from typing import Any, Self

import numpy as np
import pandas as pd
import torch
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, ClassNamePrefixFeaturesOutMixin, DensityMixin, TransformerMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from beliefnets.data import limits
from beliefnets.data.arrays import plain_labels, schema_of
from beliefnets.data.matching import frame_to_rows
from beliefnets.data.schema import Schema
from beliefnets.data.splits import Split, Splits, with_validation
from beliefnets.errors import BeliefnetsError
from beliefnets.settings.job import ModelSettings
from beliefnets.settings.options import with_options
from beliefnets.storage.trained import TrainedModel

_VALIDATION = 0.2
# The constructor's arguments that are not settings of the model.
_NOT_SETTINGS = ("options", "random_state", "calibration_folds", "training")


class Estimator(BaseEstimator):  # type: ignore[misc]
    """Each argument is the config key of the same name, and None leaves its default.

    ``options`` holds any other key below ``model``, such as ``{"optimizer.learning_rate": 0.1}``. Columns of a data
    frame that have pandas' category dtype are categorical.

    Attributes:
        model_: the trained model, as ``beliefnets.load`` gives it.
        settings_: every setting that was used, with those that followed the data.
    """

    options: Mapping[str, Any] | None
    random_state: int | np.random.RandomState | None
    model_: TrainedModel

    def _defaults(self) -> ModelSettings:
        raise NotImplementedError

    def fit(self, X: ArrayLike, y: Any = None) -> Self:
        """Train on X. ``y`` is not used."""
        x, schema = self._training_rows(X)
        return self._train(Splits(Split(x), None, None, [], (x.shape[1],), schema=schema))

    def sample(self, n_samples: int = 1, *, random_state: int | None = None) -> NDArray[Any]:
        """(n_samples, inputs) draws from the model. They follow the estimator's ``random_state`` unless given one."""
        return self._sample(n_samples, None, random_state)

    def reconstruct(self, X: ArrayLike) -> NDArray[Any]:
        """What the model makes of each row's code."""
        rows = self._rows(X)
        return self.model_.reconstruct(rows)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a model file, for ``beliefnets.load`` and the command line."""
        check_is_fitted(self, "model_")
        self.model_.save(path)

    def _train(self, splits: Splits) -> Self:
        # Late, so that unpickling an estimator to predict does not import Lightning.
        from beliefnets.training.datamodule import DataModule
        from beliefnets.training.trainer import make_trainer, quietly, torch_threads

        self.__dict__.pop("model_", None)
        given = {key: value for key, value in self.get_params().items() if key not in _NOT_SETTINGS}
        options = {key: value for key, value in given.items() if value is not None}
        options |= {key.removeprefix("model."): value for key, value in (self.options or {}).items()}
        settings, seed = with_options(self._defaults(), options), _seed(self.random_state)
        splits = with_validation(splits, _VALIDATION if settings.needs_validation() else 0, seed)
        data, folds = DataModule.from_splits(splits, seed=seed), getattr(self, "calibration_folds", 0)
        module = pkgutil.resolve_name(settings._target_)(calibration_folds=folds, **dataclasses.asdict(settings))
        module.lean = True
        with torch.enable_grad(), torch_threads(1), quietly():
            make_trainer(data).fit(module, data)
        self.model_, self.settings_ = module.to_model(), module.settings
        # In float32 a row's answer would change in its last digits with the rows around it.
        self.model_.module.double()
        return self

    def _training_rows(self, X: Any) -> tuple[torch.Tensor, Schema]:
        schema = schema_of(X)
        if schema.categories:
            validate_data(self, X, skip_check_array=True)
            x = frame_to_rows(X, schema, "X")
        else:
            x = validate_data(self, X, dtype=np.float64)
        if len(x) < 2:
            raise BeliefnetsError(f"X has {len(x)} sample. Give at least two.")
        limits.check_features(x.shape[1], "X")
        return torch.tensor(np.ascontiguousarray(x)), schema

    def _rows(self, X: Any) -> NDArray[np.float64]:
        check_is_fitted(self, "model_")
        if not self.model_.schema.categories:
            return validate_data(self, X, dtype=np.float64, reset=False)
        if not isinstance(X, pd.DataFrame):
            raise BeliefnetsError("The estimator was fitted on categorical columns. Pass a data frame that has them.")
        validate_data(self, X, skip_check_array=True, reset=False)
        return frame_to_rows(X, self.model_.schema, "X")

    def _sample(self, count: int, label: Any, random_state: int | None) -> NDArray[Any]:
        check_is_fitted(self, "model_")
        return self.model_.sample(
            count, label, seed=_seed(self.random_state if random_state is None else random_state)
        ).x


class Classifier(ClassifierMixin, Estimator):  # type: ignore[misc]
    """Attributes:
    classes_: the labels, in the order of the probabilities' columns.
    """

    def fit(self, X: ArrayLike, y: Any = None) -> Self:
        """Train on X and its labels, and calibrate the probabilities by cross-validation."""
        name = getattr(y, "name", None)
        labels = validate_data(self, y=y)
        x, schema = self._training_rows(X)
        check_classification_targets(labels)
        if len(labels) != len(x):
            raise BeliefnetsError(f"X has {len(x)} rows and y has {len(labels)}. Give one label for each row.")
        self.classes_, indices, counts = np.unique(labels, return_inverse=True, return_counts=True)
        if len(counts) == 1:
            raise BeliefnetsError("y has only one class. A classifier needs two or more.")
        if counts.min() == 1:
            raise BeliefnetsError(f"The class {self.classes_[counts.argmin()]} has one sample. Add more, or remove it.")
        schema = Schema(schema.columns, schema.categories, name if isinstance(name, str) else None)
        train = Split(x, torch.tensor(indices))
        return self._train(Splits(train, None, None, plain_labels(self.classes_), (x.shape[1],), schema=schema))

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        """The most probable label of each row."""
        best = self.predict_log_proba(X).argmax(1)
        return self.classes_[best]

    def predict_log_proba(self, X: ArrayLike) -> NDArray[Any]:
        """(rows, classes)."""
        rows = self._rows(X)
        return torch.from_numpy(self.model_.decision_function(rows)).log_softmax(1).numpy()

    def predict_proba(self, X: ArrayLike) -> NDArray[Any]:
        """(rows, classes)."""
        return np.exp(self.predict_log_proba(X))

    def sample(self, n_samples: int = 1, *, label: Any = None, random_state: int | None = None) -> NDArray[Any]:
        """(n_samples, inputs) draws from one class, or from all in their training proportions."""
        return self._sample(n_samples, None if label is None else plain_labels(np.array([label]))[0], random_state)


class Density(DensityMixin, Estimator):  # type: ignore[misc]
    def score_samples(self, X: ArrayLike) -> NDArray[Any]:
        """The log-density of each row in nats, in the units of X."""
        rows = self._rows(X)
        return self.model_.score_samples(rows)

    def score(self, X: ArrayLike, y: Any = None) -> float:
        """The mean log-density."""
        return float(self.score_samples(X).mean())


class Reducer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Estimator):  # type: ignore[misc]
    def fit(self, X: ArrayLike, y: Any = None) -> Self:
        """Train on X. ``y`` is not used."""
        super().fit(X)
        self._n_features_out = self.model_.transform(np.empty((0, *self.model_.shape))).shape[1]
        return self

    def transform(self, X: ArrayLike) -> NDArray[Any]:
        """(rows, features) codes."""
        rows = self._rows(X)
        return self.model_.transform(rows)


def _seed(random_state: Any) -> int:
    """NumPy's global generator is left alone: None takes fresh entropy."""
    if isinstance(random_state, np.random.RandomState):
        return int(random_state.randint(2**31))
    if isinstance(random_state, int | np.integer):
        return int(random_state)
    if random_state is not None and not isinstance(random_state, np.random.Generator):
        raise BeliefnetsError(f"random_state is {random_state!r}. Give None, an integer or a NumPy generator.")
    return int(np.random.default_rng(random_state).integers(2**31))
