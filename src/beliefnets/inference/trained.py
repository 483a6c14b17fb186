"""A trained model as a user holds it: arrays in, arrays out, and the user's own labels."""

__all__ = ["TrainedModel", "assemble", "load"]

import dataclasses
import math
import os
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor

from beliefnets.data.labels import indices_of
from beliefnets.data.tables.base import numbered_names
from beliefnets.errors import BeliefnetsError, BeliefnetsWarning, NotOfferedError, warn
from beliefnets.inference import reasons
from beliefnets.inference.answering import Answerer, checked_device, input_dtype
from beliefnets.inference.chains import Diagnosis, diagnose, log_partition_errors, measure_if_midway
from beliefnets.inference.filling import drawn_copies, filled
from beliefnets.inference.sampling import NEARNESS, Draws, LabelledDraws, draw
from beliefnets.models.base import Model
from beliefnets.models.boltzmann.rbm import SAMPLING_SWEEPS
from beliefnets.models.calibration.novelty import NoveltyTest, check_rate, novelty_test_of
from beliefnets.settings import limits
from beliefnets.storage.migrations.models import schema_of
from beliefnets.storage.model_file import pack, read_model, write_model
from beliefnets.storage.reliability import warning_message, warning_of
from beliefnets.storage.trained import _unpickle

_MIDWAY = "It was kept before its fit ended. Run trainer.test on its module with the same data, and then to_model()."
_TRAIN_FOR_NOVELTY = (
    "Train model=pbn_tuned or pbn_convolutional with calibration_folds above 0, or any PBN with data.validation=0.2."
)


