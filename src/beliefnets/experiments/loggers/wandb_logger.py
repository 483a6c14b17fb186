"""``logger=wandb``: one W&B run per job, however many attempts the job takes."""

__all__ = ["JobWandbLogger", "confusion_chart", "wandb_logger"]

import hashlib
import os
import re
import secrets
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pytorch_lightning.loggers import WandbLogger

from beliefnets.errors import warn
from beliefnets.experiments.job import Job
from beliefnets.experiments.loggers.wandb_session import Session
from beliefnets.reporting.summary import setting_overrides, trial_overrides
from beliefnets.settings.loggers import LONGEST_NAME, LoggerSettings
from beliefnets.storage.launch import JobRecord
from beliefnets.storage.model_file import MODEL_FILE
from beliefnets.storage.results import Result
from beliefnets.training.history import stage_of


@contextmanager
def wandb_logger(job: Job, settings: LoggerSettings, record: JobRecord) -> Iterator["JobWandbLogger"]:
    """The job's record keeps the run's id, and the last step of each curve that the run is known to hold.

    A resumed job logs its curves again from its checkpoint, and those steps are left out. W&B may lose the last points
    of a process that is killed, so after that they are all sent again: a point twice is better than a gap.
    """
    # The agent of a W&B Sweep has made the run already.
    given = os.environ.get("WANDB_RUN_ID") if os.environ.get("WANDB_SWEEP_ID") else None
    run_id = record.tracker.setdefault("wandb_id", given or secrets.token_hex(6))
    sent, logged = record.tracker.setdefault("wandb_steps", {}), dict[str, int]()
    record.write(job.folder)

    subject, overrides = (job.settings.study or job.settings.model).name, setting_overrides(job.overrides)
    words = [f"{key}={value}" for key, value in overrides.items() if value != subject and "logger" not in key]
    setting = " ".join([subject, *words])
    session = Session(
        settings,
        job.folder,
        id=run_id,
        group=settings.group or _shortened(f"{job.sweep} {setting}"),
        job_type=subject,
        name=f"{setting} {trial_overrides(job.settings.seed, job.settings.data.fold)}",
        config=job.config,
        allow_val_change=True,
    )
    try:
        with session:
            yield JobWandbLogger(job, session, sent, logged)
    finally:
        sent.update(logged if session.is_whole else {})


class JobWandbLogger(WandbLogger):
    """Lightning's logger over a run that cannot fail a job. A stage's curves have its own steps as their axis."""

    def __init__(self, job: Job, session: Session, sent: Mapping[str, int], logged: dict[str, int]) -> None:
        super().__init__(experiment=session.run, save_dir=job.folder, project=session.settings.project)
        self._job, self._session, self._sent, self._logged = job, session, sent, logged
        with session.logging() as run:
            run.define_metric("*", step_metric="trainer/global_step", step_sync=True)

    def log_hyperparams(self, params: Any) -> None:
        """The run has had the job's config from its start."""

    def log_metrics(self, metrics: Mapping[str, float], step: int | None = None) -> None:
        stage, own_step, curves = stage_of(metrics)
        if curves and all(own_step <= self._sent.get(name, -1) for name in curves):
            return
        with self._session.logging() as run:
            for name in curves.keys() - self._logged.keys():
                run.define_metric(name, step_metric=f"{stage}/step")
            super().log_metrics({**metrics, f"{stage}/step": own_step} if curves else metrics, step)
            self._logged |= dict.fromkeys(curves, own_step)

    def log_result(self, result: Result, pictures: Sequence[Path]) -> None:
        import wandb

        labels = [str(label) for label in result.classes]
        with self._session.logging() as run:
            facts = {name: getattr(result, name) for name in ("units", "versions", "device", "data_digests")}
            run.config.update(result.config | facts, allow_val_change=True)
            for path in pictures:
                run.log({f"figures/{path.stem}": wandb.Image(str(path))})
            for split, counts in result.confusion.items():
                run.log({f"{split}/confusion": confusion_chart(split, labels, counts)})
            if self._session.settings.log_model and self._job.settings.study is None:
                name = re.sub(r"[^A-Za-z0-9_.-]", "_", f"{run.job_type}-{run.id}")
                artifact = wandb.Artifact(name, "model", metadata={"seed": result.seed, **result.metrics})
                artifact.add_file(str(self._job.folder / MODEL_FILE))
                run.log_artifact(artifact)


def _shortened(group: str) -> str:
    """Within W&B's limit, and still different for different settings."""
    if len(group) <= LONGEST_NAME:
        return group
    return f"{group[: LONGEST_NAME - 9]} {hashlib.sha256(group.encode()).hexdigest()[:8]}"


def confusion_chart(split: str, labels: Sequence[str], counts: Sequence[Sequence[int]]) -> Any:
    """A row for each cell. Where those are too many, the zeros are left out, and then the smallest counts."""
    import wandb

    most, title = wandb.Table.MAX_ROWS, f"Confusion on the {split} set"
    cells = [(i, j, count) for i, row in enumerate(counts) for j, count in enumerate(row)]
    if len(cells) > most:
        cells = [cell for cell in cells if cell[2]]
    if len(cells) > most:
        part = f"the {most:,} largest of {len(cells):,} counts"
        warn(f"W&B's confusion matrix of the {split} set has only {part}. The job's result.json has them all.")
        cells, title = sorted(sorted(cells, key=lambda cell: -cell[2])[:most]), f"{title}: {part}"
    columns = ["Actual", "Predicted", "nPredictions"]
    table = wandb.Table(list(columns), [[labels[i], labels[j], count] for i, j, count in cells])
    return wandb.plot_table("wandb/confusion_matrix/v1", table, {name: name for name in columns}, {"title": title})
