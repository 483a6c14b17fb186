"""What the estimators that are trained on a target share: classes with their gaps, a quantity, and reasons."""

__all__ = ["Classifier", "Regressor"]

import dataclasses
from collections.abc import Mapping
from typing import Any, Self

import numpy as np
import pandas as pd
import torch
from numpy.typing import ArrayLike, NDArray
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.metrics import accuracy_score
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import assert_all_finite, check_is_fitted, column_or_1d, validate_data

from beliefnets.data.given import known_labels, label_array, plain_labels, quantities
from beliefnets.data.intake import Given
from beliefnets.data.splits import UNLABELLED, Splits
from beliefnets.data.tables.base import numbered_names
from beliefnets.data.tables.cells import cell_text
from beliefnets.errors import BeliefnetsError
from beliefnets.estimators.base import Estimator, checked_weights, like
from beliefnets.settings import limits

_NAMING = "boolean", "integer", "date", "datetime", "datetime64"
_ROWS_AT_ONCE = 4096


class _Supervised(Estimator):
    def contributions(self, X: ArrayLike) -> Any:
        """How much each cell, or each moment of a series, spoke for the answer given, in the shape of X.

        It is in the units of the quantity, or in the log-odds of the predicted class, and negative where it spoke
        against. It says how the model answers, and not what causes what.
        """
        rows = self._rows(X)
        return like(self.model_.contributions(rows), X)

    @property
    def feature_importances_(self) -> NDArray[Any]:
        """For a table: each column's share of the contributions' sizes, in the order of X. One set aside has 0."""
        check_is_fitted(self, "model_")
        shares = dict(zip(self.model_.feature_names_, self.model_.feature_importances_, strict=True))
        template = self._numbers if self._frame is None else self._frame
        names = [*map(cell_text, getattr(self, "feature_names_in_", getattr(template, "columns", ())))]
        names = names if shares.keys() <= {*names} else numbered_names(self.n_features_in_)
        return np.array([shares.get(name, 0.0) for name in names])

    def _target(self, y: Any) -> NDArray[Any]:
        if y is None:
            validate_data(self, y=y)
        return np.asarray(column_or_1d(label_array(y), warn=True))

    def _train_for(self, y: Any, splits: Splits, **facts: Any) -> Self:
        label = name if isinstance(name := getattr(y, "name", None), str) and name else None
        return self._train(dataclasses.replace(splits, schema=dataclasses.replace(splits.schema, label=label, **facts)))


class Regressor(RegressorMixin, _Supervised):  # type: ignore[misc]
    """An estimator that is trained on a quantity."""

    def fit(self, X: ArrayLike, y: Any = None, sample_weight: ArrayLike | None = None) -> Self:
        """Train on X and a number for each row. The rows for which that is NaN are left out, with a warning.

        ``sample_weight`` says how much each row counts. A whole number is the same as so many copies of the row.
        """
        self.__dict__.pop("model_", None)
        return self._train_for(
            y, self._take_in(X, Given(quantities(self._target(y)), (), checked_weights(sample_weight, X)))
        )

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        """The quantity that is expected for each row. If no training value was negative, nor is any of these."""
        rows = self._rows(X)
        return self.model_.predict(rows)

    def predict_interval(self, X: ArrayLike, coverage: float = 0.9) -> NDArray[Any]:
        """(rows, 2): bounds that hold the true quantity in that share of rows like those of training."""
        rows = self._rows(X)
        return self.model_.predict_interval(rows, coverage)


