"""``logger=wandb``: one W&B run per job, however many attempts the job takes."""

__all__ = ["WandbTracker"]

import hashlib
import os
import re
import secrets
from collections.abc import Mapping
from pathlib import Path
from typing import Self

from beliefnets.experiments.trackers import JobTracker
from beliefnets.experiments.wandb_session import Session
from beliefnets.reporting.pictures import Picture
from beliefnets.reporting.summary import setting_overrides
from beliefnets.settings.loggers import WandbLogger
from beliefnets.storage.model_file import MODEL_FILE

_LONGEST_GROUP = 128


class WandbTracker(JobTracker):
    """The job's record keeps the run's id, and the last step of each curve that the run is known to hold.

    A resumed job logs its curves again from its checkpoints, and those steps are left out. W&B may lose the last points
    of a process that is killed, so after that they are all sent again: a point twice is better than a gap.
    """

    def __enter__(self) -> Self:
        logger = self.settings.logger
        assert isinstance(logger, WandbLogger)
        self._logger, kept = logger, self.record.tracker
        # The agent of a W&B Sweep has made the run already.
        given = os.environ.get("WANDB_RUN_ID") if os.environ.get("WANDB_SWEEP_ID") else None
        kept.setdefault("wandb_id", given or secrets.token_hex(6))
        self._sent: dict[str, int] = kept.setdefault("wandb_steps", {})
        self.record.write(self.folder)

        self._subject = subject = (self.settings.study or self.settings.model).name
        overrides = setting_overrides(self.result.overrides)
        words = [f"{key}={value}" for key, value in overrides.items() if value != subject and "logger" not in key]
        setting = " ".join([subject, *words])
        self._session = Session(
            logger,
            self.folder,
            id=kept["wandb_id"],
            group=logger.group or _shortened(f"{self.sweep} {setting}"),
            job_type=subject,
            name=f"{setting} seed={self.settings.seed}",
            config=self.result.config,
            allow_val_change=True,
        ).__enter__()
        self._logged: dict[str, int] = {}
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        try:
            super().__exit__(kind)
        finally:
            self._session.__exit__(kind)
            if self._session.is_whole:
                self._sent.update(self._logged)

    def log_curves(self, stage: str, step: int, values: Mapping[str, float]) -> None:
        super().log_curves(stage, step, values)
        points = {f"{stage}/{name}": value for name, value in values.items()}
        if points := {name: value for name, value in points.items() if step > self._sent.get(name, -1)}:
            with self._session.logging() as run:
                for name in points.keys() - self._logged.keys():
                    run.define_metric(name, step_metric=f"{stage}/step")
                run.log({**points, f"{stage}/step": step})
                self._logged |= dict.fromkeys(points, step)

    def log_picture(self, name: str, picture: Picture) -> Path:
        import wandb

        path = super().log_picture(name, picture)
        with self._session.logging() as run:
            run.log({f"figures/{name}": wandb.Image(str(path))})
        return path

    def log_result(self) -> None:
        import wandb

        result, labels = self.result, [str(label) for label in self.result.classes]
        with self._session.logging() as run:
            facts = {name: getattr(result, name) for name in ("units", "versions", "device", "data_digests")}
            run.config.update(result.config | facts, allow_val_change=True)
            run.log(result.metrics)
            for split, counts in result.confusion.items():
                columns = ["Actual", "Predicted", "nPredictions"]
                rows = [[labels[i], labels[j], count] for i, row in enumerate(counts) for j, count in enumerate(row)]
                chart = wandb.plot_table(
                    "wandb/confusion_matrix/v1",
                    wandb.Table(columns=list(columns), data=rows),
                    {column: column for column in columns},
                    {"title": f"Confusion on the {split} set"},
                )
                run.log({f"{split}/confusion": chart})
            if self._logger.log_model and self.settings.study is None:
                name = re.sub(r"[^A-Za-z0-9_.-]", "_", f"{self._subject}-{run.id}")
                artifact = wandb.Artifact(name, "model", metadata={"seed": result.seed, **result.metrics})
                artifact.add_file(str(self.folder / MODEL_FILE))
                run.log_artifact(artifact)


def _shortened(group: str) -> str:
    """Within W&B's limit, and still different for different settings."""
    if len(group) <= _LONGEST_GROUP:
        return group
    return f"{group[: _LONGEST_GROUP - 9]} {hashlib.sha256(group.encode()).hexdigest()[:8]}"
