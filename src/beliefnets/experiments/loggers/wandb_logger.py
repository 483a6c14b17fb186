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
from beliefnets.experiments.loggers.wandb_keys import curve_key, metric_key, stage_section
from beliefnets.experiments.loggers.wandb_session import Session
from beliefnets.metrics import Metrics, family
from beliefnets.models.base import Model
from beliefnets.models.combination import Combination
from beliefnets.models.preprocessing.pipeline import Pipeline
from beliefnets.models.wrapper import unwrapped
from beliefnets.reporting.summary import setting_overrides, trial_overrides
from beliefnets.settings.loggers import LONGEST_NAME, LONGEST_TAG, LoggerSettings
from beliefnets.storage.launch import JobRecord
from beliefnets.storage.model_file import MODEL_FILE
from beliefnets.storage.results import Result
from beliefnets.training.history import stage_of
from beliefnets.training.module import ModelModule

# Lightning's names for figures whose unit or base measure depends on the model and the stage.
_AMBIGUOUS = "loss", "log_density", "log_likelihood", "bits_per_dim"


@contextmanager
def wandb_logger(job: Job, settings: LoggerSettings, record: JobRecord) -> Iterator["JobWandbLogger"]:
    """The job's record keeps the run's id, and the last step of each curve that the run is known to hold.

    A resumed job logs its curves again from its checkpoint, and those steps are left out. W&B may lose the last points
    of a process that is killed, so after that they are all sent again: a point twice is better than a gap.
    """
    given = os.environ.get("WANDB_RUN_ID") if _has_agent() else None
    run_id = record.tracker.setdefault("wandb_id", given or secrets.token_hex(6))
    sent, logged = record.tracker.setdefault("wandb_steps", {}), dict[str, int]()
    record.write(job.folder)

    subject, overrides = job.settings.study or job.settings.model, setting_overrides(job.overrides)
    model, size = overrides.get("study") or overrides.get("model") or subject.name, getattr(subject, "hidden", None)
    others = (key for key in overrides if key not in ("model", "study", "model.hidden") and "logger" not in key)
    # The model and its size come first, since W&B shows only the start of a long name.
    words = [model, f"hidden={size}" if size else "", *(f"{key}={overrides[key]}" for key in others)]
    setting = " ".join(filter(None, words))
    flat = {"model_name": model, "hidden_size": size, "data_name": job.settings.data.name, "sweep_name": job.sweep}
    session = Session(
        settings,
        job.folder,
        id=run_id,
        group=settings.group or _shortened(f"{setting} ({job.sweep})"),
        job_type=subject.name,
        name=f"{setting} {trial_overrides(job.settings.seed, job.settings.data.fold)}",
        config=job.config | flat,
        allow_val_change=True,
    )
    try:
        with session:
            yield JobWandbLogger(job, session, sent, logged)
    finally:
        sent.update(logged if session.is_whole else {})


