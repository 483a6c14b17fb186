"""How one kind of model is trained, and the one path from data to a trained model with its metrics."""

__all__ = ["Grid", "Outcome", "Recipe", "adopt_weights", "labels_of", "recipe_for", "train"]

import dataclasses
import pkgutil
import warnings
from collections.abc import Iterator
from typing import Any, ClassVar, Generic, NamedTuple, Self, TypeVar

from torch import Tensor, nn

from beliefnets import __version__
from beliefnets.data.splits import Splits
from beliefnets.errors import BeliefnetsError, BeliefnetsWarning
from beliefnets.models.base import Model
from beliefnets.models.wrapper import unwrapped
from beliefnets.settings.job import ModelSettings
from beliefnets.storage.model_file import describe
from beliefnets.storage.trained import TrainedModel
from beliefnets.training.calibration import calibrate, offers
from beliefnets.training.evaluation import Metrics
from beliefnets.training.novelty import novelty_metrics
from beliefnets.training.runner import Runner

S = TypeVar("S", bound=ModelSettings)

_FOLDS, _FEWER_FOLDS, _FEW_SAMPLES = 5, 3, 5000


class Grid(NamedTuple):
    """Images to show side by side, each a row of values in [0, 1]."""

    images: Tensor
    columns: int


class Recipe(Generic[S]):
    """Builds a model and runs its stages. A model's settings name their recipe."""

    reconstructs: ClassVar[bool] = False
    """Whether the model is a reducer, measured by its reconstruction error on the training set too."""
    calibrates_cheaply: ClassVar[bool] = False
    """Whether ``refit`` costs little beside ``fit`` on data of the benchmarks' sizes."""
    scores_hold_priors: ClassVar[bool] = True
    """Whether a class's score includes the logarithm of its share of the training set, as a log-probability does."""

    def __init__(self, settings: S, runner: Runner, own_data: bool = False) -> None:
        self.settings, self.runner, self.own_data = settings, runner, own_data
        self.folds_are_blind = True
        """Whether ``refit`` knows nothing of the rows left out. Only then can they calibrate the test of novelty."""
        self.metrics: Metrics = {}
        """Whatever the recipe measures beyond the standard metrics."""
        self.notes: dict[str, Any] = {}
        """What was decided from the data, beyond the settings that ``fit`` fills in."""
        self.pictures: dict[str, Grid] = {}
        """Drawn if the data are images."""

    def fit(self, splits: Splits, start: Model | None) -> Model:
        """The trained model, preprocessing included. ``start`` is a saved model whose weights to begin with."""
        raise NotImplementedError

    def refit(self, model: Model, splits: Splits, rows: Tensor) -> Model:
        """The fitted model as it would be from the training rows of a mask alone, for cross-validation."""
        fold = splits.fold(rows)
        return self.for_fold(fold).fit(fold, None)

    def for_fold(self, fold: Splits) -> Self:
        """A recipe with the settings as they stand, to train on part of the data."""
        return type(self)(self.settings, self.runner.for_fold(f"fold_{fold.train.digest()}"), self.own_data)


@dataclasses.dataclass
class Outcome:
    model: TrainedModel
    settings: ModelSettings
    """With the defaults that follow the data filled in."""
    pictures: dict[str, Grid]
    metrics: Metrics = dataclasses.field(default_factory=dict)
    confusion: dict[str, list[list[int]]] = dataclasses.field(default_factory=dict)


def recipe_for(settings: ModelSettings, runner: Runner, own_data: bool = False) -> Recipe[Any]:
    return pkgutil.resolve_name(settings.recipe)(settings, runner, own_data)


