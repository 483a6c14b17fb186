"""What the configs and results of earlier releases' jobs lack. A sweep's parent reads these, so it needs no torch."""

__all__ = ["as_planned_by", "keep_earlier_defaults", "upgrade_config", "upgrade_result"]

from collections.abc import Iterable, Iterator
from typing import Any

from beliefnets.metrics import family
from beliefnets.settings.boltzmann import Dbn
from beliefnets.settings.convolutional import ConvolutionalPbn
from beliefnets.settings.files import MISSING_CATEGORIES, FolderData, TableData
from beliefnets.settings.job import JobSettings
from beliefnets.settings.limits import CLASSES
from beliefnets.settings.pbn import TunedPbn
from beliefnets.version import __version__

_BEFORE_0_3 = "0.1.0", "0.2.0"
_BEFORE_0_4 = *_BEFORE_0_3, "0.3.0"
_PREPROCESSING = "name", "visible_unit", "visible_states", "data_range", "transform", "squeeze", "dither", "normalise"


def keep_earlier_defaults(settings: JobSettings, release: str) -> None:
    """A sweep that an earlier release began goes on with the data and the model that it began with."""
    if release in _BEFORE_0_3:
        if isinstance(settings.model, TunedPbn):
            settings.model.windows = 0
        for member in (settings.model, *getattr(settings.model, "members", {}).values()):
            if isinstance(member, TunedPbn):
                member.networks = CLASSES
        if isinstance(settings.model, Dbn):
            settings.model.annealing.steps = settings.model.annealing.exact_bits = settings.model.chain_starts = 0
        if isinstance(settings.data, TableData):
            settings.data.split_repeats, settings.data.not_missing = True, list(MISSING_CATEGORIES)
    if release in _BEFORE_0_4 and isinstance(settings.data, TableData):
        settings.data.split_ids, settings.data.task = True, "classification"
    if release in _BEFORE_0_4 and isinstance(settings.model, ConvolutionalPbn):
        settings.model.textures = False
    if release in _BEFORE_0_4 and isinstance(data := settings.data, FolderData):
        data.colour, data.white_level, data.split_repeats = bool(data.colour), data.white_level or 65535, True
        data.pixels = 1024 / 3 if data.colour else 1024.0


def as_planned_by(release: str, jobs: Iterable[tuple[list[str], dict[str, Any]]]) -> Iterator[dict[str, Any]]:
    """From each job's overrides and config. Before 0.3.0, all seeds were planned with the first one's ``${seed}``."""
    first: dict[tuple[str, ...], dict[str, Any]] = {}
    for overrides, config in jobs:
        setting = first.setdefault(tuple(item for item in overrides if not item.startswith("seed=")), config)
        yield setting | {"seed": config["seed"]} if release in _BEFORE_0_3 else config


def upgrade_config(before: dict[str, Any], now: dict[str, Any], release: str | None) -> dict[str, Any]:
    """The config that ``release`` wrote, with the values of ``now`` for the keys that have come since.

    Trainer arguments and callbacks are the user's own, so one that is new stays a difference.
    """
    if release == __version__:
        return before
    config = _with_new_keys(before, now) | {key: before.get(key, {}) for key in ("trainer", "callbacks")}
    # A label such as NA needed no key, and these two were never null. The digests still hold the job to its data.
    for key, value in now.get("data", {}).items():
        if key == "not_missing" or (key in ("colour", "white_level") and value is None):
            config["data"] = config["data"] | {key: value}
    return config


def _with_new_keys(before: Any, now: Any) -> Any:
    if not (isinstance(before, dict) and isinstance(now, dict)):
        return before
    return now | {key: _with_new_keys(value, now.get(key)) for key, value in before.items()}


def upgrade_result(content: dict[str, Any]) -> dict[str, Any]:
    """Before 0.3.0, a result said neither what its likelihoods were of nor, but for a warning, if log Z had failed."""
    content = {"file_digests": {}, "cut_short": []} | content
    if "bases" in content:
        return content
    content, config = {"bases": {}, "bounds": []} | content, content["config"]
    if not config["study"]:
        keys = " ".join(f"{key}={config['model'][key]}" for key in _PREPROCESSING if key in config["model"])
        likelihoods = (name for name in content["metrics"] if family(name) in ("log_density", "log_likelihood"))
        content["bases"] = dict.fromkeys(likelihoods, f"likelihood of {keys}")
    if any(warning.startswith("The estimate of log Z is unreliable") for warning in content["warnings"]):
        content["metrics"]["log_partition_unreliable"], content["units"]["log_partition_unreliable"] = 1.0, "count"
    if len(content["classes"]) == 1:
        # The matrix of a single class was padded to two.
        content["confusion"] = {split: [counts[0][:1]] for split, counts in content["confusion"].items()}
    return content