class Classifier(ClassifierMixin, _Supervised):  # type: ignore[misc]
    """An estimator that is trained on labels.

    Attributes:
        classes_: the labels, in the order of the probabilities' columns.
    """

    class_weight: str | Mapping[Any, float] | None = None
    unlabelled: Any = None

    def fit(self, X: ArrayLike, y: Any = None, sample_weight: ArrayLike | None = None) -> Self:
        """Train on X and its labels, and calibrate the probabilities by cross-validation.

        A row whose label is NaN, None, empty or the marker ``unlabelled`` is an unlabelled one, and is learnt from too.
        ``sample_weight`` says how much each row counts. A whole number is the same as so many copies of the row.
        """
        self.__dict__.pop("model_", None)
        given, weights = self._target(y), checked_weights(sample_weight, X)
        labels, rows = self._labels(given)
        if weights is not None and len(weights) == len(given):
            labels, rows = labels[weights[rows] > 0], rows[weights[rows] > 0]
        indices = np.full(len(given), UNLABELLED)
        classes, indices[rows], counts = np.unique(labels, return_inverse=True, return_counts=True)
        splits = self._take_in(X, Given(indices, plain_labels(classes), weights))
        self._set_classes(classes)
        if counts.min() == 1 and weights is None and self.modality != "series":
            raise BeliefnetsError(f"The class {self.classes_[counts.argmin()]} has one sample. Add more, or remove it.")
        return self._train_for(y, splits, unlabelled=None if self.unlabelled is None else str(self.unlabelled))

    def score(self, X: ArrayLike, y: Any, sample_weight: ArrayLike | None = None) -> float:
        """The accuracy on the rows that have a label."""
        labels, rows = known_labels(y, self.unlabelled, len(predicted := self.predict(X)))
        weights = None if sample_weight is None else np.asarray(sample_weight)[rows]
        return float(accuracy_score(labels, predicted[rows], sample_weight=weights))

    def _labels(self, y: NDArray[Any]) -> tuple[NDArray[Any], NDArray[np.intp]]:
        """Those that there are, and their rows."""
        labels, rows = known_labels(y, self.unlabelled)
        assert_all_finite(labels, input_name="y")
        check_classification_targets(labels.astype(str) if pd.api.types.infer_dtype(labels) in _NAMING else labels)
        return labels, rows

    def _set_classes(self, classes: NDArray[Any]) -> None:
        if len(classes) > limits.CLASSES:
            raise BeliefnetsError(
                f"y has {len(classes):,} classes, and the limit is {limits.CLASSES:,}. Merge the rare ones, or leave "
                "them out."
            )
        if len(classes) == 1:
            raise BeliefnetsError("y has only one class. A classifier needs two or more.")
        self.classes_ = classes

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        """The most probable label of each row."""
        rows = self._rows(X)
        return self._as_given(self.model_.predict(rows))

    def predict_log_proba(self, X: ArrayLike) -> NDArray[Any]:
        """The logarithm of each class's probability, (rows, classes)."""
        rows = self._rows(X)
        scores = self.model_.decision_function(rows)
        self.model_.warn_if_uncalibrated()
        for block in torch.from_numpy(scores).split(_ROWS_AT_ONCE):
            block.copy_(block.log_softmax(1))
        return scores

    def predict_proba(self, X: ArrayLike) -> NDArray[Any]:
        """Each class's probability, (rows, classes), in the order of ``classes_``."""
        logarithms = self.predict_log_proba(X)
        return np.exp(logarithms, out=logarithms)

    def predict_set(self, X: ArrayLike, coverage: float = 0.9) -> NDArray[Any]:
        """(rows, classes), boolean: sets that hold the true class in at least that share of rows like the training's.

        A set always holds the predicted class, so a model that errs more rarely than 1 − coverage covers more.
        """
        rows = self._rows(X)
        return self.model_.predict_set(rows, coverage)

    def sample(
        self,
        n_samples: int = 1,
        *,
        label: Any = None,
        return_y: bool = False,
        gaps: bool = False,
        random_state: int | None = None,
    ) -> Any:
        """(n_samples, inputs) draws from one class, or from all in their training proportions.

        With ``return_y`` it gives (X, y). The other arguments are as for a density's ``sample``.
        """
        check_is_fitted(self, "model_")
        stored = dict(zip(pd.Index(self.classes_), self.model_.classes_.tolist(), strict=True))
        x, drawn = self._sample(n_samples, stored.get(label, label), random_state, gaps=gaps, return_y=return_y)
        return (x, self._as_given(drawn.y)) if return_y else x

    def _as_given(self, labels: NDArray[Any]) -> NDArray[Any]:
        """The model's labels as those of y."""
        order = (stored := self.model_.classes_).argsort()
        return self.classes_[order[stored.searchsorted(labels, sorter=order)]]
