"""What a job does: train a model or run a study, and hand the outcome to its files and its tracker."""

__all__ = ["work"]

import dataclasses
import pkgutil
from pathlib import Path

from beliefnets.data.reading import read_data
from beliefnets.experiments.trackers import JobTracker
from beliefnets.reporting.images import filter_grid, image_grid
from beliefnets.settings.files import FileData
from beliefnets.settings.job import JobSettings
from beliefnets.storage.model_file import MODEL_FILE
from beliefnets.storage.results import Result
from beliefnets.storage.trained import load
from beliefnets.training.evaluation import Metrics
from beliefnets.training.recipe import train
from beliefnets.training.runner import Runner


def work(settings: JobSettings, folder: Path, sweep: str, result: Result) -> None:
    """Fill in the result, and write everything else that belongs in the job's folder."""
    tracker: JobTracker = pkgutil.resolve_name(settings.logger.tracker)(settings, folder, sweep, result)
    with tracker:
        runner = Runner(settings.trainer, settings.seed, tracker, folder)
        if settings.study is None:
            metrics = _train(settings, runner, tracker, result)
        else:
            with runner.threads():
                metrics, pictures = pkgutil.resolve_name(settings.study.function)(settings, runner)
            for name, picture in pictures.items():
                tracker.log_picture(name, picture)
        result.metrics = {name: metric.value for name, metric in metrics.items()}
        result.units = {name: metric.unit for name, metric in metrics.items()}
        tracker.log_result()


def _train(settings: JobSettings, runner: Runner, tracker: JobTracker, result: Result) -> Metrics:
    start = None if settings.start_from is None else load(settings.start_from)
    splits = read_data(settings.data, settings.seed)
    result.classes = splits.classes
    parts = {"train": splits.train, "validation": splits.validation, "test": splits.test}
    result.samples = {name: len(split) for name, split in parts.items() if split is not None}

    own_data = isinstance(settings.data, FileData)
    outcome = train(settings.model, splits, runner, start, settings.calibration_folds, own_data=own_data)
    result.chosen, result.config["model"] = outcome.model.origin["chosen"], dataclasses.asdict(outcome.settings)
    outcome.model.save(tracker.folder / MODEL_FILE)
    result.confusion = outcome.confusion
    if len(splits.shape) > 1:
        for name, filters in outcome.model.module.filters().items():
            tracker.log_picture(name, filter_grid(filters, splits.shape))
    for name, picture in outcome.pictures.items():
        tracker.log_picture(name, image_grid(picture.images, splits.shape, picture.columns))
    return outcome.metrics
