"""Jobs that draw one of the paper's illustrative figures, and record the numbers behind it."""

__all__ = ["Findings"]

from typing import NamedTuple

from beliefnets.reporting.pictures import Picture
from beliefnets.training.evaluation import Metrics


class Findings(NamedTuple):
    metrics: Metrics
    pictures: dict[str, Picture]
