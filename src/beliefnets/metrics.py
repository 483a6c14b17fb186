"""The metrics' names, units and directions, and those that follow from a confusion matrix. It needs no torch."""

__all__ = ["METRICS", "Metric", "Metrics", "class_errors", "family", "majority_error", "wilson_interval"]

from collections.abc import Sequence
from typing import NamedTuple


class Definition(NamedTuple):
    unit: str
    meaning: str
    higher_is_better: bool = False


METRICS = {
    "error": Definition("fraction", "the percentage of samples misclassified"),
    "error_low": Definition("fraction", "the lower end of the error's 95% interval"),
    "error_high": Definition("fraction", "the upper end of the error's 95% interval"),
    "balanced_error": Definition("fraction", "the mean of the classes' errors"),
    "majority_error": Definition("fraction", "the error of always answering the majority class"),
    "log_loss": Definition("nats per sample", "minus the log-probability of the true class, for which lower is better"),
    "auc": Definition("area", "the area under the ROC curve, of each class against the rest and averaged", True),
    "rmse": Definition("units of the target", "the root mean square error"),
    "mae": Definition("units of the target", "the mean absolute error"),
    "r2": Definition("share of variance", "the share of the target's variance that is explained, R²", True),
    "coverage": Definition("fraction", "the percentage of true values within their 90% intervals", True),
    "log_density": Definition("nats per sample", "log p(x) in nats per sample, for which higher is better", True),
    "log_likelihood": Definition(
        "nats per sample", "the log-likelihood in nats per sample, for which higher is better", True
    ),
    "bits_per_dim": Definition(
        "bits per dimension", "the bits that code one pixel or column, for which lower is better"
    ),
    "sse": Definition(
        "squared error per sample", "the squared error summed over a sample and averaged over the samples"
    ),
    "false_alarms": Definition("fraction", "the percentage of ordinary samples flagged as novel, at a rate of 5%"),
    "novel_found": Definition("fraction", "the percentage of novel samples flagged, for which higher is better", True),
    "novelty_auroc": Definition("area", "the AUROC of novel against known samples, for which higher is better", True),
}


class Metric(NamedTuple):
    value: float
    unit: str
    basis: str = ""
    """For a likelihood, what it is of. Only figures with the same basis compare."""
    is_bound: bool = False
    """Whether it is a variational bound, which understates the model."""


Metrics = dict[str, Metric]


def family(metric: str) -> str:
    """The metric's name without its split."""
    return metric.rpartition("/")[2]


def class_errors(confusion: Sequence[Sequence[int]]) -> dict[int, float]:
    """By the index of each class that has samples, from counts with the true class in rows."""
    return {index: (sum(row) - row[index]) / sum(row) for index, row in enumerate(confusion) if any(row)}


def majority_error(sizes: Sequence[int]) -> float:
    """The error of always answering the largest of classes of these sizes."""
    return 1 - max(sizes) / sum(sizes)


def wilson_interval(rate: float, count: int) -> tuple[float, float]:
    """The 95% interval of a binomial rate. Unlike rate ± 2σ, it holds for few samples and for a rate of 0."""
    from scipy.stats import binomtest  # it is slow to import

    low, high = binomtest(round(rate * count), count).proportion_ci(method="wilson")
    return float(low), float(high)
