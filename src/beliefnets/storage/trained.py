"""Users' pickles and programs name this module, so it is stored data. The class is in ``inference``, a layer above."""

from importlib import import_module
from pathlib import Path
from typing import Any

from beliefnets.storage.model_file import unpack

_HOME = "beliefnets.inference.trained"


def _unpickle(stored: dict[str, Any]) -> Any:
    return import_module(_HOME).assemble(*unpack(stored, Path("The pickle")))


def __getattr__(name: str) -> Any:
    if name != "TrainedModel":
        raise AttributeError(name)
    return import_module(_HOME).TrainedModel
