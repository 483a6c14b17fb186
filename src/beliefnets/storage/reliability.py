"""How model files and results say that their log Z is unreliable, and with it every figure that rests on it."""

__all__ = ["UNRELIABLE", "WARNING_KEY", "is_unreliable", "warning_message", "warning_of"]

import math
from collections.abc import Iterable
from typing import Any

from beliefnets.metrics import family
from beliefnets.storage.results import Result

WARNING_KEY = "log_partition_doubt"
"""The key of a model's ``origin`` that holds the cause."""
UNRELIABLE = "log_partition_unreliable"
"""The metric of a job that annealed: 1 or 0."""

_DEPENDENT = "log_partition", "log_partition_reverse", "log_likelihood", "log_density", "bits_per_dim"
# AIS has a standard error of at most this, in nats, if 10 or more of its chains are effective.
_MOST_ERROR = math.sqrt(1 / 10)


def warning_message(cause: str) -> str:
    return (
        f"The estimate of log Z is unreliable: {cause}. Log-likelihoods may be too high by more than the standard "
        "error. Raise model.annealing.steps or model.annealing.chains, or train a smoother model, with a lower "
        "learning rate and with sample_visible=true."
    )


def warning_of(origin: dict[str, Any], errors: Iterable[float]) -> str | None:
    """Why a model's log Z is unreliable, if it is. A file that holds no cause is judged by its standard errors."""
    large = (f"its standard error is {error:.2f} nats" for error in errors if _MOST_ERROR < error < math.inf)
    return origin.get(WARNING_KEY) or next(large, None)


def is_unreliable(result: Result, metric: str) -> bool:
    """Whether a job's figure rests on an unreliable log Z."""
    return metric in result.metrics and family(metric) in _DEPENDENT and bool(result.metrics.get(UNRELIABLE))
