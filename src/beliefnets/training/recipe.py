"""How one kind of model is trained, and the one path from data to a trained model with its metrics."""

__all__ = ["Grid", "Outcome", "Recipe", "adopt_weights", "recipe_for", "train"]

import pkgutil
import warnings
from dataclasses import dataclass, field
from typing import Any, ClassVar, Generic, NamedTuple, TypeVar

from torch import Tensor, nn

from beliefnets import __version__
from beliefnets.data.splits import Splits
from beliefnets.errors import BeliefnetsError, BeliefnetsWarning
from beliefnets.models.base import Model
from beliefnets.settings.job import ModelSettings
from beliefnets.storage.model_file import describe
from beliefnets.storage.trained import TrainedModel
from beliefnets.training.evaluation import Metrics
from beliefnets.training.runner import Runner

S = TypeVar("S", bound=ModelSettings)


class Grid(NamedTuple):
    """Images to show side by side, each a row of values in [0, 1]."""

    images: Tensor
    columns: int


class Recipe(Generic[S]):
    """Builds a model and runs its stages. A model's settings name their recipe."""

    reconstructs: ClassVar[bool] = False
    """Whether the model is a reducer, measured by its reconstruction error on the training set too."""

    def __init__(self, settings: S, runner: Runner) -> None:
        self.settings, self.runner = settings, runner
        self.metrics: Metrics = {}
        """Whatever the recipe measures beyond the standard metrics."""
        self.pictures: dict[str, Grid] = {}
        """Drawn if the data are images."""

    def fit(self, splits: Splits, start: Model | None) -> Model:
        """The trained model, preprocessing included. ``start`` is a saved model whose weights to begin with."""
        raise NotImplementedError


@dataclass
class Outcome:
    model: TrainedModel
    pictures: dict[str, Grid]
    metrics: Metrics = field(default_factory=dict)
    confusion: dict[str, list[list[int]]] = field(default_factory=dict)


def recipe_for(settings: ModelSettings, runner: Runner) -> Recipe[Any]:
    return pkgutil.resolve_name(settings.recipe)(settings, runner)


def train(settings: ModelSettings, splits: Splits, runner: Runner, start: TrainedModel | None = None) -> Outcome:
    """Fit a model to the training set, and measure it on the others."""
    origin = {"model": settings.name, "seed": runner.seed, "trained_on": [splits.train.digest()], "by": __version__}
    if start is not None:
        _check_start(start, splits)
        origin["trained_on"] = sorted({splits.train.digest(), *start.origin.get("trained_on", [])})
    recipe = recipe_for(settings, runner)
    with runner.threads():
        model = recipe.fit(splits, None if start is None else start.module).eval()
        outcome = Outcome(TrainedModel(model, splits.classes, splits.shape, origin, splits.schema), recipe.pictures)
        parts = {"test": splits.test, "validation": splits.validation}
        for name, split in {**parts, "train": splits.train if recipe.reconstructs else None}.items():
            if split is None:
                continue
            evaluation = runner.evaluate(model, split, len(splits.classes), reconstruct=recipe.reconstructs)
            outcome.metrics.update({f"{name}/{key}": metric for key, metric in evaluation.metrics().items()})
            if confusion := evaluation.confusion():
                outcome.confusion[name] = confusion
    outcome.metrics.update(recipe.metrics)
    return outcome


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
