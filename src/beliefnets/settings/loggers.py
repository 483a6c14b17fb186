"""Where curves and figures are sent. A job's own files are written whichever is chosen."""

__all__ = ["CsvLogger", "NoLogger", "WandbLogger"]

from dataclasses import dataclass

from beliefnets.settings.job import LoggerSettings
from beliefnets.settings.rules import setting


@dataclass
class WandbLogger(LoggerSettings):
    tracker = "beliefnets.experiments.wandb_tracker:WandbTracker"
    sweep_tracker = "beliefnets.experiments.wandb_summary:WandbSweepTracker"

    name: str = "wandb"
    mode: str = setting("offline", choices=("offline", "online"))
    project: str = "beliefnets"
    entity: str | None = None
    group: str | None = None  # by default, the jobs of one sweep that differ only in their seed
    tags: list[str] = setting([])
    log_model: bool = False  # adds each job's model file to its run, as an artifact


@dataclass
class CsvLogger(LoggerSettings):
    tracker = "beliefnets.experiments.trackers:CsvTracker"

    name: str = "csv"


@dataclass
class NoLogger(LoggerSettings):
    tracker = "beliefnets.experiments.trackers:JobTracker"

    name: str = "none"
