"""What the estimators share: checking the data, training, and asking the trained model."""

__all__ = ["Density", "Estimator", "Reducer", "checked_weights", "like", "seed_of"]

import dataclasses
import math
import os
import pkgutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
import torch
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, DensityMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from beliefnets.data.arrays import array_splits, has_image_shape
from beliefnets.data.files import group_names
from beliefnets.data.frames import by_parts, like_frame, like_given
from beliefnets.data.intake import Given
from beliefnets.data.overlap import count_repeats
from beliefnets.data.rows import as_frame
from beliefnets.data.series.reading import of_any, series_splits
from beliefnets.data.splits import Splits, with_validation
from beliefnets.data.tables.frame import as_pandas, is_frame, no_rows
from beliefnets.data.unlabelled import apart_from_tests
from beliefnets.data.weights import with_weights
from beliefnets.errors import BeliefnetsError, warn
from beliefnets.inference.answering import checked_device
from beliefnets.inference.trained import TrainedModel
from beliefnets.settings.job import USUAL_MODELS, ModelSettings
from beliefnets.settings.options import plain, with_options

_VALIDATION = 0.2
# The constructor's arguments that are not settings of the model.
_NOT_SETTINGS = (
    *("options", "random_state", "device", "calibration_folds"),
    *("training", "class_weight", "unlabelled", "modality"),
)
_MANY_REPEATS = 0.05


