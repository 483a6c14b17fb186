"""The sizes beyond which data is refused. Each is checked before the memory for it is taken."""

__all__ = ["CLASSES", "FEATURES", "IMAGE_PIXELS", "LINE_CHARACTERS", "VALUES", "check_features", "check_values"]

from beliefnets.errors import BeliefnetsError

FEATURES = 65_536
CLASSES = 1_000
"""Also of the values of one categorical column."""
VALUES = 500_000_000
"""Samples times features, of whatever has to be held in memory whole."""
IMAGE_PIXELS = 150_000_000
LINE_CHARACTERS = 2**24


def check_features(count: int, source: object, remedy: str = "Keep fewer columns.") -> None:
    if count > FEATURES:
        raise BeliefnetsError(f"{source} has {count:,} features, and the limit is {FEATURES:,}. {remedy}")


def check_values(samples: int, features: int, source: object) -> None:
    if samples * features > VALUES:
        raise BeliefnetsError(
            f"{source} has at least {samples:,} samples of {features:,} features, and the limit on data held in "
            f"memory is {VALUES:,} values. Use fewer samples or features."
        )
