"""Where a stage's curves go."""

__all__ = ["StageLogger", "Tracker"]

from collections.abc import Mapping
from typing import Any

from pytorch_lightning.loggers import Logger

from beliefnets.storage.results import Curves


class Tracker:
    """Keeps the curves in memory. Subclasses also send them on."""

    def __init__(self) -> None:
        self.curves: Curves = {}

    def log_curves(self, stage: str, step: int, values: Mapping[str, float]) -> None:
        """Add a point to each named curve. Each stage counts its own steps, and each name ends in its unit."""
        for name, value in values.items():
            self.curves.setdefault(f"{stage}/{name}", []).append((step, value))


class StageLogger(Logger):
    """Presents a tracker to Lightning, for one stage."""

    def __init__(self, tracker: Tracker, stage: str) -> None:
        super().__init__()
        self.tracker, self.stage = tracker, stage

    @property
    def name(self) -> str:
        return self.stage

    @property
    def version(self) -> int:
        return 0

    def log_metrics(self, metrics: Mapping[str, float], step: int | None = None) -> None:
        self.tracker.log_curves(self.stage, step or 0, metrics)

    def log_hyperparams(self, params: Any, *args: Any, **kwargs: Any) -> None:
        """The job logs its whole config once, so a stage has nothing to add."""
