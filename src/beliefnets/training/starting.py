"""Starting from a saved model's weights."""

__all__ = ["adopt_weights", "check_columns", "check_start", "inner_model"]

from typing import Any, TypeVar

from torch import nn

from beliefnets.data.schema import Schema
from beliefnets.data.splits import Splits
from beliefnets.data.tables.names import is_numbered, name_key
from beliefnets.errors import BeliefnetsError, warn
from beliefnets.inference.trained import TrainedModel
from beliefnets.models.base import Model
from beliefnets.models.preprocessing.pipeline import Pipeline
from beliefnets.models.wrapper import unwrapped
from beliefnets.storage.model_file import describe

M = TypeVar("M", bound=Model)


def inner_model(model: Model, kind: type[M]) -> M:
    """The model inside its calibration and preprocessing. Only that of ``start_from`` can be of another kind."""
    inner = found.model if isinstance(found := unwrapped(model), Pipeline) else found
    if not isinstance(inner, kind):
        raise BeliefnetsError(f"start_from is a {inner.kind}. Start {kind.kind} from its own kind.")
    return inner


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


def check_columns(trained: Schema, now: Schema, name: str) -> None:
    """Another data set has had an intake of its own, which may have laid out rows of the same length in another way."""
    for before, after in zip(trained.input_names, now.input_names, strict=False):
        if name_key(before) != name_key(after) and not (is_numbered(before) or is_numbered(after)):
            raise BeliefnetsError(
                f"{name} takes {before!r} where the data has {after!r}. Give the same columns and categories in the "
                "same order. A test set is matched by name if it is given as test or test_path beside the training set."
            )


def check_start(start: TrainedModel, splits: Splits) -> None:
    if start.classes_.tolist() != splits.classes or start.shape != splits.shape:
        raise BeliefnetsError(
            f"start_from has the classes {start.classes_.tolist()} and inputs of shape {start.shape}, but the data "
            f"has {splits.classes} and {splits.shape}. Start from a model of the same data."
        )
    check_columns(start.schema, splits.schema, "start_from")
    if start.origin.get("trained_on") != [splits.train.digest()]:
        warn(
            "start_from was trained on other samples than this job's. If some of them are in this job's test or "
            "validation set, its metrics are too good. The same data settings and seed give the same split."
        )
