"""The trackers that only write to the job's folder."""

__all__ = ["CsvTracker", "JobTracker"]

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Self

from pytorch_lightning.loggers.csv_logs import ExperimentWriter

from beliefnets.experiments.job import Job
from beliefnets.reporting.pictures import Picture, save_picture
from beliefnets.storage.atomic import WriteError
from beliefnets.storage.launch import JobRecord
from beliefnets.storage.results import Result, write_curves
from beliefnets.training.tracker import Tracker


class JobTracker(Tracker):
    """``logger=none``: writes the curves and pictures that every job keeps. The curves survive a failure."""

    def __init__(self, job: Job, result: Result, record: JobRecord) -> None:
        super().__init__()
        self.settings, self.folder, self.sweep = job.settings, job.folder, job.sweep
        self.result, self.record = result, record

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        # A full disk must not hide what stopped the job.
        with suppress(*[WriteError, OSError] if kind else []):
            self.save()

    def save(self) -> None:
        write_curves(self.folder, self.curves)

    def log_picture(self, name: str, picture: Picture) -> Path:
        return save_picture(picture, self.folder / "figures" / f"{name}.png")

    def log_result(self) -> None:
        """Called once the result holds its metrics."""


class CsvTracker(JobTracker):
    """``logger=csv``: also Lightning's ``metrics.csv``, in the folder ``csv``, which grows as training goes."""

    _ROWS_PER_WRITE = 50

    def __enter__(self) -> Self:
        # A resumed job logs all its curves again, from its checkpoints.
        with suppress(FileNotFoundError):
            (self.folder / "csv" / ExperimentWriter.NAME_METRICS_FILE).unlink()
        self._writer = ExperimentWriter(str(self.folder / "csv"))
        return self

    def save(self) -> None:
        super().save()
        self._writer.save()

    def log_curves(self, stage: str, step: int, values: Mapping[str, float]) -> None:
        super().log_curves(stage, step, values)
        self._writer.log_metrics({f"{stage}/{name}": value for name, value in values.items()}, step)
        if len(self._writer.metrics) >= self._ROWS_PER_WRITE:
            self._writer.save()

    def log_result(self) -> None:
        last = max((points[-1][0] for points in self.curves.values()), default=0)
        self._writer.log_metrics(self.result.metrics, last)