class Estimator(BaseEstimator):  # type: ignore[misc]
    """What the scikit-learn estimators share. They need no scaler in front of them.

    X is a table if it has two axes, (rows, columns). It may have missing values, and may be a data frame of pandas,
    polars or Arrow, whose columns are later matched by name. Each column is taken for what it would be in a file, so
    ids, dates and free text are set aside with a warning, and the rows that share an id stay together in every fold.
    Categories and booleans are categories, and durations are numbers of days. Null, NaN and NaT are gaps.

    X holds images if it is (n, height, width), (n, height, width, channels) or (n, channels, height, width). The last
    axis is taken for the channels if it has at most four entries. White is 255 if X is of ``uint8``, or if its largest
    value is from 128 to 255. Other values outside [0, 1] are scaled by their range in the training images. Later images
    may also run from 0 to 1 or from 0 to 255. Values a little beyond black or white are clipped with a warning, and any
    other scale is an error. A log-density is in the units of the training images.

    With ``modality="series"``, X is (n, length), (n, channels, length), a list of such series of any lengths, or a list
    of the paths of sounds. NaN is a gap. ``options={"data.group": speakers}`` keeps series together in every fold.

    Each argument is the config key of the same name, and None leaves its default, which may follow the data.
    ``options`` holds any other key below ``model``, such as ``{"optimizer.learning_rate": 0.1}``. A grid search reaches
    that one as ``options__optimizer__learning_rate``. It also takes the keys of ``data=table`` that speak of columns,
    as in ``{"data.numeric": ["day"], "data.group": "patient"}``. With early stopping, a fifth of X is held out.

    The estimators print nothing, write no files, leave the global random state alone, and can be pickled. They pass
    scikit-learn's ``check_estimator``, but for its array-API check.

    They train on one thread, so that a seed gives the same model with any number of cores, and answer on all of torch's
    threads, in float64. The windows of images, and those of a table of many rows, are worked out in float32. So a
    table's probabilities can differ in about the seventh decimal between a small call and a large one. With a GPU for
    ``device``, the steps of ``fit`` run there, and so do predictions, log-densities, p-values and codes.

    Attributes:
        model_: the trained model, as ``beliefnets.load`` gives it.
        settings_: every setting that was used, with those that followed the data.
        curves_: what each stage of training recorded, by name, as pairs of a step and a value.
    """

    options: Mapping[str, Any] | None
    random_state: int | np.random.RandomState | None
    model_: TrainedModel
    modality: str | None = None
    device = "cpu"
    _frame: Any = None
    """No rows, but the columns of a training X that held more than numeric features."""
    _numbers: Any = None
    """The same, of a training frame that held only numeric features, and not all of them floats."""
    _image: tuple[int, ...] | None = None
    """The shape of one image or of one sampled series, if X held those."""

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def set_params(self, **params: Any) -> Self:
        """As for any estimator. ``options__KEY`` sets one key of ``options``, with ``__`` between its parts."""
        nested = {key: params.pop(key) for key in list(params) if key.startswith("options__")}
        super().set_params(**params)
        if nested:
            keys = {key.removeprefix("options__").replace("__", "."): value for key, value in nested.items()}
            self.options = {key: value for key, value in (self.options or {}).items() if key not in keys} | keys
        return self

    def _defaults(self) -> ModelSettings:
        raise NotImplementedError

    def fit(self, X: ArrayLike, y: Any = None, sample_weight: ArrayLike | None = None) -> Self:
        """Train on X. ``y`` is not used.

        ``sample_weight`` says how much each row counts. A whole number is the same as so many copies of the row.
        """
        return self._train(self._take_in(X, Given(weights=checked_weights(sample_weight, X))))

    def sample(self, n_samples: int = 1, *, gaps: bool = False, random_state: int | None = None) -> Any:
        """(n_samples, inputs) draws from the model. They follow the estimator's ``random_state`` unless given one.

        If X was a data frame that held more than floats, they are a data frame with its columns and dtypes. If it held
        images, they have an image's shape. With ``gaps``, a table's samples have missing values as X had.
        """
        return self._sample(n_samples, None, random_state, gaps=gaps)[0]

    def reconstruct(self, X: ArrayLike) -> Any:
        """What the model makes of each row's code: a data frame, if X is one that holds more than numbers."""
        rows = self._rows(X)
        schema = self.model_.schema
        if not schema.categories and self._frame is None:
            return self.model_.reconstruct(rows)
        frame = as_frame(rows, schema)
        frame = by_parts(lambda part: like_frame(self.model_.reconstruct(part), schema, part), frame, schema.inputs)
        return like_given(frame, X)

    def impute(self, X: ArrayLike, *, draws: int | None = None, random_state: int | None = None) -> Any:
        """X with each missing value filled in from the rest of its row or image. A data frame gives a data frame.

        With ``draws``, a table gives a list of so many completed copies, each a draw, for multiple imputation. They
        follow the estimator's ``random_state`` unless given one.
        """
        rows = self._rows(X)
        if draws is None:
            return like(self.model_.impute(rows), X)
        return [like(copy, X) for copy in self.model_.impute(rows, draws=draws, random_state=self._seed(random_state))]

    def explain(self, X: ArrayLike) -> Any:
        """How odd each cell or pixel is, in the shape of X: about its standard deviations from what is expected."""
        rows = self._rows(X)
        return like(self.model_.explain(rows), X)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a model file, for ``beliefnets.load`` and the command line."""
        check_is_fitted(self, "model_")
        self.model_.save(path)

    def _settings(self) -> ModelSettings:
        given = {key: value for key, value in self.get_params().items() if key not in _NOT_SETTINGS}
        given = {key: value for key, value in given.items() if value is not None}
        options = {key.removeprefix("model."): value for key, value in (self.options or {}).items()}
        options = {key: value for key, value in options.items() if not key.startswith("data.")}
        for key in (key for key in given if key in options and plain(options[key]) != plain(given[key])):
            warn(f"The argument {key}={given[key]!r} is used, and not the {options[key]!r} in options. Give only one.")
        return with_options(self._defaults(), options | given)

    def _train(self, splits: Splits, **changes: Any) -> Self:
        """``changes`` take the place of the estimator's own settings."""
        # Late, so that unpickling an estimator to predict does not import Lightning.
        from beliefnets.training.datamodule import DataModule
        from beliefnets.training.strategy import JobStrategy
        from beliefnets.training.trainer import make_trainer, quietly, torch_threads

        folds = changes.pop("calibration_folds", getattr(self, "calibration_folds", 0))
        settings, seed = with_options(self._settings(), changes), seed_of(self.random_state)
        splits = apart_from_tests(with_validation(splits, _VALIDATION if settings.needs_validation() else 0, seed))
        splits = _in_order(
            with_weights(splits, getattr(self, "class_weight", None)),
            bool(splits.schema.groups) or splits.schema.modality == "series",
        )
        data = DataModule.from_splits(splits, seed=seed)
        module = pkgutil.resolve_name(settings._target_)(calibration_folds=folds, **dataclasses.asdict(settings))
        module.only_own_callbacks = True
        with torch.enable_grad(), torch_threads(1), quietly():
            make_trainer(data, JobStrategy(checked_device(self.device))).fit(module, data)
        self.model_, self.settings_, self.curves_ = (
            module.to_model(),
            module.settings,
            module.recipe.run.history.curves(),
        )
        # In float32 a row's answer would change in its last digits with the rows around it.
        self.model_.module.double()
        return self

    def _take_in(self, X: Any, given: Given) -> Splits:
        # First of all, so that a fit that fails cannot leave the last model beside what was learnt of other data.
        self.__dict__.pop("model_", None)
        self._frame = self._numbers = self._image = None
        keys = {
            key.removeprefix("data."): part for key, part in (self.options or {}).items() if key.startswith("data.")
        }
        if self.modality not in (None, *USUAL_MODELS):
            raise BeliefnetsError(f"modality is {self.modality!r}. Give None, or one of: {', '.join(USUAL_MODELS)}.")
        if self.modality == "series":
            return self._take_series(X, given, keys)
        pixels, x = has_image_shape(X), as_pandas(X)
        if self.modality is not None and pixels != (self.modality == "image"):
            raise BeliefnetsError(
                f"modality is {self.modality!r}, but X has {'more than' if pixels else 'only'} two axes. Reshape it."
            )
        if not pixels:
            x = validate_data(self, x, skip_check_array=is_frame(x), dtype=np.float64, ensure_all_finite="allow-nan")
        splits = array_splits(x, given, pixels, keys, 'options={{"data.{key}": {value!r}}}')
        if pixels:
            validate_data(self, splits.train.x.numpy(), skip_check_array=True)
            self._image = splits.shape
        elif splits.schema.categories or splits.shape != x.shape[1:] or _has_times(x):
            self._frame = no_rows(X if is_frame(X) else x)
        elif is_frame(X) and any(kind.kind != "f" for kind in x.dtypes):
            self._numbers = no_rows(X)
        return splits

    def _take_series(self, X: Any, given: Given, keys: Mapping[str, Any]) -> Splits:
        found = of_any(X)
        if keys.keys() - {"group"}:
            raise BeliefnetsError('Series take no key of data but "data.group", with a group for each. Leave it out.')
        if (groups := keys.get("group")) is not None:
            found.groups = (
                group_names([*map(Path, found.places)], groups) if isinstance(groups, str) else [*map(str, groups)]
            )
            if len(found.groups) != len(found.series):
                raise BeliefnetsError(
                    f"data.group has {len(found.groups)} values for {len(found.series)} series. Give one each."
                )
        splits = series_splits(found, given)
        self._image, self.n_features_in_ = splits.shape[1:] if found.is_flat else splits.shape, math.prod(splits.shape)
        return splits

    def _rows(self, X: Any) -> Any:
        """X, checked as scikit-learn checks it. It is not converted here, since the model does that in blocks."""
        check_is_fitted(self, "model_")
        self.model_.device = self.device
        if self._image is not None or (is_frame(X) and hasattr(self, "feature_names_in_") and _has_names(X)):
            return X
        if is_frame(X):
            validate_data(self, as_pandas(X), skip_check_array=True, reset=False)
            return X
        template = None if self._frame is None else pd.DataFrame(as_pandas(self._frame))
        if template is not None and not all(kind.kind in "biuf" for kind in template.dtypes):
            raise BeliefnetsError(
                "The estimator was fitted on categorical columns, text or dates. Pass a data frame that has them."
            )
        rows = validate_data(self, X, dtype="numeric", ensure_all_finite="allow-nan", reset=False)
        return rows if template is None else pd.DataFrame(rows, columns=template.columns)

    def _sample(self, count: int, label: Any, random_state: int | None, **asked: Any) -> tuple[Any, Any]:
        """The samples in the form of X, and the model's own answer."""
        check_is_fitted(self, "model_")
        drawn = self.model_.sample(count, label, seed=self._seed(random_state), **asked)
        if self._image is not None:
            return drawn.x.reshape(len(drawn.x), *self._image[:-1], -1), drawn
        if (frame := self._numbers if self._frame is None else self._frame) is None:
            return drawn.x, drawn
        template = pd.DataFrame(as_pandas(frame)).reset_index(drop=True)
        return like_given(like_frame(drawn.x, self.model_.schema, template, blank=True), frame), drawn

    def _seed(self, random_state: int | None) -> int:
        return seed_of(self.random_state if random_state is None else random_state)


