"""The model file: tensors and plain values only, so that opening one runs no code from it."""

__all__ = [
    "MODEL_FILE",
    "MODULE_FORMAT",
    "describe",
    "pack",
    "read_model",
    "rebuild",
    "unpack",
    "write_checkpoint_model",
    "write_model",
]

import functools
import importlib
import json
import pkgutil
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from beliefnets.errors import BeliefnetsError
from beliefnets.models.base import Model, Storable
from beliefnets.settings.registry import load_plugins
from beliefnets.storage.formats import Format
from beliefnets.storage.migrations.models import can_answer, state_of, with_later_tensors
from beliefnets.storage.tensors import read_tensors, write_tensors

MODEL_FILE = "model.pt"
_FORMAT, MODULE_FORMAT = Format("model", 4), Format("module", 2)
_FLOATS, _LEAST_NARROWED = {2: torch.float16, 4: torch.float32, 8: torch.float64}, 10_000
_CALIBRATED = 3
"""The status in a checkpoint whose fit has ended."""


def pack(model: Model, about: dict[str, Any]) -> dict[str, Any]:
    """The file's content."""
    state = {name: tensor.detach().cpu().clone() for name, tensor in model.state_dict().items()}
    narrowed = {name: _narrowest(tensor) for name, tensor in state.items()}
    widths = {name: tensor.itemsize for name, tensor in state.items() if tensor.dtype != narrowed[name].dtype}
    return _FORMAT.stamp({"model": describe(model), "state": narrowed, "widths": widths, "about": about})


def _narrowest(tensor: Tensor) -> Tensor:
    """A large tensor in the least precision that holds every value exactly."""
    if tensor.dtype not in _FLOATS.values() or tensor.numel() < _LEAST_NARROWED:
        return tensor
    return next((own for dtype in _FLOATS.values() if (own := tensor.to(dtype)).to(tensor.dtype).equal(tensor)), tensor)


def unpack(stored: Any, path: Path) -> tuple[Model, dict[str, Any]]:
    """The model and what was stored about it. ``path`` is for messages."""
    content = _FORMAT.open(stored, path)
    try:
        model = rebuild(content["model"], path)
        widened = {name: content["state"][name].to(_FLOATS[size]) for name, size in content.get("widths", {}).items()}
        state = with_later_tensors(model, content["state"] | widened, stored["version"])
        model.load_state_dict(state_of(model, state, stored["version"]), assign=True)
        return model.eval(), content["about"]
    except (AttributeError, KeyError, RuntimeError, TypeError):
        raise _damaged(path) from None


def rebuild(description: Any, path: Path) -> Model:
    """A model of the structure that ``describe`` gave, with its tensors not yet loaded."""
    _import_kinds()
    return _build(description, path)


def write_model(path: Path, model: Model, about: dict[str, Any]) -> None:
    write_tensors(path, pack(model, about))


def read_model(path: Path) -> tuple[Model, dict[str, Any]]:
    """The model in a file or in a job's folder, and what was stored about it."""
    path = path / MODEL_FILE if path.is_dir() else path
    if not path.is_file():
        raise BeliefnetsError(
            f"There is no model at {path}. Give a model file, or the folder of a finished job (in a sweep: SWEEP/0)."
        )
    stored = read_tensors(path, _damaged(path))
    is_checkpoint = isinstance(stored, dict) and "state_dict" in stored
    return unpack(_of_checkpoint(stored, path) if is_checkpoint else stored, path)


def write_checkpoint_model(path: Path, checkpoint: dict[str, Any]) -> None:
    write_tensors(path, _of_checkpoint(checkpoint, path))


def _of_checkpoint(checkpoint: dict[str, Any], path: Path) -> dict[str, Any]:
    """The content of a model file, from that of a Lightning checkpoint."""
    state = checkpoint["state_dict"]
    if "_extra_state" not in state or not (
        saved := MODULE_FORMAT.open(json.loads(bytes(state["_extra_state"].tolist())), path)
    ):
        raise BeliefnetsError(f"{path} is no checkpoint of a trained beliefnets module. Give one that is.")
    if not can_answer(saved):
        raise BeliefnetsError(
            f"{path} was written only to resume from, and its mixtures are not fitted. Finish the job with "
            "`beliefnets resume`."
        )
    model, about = saved["model"], saved["about"]
    if saved.get("profile") and not any(".profile." in name for name in state):
        model, prefixes = (
            {"kind": "table", "arguments": {"model": model, "profile": saved["profile"]}},
            ("model.", "profile."),
        )
        state = {name: tensor for name, tensor in state.items() if name.startswith(prefixes)}
    else:
        state = {name.removeprefix("model."): tensor for name, tensor in state.items() if name.startswith("model.")}
    if saved["status"] < _CALIBRATED:
        annealing = {"annealing": saved["settings"]["annealing"]} if "annealing" in saved["settings"] else {}
        about = about | {"origin": about["origin"] | {"midway": True} | annealing}
    return _FORMAT.stamp({"model": model, "state": state, "about": about})


def _damaged(path: Path) -> BeliefnetsError:
    return BeliefnetsError(f"{path} is cut off, damaged or not a model file. Copy it again, or train the model again.")


def describe(value: Any) -> Any:
    """A storable module's structure, in plain values."""
    if isinstance(value, Storable):
        return {"kind": value.kind, "arguments": {name: describe(part) for name, part in value.arguments.items()}}
    return [describe(part) for part in value] if isinstance(value, list | tuple) else value


def _build(description: Any, path: Path) -> Any:
    if isinstance(description, list):
        return [_build(part, path) for part in description]
    if not isinstance(description, dict):
        return description
    if description["kind"] not in Storable.kinds:
        # Only what is installed as a plug-in is imported, and never anything that the file names.
        load_plugins()
    if description["kind"] not in Storable.kinds:
        raise BeliefnetsError(
            f"{path} holds a {description['kind']!r}, which this release does not know. Install the plug-in that "
            "defines it, or upgrade beliefnets."
        )
    arguments = {name: _build(part, path) for name, part in description["arguments"].items()}
    return Storable.kinds[description["kind"]](**arguments)


@functools.cache
def _import_kinds() -> None:
    for name in (f"beliefnets.{package}" for package in ("models", "storage.migrations")):
        for module in pkgutil.walk_packages(importlib.import_module(name).__path__, f"{name}."):
            importlib.import_module(module.name)
