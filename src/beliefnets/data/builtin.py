"""The data sets that come with the package, found through their settings."""

__all__ = ["builtin_data"]

import importlib
import pkgutil

import beliefnets.settings
from beliefnets.settings.files import FileData
from beliefnets.settings.job import DataSettings


def builtin_data() -> dict[str, type[DataSettings]]:
    """By name: each settings class that names itself, and is not for the user's own files."""
    for module in pkgutil.iter_modules(beliefnets.settings.__path__, "beliefnets.settings."):
        importlib.import_module(module.name)
    found, waiting = {}, DataSettings.__subclasses__()
    while waiting:
        kind = waiting.pop()
        waiting += kind.__subclasses__()
        if "name" in vars(kind) and not issubclass(kind, FileData):
            found[kind.name] = kind
    return dict(sorted(found.items()))
