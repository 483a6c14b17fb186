"""How a job's config differs from the one that it began with."""

__all__ = ["config_differences", "keep_earlier_defaults"]

import json
from collections.abc import Iterator
from typing import Any

from beliefnets.settings.boltzmann import Dbn
from beliefnets.settings.files import MISSING_CATEGORIES, FolderData, TableData
from beliefnets.settings.job import JobSettings
from beliefnets.settings.limits import CLASSES
from beliefnets.settings.pbn import TunedPbn
from beliefnets.settings.trainer import FREE_TRAINER_KEYS
from beliefnets.version import __version__

_CONTRASTIVE = "temperatures", "hottest", "sample_data"
# Keys that a job of this release may lack. Their defaults train what was trained without them.
_ADDED = (
    *(f"{stage}.{key}" for stage in ("model", "model.pretrain", "model.top") for key in _CONTRASTIVE),
    *("model.annealing", "model.annealing.doublings", "model.annealing.tolerance", "model.annealing.exact_bits"),
    *("model.chain_starts", "model.reweighted", "model.importance_samples"),
    "model.shift",
    *("model.top_start", "model.finetune.corruption", "data.augmentation.mirror", "data.dequantise"),
)


def config_differences(before: dict[str, Any], now: dict[str, Any], release: str | None) -> list[str]:
    """One phrase for each key that decides what is trained, and whose value differs.

    If another ``release`` wrote ``before``, new keys are no change, unless they are Trainer arguments or callbacks.
    """
    before, now, strict = _decisive(before), _decisive(now), release == __version__
    return [
        change
        for key in (before | now if strict else before)
        for change in _changes(key, before.get(key), now.get(key), strict or key in ("trainer", "callbacks"))
    ]


def keep_earlier_defaults(settings: JobSettings, release: str) -> None:
    """A sweep that an earlier release began goes on with the data and the model that it began with."""
    if release in ("0.1.0", "0.2.0"):
        if isinstance(settings.model, TunedPbn):
            settings.model.windows = 0
        for member in (settings.model, *getattr(settings.model, "members", {}).values()):
            if isinstance(member, TunedPbn):
                member.networks = CLASSES
        if isinstance(settings.model, Dbn):
            settings.model.annealing.steps = settings.model.annealing.exact_bits = settings.model.chain_starts = 0
        if isinstance(settings.data, TableData):
            settings.data.split_repeats, settings.data.not_missing = True, list(MISSING_CATEGORIES)
    if release in ("0.1.0", "0.2.0", "0.3.0") and isinstance(settings.data, TableData):
        settings.data.split_ids = True
    if release in ("0.1.0", "0.2.0", "0.3.0") and isinstance(data := settings.data, FolderData):
        data.colour, data.white_level, data.split_repeats = bool(data.colour), data.white_level or 65535, True
        data.pixels = 1024 / 3 if data.colour else 1024.0


def _decisive(config: dict[str, Any]) -> dict[str, Any]:
    trainer = {key: value for key, value in config.get("trainer", {}).items() if key not in FREE_TRAINER_KEYS}
    return {"callbacks": {}} | config | {"trainer": trainer, "logger": None, "report": None}


def _changes(key: str, before: Any, now: Any, strict: bool) -> Iterator[str]:
    if not (isinstance(before, dict) and isinstance(now, dict)):
        if before != now:
            yield f"{key} was {json.dumps(before, ensure_ascii=False)} and is {json.dumps(now, ensure_ascii=False)}"
    elif before.get("name") != now.get("name"):
        # Another option of a group differs in most of its keys.
        yield from _changes(key, before.get("name"), now.get("name"), strict)
    else:
        for name in before | now if strict else before:
            # A label such as NA needed no key in earlier releases. The digests still hold the job to its data.
            settles = not strict and f"{key}.{name}" == "data.not_missing"
            settles |= not strict and f"{key}.{name}" in ("data.colour", "data.white_level") and now.get(name) is None
            if not settles and (name in before or f"{key}.{name}" not in _ADDED):
                yield from _changes(f"{key}.{name}", before.get(name), now.get(name), strict)
