"""From settings and data to the preprocessing and the visible units of any model made of RBMs."""

__all__ = ["Inputs", "prepare_inputs"]

import math
from typing import NamedTuple

from beliefnets.data.splits import Splits
from beliefnets.models.boltzmann.unit_groups import Side, UnitGroup
from beliefnets.models.preprocessing.columns import Leading, Squash, Standardise
from beliefnets.models.preprocessing.pipeline import apply_transforms
from beliefnets.models.preprocessing.quantise import Quantise, TwoStates, has_two_states
from beliefnets.models.preprocessing.tables import SCALINGS, into_range
from beliefnets.models.preprocessing.transforms import Rescale, Transform, dequantisation, dequantised_logits
from beliefnets.settings.boltzmann import Boltzmann
from beliefnets.settings.rules import known

# Gaussian units add noise of deviation 1. A table's columns get more than that, or the noise alone would explain them.
_TABLE_DEVIATION = 2.0
# How far above 0 a column's least training value lies, for units that are cut off there.
_TABLE_MARGIN = 0.5
# Squashed from this deviation, a normal column is nearly uniform, as a TED unit is at rest. A narrower column would be
# fitted best with no weights at all.
_SQUASHED_DEVIATION = 1.7


class Inputs(NamedTuple):
    transforms: list[Transform]
    groups: list[UnitGroup]
    """The visible units, which take the transforms' output."""
    lower: float
    upper: float
    """The range of the raw data that the model accepts."""
    scaling: str | None = None
    """What is done to a table's numeric columns, in words."""


def prepare_inputs(settings: Boltzmann, splits: Splits) -> Inputs:
    """Numeric columns get the chosen visible unit, and each categorical column a softmax unit."""
    unit, sizes = known(settings.visible_unit), splits.schema.sizes
    x = splits.train.x[:, : splits.train.x.shape[1] - sum(sizes)]
    groups = [UnitGroup(unit, x.shape[1], settings.visible_states)] if x.shape[1] else []
    quantise: list[Transform] = [Quantise(settings.visible_states)] if unit == "softmax" and groups else []
    # Discrete units give a probability and not a density, so no Jacobian may come between them and the data.
    support = UnitGroup(unit, 1, settings.visible_states).unit.support
    unbounded = (support.lower, support.upper) == (-math.inf, math.inf)
    truncated = (support.lower, support.upper) == (0, math.inf) and not support.discrete
    as_it_is = support.discrete or not (unbounded or truncated or (support.lower, support.upper) == (0, 1))
    if unit == "bernoulli" and splits.is_table and ((x < 0) | (x > 1)).any() and has_two_states(x):
        recoding = TwoStates(x.shape[1]).fit(x)
        groups += [UnitGroup("softmax", 1, size) for size in sizes]
        # As it stands, Standardise changes only the precision.
        transforms: list[Transform] = [
            Leading([recoding], sum(sizes)) if sizes else recoding,
            Standardise(splits.train.x.shape[1]),
        ]
        return Inputs(
            transforms, groups, -math.inf, math.inf, "each column's lower value as 0, and its higher one as 1"
        )
    if groups and (not splits.is_table or as_it_is):
        remedy = "Scale the data into it (divide 8-bit pixels by 255), or set model.visible_unit=gaussian."
        Side([UnitGroup(unit, x.shape[1])]).check(x, "The training data", remedy)
    if not splits.is_table:
        # The units' noise has a deviation of 1, so pixels are given the same.
        first = dequantisation(splits.levels, splits.dequantise and not support.discrete)
        if unbounded and splits.dequantise:
            first = dequantised_logits(known(splits.levels))
            x = apply_transforms(first, x)[0]
        return Inputs([*first, *([Rescale().fit(x, 1.0)] if unbounded or truncated else quantise)], groups, 0.0, 1.0)

    groups += [UnitGroup("softmax", 1, size) for size in sizes]
    if as_it_is or not x.shape[1]:
        # As it stands, Standardise changes only the precision.
        rounding = [Leading(quantise, sum(sizes))] if quantise and sizes else quantise
        lower, upper = (min(support.lower, 0.0), max(support.upper, 1.0)) if x.shape[1] else (0.0, 1.0)
        return Inputs([Standardise(splits.train.x.shape[1]), *rounding], groups, lower, upper)
    if unbounded:
        transforms, scaling = into_range(x, "real", _TABLE_DEVIATION, 0), SCALINGS["real"]
    elif truncated:
        transforms, scaling = into_range(x, "positive", _TABLE_DEVIATION, _TABLE_MARGIN), SCALINGS["positive"]
    else:
        transforms = [*into_range(x, "real", _SQUASHED_DEVIATION, 0), Squash()]
        scaling = "each column standardised, and squashed into [0, 1]"
    return Inputs([Leading(transforms, sum(sizes))] if sizes else transforms, groups, -math.inf, math.inf, scaling)
