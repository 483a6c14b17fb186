"""How a job's config differs from the one that it began with."""

__all__ = ["CHANGEABLE", "config_differences"]

import json
from collections.abc import Iterator
from typing import Any

from beliefnets import __version__

CHANGEABLE = "trainer", "logger", "report"
"""The groups that say where a job runs and who hears of it, and not what it trains."""


def config_differences(before: dict[str, Any], now: dict[str, Any], release: str | None) -> list[str]:
    """One phrase for each key whose value differs. If another ``release`` wrote ``before``, new keys are no change."""
    strict = release == __version__
    keys = (key for key in (before | now if strict else before) if key not in CHANGEABLE)
    return [change for key in keys for change in _changes(key, before.get(key), now.get(key), strict)]


def _changes(key: str, before: Any, now: Any, strict: bool) -> Iterator[str]:
    if not (isinstance(before, dict) and isinstance(now, dict)):
        if before != now:
            yield f"{key} was {json.dumps(before, ensure_ascii=False)} and is {json.dumps(now, ensure_ascii=False)}"
    elif before.get("name") != now.get("name"):
        # Another option of a group differs in most of its keys.
        yield from _changes(key, before.get("name"), now.get("name"), strict)
    else:
        for name in before | now if strict else before:
            yield from _changes(f"{key}.{name}", before.get(name), now.get(name), strict)
