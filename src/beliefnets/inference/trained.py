"""A trained model as a user holds it: arrays in, arrays out, and the user's own labels."""

__all__ = ["TrainedModel", "assemble", "input_dtype", "load"]

import dataclasses
import importlib
import math
import os
import warnings
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor

from beliefnets.data.pixels import PixelScale, is_eight_bit
from beliefnets.data.rows import as_frame, collect, counting_from, input_blocks
from beliefnets.data.schema import Schema
from beliefnets.errors import BeliefnetsError, BeliefnetsWarning, NotOfferedError, warn
from beliefnets.inference.sampling import NEARNESS, labelled_sample, with_gaps
from beliefnets.models.base import Model
from beliefnets.models.blocks import rows_at_once
from beliefnets.models.boltzmann.rbm import RBM
from beliefnets.models.calibration.novelty import NoveltyTest, check_rate, novelty_test_of
from beliefnets.models.convolutional.pbn import ConvolutionalPBN
from beliefnets.models.preprocessing.columns import Standardise
from beliefnets.models.tabular.synthesis import drawn_into
from beliefnets.models.tabular.table import TableModel, table_of
from beliefnets.models.wrapper import unwrapped
from beliefnets.projection.checks import check_range
from beliefnets.settings import limits
from beliefnets.storage.migrations.models import schema_of
from beliefnets.storage.model_file import pack, read_model, write_model
from beliefnets.storage.reliability import warning_message, warning_of
from beliefnets.storage.trained import _unpickle
from beliefnets.units.gaussian import Gaussian

_INPAINTED_AT_ONCE = _LEAST_DRAWN_AT_ONCE = 1024
_ONLY_TABLES = "Only a model of a table can, and an old one must be trained again first."
_MIDWAY = "It was kept before its fit ended. Run trainer.test on its module with the same data, and then to_model()."
_TRAIN_FOR_NOVELTY = (
    "Train model=pbn_tuned or pbn_convolutional with calibration_folds above 0, or any PBN with data.validation=0.2."
)


class Draws(NamedTuple):
    x: NDArray[Any]
    efficiency: float
    """The fraction of draws that gave a sample."""


class LabelledDraws(NamedTuple):
    x: NDArray[Any]
    y: NDArray[Any]
    efficiency: float


