"""The settings of the RBM family, and of PCA, that follow the data when they are left at null."""

__all__ = ["choose_defaults", "code_size"]

import dataclasses
from typing import Any, TypeVar

from beliefnets.data.splits import Splits
from beliefnets.models.preprocessing.quantise import has_two_states
from beliefnets.settings.boltzmann import Boltzmann, Rbm

B = TypeVar("B", bound=Boltzmann)

# For one RBM on a table, by its visible unit: the rate that suits a few columns. From 60 on it falls in proportion.
_TABLE_RATES, _FEW_COLUMNS, _LEAST_RATE = {"ted": 0.05, "gaussian": 0.005, "truncated_gaussian": 0.005}, 60, 0.001


def code_size(usual: int, splits: Splits) -> int:
    """The usual size, if that is below the number of features and of samples."""
    return max(1, min(usual, splits.train.x.shape[1] - 1, len(splits.train) - 1))


def choose_defaults(settings: B, splits: Splits) -> B:
    x = splits.train.x
    numeric = x[:, : x.shape[1] - sum(splits.schema.sizes)]
    if not splits.is_table or has_two_states(numeric):
        unit = "bernoulli"
    else:
        unit = "ted" if settings.has_gaussian_neighbour() else "gaussian"
    hidden = code_size(settings.usual_hidden, splits) if settings.reduces else settings.usual_hidden
    choices: dict[str, Any] = {"visible_unit": unit, "hidden": hidden}
    rate = _TABLE_RATES.get(settings.visible_unit or unit)
    if rate and splits.is_table and isinstance(settings, Rbm):
        choices["learning_rate"] = max(_LEAST_RATE, round(rate * min(1, _FEW_COLUMNS / x.shape[1]), 4))
    return dataclasses.replace(
        settings, **{key: value for key, value in choices.items() if getattr(settings, key) is None}
    )