def train(
    settings: ModelSettings,
    splits: Splits,
    runner: Runner,
    start: TrainedModel | None = None,
    calibration_folds: int | None = None,
    *,
    own_data: bool = False,
    measure: bool = True,
) -> Outcome:
    """Fit a model to the training set, calibrate it, and measure it on the other sets."""
    origin: dict[str, Any] = {
        "model": settings.name,
        "seed": runner.seed,
        "trained_on": [splits.train.digest()],
        "by": __version__,
    }
    if start is not None:
        _check_start(start, splits)
        origin["trained_on"] = sorted({splits.train.digest(), *start.origin.get("trained_on", [])})
    recipe = recipe_for(settings, runner, own_data)
    with runner.threads():
        model = recipe.fit(splits, None if start is None else unwrapped(start.module)).eval()
        folds = _default_folds(recipe, splits, own_data) if calibration_folds is None else calibration_folds
        model = calibrate(model, splits, folds, recipe)
        origin["chosen"] = dict(_changes(dataclasses.asdict(settings), dataclasses.asdict(recipe.settings), "model"))
        origin["chosen"] |= recipe.notes
        trained = TrainedModel(model, splits.classes, splits.shape, origin, splits.schema)
        outcome = Outcome(trained, recipe.settings, recipe.pictures)
        parts = {"test": splits.test, "validation": splits.validation}
        for name, split in {**parts, "train": splits.train if recipe.reconstructs else None}.items():
            if split is None or not measure:
                continue
            evaluation = runner.evaluate(model, split, len(splits.classes), reconstruct=recipe.reconstructs)
            outcome.metrics.update({f"{name}/{key}": metric for key, metric in evaluation.metrics().items()})
            if confusion := evaluation.confusion():
                outcome.confusion[name] = confusion
        if measure and offers(model.typicality, splits.train.x):
            outcome.metrics.update(novelty_metrics(model, splits, runner.team))
    outcome.metrics.update(recipe.metrics)
    return outcome


def _default_folds(recipe: Recipe[Any], splits: Splits, own_data: bool) -> int:
    """Each fold may cost a whole training. That is worth it on a user's own data, but not in a benchmark's sweep."""
    if recipe.calibrates_cheaply:
        return _FOLDS if len(splits.train) <= _FEW_SAMPLES else _FEWER_FOLDS
    return _FEWER_FOLDS if own_data else 0


def _changes(before: Any, after: Any, key: str) -> Iterator[tuple[str, Any]]:
    if isinstance(before, dict):
        for name in before:
            yield from _changes(before[name], after[name], f"{key}.{name}")
    elif before != after:
        yield key, after


def labels_of(splits: Splits, name: str) -> Tensor:
    if splits.train.y is None or len(splits.classes) < 2:
        raise BeliefnetsError(f"{name} only classifies. Give it data with two classes or more.")
    return splits.train.y


def adopt_weights(fresh: Any, saved: Any) -> None:
    """Copy the tensors of a saved module, or list of modules, into one of the same structure."""
    if difference := _difference(describe(fresh), describe(saved), "the model"):
        raise BeliefnetsError(f"start_from does not fit this job: {difference}. Use the settings it was trained with.")
    fresh, saved = (nn.ModuleList(part if isinstance(part, list | tuple) else [part]) for part in (fresh, saved))
    fresh.load_state_dict(saved.state_dict())


def _difference(here: Any, there: Any, name: str) -> str | None:
    """The first place where two descriptions differ, in words."""
    if here == there:
        return None
    if isinstance(here, list) and isinstance(there, list):
        if len(here) != len(there):
            return f"the number of {name} is {len(there)} there and {len(here)} here"
        return next(filter(None, (_difference(a, b, name) for a, b in zip(here, there, strict=True))))
    if isinstance(here, dict) and isinstance(there, dict):
        if here["kind"] != there["kind"]:
            return f"it has a {there['kind']} where this job has a {here['kind']}"
        pairs = ((key, value, there["arguments"].get(key)) for key, value in here["arguments"].items())
        return next(filter(None, (_difference(a, b, key) for key, a, b in pairs)))
    return f"{name} is {there} there and {here} here"


def _check_start(start: TrainedModel, splits: Splits) -> None:
    if start.classes_.tolist() != splits.classes or start.shape != splits.shape:
        raise BeliefnetsError(
            f"start_from has the classes {start.classes_.tolist()} and inputs of shape {start.shape}, but the data "
            f"has {splits.classes} and {splits.shape}. Start from a model of the same data."
        )
    if start.origin.get("trained_on") != [splits.train.digest()]:
        warnings.warn(
            "start_from was trained on other samples than this job's. If some of them are in this job's test or "
            "validation set, its metrics are too good. The same data settings and seed give the same split.",
            BeliefnetsWarning,
            stacklevel=3,
        )