class TrainedModel:
    """A model with its preprocessing, as ``load`` gives it. A method that the model does not offer raises an error.

    An input x is an array or a tensor of (rows, N) or (rows, *shape), or a data frame of pandas, polars or Arrow
    whose columns are matched by name. Pixels run from 0 to 1 or from 0 to 255, or are in the training images' units. In
    an array, a table's numeric columns come first, and then each categorical one, one-hot. ``reconstruct`` and
    ``sample`` give such arrays.

    Attributes:
        classes_: the labels, in the order of the scores' columns.
        shape: the shape of one sample.

    Examples:
        >>> import torch, beliefnets
        >>> x = torch.randn(100, 6)
        >>> model = beliefnets.dual(torch.nn.Sequential(torch.nn.Linear(6, 2)), "real", x)
        >>> samples, efficiency = model.sample(5, seed=0)
        >>> model.shape, samples.shape, efficiency
        ((6,), (5, 6), 1.0)
    """

    def __init__(
        self,
        module: Model,
        classes: Sequence[Any],
        shape: Sequence[int],
        origin: dict[str, Any] | None = None,
        schema: Schema | None = None,
    ) -> None:
        self.module = module
        self.classes_ = np.array(classes)
        self.shape = tuple(shape)
        self.origin = origin or {}
        self.schema = schema or Schema()

    def predict(self, x: ArrayLike) -> NDArray[Any]:
        """The most likely label of each row."""
        best = self._classify(x, lambda scores: scores.argmax(1))
        return self.classes_[best]

    def predict_proba(self, x: ArrayLike) -> NDArray[Any]:
        """Each class's probability, (rows, classes). A model that was trained without calibration warns of it."""
        probabilities = self._classify(x, lambda scores: scores.double().softmax(1))
        self.warn_if_uncalibrated()
        return probabilities

    def warn_if_uncalibrated(self) -> None:
        """The warning that goes with the probabilities of a model that was trained without calibration."""
        if len(self.classes_) > 1 and not self.module.is_calibrated:
            warnings.warn(
                "This model's probabilities are not calibrated, and are likely too confident. "
                + (_MIDWAY if "midway" in self.origin else "Train it with calibration_folds=3."),
                BeliefnetsWarning,
                stacklevel=3,
            )

    def decision_function(self, x: ArrayLike) -> NDArray[Any]:
        """Each class's score, (rows, classes): log-probabilities, up to a constant in each row."""
        return self._classify(x, lambda scores: scores)

    def _classify(self, x: ArrayLike, then: Callable[[Tensor], Tensor]) -> NDArray[Any]:
        if len(self.classes_) == 0:
            raise NotOfferedError("This model has no classes, so it cannot classify. Train one on labelled data.")

        def scores(rows: Tensor) -> Tensor:
            return self.module.class_scores(self.schema.without_wild(rows))

        return self._apply(scores, x, then=lambda scores, _: then(scores))

    def score_samples(self, x: ArrayLike) -> NDArray[Any]:
        """The log-density of each row in nats, with the preprocessing's Jacobian. An unreliable log Z warns."""
        scores = self._apply(self._log_density, x)
        if warning := self.log_partition_doubt:
            warn(warning_message(warning))
        return scores

    @property
    def log_partition_doubt(self) -> str | None:
        """Why the estimate of log Z, and so every log-density, is unreliable. None if it is not, or there is none."""
        rbms = (part for part in self.module.modules() if isinstance(part, RBM))
        return warning_of(self.origin, (float(rbm.log_partition_error) for rbm in rbms))

    def novelty_p_values(self, x: ArrayLike) -> NDArray[Any]:
        """For each row, the share of held-out training samples that looked at least as strange."""
        return self._apply(self._novelty_test().p_values, x)

    def is_novel(self, x: ArrayLike, false_alarm_rate: float = 0.05) -> NDArray[Any]:
        """Whether each row is unlike every class. Of each class's ordinary rows, about that share is flagged."""
        self.check_false_alarm_rate(false_alarm_rate)
        return self.novelty_p_values(x) <= false_alarm_rate

    def check_false_alarm_rate(self, rate: float) -> None:
        """Raise unless the model can flag inputs at this rate."""
        check_rate(rate)
        if rate < 1 / ((count := len(self._novelty_test().references)) + 1):
            raise BeliefnetsError(
                f"With {count} held-out samples, no input could be flagged at a false-alarm rate of {rate:g}. Give a "
                f"rate of at least 1/{count + 1}, or train on more data."
            )

    def _novelty_test(self) -> NoveltyTest:
        if (test := novelty_test_of(self.module)) is None:
            raise NotOfferedError(
                "This model cannot flag novel inputs, since it holds no scores of held-out samples to compare them "
                "with. " + (_MIDWAY if "midway" in self.origin else _TRAIN_FOR_NOVELTY)
            )
        return test

    def transform(self, x: ArrayLike) -> NDArray[Any]:
        """The code of each row, (rows, features). For a classifying PBN it holds the features of every network."""
        return self._apply(self.module.encode, x, sums_out=False)

    def reconstruct(self, x: ArrayLike) -> NDArray[Any]:
        """What the model makes of each row's code, in the shape of x."""
        rows = self._apply(self.module.reconstruct, x, sums_out=False, like_input=True)
        return rows if len(self.shape) == 1 else rows.reshape(np.shape(x))

    def impute(self, x: ArrayLike, *, draws: int | None = None, random_state: int | None = None) -> Any:
        """x with each missing value filled in, from the rest of its row. A data frame gives a data frame.

        A number gets the nearest value to its expected one that its column can hold, and a category its likeliest one.
        Every other cell stays as it is. In an image, each pixel that is NaN gets about its expected value.

        Args:
            x: the rows.
            draws: for a table, gives a list of so many completed copies instead, for multiple imputation. Each is drawn
                from another of the models that the training rows allow.
            random_state: the same seed gives the same draws; by default each call gives new ones.
        """
        if draws is not None:
            profile, seeds = self._table("draw missing values").profile, _seeded(random_state)
            _check_count(draws, "draws")
            limits.check_draws(draws * len(x), math.prod(self.shape))  # type: ignore[arg-type]
            models = range(first := 2 * int(torch.randint(2**30, (), generator=seeds)), first + int(draws))
            return [self._filled(x, partial(drawn_into, profile, generator=seeds, model_seed=own)) for own in models]
        if self.schema.modality == "table":
            return self._filled(x, self._table("fill in missing values").profile.impute)

        def keep_given(filled: Tensor, given: Tensor) -> Tensor:
            return given.where(~given.isnan(), filled)

        pixels = self._apply(self._inpaint, x, torch.float64, then=keep_given, quiet=True, like_input=True)
        return pixels.reshape(np.shape(x))

    def _filled(self, x: ArrayLike, complete: Callable[[Tensor], Tensor]) -> Any:
        profile, left = self._table("fill in missing values").profile, list[bool]()
        known = torch.cat([profile.watch.counts > 0, torch.ones(sum(profile.cells.sizes), dtype=torch.bool)])

        def fill(rows: Tensor, given: Tensor) -> Tensor:
            left.append(bool((given.isnan() & ~known).any()))
            return rows.where(given.isnan() & known, given)

        def fill_frame(frame: Any) -> Any:
            def with_mask(rows: Tensor, given: Tensor) -> Tensor:
                return torch.stack([fill(rows, given).nan_to_num(), given.isnan() & known], 1)

            rows, gaps = self._apply(complete, frame, torch.float64, then=with_mask, quiet=True).swapaxes(0, 1)
            return _frames().like_frame(rows, self.schema, frame, gaps=gaps > 0)

        if (frame := as_frame(x, self.schema)) is not None:
            result = _frames().like_given(_frames().by_parts(fill_frame, frame, math.prod(self.shape)), x)
        else:
            result = self._apply(complete, x, torch.float64, then=fill, quiet=True).reshape(np.shape(x))
        if any(left):
            warn("A column had no values in training, so its gaps stay as they are.")
        return result

    def explain(self, x: ArrayLike) -> Any:
        """How odd each cell of a table or each pixel of an image is, in the shape of x. A frame gives a frame.

        In a table, the unit is about one standard deviation from what the rest of the row suggests, and a missing cell
        has 0. Above 20 are the cells that no training row would allow, such as an unseen category. In an image, it is
        one standard deviation from what the image's class shows around that pixel, and ordinary parts stay below 1.5.
        """
        if isinstance(unwrapped(self.module), ConvolutionalPBN):
            return self._apply(self.module.explain, x).reshape(np.shape(x))
        profile = self._table("explain its inputs", " For images, train model=pbn_convolutional.").profile
        if (frame := as_frame(x, self.schema)) is not None:
            scores = self._apply(profile.oddness, frame, torch.float64, quiet=True)
            return _frames().like_given(_frames().scores_like_frame(scores, self.schema, frame), x, keeps_types=False)
        rows = self._apply(lambda part: profile.cells.by_input(profile.oddness(part)), x, torch.float64, quiet=True)
        return rows.reshape(np.shape(x))

    def _log_density(self, x: Tensor) -> Tensor:
        # A probability does not depend on the units of the values.
        width = 1 if self.module.basis().counted == "all" else self.schema.white - self.schema.black
        return self.module.log_density(x) - x.shape[1] * math.log(width)

    def _inpaint(self, x: Tensor) -> Tensor:
        filled = x = x.to(input_dtype(self.module), copy=True)
        # Even without gaps, a model that cannot fill them says so.
        for rows in x.isnan().any(1).nonzero()[:, 0].split(_INPAINTED_AT_ONCE):
            filled[rows] = self.module.impute(x[rows]).to(x.dtype)
        return filled

    def _table(self, action: str, remedy: str = "") -> TableModel:
        if (table := table_of(self.module)) is None:
            raise NotOfferedError(f"This model cannot {action}. {_ONLY_TABLES}{remedy}")
        return table

    def sample(
        self,
        count: int,
        label: Any = None,
        *,
        seed: int | None = None,
        method: str | None = None,
        return_y: bool = False,
        gaps: bool = False,
    ) -> Any:
        """``count`` samples, (count, N), and the sampler's efficiency.

        Args:
            count: the number of samples.
            label: the class to draw from; by default all, in their training proportions.
            seed: the same seed gives the same samples; by default each call gives new ones.
            method: for a PBN, "exact", "asymptotic" or "mean". The default is exact but for the brightness of the
                tuned PBN's images. For the RBM family, "gibbs" (the default) gives the ends of chains of 500 sweeps,
                and "mean" leaves out their last draw. A classifying DBN also takes "unguarded". A reducing DBN decodes
                codes from a Gaussian fitted to the training codes, or with "gibbs" from its top harmonium.
            return_y: gives (x, y, efficiency), where y has each sample's label.
            gaps: gives a table's samples missing values, where and as often as the training rows had them.
        """
        _check_count(count, "samples")
        labels = [str(known) for known in self.classes_]
        if label is not None and str(label) not in labels:
            raise BeliefnetsError(f"The model has no class {label!r}. Its classes are: {', '.join(labels) or 'none'}.")
        if return_y and not self.draws_labels:
            raise NotOfferedError("This model's samples have no labels. Train a classifier, or leave out return_y.")
        index, count, generator = None if label is None else labels.index(str(label)), int(count), _seeded(seed)
        limits.check_draws(count, math.prod(self.shape))
        size = max(_LEAST_DRAWN_AT_ONCE, rows_at_once(self.module, math.prod(self.shape)))
        draws, classes = list[float](), list[Tensor]()
        # A table's rows are the same whether their labels are asked for or not.
        is_labelled = return_y or (self.schema.modality == "table" and self.draws_labels)

        @torch.no_grad()
        def blocks() -> Iterator[NDArray[Any]]:
            for rows in (min(size, count - first) for first in range(0, count, size)):
                if is_labelled:
                    samples, y = labelled_sample(self.module, self.origin, rows, index, generator, method)
                else:
                    samples, y = self.module.sample(rows, index, generator, method), torch.zeros(rows, dtype=torch.long)
                draws.append(rows / samples.efficiency)
                classes.append(y)
                x = with_gaps(self.module, samples.x, y, generator) if gaps else samples.x
                yield self.schema.from_fractions(x).numpy()

        x, efficiency = collect(blocks(), count), count / sum(draws)
        if return_y:
            return LabelledDraws(x, self.classes_[torch.cat(classes).numpy()], efficiency)
        return Draws(x, efficiency)

    @property
    def draws_labels(self) -> bool:
        """Whether ``sample`` can give each sample's label, as a classifier's can."""
        if len(self.classes_) < 2:
            return False
        try:
            with torch.no_grad():
                self.module.class_scores(torch.empty(0, math.prod(self.shape), dtype=input_dtype(self.module)))
        except NotOfferedError:
            return False
        return True

    @property
    def nearness(self) -> dict[str, float] | None:
        """How near a table's samples came to its training rows, if training measured that.

        ``nearer`` is the chance that a sample lies nearer to a training row than a training row does to another: 0.5
        for rows as new as real ones, and 1 for copies. ``equal`` is the share of samples that equal a training row, and
        ``equal_in_training`` the share of training rows that equal another.
        """
        return self.origin.get(NEARNESS)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a file that ``beliefnets.load`` opens."""
        write_model(Path(path).expanduser(), self.module, self.about())

    def __reduce__(self) -> tuple[Any, ...]:
        # A pickle holds the model file's content, and so opens in later releases as the file does.
        return _unpickle, (pack(self.module, self.about()),)

    def about(self) -> dict[str, Any]:
        """What a model file holds besides the model, in plain values."""
        schema = dataclasses.asdict(self.schema)
        return {"classes": self.classes_.tolist(), "shape": list(self.shape), "origin": self.origin, "schema": schema}

    def __repr__(self) -> str:
        name = self.origin.get("model", self.module.kind)
        return f"TrainedModel({name}, shape={self.shape}, classes={self.classes_.tolist()})"

    def _apply(
        self,
        function: Callable[[Tensor], Tensor],
        x: ArrayLike,
        dtype: torch.dtype | None = None,
        *,
        then: Callable[[Tensor, Tensor], Tensor] = lambda answer, given: answer,
        sums_out: bool = True,
        quiet: bool = False,
        like_input: bool = False,
    ) -> NDArray[Any]:
        """The model's answers, a block at a time. ``then`` makes the result from an answer and the rows as given.

        ``sums_out`` is false for an answer that needs every value, and ``quiet`` for one that is about gaps.
        An answer that is ``like_input`` comes back in the units of x.
        """
        table, size = table_of(self.module), rows_at_once(self.module, math.prod(self.shape))
        count, blocks = input_blocks(x, self.schema, self.shape, size, dtype or input_dtype(self.module))
        scale = PixelScale(self.schema, eight_bit=is_eight_bit(x))

        @torch.no_grad()
        def answers() -> Iterator[NDArray[Any]]:
            first, filled = 0, False
            for given in blocks:
                if not quiet and (gaps := given.isnan().any(1)).any():
                    if table is None:
                        raise self._refusal_of_gap(first + int(gaps.int().argmax()))
                    filled = not (sums_out and table.sums_out)
                with counting_from(first):
                    answer = function(scale(given))
                    check_range(answer.unsqueeze(-1).flatten(1), Gaussian.support, "The model's answer")
                yield then(scale.given.from_fractions(answer) if like_input else answer, given).numpy()
                first += len(given)
            scale.warn_if_clipped()
            if filled:
                warn("The model cannot sum out missing values for this answer, so they were filled in as impute does.")

        return collect(answers(), count)

    def _refusal_of_gap(self, row: int) -> BeliefnetsError:
        remedy = (
            f"{_ONLY_TABLES} Fill it in, or train again."
            if self.schema.modality == "table"
            else "Fill it in with impute."
        )
        return BeliefnetsError(
            f"The input is not finite: row {row} has a missing value, which this model cannot take. {remedy}"
        )


def input_dtype(model: Model) -> torch.dtype:
    """A table's preprocessing takes float64, and so does a network whose weights are."""
    wide = any(isinstance(part, Standardise) for part in model.modules())
    return torch.float64 if wide or any(part.dtype == torch.float64 for part in model.parameters()) else torch.float32


