"""The PBN's settings that follow the data when they are left at null."""

__all__ = ["MOST_MIXTURE_VALUES", "choose_range", "choose_rest"]

import dataclasses
import math
from typing import TypeVar

from beliefnets.data.splits import Splits
from beliefnets.errors import BeliefnetsError
from beliefnets.models.pbn.layer import make_activation
from beliefnets.models.preprocessing.transforms import margin_of
from beliefnets.projection.ranges import range_named
from beliefnets.settings.options import fill_nulls
from beliefnets.settings.pbn import PAPER_COMPONENTS, PAPER_HIDDEN, UNBOUNDED, Pbn
from beliefnets.settings.rules import known

P = TypeVar("P", bound=Pbn)

MOST_MIXTURE_VALUES = 500_000_000
"""Of the covariances of a CSFM, which has a mixture for each network and class."""

_SAMPLES_PER_FEATURE = 5
_SAMPLES_PER_COMPONENT = 30
_TABLE_FLOOR = 0.35
_PIXEL_STEPS, _TABLE_STEPS, _STEPS_FROM_AFAR = 60, 20, 300
_NORMALISE, _TABLE_NOISE = 0.8, 0.2
_TUNED_HIDDEN, _SEARCH_FOLDS, _WINDOWS = 40, 5, 24
# Beyond this the classes share the networks. Beside windows the CSFM is one member of many, and needs fewer.
_MOST_NETWORKS, _NETWORKS_BESIDE_WINDOWS = 10, 4
# A class of a table with less than this share of the largest one's rows does not shrink the others' networks.
_TINY_SHARE = 0.1
# With fewer samples the correlations are mostly chance, and with more the versions cost time and add nothing new.
_STROKES, _STROKE_SAMPLES, _STROKE_INPUTS = 0.7, range(50, 501), 4096
_MOST_TUNED_COMPONENTS, _TUNED_STARTS = 32, 8
# It keeps a model file to about 100 MB.
_TUNED_MIXTURE_VALUES = 25_000_000


def choose_range(settings: P, splits: Splits) -> P:
    """Pixels have the unit range, unless they are transformed or dequantised. A table has no known bounds."""
    pixels = not splits.is_table
    unbounded = not pixels or settings.tuned or settings.transform in UNBOUNDED or settings.normalise
    settings = dataclasses.replace(
        settings, squeeze=margin_of(settings.squeeze, type(settings).squeeze, splits.dequantise)
    )
    settings = fill_nulls(settings, {"data_range": "real" if unbounded or splits.dequantise else "unit"})
    shaped = settings.tuned and range_named(known(settings.data_range)).has_energy
    if shaped and settings.transform == "auto" and not splits.dequantise:
        settings = dataclasses.replace(settings, transform="sqrt" if pixels else "learned")
    return fill_nulls(settings, {"normalise": _NORMALISE if shaped and pixels else 0.0})


def choose_rest(settings: P, splits: Splits, inputs: int) -> P:
    """Table III's settings or our own, with smaller sizes where the inputs or the smallest class need them."""
    sizes = splits.train.labels.bincount()
    table, smallest = splits.is_table, int(sizes.min())
    below = settings.layers[-1] if settings.layers else inputs
    data_range = range_named(known(settings.data_range))
    top_range = range_named(make_activation(settings.activation, 1).data_range) if settings.layers else data_range
    room = below - 1 - (settings.form == 2) - (settings.constant_column or top_range.needs_sum)
    if settings.init != "pca":
        steps = _STEPS_FROM_AFAR
    elif settings.tuned and data_range.has_energy and not settings.layers:
        steps = 0
    elif table:
        # With more columns than a class has rows, raising its likelihood only fits the noise.
        steps = _TABLE_STEPS if smallest >= inputs else 0
    else:
        steps = _PIXEL_STEPS
    classes = max(1, len(splits.classes))
    plain = table and data_range.has_energy and not (settings.layers or settings.steps or steps or settings.joint.steps)
    if settings.tuned:
        settings = fill_nulls(settings, {"windows": _WINDOWS if plain else 0})
    windows = getattr(settings, "windows", 0)
    if settings.tuned and classes > _MOST_NETWORKS:
        settings = fill_nulls(settings, {"networks": _NETWORKS_BESIDE_WINDOWS if windows else _MOST_NETWORKS})
    mixtures = classes * min(settings.networks or classes, classes)
    affordable = math.isqrt(MOST_MIXTURE_VALUES // (4 * PAPER_COMPONENTS) // mixtures) - 1
    choices = {
        "hidden": max(1, min(PAPER_HIDDEN, room, affordable, smallest // _SAMPLES_PER_FEATURE)),
        "components": max(1, min(PAPER_COMPONENTS, smallest // _SAMPLES_PER_COMPONENT)),
        "variance_floor": _TABLE_FLOOR if table else settings.paper_floor,
        "noise_floor": 0.0,
        "temperature": 150.0,
        "preference": 0.3,
        "starts": 1,
        "strokes": 0.0,
        "search_folds": 0,
        "steps": steps,
    }
    if not settings.tuned:
        return fill_nulls(settings, choices)
    # Even half of a class must not lie in the span of its own network.
    usual = int(sizes[sizes >= _TINY_SHARE * sizes.max()].min()) if table else smallest
    hidden = settings.hidden or max(1, min(_TUNED_HIDDEN, room, affordable, usual // 2 - 1))
    if windows and not table:
        raise BeliefnetsError("model.windows needs a table, and this data is images. Set model.windows=0.")
    # The more samples, the more components, and the less their covariances need a floor.
    components = min(round(math.sqrt(smallest / 5)), smallest // 20, _MOST_TUNED_COMPONENTS)
    room_for = max(1, _TUNED_MIXTURE_VALUES // (mixtures * (hidden + 1) ** 2))
    # One of several components may settle on one patient's rows. Beside windows, other members give that detail.
    components = settings.components or (1 if windows else max(1, min(components, room_for)))
    few_images = not (table or splits.copies) and smallest in _STROKE_SAMPLES and inputs <= _STROKE_INPUTS
    choices |= {
        "hidden": hidden,
        "components": components,
        "starts": 1 if components == 1 or windows else max(1, min(_TUNED_STARTS, room_for // components)),
        "variance_floor": 0.25,
        "noise_floor": _TABLE_NOISE if table else round(min(0.8, max(0.15, 0.35 * (200 / smallest) ** 0.3)), 2),
        "strokes": _STROKES if few_images else 0.0,
        # On images the rules are so near the best that a search only adds the noise of its folds.
        # Beside windows the CSFM is one member of many, and the weighing takes the search's place.
        "search_folds": _SEARCH_FOLDS if table and not windows else 0,
        "temperature": 1000.0,
        "preference": 0.0,
    }
    return fill_nulls(settings, choices)