class Density(DensityMixin, Estimator):  # type: ignore[misc]
    def score_samples(self, X: ArrayLike) -> NDArray[Any]:
        """The log-density of each row in nats, in the units of X."""
        rows = self._rows(X)
        return self.model_.score_samples(rows)

    def score(self, X: ArrayLike, y: Any = None) -> float:
        """The mean log-density."""
        return float(self.score_samples(X).mean())


class Reducer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Estimator):  # type: ignore[misc]
    def _train(self, splits: Splits, **changes: Any) -> Self:
        super()._train(splits, **changes)
        self._n_features_out = self.model_.transform(np.empty((0, *self.model_.shape))).shape[1]
        return self

    def transform(self, X: ArrayLike) -> NDArray[Any]:
        """The code of each row, (rows, features)."""
        rows = self._rows(X)
        return self.model_.transform(rows)


def _has_times(x: Any) -> bool:
    return is_frame(x) and any(kind.kind in "mM" for kind in x.dtypes)


def _has_names(frame: Any) -> bool:
    return not isinstance(frame, pd.DataFrame) or all(isinstance(name, str) for name in frame.columns)


def like(answer: Any, X: Any) -> Any:
    """An array went to the model as a frame, if training set some of its columns aside."""
    return answer if is_frame(X) or not is_frame(answer) else like_given(answer, X)


