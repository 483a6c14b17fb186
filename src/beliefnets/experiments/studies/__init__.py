"""Jobs that draw one of the paper's illustrative figures, and record the numbers behind it."""

__all__ = ["Findings", "Fit"]

from collections.abc import Callable
from typing import Any, NamedTuple

from beliefnets.metrics import Metrics
from beliefnets.reporting.pictures import Picture
from beliefnets.training.datamodule import DataModule
from beliefnets.training.module import ModelModule

Fit = Callable[[ModelModule[Any], DataModule, str], object]
"""Fits a module with the job's Trainer. The text names its checkpoint."""


class Findings(NamedTuple):
    metrics: Metrics
    pictures: dict[str, Picture]