def _check_count(count: Any, what: str) -> None:
    if not isinstance(count, int | np.integer) or count < 1:
        raise BeliefnetsError(f"The number of {what} is {count!r}. Ask for a whole number, at least 1.")


def _seeded(seed: int | None) -> torch.Generator:
    if not isinstance(seed, int | np.integer | None):
        raise BeliefnetsError(f"The seed is {seed!r}. Give a whole number, or None.")
    return torch.Generator().manual_seed(int.from_bytes(os.urandom(7)) if seed is None else int(seed) % 2**63)


def _frames() -> Any:
    return importlib.import_module("beliefnets.data.frames")  # only data frames need pandas


def load(path: str | os.PathLike[str]) -> TrainedModel:
    """Open a trained model. No code from the file is run, and neither Lightning nor Hydra is imported.

    Args:
        path: a model file, or the folder of the job that wrote one.

    Examples:
        >>> import torch, beliefnets
        >>> x = torch.randn(100, 6)
        >>> model = beliefnets.dual(torch.nn.Sequential(torch.nn.Linear(6, 2)), "real", x)
        >>> model.save("model.pt")
        >>> load("model.pt").score_samples(x).shape
        (100,)
    """
    return assemble(*read_model(Path(path).expanduser()))


def assemble(module: Model, about: dict[str, Any]) -> TrainedModel:
    """The inverse of ``TrainedModel.about``."""
    return TrainedModel(module, about["classes"], about["shape"], about["origin"], schema_of(module, about))
