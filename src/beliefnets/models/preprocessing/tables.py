"""Fitting the transforms that take a table into a data range."""

__all__ = ["SCALINGS", "drop_redundant", "into_range"]

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from beliefnets.models.preprocessing.columns import Confine, Independent, Standardise, Unskew, redundant_columns
from beliefnets.models.preprocessing.pipeline import apply_transforms
from beliefnets.models.preprocessing.transforms import Transform

SCALINGS = {
    "real": "each column standardised, with its tails drawn in",
    "positive": "each column standardised, with its tails drawn in, and shifted above 0",
    "unit": "each column scaled into [0, 1], with its tails drawn in",
}
# In deviations: values nearer the mean than this stay about linear, and farther ones grow like a logarithm.
_KNEE = 2.0
_GOLDEN_ANGLE = math.pi * (3 - math.sqrt(5))


def drop_redundant(x: Tensor, names: Sequence[str]) -> tuple[list[Transform], dict[str, Any]]:
    """The transform, if one is needed, that leaves out the constant and the collinear columns; and their names."""
    constant, collinear = redundant_columns(x)
    names = names or [f"column {place}" for place in range(x.shape[1])]
    kinds = {"constant columns left out": constant, "collinear columns left out": collinear}
    notes = {kind: [names[place] for place in places] for kind, places in kinds.items() if places}
    return [Independent(x.shape[1], sorted(constant + collinear)).fit(x, collinear)] if notes else [], notes


def into_range(x: Tensor, data_range: str, deviation: float, margin: float) -> list[Transform]:
    """Transforms that take any finite row into the range, and these rows to its middle.

    Each column is standardised and its tails are drawn in. On the unbounded ranges it then gets the given deviation.
    On the bounded sides the training rows end ``margin`` short of the edge.
    """
    x, inputs = x.double(), x.shape[1]
    first = [Standardise(inputs).set(x.mean(0), _KNEE * x.std(0, correction=0)), Unskew()]
    x = apply_transforms(first, x)[0].double()
    low, high, scale = x.amin(0), x.amax(0), x.std(0, correction=0) / deviation
    if data_range == "real":
        # Slightly off the mean, in no simple direction: a row at the origin would have no energy.
        nudge = 1e-3 * scale * (_GOLDEN_ANGLE * torch.arange(1, inputs + 1)).sin()
        return [*first, Standardise(inputs).set(x.mean(0) + nudge, scale)]
    if data_range == "unit":
        scale = (high - low) / (1 - 2 * margin)
    scale = torch.where(high > low, scale, 1.0)
    return [*first, Standardise(inputs).set(low - margin * scale, scale), Confine(margin, data_range == "unit")]
