"""Figures from the papers, and the settings under which ours may stand beside them."""

__all__ = ["Published", "published_figure"]

from dataclasses import dataclass
from functools import reduce
from typing import Any

from beliefnets.settings.trainer import FREE_TRAINER_KEYS

_OUR_OPTIMISER = "The data and the CSFM's settings are the paper's. The optimiser and the preprocessing are ours."
_OUR_SCHEDULE = "The data and the layer sizes are the paper's. The training schedule is ours."
_OUR_FLOOR = "The data, d and ρ are the paper's. The floor from the variance over all classes is our reading of it."
_OUR_KERNEL = "The data and the kind of kernel are the paper's, which gives neither the degree nor the cost."


@dataclass(frozen=True)
class Published:
    metric: str
    mean: float
    deviation: float | None
    source: str
    note: str
    settings: dict[str, Any]
    """The values that a job's config must have, by dotted key."""


# What no paper has, with the values that leave it out. A config may also lack the key.
_OUR_OWN = {"normalise": (0,), "strokes": (0,), "noise_floor": (0,), "tails": (), "starts": (1,), "joint.steps": (0,)}
_OUR_DATA = {"augmentation.copies": (0,), "augmentation.mirror": (False,), "dequantise": (False,), "folds": ()}
_BEYOND = {f"data.{key}": usual for key, usual in _OUR_DATA.items()} | {
    f"{model}.{key}": usual
    for model in ("model", "model.members.unit", "model.members.real")
    for key, usual in _OUR_OWN.items()
}
_IN_FULL = {"data.test_per_class": None, "data.validation": 0, "start_from": None, "study": None, "max_steps": None}
_MNIST389R = _IN_FULL | {"data.name": "mnist389r", "data.train_per_class": 200}
_MNIST = _IN_FULL | {
    "data.name": "mnist",
    "data.digits": list(range(10)),
    "data.downsample": 1,
    "data.train_per_class": None,
}


def _model(name: str, below: str = "model", **settings: Any) -> dict[str, Any]:
    return {f"{below}.{key}": value for key, value in {"name": name, **settings}.items()}


def _csfm(name: str, data_range: str, *values: float, below: str = "model") -> dict[str, Any]:
    """The values are in the order of the paper's tables: M, ρ, C, ε and d."""
    table = dict(zip(("hidden", "variance_floor", "temperature", "preference", "components"), values, strict=True))
    form = {"layers": [], "activation": "sigmoid", "form": 1, "constant_column": False, "transform": "auto"}
    return _model(name, below, data_range=data_range, classifier="annealed", **table, **form)


def _gmm(transform: str) -> dict[str, Any]:
    return _model("gmm", components=2, variance_floor=0.85, least_variance=0.1, covariance="full", transform=transform)


def _table_ii(mean: float, deviation: float, note: str, model: dict[str, Any]) -> Published:
    return Published("test/error", mean, deviation, "Baggenstoss, Table II", note, _MNIST389R | model)


def _table_iv(mean: float, note: str, model: dict[str, Any]) -> Published:
    return Published("test/error", mean, None, "Baggenstoss, Table IV", note, _MNIST | model)


def _code_of_30(mean: float, note: str, model: dict[str, Any]) -> Published:
    return Published("test/sse", mean, None, "Hinton and Salakhutdinov (2006)", note, _MNIST | model)


_SVM = _model("svm", kernel="polynomial")
_UNIT = "pbn_generative", "unit", 32, 0.25, 1000, 0.13, 14
_REAL = "pbn_generative", "real", 32, 0.25, 500, 0.015, 14
_COMBINED = (
    _model("pbn_combined", weights={})
    | _csfm(*_UNIT, below="model.members.unit")
    | _csfm(*_REAL, below="model.members.real")
)
_PUBLISHED = [
    _table_ii(0.085, 0.004, _OUR_FLOOR, _gmm("none")),
    _table_ii(0.0585, 0.002, _OUR_FLOOR, _gmm("logit")),
    _table_ii(0.045, 0.0014, _OUR_KERNEL, _SVM),
    _table_ii(0.0328, 0.0025, _OUR_SCHEDULE, _model("dbn", layers=[100], hidden=300, labelled_per_class=None)),
    _table_ii(0.0376, 0.0037, _OUR_SCHEDULE, _model("dnn", layers=[196, 196], hidden=32, activation="sigmoid")),
    _table_ii(0.034, 0.0016, _OUR_OPTIMISER, _csfm("pbn_autoencoder", "unit", 36, 0.4, 100, 0.02, 3)),
    _table_ii(0.032, 0.0012, _OUR_OPTIMISER, _csfm("pbn_generative", "unit", 36, 0.5, 150, 0.3, 3)),
    _table_iv(0.0181, _OUR_KERNEL, _SVM),
    _table_iv(0.02, _OUR_SCHEDULE, _model("dnn", layers=[500], hidden=500, activation="sigmoid")),
    _table_iv(0.0125, _OUR_SCHEDULE, _model("dbn", layers=[500, 500], hidden=2000, labelled_per_class=None)),
    _table_iv(0.0095, _OUR_SCHEDULE, _model("cnn", layers=[20, 50], hidden=512, kernel_size=5)),
    _table_iv(0.0141, _OUR_OPTIMISER, _csfm(*_UNIT)),
    _table_iv(0.0137, _OUR_OPTIMISER, _csfm(*_REAL)),
    _table_iv(0.0128, _OUR_OPTIMISER, _COMBINED),
    _code_of_30(3.0, _OUR_SCHEDULE, _model("dbn_autoencoder", layers=[1000, 500, 250], hidden=30)),
    _code_of_30(13.87, "The data and the code's size are the paper's.", _model("pca", hidden=30)),
]


def published_figure(config: dict[str, Any], metric: str) -> Published | None:
    """The paper's value of a metric for a job with this config, if the paper ran that experiment."""
    if any(_at(config, key) not in (None, *usual) for key, usual in _BEYOND.items()):
        return None
    trainer = config.get("trainer") or {}
    if any((config.get("callbacks") or {}).values()) or any(trainer[key] for key in trainer.keys() - FREE_TRAINER_KEYS):
        return None
    for figure in _PUBLISHED:
        if figure.metric == metric and all(_at(config, key) == value for key, value in figure.settings.items()):
            return figure
    return None


def _at(config: dict[str, Any], key: str) -> Any:
    return reduce(lambda node, part: node.get(part) if isinstance(node, dict) else None, key.split("."), config)  # type: ignore[arg-type,return-value]
