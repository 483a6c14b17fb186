"""``logger=wandb``: the check for a key before any job starts, and one more run for a sweep's table and report."""

__all__ = ["WandbSweepTracker"]

import warnings
from collections.abc import Sequence
from pathlib import Path

from beliefnets.errors import BeliefnetsError, BeliefnetsWarning
from beliefnets.experiments.sweep_tracker import SweepTracker
from beliefnets.experiments.wandb_session import Session, check_key
from beliefnets.reporting.summary import Setting, summary_rows
from beliefnets.settings.loggers import WandbLogger
from beliefnets.storage.launch import Launch


class WandbSweepTracker(SweepTracker):
    settings: WandbLogger

    def check(self) -> None:
        if self.settings.mode == "online":
            check_key()

    def log_summary(self, folder: Path, settings: Sequence[Setting], figures: Sequence[Path], page: Path) -> None:
        launch, name = Launch.read(folder), folder.resolve().name
        session = Session(
            self.settings,
            folder,
            # A resumed sweep brings its own summary up to date.
            id=launch.id,
            name=f"{name} summary",
            group=self.settings.group or f"{name[:100]} summary",
            job_type="summary",
            config={"overrides": launch.overrides, "jobs": len(launch.jobs)},
        )
        try:
            with session, session.logging() as run:
                import wandb

                columns, rows = summary_rows(settings)
                table = wandb.Table(list(columns), [[row.get(column) for column in columns] for row in rows])
                images = {f"figures/{path.stem}": wandb.Image(str(path)) for path in figures}
                report = wandb.Html(page.read_text(encoding="utf-8"), inject=False)
                run.log({"summary": table, "report": report, **images})
        except (BeliefnetsError, OSError) as error:
            warnings.warn(f"The sweep has no summary run. {error}", BeliefnetsWarning, stacklevel=2)
