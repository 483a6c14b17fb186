"""The settings of the RBM family, and of PCA, that follow the data when they are left at null."""

__all__ = ["choose_defaults", "code_size"]

import dataclasses
from typing import Any, TypeVar

from beliefnets.data.splits import Splits
from beliefnets.settings.boltzmann import Boltzmann

B = TypeVar("B", bound=Boltzmann)


def code_size(usual: int, splits: Splits) -> int:
    """The usual size, if that is below the number of features and of samples."""
    return max(1, min(usual, splits.train.x.shape[1] - 1, len(splits.train) - 1))


def choose_defaults(settings: B, splits: Splits) -> B:
    x = splits.train.x
    numeric = x[:, : x.shape[1] - sum(map(len, splits.schema.categories.values()))]
    if splits.levels is not None or bool(((numeric == 0) | (numeric == 1)).all()):
        unit = "bernoulli"
    else:
        unit = "ted" if settings.has_gaussian_neighbour() else "gaussian"
    hidden = code_size(settings.usual_hidden, splits) if settings.reduces else settings.usual_hidden
    choices: dict[str, Any] = {"visible_unit": unit, "hidden": hidden}
    return dataclasses.replace(
        settings, **{key: value for key, value in choices.items() if getattr(settings, key) is None}
    )
