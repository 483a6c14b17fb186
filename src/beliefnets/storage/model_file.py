"""The model file: tensors and plain values only, so that opening one runs no code from it."""

__all__ = ["MODEL_FILE", "describe", "pack", "read_model", "unpack", "write_model"]

import importlib
import io
import pkgutil
import zipfile
from pathlib import Path
from typing import Any

import torch

from beliefnets.errors import BeliefnetsError
from beliefnets.models.base import Model, Storable
from beliefnets.storage.atomic import atomic_write
from beliefnets.storage.formats import Format

MODEL_FILE = "model.pt"
_FORMAT = Format("model", 1)


def pack(model: Model, about: dict[str, Any]) -> dict[str, Any]:
    """The file's content."""
    state = {name: tensor.detach().cpu().clone() for name, tensor in model.state_dict().items()}
    return _FORMAT.stamp({"model": describe(model), "state": state, "about": about})


def unpack(stored: Any, path: Path) -> tuple[Model, dict[str, Any]]:
    """The model and what was stored about it. ``path`` is for messages."""
    content = _FORMAT.open(stored, path)
    _import_kinds()
    try:
        model = _build(content["model"], path)
        model.load_state_dict(content["state"], assign=True)
        return model.eval(), content["about"]
    except (AttributeError, KeyError, RuntimeError, TypeError):
        raise _damaged(path) from None


def write_model(path: Path, model: Model, about: dict[str, Any]) -> None:
    # In memory first: torch reports a full disk as an obscure RuntimeError.
    buffer = io.BytesIO()
    torch.save(pack(model, about), buffer)
    with atomic_write(path) as file:
        file.write(buffer.getbuffer())


def read_model(path: Path) -> tuple[Model, dict[str, Any]]:
    """The model in a file or in a job's folder, and what was stored about it."""
    path = path / MODEL_FILE if path.is_dir() else path
    if not path.is_file():
        raise BeliefnetsError(
            f"There is no model at {path}. Give a model file, or the folder of a finished job (in a sweep: SWEEP/0)."
        )
    try:
        # torch does not check the archive's checksums, and would load damaged weights without a word.
        with zipfile.ZipFile(path) as archive:
            if archive.testzip() is not None:
                raise zipfile.BadZipFile
        stored = torch.load(path, map_location="cpu", weights_only=True)
    except PermissionError:
        raise
    except Exception:
        raise _damaged(path) from None
    return unpack(stored, path)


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
        raise BeliefnetsError(
            f"{path} holds a {description['kind']!r}, which this release does not know. Upgrade beliefnets, or import "
            "the module that defines it before loading."
        )
    arguments = {name: _build(part, path) for name, part in description["arguments"].items()}
    return Storable.kinds[description["kind"]](**arguments)


def _import_kinds() -> None:
    for name in ("beliefnets.models", "beliefnets.preprocessing"):
        for module in pkgutil.walk_packages(importlib.import_module(name).__path__, f"{name}."):
            importlib.import_module(module.name)
