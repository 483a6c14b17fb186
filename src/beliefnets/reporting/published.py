"""Figures from the papers, and the settings under which ours may stand beside them."""

__all__ = ["Published", "published_figure"]

from dataclasses import dataclass
from functools import reduce
from typing import Any

_OUR_OPTIMISER = "The data and the CSFM's settings are the paper's. The optimiser and the preprocessing are ours."


@dataclass(frozen=True)
class Published:
    metric: str
    mean: float
    deviation: float | None
    source: str
    note: str
    settings: dict[str, Any]
    """The values that a job's config must have, by dotted key."""


_MNIST389R = {
    "data.name": "mnist389r",
    "data.train_per_class": 200,
    "data.test_per_class": None,
    "data.validation": 0,
    "start_from": None,
    "study": None,
}


def _table_iii(name: str, variance_floor: float, temperature: float, preference: float) -> dict[str, Any]:
    model = {
        "name": name,
        "hidden": 36,
        "layers": [],
        "data_range": "unit",
        "activation": "sigmoid",
        "form": 1,
        "constant_column": False,
        "classifier": "annealed",
        "components": 3,
        "variance_floor": variance_floor,
        "temperature": temperature,
        "preference": preference,
    }
    return _MNIST389R | {f"model.{key}": value for key, value in model.items()}


_TABLE_II = "Baggenstoss, Table II"
_PUBLISHED = [
    Published("test/error", 0.034, 0.0016, _TABLE_II, _OUR_OPTIMISER, _table_iii("pbn_autoencoder", 0.4, 100, 0.02)),
    Published("test/error", 0.032, 0.0012, _TABLE_II, _OUR_OPTIMISER, _table_iii("pbn_generative", 0.5, 150, 0.3)),
    Published(
        "test/error",
        0.0328,
        0.0025,
        _TABLE_II,
        "The data and the layer sizes are the paper's. The training schedule is ours.",
        _MNIST389R
        | {"model.name": "dbn", "model.layers": [100], "model.hidden": 300, "model.labelled_per_class": None},
    ),
]


def published_figure(config: dict[str, Any], metric: str) -> Published | None:
    """The paper's value of a metric for a job with this config, if the paper ran that experiment."""
    for figure in _PUBLISHED:
        if figure.metric == metric and all(_at(config, key) == value for key, value in figure.settings.items()):
            return figure
    return None


def _at(config: dict[str, Any], key: str) -> Any:
    return reduce(lambda node, part: node.get(part) if isinstance(node, dict) else None, key.split("."), config)  # type: ignore[arg-type,return-value]