class JobWandbLogger(WandbLogger):
    """Lightning's logger over a run that cannot fail a job. It gives each figure a key that says what it is.

    The job sets ``module`` before a fit, and adds to ``measured`` any metrics that no module holds.
    """

    def __init__(self, job: Job, session: Session, sent: Mapping[str, int], logged: dict[str, int]) -> None:
        super().__init__(experiment=session.run, save_dir=job.folder, project=session.settings.project)
        self._job, self._session, self._sent, self._logged = job, session, sent, logged
        self._model, self._defined = (job.settings.study or job.settings.model).name, set[str]()
        self.module: ModelModule[Any] | None = None
        self.measured: Metrics = {}
        with session.logging() as run:
            run.define_metric("*", step_metric="trainer/global_step", step_sync=True)
            # Lightning's own count runs on through all the stages.
            self._define("epoch", hidden=True)
            self._tag(self._model)

    def log_hyperparams(self, params: Any) -> None:
        """The run has had the job's config from its start."""

    def log_metrics(self, metrics: Mapping[str, float], step: int | None = None) -> None:
        stage, own_step, curves = stage_of(metrics)
        if curves and all(own_step <= self._sent.get(name, -1) for name in curves):
            return
        with self._session.logging():
            if self.module is not None and self._job.settings.study is None:
                self._note_size(getattr(self.module.settings, "hidden", None))
            row = self._stage_row(stage, own_step, metrics) if curves else self._metric_row(metrics)
            # An agent looks for the name that its sweep gives, which is Lightning's.
            for name in metrics.keys() - row.keys() - curves.keys() - {f"{stage}/step"} if _has_agent() else ():
                self._define(name, hidden=family(name) in _AMBIGUOUS)
                row[name] = metrics[name]
            if row:
                super().log_metrics(row, step)
            self._logged |= dict.fromkeys(curves, own_step)

    def _stage_row(self, stage: str, step: int, metrics: Mapping[str, float]) -> dict[str, float]:
        """The stage's curves, and what was measured of the whole model beside them, against the stage's epoch."""
        assert self.module is not None
        history, model = self.module.recipe.run.history, self.module.model
        section, inputs = stage_section(self._model, stage), int(history.sizes.get(stage, {}).get("inputs", 0))
        scale = _preprocessing(model, stage), model.basis().counted == "all"
        row = {f"{section}/epoch": history.epoch(stage, step), f"{section}/step": step}
        for axis in row:
            self._define(axis, hidden=True)
        for name, value in metrics.items():
            owner, _, own = name.rpartition("/")
            if name in (f"{stage}/step", "train/loss", "validation/loss"):
                continue
            if owner == stage:
                name = curve_key(section, own, inputs, *scale)
            elif owner == "validation":
                whole = self.module.splits.train.x.shape[1]
                name = curve_key(section, f"validation_model_{own}", whole, *scale)
            if name not in metrics or owner == stage:
                self._define(name, step_metric=f"{section}/epoch")
            row[name] = value
        return row

    def _metric_row(self, metrics: Mapping[str, float]) -> dict[str, float]:
        """An ambiguous figure of which nothing is known repeats a curve, or a metric that is logged at the end."""
        known = dict(self.measured)
        for some in (*self.module.results.values(), self.module.recipe.metrics) if self.module else ():
            known |= some
        row = {metric_key(name, known[name], self._model): metrics[name] for name in metrics if name in known}
        repeats = {f"{split}/{name}" for split in ("train", "validation") for name in _AMBIGUOUS}
        return row | {name: value for name, value in metrics.items() if name not in known and name not in repeats}

    def _define(self, key: str, **options: Any) -> None:
        if key not in self._defined:
            self._session.run.define_metric(key, **options)
            self._defined.add(key)

    def _note_size(self, size: object) -> None:
        """A size that follows the data is known only once the model is built."""
        if isinstance(size, int) and f"hidden={size}" not in (self._session.run.tags or ()):
            self._session.run.config.update({"hidden_size": size}, allow_val_change=True)
            self._tag(f"hidden={size}")

    def _tag(self, tag: str) -> None:
        run, tag = self._session.run, tag[:LONGEST_TAG]
        if tag not in (tags := run.tags or ()):
            run.tags = (*tags, tag)

    def log_result(self, result: Result, pictures: Sequence[Path]) -> None:
        import wandb

        labels = [str(label) for label in result.classes]
        with self._session.logging() as run:
            facts = {
                name: getattr(result, name)
                for name in ("units", "bases", "bounds", "versions", "device", "data_digests")
            }
            run.config.update(result.config | facts | {"cut_short": bool(result.cut_short)}, allow_val_change=True)
            if result.cut_short:
                self._tag("cut_short")
            for path in pictures:
                run.log({f"figures/{path.stem}": wandb.Image(str(path))})
            for split, counts in result.confusion.items():
                run.log({f"{split}/confusion": confusion_chart(split, labels, counts)})
            if self._session.settings.log_model and self._job.settings.study is None:
                name = re.sub(r"[^A-Za-z0-9_.-]", "_", f"{run.job_type}-{run.id}")
                artifact = wandb.Artifact(name, "model", metadata={"seed": result.seed, **result.metrics})
                artifact.add_file(str(self._job.folder / MODEL_FILE))
                run.log_artifact(artifact)


def _has_agent() -> bool:
    """Whether the agent of a W&B Sweep has made the run."""
    return bool(os.environ.get("WANDB_SWEEP_ID"))


def _preprocessing(model: Model, stage: str) -> list[str]:
    """The transforms before the part of the model that the stage trains."""
    model = unwrapped(model)
    if isinstance(model, Pipeline):
        return [*(transform.words() for transform in model.transforms), *_preprocessing(model.model, stage)]
    if isinstance(model, Combination) and (names := [name for name in model.members if stage.startswith(f"{name}_")]):
        return _preprocessing(model.members[max(names, key=len)], stage)
    return []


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