def checked_weights(sample_weight: ArrayLike | None, X: Any) -> NDArray[np.float64] | None:
    if sample_weight is None:
        return None
    rows = as_pandas(X)
    weights, count = np.array(sample_weight, np.float64), len(rows if hasattr(rows, "__len__") else np.asarray(rows))
    if weights.shape != (count,) or not (np.isfinite(weights) & (weights >= 0)).all() or not weights.any():
        raise BeliefnetsError(
            f"sample_weight must hold a finite weight for each of the {count} rows, none negative and not all zero."
        )
    return weights


def _in_order(splits: Splits, has_ids: bool) -> Splits:
    """Sorted if many rows are repeated, so that weights and copies give one model, in whatever order they came."""
    train = splits.train
    if has_ids or (splits.groups is None and count_repeats(train) <= _MANY_REPEATS * len(train)):
        return splits
    order = torch.from_numpy(
        np.lexsort([*train.x.numpy().T[::-1], (train.labels if train.y is None else train.y).numpy()])
    )
    return dataclasses.replace(splits, train=train[order], groups=None)


def seed_of(random_state: Any) -> int:
    """NumPy's global generator is left alone: None takes fresh entropy."""
    if isinstance(random_state, np.random.RandomState):
        return int(random_state.randint(2**31))
    if isinstance(random_state, int | np.integer):
        return int(random_state)
    if random_state is not None and not isinstance(random_state, np.random.Generator):
        raise BeliefnetsError(f"random_state is {random_state!r}. Give None, an integer or a NumPy generator.")
    return int(np.random.default_rng(random_state).integers(2**31))
