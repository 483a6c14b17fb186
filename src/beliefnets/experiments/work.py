"""What a job does: train a model or run a study, and hand the outcome to its files and its tracker."""

__all__ = ["assist", "work"]

import dataclasses
import pkgutil
from collections.abc import Callable
from contextlib import nullcontext
from typing import TYPE_CHECKING

from beliefnets.data.reading import read_data
from beliefnets.data.splits import Splits
from beliefnets.errors import BeliefnetsError
from beliefnets.experiments.hardware import claim_device, describe_device
from beliefnets.experiments.job import Job
from beliefnets.experiments.trackers import JobTracker
from beliefnets.reporting.images import filter_grid, image_grid
from beliefnets.settings.files import FileData
from beliefnets.settings.job import JobSettings
from beliefnets.storage.launch import JobRecord
from beliefnets.storage.model_file import MODEL_FILE
from beliefnets.storage.results import Result
from beliefnets.storage.trained import load
from beliefnets.training.evaluation import Metrics
from beliefnets.training.recipe import Outcome, train
from beliefnets.training.runner import Runner
from beliefnets.training.team import Team
from beliefnets.training.tracker import Tracker

if TYPE_CHECKING:
    from beliefnets.experiments.crew import Crew


def work(job: Job, result: Result, record: JobRecord, crew: "Crew | None") -> None:
    """Fill in the result, and write everything else that belongs in the job's folder."""
    settings = job.settings
    together = crew.leading(job) if crew else nullcontext(Team(claim_device(settings.trainer, job.first_gpu)))
    tracker: JobTracker = pkgutil.resolve_name(settings.logger.tracker)(job, result, record)
    with tracker:
        with together as team:
            runner = _runner(job, team, tracker)
            with runner.threads():
                result.device = describe_device(team)
                if settings.study is None:
                    metrics = _train_and_keep(settings, runner, tracker)
                else:
                    metrics, pictures = pkgutil.resolve_name(settings.study.function)(settings, runner)
                    for name, picture in pictures.items():
                        tracker.log_picture(name, picture)
        result.metrics = {name: metric.value for name, metric in metrics.items()}
        result.units = {name: metric.unit for name, metric in metrics.items()}
        tracker.log_result()


def assist(job: Job, team: Team) -> None:
    """The same work, by a process that does not lead it."""
    settings = job.settings
    runner = _runner(job, team, Tracker())
    with runner.threads():
        if settings.study is None:
            _train(settings, runner, lambda splits, digests: None)
        else:
            pkgutil.resolve_name(settings.study.function)(settings, runner)


def _runner(job: Job, team: Team, tracker: Tracker) -> Runner:
    settings = job.settings
    return Runner(
        settings.trainer, settings.seed, tracker, job.folder, team=team, resumes=True, max_steps=settings.max_steps
    )


def _train(settings: JobSettings, runner: Runner, note: Callable[[Splits, dict[str, str]], None]) -> Outcome:
    start = None if settings.start_from is None else load(settings.start_from)
    splits = read_data(settings.data, settings.seed)
    parts = {"train": splits.train, "validation": splits.validation, "test": splits.test}
    digests = {name: split.digest() for name, split in parts.items() if split is not None}
    if any(theirs != digests for theirs in runner.team.from_all(digests)):
        raise BeliefnetsError("The job's processes have read different data. Give every node the same files.")
    note(splits, digests)
    own_data = isinstance(settings.data, FileData)
    return train(settings.model, splits, runner, start, settings.calibration_folds, own_data=own_data)


def _train_and_keep(settings: JobSettings, runner: Runner, tracker: JobTracker) -> Metrics:
    result, record = tracker.result, tracker.record

    def note(splits: Splits, digests: dict[str, str]) -> None:
        result.classes, result.data_digests = splits.classes, digests
        result.samples = {name: len(getattr(splits, name)) for name in digests}
        for name, before in record.data_digests.items():
            if digests.get(name) != before:
                raise BeliefnetsError(
                    f"The data has changed since the job began: the digest of its {name} set was {before} and is "
                    f"{digests.get(name)}. Restore the data, or train in a new folder."
                )
        record.data_digests = digests
        record.write(tracker.folder)

    outcome = _train(settings, runner, note)
    model, shape = outcome.model, outcome.model.shape
    result.chosen, result.config["model"] = model.origin["chosen"], dataclasses.asdict(outcome.settings)
    model.save(tracker.folder / MODEL_FILE)
    result.confusion = outcome.confusion
    if len(shape) > 1:
        for name, filters in model.module.filters().items():
            tracker.log_picture(name, filter_grid(filters, shape))
    for name, picture in outcome.pictures.items():
        tracker.log_picture(name, image_grid(picture.images, shape, picture.columns))
    return outcome.metrics
