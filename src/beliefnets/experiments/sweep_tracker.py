"""What a logger does once for a whole command, in the process that launches the jobs."""

__all__ = ["SweepTracker"]

from collections.abc import Sequence
from pathlib import Path

from beliefnets.reporting.summary import Setting
from beliefnets.settings.job import LoggerSettings


class SweepTracker:
    """That of the loggers which write files only, and so have nothing to do."""

    def __init__(self, settings: LoggerSettings) -> None:
        self.settings = settings

    def check(self) -> None:
        """Raise, before any job starts, if none of them could log."""

    def log_summary(self, folder: Path, settings: Sequence[Setting], figures: Sequence[Path], page: Path) -> None:
        """Called once the folder holds the sweep's summary, figures and report."""
