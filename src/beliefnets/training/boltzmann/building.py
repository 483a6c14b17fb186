"""From settings and data to the preprocessing and the visible units of any model made of RBMs."""

__all__ = ["Inputs", "prepare_inputs"]

import math
from typing import NamedTuple

from beliefnets.data.splits import Splits
from beliefnets.models.unit_groups import Side, UnitGroup
from beliefnets.preprocessing.quantise import Quantise
from beliefnets.preprocessing.transforms import Rescale, Transform
from beliefnets.settings.boltzmann import Boltzmann


class Inputs(NamedTuple):
    transforms: list[Transform]
    groups: list[UnitGroup]
    """The visible units, which take the transforms' output."""
    lower: float
    upper: float
    """The range of the raw data that the model accepts."""


def prepare_inputs(settings: Boltzmann, splits: Splits) -> Inputs:
    x = splits.train.x
    groups = [UnitGroup(settings.visible_unit, x.shape[1], settings.visible_states)]
    remedy = "Scale the data into it (divide 8-bit pixels by 255), or set model.visible_unit=gaussian."
    Side([UnitGroup(settings.visible_unit, x.shape[1])]).check(x, "The training data", remedy)
    if settings.visible_unit == "gaussian":
        # The units' noise has a deviation of 1, so the data is given the same.
        lower, upper = (-math.inf, math.inf) if splits.levels is None else (0.0, 1.0)
        return Inputs([Rescale().fit(x, 1.0)], groups, lower, upper)
    return Inputs([Quantise(settings.visible_states)] if settings.visible_unit == "softmax" else [], groups, 0.0, 1.0)
