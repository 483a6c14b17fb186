"""The PBN's settings that follow the data when they are left at null."""

__all__ = ["MOST_MIXTURE_VALUES", "choose_range", "choose_rest"]

import dataclasses
import math
from typing import TypeVar

from beliefnets.data.splits import Splits
from beliefnets.settings.pbn import PAPER_COMPONENTS, PAPER_HIDDEN, Pbn

P = TypeVar("P", bound=Pbn)

MOST_MIXTURE_VALUES = 500_000_000
"""Of the covariances of a CSFM, which has a mixture for every pair of classes."""

_SAMPLES_PER_FEATURE = 5
_SAMPLES_PER_COMPONENT = 30
_TABLE_FLOOR = 0.35
_PIXEL_STEPS, _TABLE_STEPS, _STEPS_FROM_AFAR = 60, 20, 300


def choose_range(settings: P, splits: Splits) -> P:
    """Pixels have the unit range. A table's columns have no known bounds."""
    unbounded = splits.levels is None or settings.transform == "logit"
    return dataclasses.replace(settings, data_range=settings.data_range or ("real" if unbounded else "unit"))


def choose_rest(settings: P, splits: Splits, inputs: int, smallest_class: int) -> P:
    """Table III's settings, with smaller sizes where the inputs or the smallest class cannot support them."""
    table = splits.levels is None
    below = settings.layers[-1] if settings.layers else inputs
    positive = settings.activation == "softplus" if settings.layers else settings.data_range == "positive"
    room = below - 1 - (settings.form == 2) - (settings.constant_column or positive)
    if settings.init != "pca":
        steps = _STEPS_FROM_AFAR
    elif table:
        # With more columns than a class has rows, raising its likelihood only fits the noise.
        steps = _TABLE_STEPS if smallest_class >= inputs else 0
    else:
        steps = _PIXEL_STEPS
    classes = max(1, len(splits.classes))
    affordable = math.isqrt(MOST_MIXTURE_VALUES // (4 * PAPER_COMPONENTS)) // classes - 1
    choices = {
        "hidden": max(1, min(PAPER_HIDDEN, room, affordable, smallest_class // _SAMPLES_PER_FEATURE)),
        "components": max(1, min(PAPER_COMPONENTS, smallest_class // _SAMPLES_PER_COMPONENT)),
        "variance_floor": _TABLE_FLOOR if table else settings.paper_floor,
        "steps": steps,
    }
    wanted = {name: value for name, value in choices.items() if getattr(settings, name) is None}
    return dataclasses.replace(settings, **wanted)  # type: ignore[arg-type]
