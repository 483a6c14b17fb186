"""The sizes beyond which data and settings are refused. Each is checked before the memory for it is taken."""

__all__ = [
    "BLANK_LINES",
    "CELL_CHARACTERS",
    "CHAINS",
    "CHANNELS",
    "CLASSES",
    "CLIP_SECONDS",
    "COMPONENTS",
    "DRAWS",
    "FEATURES",
    "FOLDS",
    "IMAGE_PIXELS",
    "LINE_CHARACTERS",
    "PROCESSES",
    "SAMPLES",
    "SERIES_POINTS",
    "SHEET_ROWS",
    "STARTS",
    "STEPS",
    "THREADS",
    "UNITS",
    "VALUES",
    "WEIGHTS",
    "check_chains",
    "check_draws",
    "check_features",
    "check_series",
    "check_values",
    "check_weights",
]

from collections.abc import Sequence
from itertools import pairwise

from beliefnets.errors import BeliefnetsError

FEATURES = 65_536
CLASSES = 1_000
"""Also of the values of one categorical column."""
VALUES = 500_000_000
"""Samples times features, of whatever has to be held in memory whole."""
IMAGE_PIXELS = 150_000_000
SERIES_POINTS, CHANNELS = 1_000_000, 256
CLIP_SECONDS = 600
LINE_CHARACTERS = 2**24
CELL_CHARACTERS = 2**17
"""As in Python's own reader of CSV."""
SHEET_ROWS = 2**20
"""Excel's own limit."""
BLANK_LINES = 2_000_000
"""More than a text file has of other lines. Excel may save a whole sheet of them."""
SAMPLES = 100_000_000
"""That one command draws for each class."""
DRAWS = 1_000
"""Completed copies of one table."""

UNITS = 65_536
"""Of one layer."""
WEIGHTS = 500_000_000
"""Of all the layers of one network."""
COMPONENTS = 10_000
STARTS = 1_000
FOLDS = 10_000
CHAINS = 100_000
STEPS = 10_000_000
"""Of one run of a Markov chain."""
THREADS = PROCESSES = 1_024


def check_features(count: int, source: object, remedy: str = "Keep fewer columns.") -> None:
    if count > FEATURES:
        raise BeliefnetsError(f"{source} has {count:,} features, and the limit is {FEATURES:,}. {remedy}")


def check_series(channels: int, length: int, source: object) -> None:
    if length > SERIES_POINTS:
        raise BeliefnetsError(f"{source} has {length:,} points, and the limit is {SERIES_POINTS:,}. Cut it into parts.")
    if channels > CHANNELS:
        raise BeliefnetsError(
            f"{source} has {channels:,} channels of {length:,} points, and the limit is {CHANNELS} channels. Give each "
            "series the shape (channels, length)."
        )


def check_values(samples: int, features: int, source: object) -> None:
    if samples * features > VALUES:
        raise BeliefnetsError(
            f"{source} has at least {samples:,} samples of {features:,} features, and the limit on data held in "
            f"memory is {VALUES:,} values. Use fewer samples or features. A training table may be larger if it is "
            "saved as npy or Parquet."
        )


def check_draws(samples: int, features: int) -> None:
    if samples * features > VALUES:
        raise BeliefnetsError(
            f"{samples:,} samples of {features:,} values are more than the limit of {VALUES:,} values in memory. "
            "Ask for fewer at a time, with another seed each time."
        )


def check_chains(chains: int, units: int, keys: str) -> None:
    if chains * units > VALUES:
        raise BeliefnetsError(
            f"{chains:,} chains of {units:,} units are more than the limit of {VALUES:,} values in memory. "
            f"Lower {keys}."
        )


def check_weights(sizes: Sequence[int]) -> None:
    """``sizes`` are those of a network's layers, from its inputs up."""
    if (count := sum(below * above for below, above in pairwise(sizes))) > WEIGHTS:
        raise BeliefnetsError(
            f"Layers of {' × '.join(f'{size:,}' for size in sizes)} units have {count:,} weights, and the limit is "
            f"{WEIGHTS:,}. Lower model.hidden or model.layers."
        )
