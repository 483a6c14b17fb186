"""``logger=wandb``: one W&B run per job."""

__all__ = ["WandbTracker"]

import hashlib
import os
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Self

from beliefnets.errors import BeliefnetsError
from beliefnets.experiments.trackers import JobTracker
from beliefnets.reporting.pictures import Picture
from beliefnets.reporting.summary import setting_overrides
from beliefnets.settings.loggers import WandbLogger

_LONGEST_GROUP = 128


class WandbTracker(JobTracker):
    def __enter__(self) -> Self:
        logger = self.settings.logger
        assert isinstance(logger, WandbLogger)
        with ExitStack() as stack:
            # Read at import and by W&B's service. Offline mode alone would leave its error reporting on.
            environment = {
                "WANDB_MODE": logger.mode,
                "WANDB_ERROR_REPORTING": "false",
                "WANDB_SILENT": "true",
                "WANDB_DATA_DIR": str(self.folder / "wandb" / "data"),
                "WANDB_CACHE_DIR": str(self.folder / "wandb" / "cache"),
            }
            stack.enter_context(_environment(environment))
            self._start(logger)
            self._cleanup = stack.pop_all()
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        with self._cleanup:
            try:
                super().__exit__(kind)
            finally:
                # Without this, the next job of a serial sweep would be logged into the same run.
                self._run.finish(exit_code=int(kind is not None))

    def log_curves(self, stage: str, step: int, values: Mapping[str, float]) -> None:
        for name in values:
            if f"{stage}/{name}" not in self.curves:
                self._run.define_metric(f"{stage}/{name}", step_metric=f"{stage}/step")
        super().log_curves(stage, step, values)
        self._run.log({f"{stage}/{name}": value for name, value in {**values, "step": step}.items()})

    def log_picture(self, name: str, picture: Picture) -> Path:
        import wandb

        path = super().log_picture(name, picture)
        self._run.log({f"figures/{name}": wandb.Image(str(path))})
        return path

    def log_result(self) -> None:
        import wandb

        self._run.config.update(self.result.config | {"units": self.result.units}, allow_val_change=True)
        self._run.log(self.result.metrics)
        labels = [str(label) for label in self.result.classes]
        for split, counts in self.result.confusion.items():
            columns = ["Actual", "Predicted", "nPredictions"]
            rows = [[labels[i], labels[j], count] for i, row in enumerate(counts) for j, count in enumerate(row)]
            chart = wandb.plot_table(
                "wandb/confusion_matrix/v1",
                wandb.Table(columns=list(columns), data=rows),
                {column: column for column in columns},
                {"title": f"Confusion on the {split} set"},
            )
            self._run.log({f"{split}/confusion": chart})

    def _start(self, logger: WandbLogger) -> None:
        import wandb

        subject = (self.settings.study or self.settings.model).name
        overrides = setting_overrides(self.result.overrides)
        words = [f"{key}={value}" for key, value in overrides.items() if value != subject and "logger" not in key]
        setting = " ".join([subject, *words])
        try:
            if logger.mode == "online" and not wandb.login(prompt=False, verify=False):
                raise BeliefnetsError(
                    "logger.mode=online needs a W&B API key. Run `wandb login` or set WANDB_API_KEY, or stay offline "
                    "and upload later with `wandb sync`."
                )
            self._run = wandb.init(
                mode="online" if logger.mode == "online" else "offline",
                dir=self.folder,
                project=logger.project,
                entity=logger.entity,
                group=logger.group or _shortened(f"{self.sweep} {setting}"),
                job_type=subject,
                name=f"{setting} seed={self.settings.seed}",
                tags=logger.tags,
                config=self.result.config,
                settings=wandb.Settings(silent=True, console="off"),
            )
        except wandb.Error as error:
            raise BeliefnetsError(f"W&B could not start: {error} Correct that, or use logger=csv.") from None


@contextmanager
def _environment(values: Mapping[str, str]) -> Iterator[None]:
    before = {name: os.environ[name] for name in values if name in os.environ}
    os.environ.update(values)
    try:
        yield
    finally:
        for name in values:
            os.environ.pop(name, None)
        os.environ.update(before)


def _shortened(group: str) -> str:
    """Within W&B's limit, and still different for different settings."""
    if len(group) <= _LONGEST_GROUP:
        return group
    return f"{group[: _LONGEST_GROUP - 9]} {hashlib.sha256(group.encode()).hexdigest()[:8]}"
