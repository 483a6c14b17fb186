"""The settings dataclasses as Hydra's schemas, and the way back from a composed config to checked settings."""

__all__ = ["register_schemas", "to_settings"]

import dataclasses
import functools
import importlib
import pkgutil
from collections.abc import Iterator

from hydra.core.config_store import ConfigStore
from omegaconf import DictConfig, OmegaConf

import beliefnets.settings
from beliefnets.errors import BeliefnetsError
from beliefnets.reporting.figures import check_figures
from beliefnets.settings.job import (
    DataSettings,
    JobSettings,
    LoggerSettings,
    ModelSettings,
    StudySettings,
    TrainerSettings,
)
from beliefnets.settings.rules import unknown_key

_GROUPS = {
    "data": DataSettings,
    "model": ModelSettings,
    "trainer": TrainerSettings,
    "logger": LoggerSettings,
    "study": StudySettings,
}


def register_schemas() -> None:
    """Store each dataclass that gives itself a name as "schema/GROUP/NAME", for that option's YAML file to extend."""
    for module in pkgutil.iter_modules(beliefnets.settings.__path__, "beliefnets.settings."):
        importlib.import_module(module.name)
    _store("job", JobSettings, "schema", "_global_")
    for group, base in _GROUPS.items():
        for schema in _family(base):
            if (name := vars(schema).get("name", "???")) != "???":
                _store(name, schema, f"schema/{group}")


@functools.cache
def _store(name: str, schema: type, group: str, package: str | None = None) -> None:
    """Once for each: OmegaConf takes milliseconds to read a dataclass."""
    ConfigStore.instance().store(name, schema, group=group, package=package)


def to_settings(config: DictConfig) -> JobSettings:
    """Check a composed config, without its ``hydra`` node, and turn it into dataclasses."""
    _check_keys(config, "")
    for group, base in _GROUPS.items():
        if group in ("data", "model", "logger") and OmegaConf.get_type(config, group) is base:
            raise BeliefnetsError(
                f"No built-in {group} is chosen. Give {group}=NAME, and begin a {group} file of your own with "
                "`defaults: [NAME, _self_]`."
            )
    settings = OmegaConf.to_object(config)
    assert isinstance(settings, JobSettings)
    settings.check()
    check_figures(settings.report.figures)
    return settings


def _family(base: type[object]) -> Iterator[type]:
    yield base
    for child in base.__subclasses__():
        yield from _family(child)


def _check_keys(node: DictConfig, prefix: str) -> None:
    """A key added with "+" gets past the schema, and would then be ignored."""
    schema = OmegaConf.get_type(node)
    known = [field.name for field in dataclasses.fields(schema)] if dataclasses.is_dataclass(schema) else None
    for key, value in node.items_ex(resolve=False):
        if known is not None and key not in known:
            raise unknown_key(f"{prefix}{key!s}", known)
        if isinstance(value, DictConfig) and value:
            _check_keys(value, f"{prefix}{key!s}.")
