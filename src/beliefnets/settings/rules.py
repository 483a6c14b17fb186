"""Limits on settings, declared beside each default and checked in one place."""

__all__ = ["Settings", "known", "setting", "unknown_key"]

import copy
import dataclasses
import difflib
import math
import operator
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeVar

from beliefnets.errors import BeliefnetsError

T = TypeVar("T")

_BOUNDS = {"at_least": operator.ge, "above": operator.gt, "at_most": operator.le, "below": operator.lt}


def setting(default: Any, *, kw_only: bool = False, **limits: float | Sequence[str]) -> Any:
    """A dataclass field with limits: ``choices``, ``at_least``, ``above``, ``at_most`` or ``below``.

    The limits apply to each element of a list or dict, and not to None. A mutable default is copied.

    Args:
        default: the key's default.
        kw_only: whether the dataclass takes the key only by its name.
        **limits: what the key's values must meet.

    Examples:
        >>> from dataclasses import dataclass
        >>> from beliefnets.plugins import DataSettings
        >>> @dataclass
        ... class Noisy(DataSettings):
        ...     noise: str = setting("white", choices=("white", "pink"))
        >>> Noisy(noise="blue").check("data.")
        Traceback (most recent call last):
        beliefnets.errors.BeliefnetsError: data.noise is 'blue'. Choose one of: white, pink.
    """
    if isinstance(default, list | dict | Settings):
        return dataclasses.field(default_factory=lambda: copy.deepcopy(default), metadata=limits, kw_only=kw_only)
    return dataclasses.field(default=default, metadata=limits, kw_only=kw_only)


@dataclasses.dataclass
class Settings:
    """A group of settings that can check itself."""

    def check(self, prefix: str = "") -> None:
        """Raise for the first value outside its limits. ``prefix`` is this group's place in the config: "model."."""
        for field in dataclasses.fields(self):
            for key, value in _elements(prefix + field.name, getattr(self, field.name)):
                if isinstance(value, Settings):
                    value.check(f"{key}.")
                elif value is not None:
                    _check_value(key, value, field.metadata)
        self.check_together(prefix)

    def check_together(self, prefix: str) -> None:
        """Raise for values that are each allowed, but not together."""

    def values(self, prefix: str = "") -> Iterator[tuple[str, Any]]:
        """Each value at this level, and each element of a list or dict, with its key."""
        for field in dataclasses.fields(self):
            yield from _elements(prefix + field.name, getattr(self, field.name))

    def __setstate__(self, state: dict[str, Any]) -> None:
        """A key that the pickle lacks takes its default."""
        for field in dataclasses.fields(self):
            if field.name not in state and callable(field.default_factory):
                state[field.name] = field.default_factory()
        vars(self).update(state)


def known(value: T | None) -> T:
    """A setting that may be null in a config, once it has been chosen from the data."""
    assert value is not None
    return value


def unknown_key(key: str, names: Iterable[str]) -> BeliefnetsError:
    """The error for a dotted key whose last part is not among the known ones."""
    names = sorted(names)
    parent, dot, name = key.rpartition(".")
    if close := difflib.get_close_matches(name, names, 1):
        return BeliefnetsError(f"There is no setting {key}. Did you mean {parent}{dot}{close[0]}?")
    return BeliefnetsError(f"There is no setting {key}. The settings at that level are: {', '.join(names)}.")


def _elements(key: str, value: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(value, dict):
        yield from ((f"{key}.{name}", element) for name, element in value.items())
    elif isinstance(value, list):
        yield from ((f"{key}[{index}]", element) for index, element in enumerate(value))
    else:
        yield key, value


def _check_value(key: str, value: Any, limits: Mapping[str, Any]) -> None:
    if isinstance(value, float) and not math.isfinite(value):
        raise BeliefnetsError(f"{key} is {value}. Give a finite number.")
    if "choices" in limits and value not in limits["choices"]:
        raise BeliefnetsError(f"{key} is {value!r}. Choose one of: {', '.join(limits['choices'])}.")
    bounds = {name: bound for name, bound in limits.items() if name in _BOUNDS}
    if not all(isinstance(value, int | float) and _BOUNDS[name](value, bound) for name, bound in bounds.items()):
        wanted = " and ".join(f"{name.replace('_', ' ')} {bound:,}" for name, bound in bounds.items())
        raise BeliefnetsError(f"{key} is {value}. Give a number that is {wanted}.")