class TrainedModel(Answerer):
    """A model with its preprocessing, as ``load`` gives it. A method that the model does not offer raises an error.

    An input x is an array or a tensor of (rows, N) or (rows, *shape), or a data frame of pandas, polars or Arrow
    whose columns are matched by name. Pixels run from 0 to 1 or from 0 to 255, or are in the training images' units. In
    an array, a table's numeric columns come first, and then each categorical one, one-hot. ``reconstruct`` and
    ``sample`` give such arrays. Series are (rows, length), (rows, channels, length), or a list of any lengths.
    A model of images or of sounds also takes a path, or a list of paths, of files and folders.

    Attributes:
        classes_: the labels, in the order of the scores' columns.
        shape: the shape of one sample.
        device: where predictions, log-densities, p-values and codes are worked out: "cpu", "cuda" or "cuda:1". All
            other answers are the CPU's work. It can be set, and is not stored.

    Examples:
        >>> import torch, beliefnets
        >>> x = torch.randn(100, 6)
        >>> model = beliefnets.dual(torch.nn.Sequential(torch.nn.Linear(6, 2)), "real", x)
        >>> samples, efficiency = model.sample(5, seed=0)
        >>> model.shape, samples.shape, efficiency
        ((6,), (5, 6), 1.0)
    """

    def predict(self, x: ArrayLike) -> NDArray[Any]:
        """The most likely label of each row, or in a regression the quantity that is expected."""
        if self.schema.target == "number":
            return self._apply(self._predicting(lambda model, rows: model.expected_target(rows)), x)
        best = self._classify(x, lambda scores: scores.argmax(1))
        return self.classes_[best]

    def predict_interval(self, x: ArrayLike, coverage: float = 0.9) -> NDArray[Any]:
        """In a regression, (rows, 2): bounds that hold the true quantity in that share of rows like the training's."""
        return self._apply(self._predicting(lambda model, rows: model.interval(rows, coverage)), x)

    def predict_set(self, x: ArrayLike, coverage: float = 0.9) -> NDArray[Any]:
        """(rows, classes), boolean: sets that hold the true class in at least that share of such rows.

        A set always holds the predicted class, so a model that errs more rarely than 1 − coverage covers more.
        """
        return self._apply(self._predicting(lambda model, rows: model.prediction_set(rows, coverage)), x)

    def contributions(self, x: ArrayLike, *, of: ArrayLike | None = None) -> Any:
        """How much each cell, pixel or moment of a series, spoke for the answer given, in the shape of x.

        It is in the units of the quantity, or in the log-odds of the predicted class, and negative where it spoke
        against. It says how the model answers, and not what causes what. A frame gives a frame. ``of`` has a
        label for each row, to be spoken for in place of the predicted one.
        """
        if of is None:
            return self._by_input(partial(reasons.contributions, self), x)
        if np.shape(of) != (len(x),):  # type: ignore[arg-type]
            raise BeliefnetsError(f"of has the shape {np.shape(of)}. Give one label for each row.")
        labels = iter(
            indices_of([*map(str, np.asarray(of).tolist())], self.classes_.tolist(), "of[{}]".format, "class")
        )
        return self._by_input(lambda rows: reasons.contributions(self, rows, np.fromiter(labels, int, len(rows))), x)

    @property
    def feature_importances_(self) -> NDArray[Any]:
        """For a table: each column's share of the contributions' sizes, in the order of ``feature_names_``."""
        return reasons.importances(self).numpy()

    @property
    def feature_names_(self) -> list[str]:
        """For a table: the numeric columns that the model learnt from, and then the categorical ones."""
        return [*self.schema.columns, *self.schema.categories] or numbered_names(math.prod(self.shape))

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
        scores = self._predicting(lambda model, rows: model.class_scores(rows))
        return self._apply(scores, x, then=lambda scores, _: then(scores))

    def _predicting(self, question: Callable[[Model, Tensor], Tensor]) -> Callable[[Tensor], Tensor]:
        """To a prediction, a wild cell is a missing one."""
        answer = self._on_device(question)
        return lambda rows: answer(self.schema.without_wild(rows))

    def score_samples(self, x: ArrayLike) -> NDArray[Any]:
        """The log-density of each row in nats, with the preprocessing's Jacobian. An unreliable log Z warns."""
        measure_if_midway(self.module, self.origin)
        scores = self._apply(self._on_device(lambda model, rows: model.log_density(rows) - self._log_scale(rows)), x)
        if warning := self.log_partition_doubt:
            warn(warning_message(warning))
        return scores

    @property
    def log_partition_doubt(self) -> str | None:
        """Why the estimate of log Z, and so every log-density, is unreliable. None if it is not, or there is none."""
        return warning_of(self.origin, log_partition_errors(self.module))

    def novelty_p_values(self, x: ArrayLike) -> NDArray[Any]:
        """For each row, the share of held-out training samples that looked at least as strange."""
        return self._apply(self._on_device(lambda model, rows: self._novelty_test(model).p_values(rows)), x)

    def is_novel(self, x: ArrayLike, false_alarm_rate: float = 0.05) -> NDArray[Any]:
        """Whether each row is unlike every class. Of each class's ordinary rows, about that share is flagged."""
        self.check_false_alarm_rate(false_alarm_rate)
        return self.novelty_p_values(x) <= false_alarm_rate

    def check_false_alarm_rate(self, rate: float) -> None:
        """Raise unless the model can flag inputs at this rate."""
        check_rate(rate)
        if rate < 1 / ((count := len(self._novelty_test(self.module).references)) + 1):
            raise BeliefnetsError(
                f"With {count} held-out samples, no input could be flagged at a false-alarm rate of {rate:g}. Give a "
                f"rate of at least 1/{count + 1}, or train on more data."
            )

    def _novelty_test(self, model: Model) -> NoveltyTest:
        if (test := novelty_test_of(model)) is None:
            raise NotOfferedError(
                "This model cannot flag novel inputs, since it holds no scores of held-out samples to compare them "
                "with. " + (_MIDWAY if "midway" in self.origin else _TRAIN_FOR_NOVELTY)
            )
        return test

    def transform(self, x: ArrayLike) -> NDArray[Any]:
        """The code of each row, (rows, features). For a classifying PBN it holds the features of every network."""
        return self._apply(self._on_device(lambda model, rows: model.encode(rows)), x, sums_out=False)

    def reconstruct(self, x: ArrayLike) -> NDArray[Any]:
        """What the model makes of each row's code, in the shape of x."""
        x, like_given = self._read(x)
        rows = self._apply(self.module.reconstruct, x, sums_out=False, like_input=True)
        return rows if len(self.shape) == 1 else like_given(rows)

    def impute(self, x: ArrayLike, *, draws: int | None = None, random_state: int | None = None) -> Any:
        """x with each missing value filled in, from the rest of its row. A data frame gives a data frame.

        A number gets the nearest value to its expected one that its column can hold, and a category its likeliest one.
        Every other cell stays as it is. In an image or a series, each NaN gets about its expected value.

        Args:
            x: the rows.
            draws: for a table, gives a list of so many completed copies instead, for multiple imputation. Each is drawn
                from another of the models that the training rows allow.
            random_state: the same seed gives the same draws; by default each call gives new ones.
        """
        if draws is None:
            return filled(self, x)
        _check_count(draws, "draws")
        return drawn_copies(self, x, draws, _seeded(random_state))

    def explain(self, x: ArrayLike) -> Any:
        """How odd each cell, pixel or moment of a series is, in the shape of x. A frame gives a frame.

        In a table, the unit is about one standard deviation from what the rest of the row suggests, and a missing cell
        has 0. Above 20 are the cells that no training row would allow, such as an unseen category. In an image, it is
        one standard deviation from what the image's class shows around that pixel, and ordinary parts stay below 1.5.
        In a series, a usual stretch has 1, and ordinary ones stay below 1.5 too.
        """
        if self.schema.modality == "table":
            self._table("explain its inputs")
        return self._by_input(self.module.explain, x)

    def free_energy(self, x: ArrayLike) -> NDArray[Any]:
        """An RBM's, for each row. ``score_samples`` is minus this, less log Z."""
        return self._apply(lambda rows: self.module.free_energy(rows) + self._log_scale(rows), x)

    @property
    def components_(self) -> NDArray[Any]:
        """An RBM's weights, (hidden units, visible units), as scikit-learn's ``BernoulliRBM`` has them.

        They and the intercepts are for the units' own coding. Spins are 0 for −1 and 1 for +1, pixels run from 0 to 1,
        a category is one-hot, and any other column is scaled as the job's notes say.
        """
        return self.module.couplings()[0].detach().numpy().copy()

    @property
    def intercept_hidden_(self) -> NDArray[Any]:
        """An RBM's hidden biases."""
        return self.module.couplings()[1].detach().numpy().copy()

    @property
    def intercept_visible_(self) -> NDArray[Any]:
        """An RBM's visible biases."""
        return self.module.couplings()[2].detach().numpy().copy()

    def diagnose(self, x: ArrayLike, *, chains: int = 1000, sweeps: int = 1000, seed: int | None = None) -> Diagnosis:
        """How fast an RBM's chains mix, and how their first and second moments agree with those of the rows x."""
        rows = torch.from_numpy(self._apply(lambda rows: rows, x, quiet=True))
        return diagnose(self.module, rows, chains, sweeps, _seeded(seed))

    def _log_scale(self, x: Tensor) -> float:
        # A probability does not depend on the units of the values.
        width = 1 if self.module.basis().counted == "all" else self.schema.white - self.schema.black
        return x.shape[1] * math.log(width)

    @torch.no_grad()
    def _chains(self, count: int, start: Any, sweeps: int, generator: torch.Generator) -> NDArray[Any]:
        if not isinstance(sweeps, int | np.integer) or not 0 <= sweeps <= limits.STEPS:
            raise BeliefnetsError(f"sweeps is {sweeps!r}. Give a whole number from 0 to {limits.STEPS:,}.")
        if start is None:
            return self.schema.from_fractions(self.module.run_chains(count, sweeps, generator)).numpy()
        self.module.couplings()
        if not len(
            given := self._apply(lambda rows: rows, start, torch.float64, then=lambda _, rows: rows, quiet=True)
        ):
            raise BeliefnetsError("start has no rows. Give a state for each chain, or leave it out.")
        given, run = (
            given[np.arange(count) % len(given)],
            partial(self.module.run_chains, sweeps=sweeps, generator=generator),
        )
        return self._apply(run, given, sums_out=False, like_input=True) if sweeps else given

    def sample(
        self,
        count: int,
        label: Any = None,
        *,
        seed: int | None = None,
        method: str | None = None,
        return_y: bool = False,
        gaps: bool = False,
        sweeps: int | None = None,
        start: ArrayLike | None = None,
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
            sweeps: for an RBM, the length of each chain. With 0, the states in ``start`` come back unchanged.
            start: the rows from which an RBM's chains start, in turn. By default they start from independent units.
        """
        _check_count(count, "samples")
        labels = [str(known) for known in self.classes_]
        if label is not None and str(label) not in labels:
            raise BeliefnetsError(f"The model has no class {label!r}. Its classes are: {', '.join(labels) or 'none'}.")
        if return_y and not self.draws_labels:
            raise NotOfferedError("This model's samples have no labels. Train a classifier, or leave out return_y.")
        index, count, generator = None if label is None else labels.index(str(label)), int(count), _seeded(seed)
        limits.check_draws(count, math.prod(self.shape))
        if sweeps is not None or start is not None:
            if label is not None or method is not None or return_y or gaps:
                raise BeliefnetsError(
                    "sweeps and start give the chains' ends as they are. Leave out the other options."
                )
            return Draws(self._chains(count, start, SAMPLING_SWEEPS if sweeps is None else sweeps, generator), 1.0)
        # A table's rows are the same whether their labels are asked for or not.
        is_labelled = return_y or (self.schema.modality == "table" and self.draws_labels)
        x, y, efficiency = draw(self, count, index, generator, method, labels=is_labelled, gaps=gaps)
        return LabelledDraws(x, self.classes_[y], efficiency) if return_y else Draws(x, efficiency)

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


def _check_count(count: Any, what: str) -> None:
    if not isinstance(count, int | np.integer) or count < 1:
        raise BeliefnetsError(f"The number of {what} is {count!r}. Ask for a whole number, at least 1.")


def _seeded(seed: int | None) -> torch.Generator:
    if not isinstance(seed, int | np.integer | None):
        raise BeliefnetsError(f"The seed is {seed!r}. Give a whole number, or None.")
    return torch.Generator().manual_seed(int.from_bytes(os.urandom(7)) if seed is None else int(seed) % 2**63)


def load(path: str | os.PathLike[str], *, device: str | torch.device = "cpu") -> TrainedModel:
    """Open a trained model. No code from the file is run, and neither Lightning nor Hydra is imported.

    Args:
        path: a model file, the folder of the job that wrote one, or a Lightning checkpoint.
        device: the model's ``device``.

    Examples:
        >>> import torch, beliefnets
        >>> x = torch.randn(100, 6)
        >>> model = beliefnets.dual(torch.nn.Sequential(torch.nn.Linear(6, 2)), "real", x)
        >>> model.save("model.pt")
        >>> load("model.pt").score_samples(x).shape
        (100,)
    """
    model = assemble(*read_model(Path(path).expanduser()))
    model.device = checked_device(device)
    return model


def assemble(module: Model, about: dict[str, Any]) -> TrainedModel:
    """The inverse of ``TrainedModel.about``."""
    return TrainedModel(module, about["classes"], about["shape"], about["origin"], schema_of(module, about))
