"""Setting a model's settings by their dotted config keys, without Hydra."""

__all__ = ["with_options"]

import copy
import dataclasses
import types
import typing
from collections.abc import Mapping
from typing import Any, TypeVar

import numpy as np

from beliefnets.errors import BeliefnetsError
from beliefnets.settings.rules import Settings, unknown_key

S = TypeVar("S", bound=Settings)


def with_options(settings: S, options: Mapping[str, Any]) -> S:
    """A checked copy of the settings with these values: ``{"optimizer.learning_rate": 0.1}``."""
    settings = copy.deepcopy(settings)
    for key, value in options.items():
        *parents, name = parts = key.removeprefix("model.").split(".")
        group: Any = settings
        for depth, part in enumerate(parts):
            known = [field.name for field in dataclasses.fields(group)] if isinstance(group, Settings) else []
            if part not in known:
                raise unknown_key(".".join(parts[: depth + 1]), known)
            group = getattr(group, part) if depth < len(parents) else group
        setattr(group, name, _typed(value, typing.get_type_hints(type(group))[name], key))
    settings.check()
    return settings


def _typed(value: Any, kind: Any, key: str) -> Any:
    value = value.tolist() if isinstance(value, np.generic | np.ndarray) else value
    if typing.get_origin(kind) is list and isinstance(value, list | tuple):
        return [_typed(element, typing.get_args(kind)[0], key) for element in value]
    kinds = typing.get_args(kind) if isinstance(kind, types.UnionType) else (kind,)
    if type(value) in kinds:
        return value
    if type(value) is int and float in kinds:
        return float(value)
    raise BeliefnetsError(f"{key} is {value!r}. Give a value of the type {getattr(kind, '__name__', kind)}.")
