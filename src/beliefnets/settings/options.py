"""Settings from Python's keyword arguments, nested dicts or dotted config keys, without Hydra."""

__all__ = ["changed_keys", "fill_nulls", "plain", "with_options"]

import copy
import dataclasses
import types
import typing
from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

from beliefnets.errors import BeliefnetsError
from beliefnets.settings.registry import Option
from beliefnets.settings.rules import Settings, unknown_key

S = TypeVar("S", bound=Settings)


def with_options(settings: S, options: Mapping[str, Any], prefix: str = "") -> S:
    """A checked copy of the settings with these values.

    ``{"optimizer.learning_rate": 0.1}`` and ``{"optimizer": {"learning_rate": 0.1}}`` mean the same. ``prefix`` is the
    settings' place in the config, for messages.
    """
    settings = copy.deepcopy(settings)
    _assign(settings, options, prefix)
    settings.check(prefix)
    return settings


def fill_nulls(settings: S, choices: Mapping[str, Any]) -> S:
    """A copy with these values for the keys that are null."""
    return dataclasses.replace(settings, **{k: value for k, value in choices.items() if getattr(settings, k) is None})


def changed_keys(before: Any, after: Any, key: str) -> dict[str, Any]:
    """The later values that differ, by their dotted keys below ``key``."""
    if isinstance(before, Settings):
        return changed_keys(dataclasses.asdict(before), dataclasses.asdict(after), key)
    if not isinstance(before, dict):
        return {} if before == after else {key: after}
    parts = (changed_keys(before[name], after.get(name), f"{key}.{name}") for name in before)
    return {name: value for part in parts for name, value in part.items()}


def _assign(group: Settings, options: Mapping[str, Any], prefix: str) -> None:
    names, kinds = [field.name for field in dataclasses.fields(group)], typing.get_type_hints(type(group))
    for key, value in options.items():
        name, _, below = str(key).partition(".")
        value = {below: value} if below else value
        if name not in names and "arguments" in names and (options.get("_target_") or vars(group)["_target_"]):
            vars(group)["arguments"][name] = plain(value)
        elif name not in names:
            raise unknown_key(prefix + name, names)
        elif isinstance(present := getattr(group, name), Settings) and isinstance(value, Mapping):
            _assign(present, value, f"{prefix}{name}.")
        elif isinstance(present, dict) and isinstance(value, Mapping):
            kind = typing.get_args(kinds[name])[1]
            present.update({part: _typed(value[part], kind, f"{prefix}{name}.{part}") for part in value})
        else:
            setattr(group, name, _typed(value, kinds[name], prefix + name))


def _typed(value: Any, kind: Any, key: str) -> Any:
    value = plain(value)
    kinds = typing.get_args(kind) if isinstance(kind, types.UnionType) else (kind,)
    if kind is Any or type(value) in kinds or (isinstance(value, Settings) and isinstance(value, kinds)):
        return value
    if typing.get_origin(kind) is list and isinstance(value, list):
        return [_typed(element, typing.get_args(kind)[0], key) for element in value]
    if type(value) is int and float in kinds:
        return float(value)
    if isinstance(value, dict) and isinstance(kind, type) and issubclass(kind, Option):
        _assign(chosen := kind.named(value.get("name"), value.get("_target_"))(), value, f"{key}.")
        return chosen
    raise BeliefnetsError(f"{key} is {value!r}. Give a value of the type {getattr(kind, '__name__', kind)}.")


def plain(value: Any) -> Any:
    """NumPy's and OmegaConf's containers and numbers as Python's own, which a checkpoint can hold."""
    if isinstance(value, Mapping):
        return {key: plain(part) for key, part in value.items()}
    if isinstance(value, Sequence) and not isinstance(value, str | bytes):
        return [plain(part) for part in value]
    return value.tolist() if hasattr(value, "tolist") else value
