"""What the estimators share: checking the data, training, and asking the trained model."""

__all__ = ["Classifier", "Density", "Estimator", "Reducer"]

import os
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
from beliefnets.data.labels import distinct
from beliefnets.data.matching import frame_to_rows
from beliefnets.data.schema import Schema
from beliefnets.data.splits import Split, Splits, with_validation
from beliefnets.data.tables.cells import cell_text
from beliefnets.errors import BeliefnetsError
from beliefnets.estimators.options import with_options
from beliefnets.settings.job import ModelSettings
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
        from beliefnets.training.recipe import train
        from beliefnets.training.runner import Runner

        self.__dict__.pop("model_", None)
        given = {key: value for key, value in self.get_params().items() if key not in _NOT_SETTINGS}
        options = {key: value for key, value in given.items() if value is not None} | dict(self.options or {})
        settings, seed = with_options(self._defaults(), options), _seed(self.random_state)
        folds = getattr(self, "calibration_folds", 0)
        if folds is not None and (not isinstance(folds, int | np.integer) or folds == 1 or folds < 0):
            raise BeliefnetsError(f"calibration_folds is {folds!r}. Give None, 0, or 2 or more.")
        splits = with_validation(splits, _VALIDATION if settings.needs_validation() else 0, seed)
        with torch.enable_grad():
            outcome = train(
                settings,
                splits,
                Runner(seed=seed),
                None,
                None if folds is None else int(folds),
                own_data=True,
                measure=False,
            )
        # In float32 a row's answer would change in its last digits with the rows around it.
        outcome.model.module.double()
        self.model_, self.settings_ = outcome.model, outcome.settings
        return self

    def _training_rows(self, X: Any) -> tuple[torch.Tensor, Schema]:
        schema = _schema_of(X)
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
        return self._train(Splits(train, None, None, _plain(self.classes_), (x.shape[1],), schema=schema))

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
        return self._sample(n_samples, None if label is None else _plain(np.array([label]))[0], random_state)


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


def _schema_of(X: Any) -> Schema:
    if not isinstance(X, pd.DataFrame) or not all(isinstance(name, str) for name in X.columns):
        return Schema()
    if X.columns.has_duplicates:
        raise BeliefnetsError(f"X has two columns called {X.columns[X.columns.duplicated()][0]!r}. Rename one.")
    categories = {
        name: distinct(map(cell_text, X[name].cat.categories), f"X, column {name!r}", "Merge some.")
        for name, dtype in X.dtypes.items()
        if isinstance(dtype, pd.CategoricalDtype)
    }
    return Schema([name for name in X.columns if name not in categories], categories)


def _plain(labels: NDArray[Any]) -> list[Any]:
    """Labels that a model file can hold: numbers, strings and booleans as they are, and any others as their text."""
    values = [
        label.item() if isinstance(label, np.generic) and labels.dtype.kind not in "mM" else label for label in labels
    ]
    return [value if type(value) in (int, float, str, bool) else str(value) for value in values]


def _seed(random_state: Any) -> int:
    """NumPy's global generator is left alone: None takes fresh entropy."""
    if isinstance(random_state, np.random.RandomState):
        return int(random_state.randint(2**31))
    if isinstance(random_state, int | np.integer):
        return int(random_state)
    if random_state is not None and not isinstance(random_state, np.random.Generator):
        raise BeliefnetsError(f"random_state is {random_state!r}. Give None, an integer or a NumPy generator.")
    return int(np.random.default_rng(random_state).integers(2**31))
