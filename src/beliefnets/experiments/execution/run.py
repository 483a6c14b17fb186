"""What a job does: data, module, callbacks, loggers, Trainer, fit, test, save."""

__all__ = ["lead_job", "run_job"]

import dataclasses
import pkgutil
from collections.abc import Mapping, Sequence
from contextlib import chdir, nullcontext, suppress
from pathlib import Path
from typing import Any

import pytorch_lightning as pl
from pytorch_lightning.callbacks import ModelCheckpoint
from pytorch_lightning.loggers import Logger
from pytorch_lightning.utilities import rank_zero_only

from beliefnets.errors import BeliefnetsError, printable, warn
from beliefnets.evaluation import Outcomes
from beliefnets.experiments.distributed.rendezvous import Rendezvous
from beliefnets.experiments.hardware import claim_device, describe_device, library_versions
from beliefnets.experiments.inputs import changed_data, file_digests, split_digests
from beliefnets.experiments.job import Job
from beliefnets.experiments.loggers.opening import SendHistory, instantiated, open_loggers
from beliefnets.experiments.loggers.wandb_logger import JobWandbLogger
from beliefnets.inference.trained import TrainedModel, load
from beliefnets.metrics import Metrics, family
from beliefnets.reporting.images import filter_grid, image_grid
from beliefnets.reporting.model_page.writing import PAGE_FILE, write_page
from beliefnets.reporting.pictures import Picture, save_picture
from beliefnets.settings.files import FileData
from beliefnets.settings.registry import load_plugins
from beliefnets.storage.atomic import WriteError
from beliefnets.storage.launch import JobRecord
from beliefnets.storage.model_file import MODEL_FILE
from beliefnets.storage.predictions import write_predictions
from beliefnets.storage.results import Curves, Result, write_curves
from beliefnets.training.checkpoints import CHECKPOINT_FOLDER, LastCheckpoint
from beliefnets.training.collectives import all_gather
from beliefnets.training.datamodule import DataModule
from beliefnets.training.module import ModelModule
from beliefnets.training.out_of_fold import fold_predictions
from beliefnets.training.pictures import inpainting_pictures
from beliefnets.training.stage_files import StageCache
from beliefnets.training.strategy import JobStrategy
from beliefnets.training.trainer import make_trainer, quietly, torch_threads
from beliefnets.version import __version__


def lead_job(job: Job, result: Result, record: JobRecord, rendezvous: Rendezvous | None) -> None:
    """Run the job as its only process, or as rank 0 of those that have met."""
    alone = None if rendezvous else JobStrategy(claim_device(job.settings.trainer, job.first_gpu))
    with rendezvous.announce(job) if rendezvous else nullcontext(alone) as strategy:
        run_job(job, strategy or JobStrategy(), result, record)


def run_job(job: Job, strategy: JobStrategy, result: Result | None = None, record: JobRecord | None = None) -> None:
    """Every process of a job runs this. Rank 0 also has the result to fill in and the record, and writes the files."""
    settings, rank_zero_only.rank = job.settings, strategy.global_rank  # type: ignore[attr-defined]
    load_plugins()
    with torch_threads(settings.trainer.threads), quietly(), open_loggers(job, record) as loggers:
        if result is not None:
            result.device = describe_device(strategy.root_device, strategy.world_size)
        if settings.study is not None:
            return _run_study(job, strategy, loggers, result)
        # Under hydra.job.chdir the job runs in its own folder, but its paths are those of the command.
        with chdir(job.working_dir if job.working_dir.is_dir() else "."):
            if result is not None:
                result.file_digests = file_digests(settings)
            start = None if settings.start_from is None else load(settings.start_from)
            data = DataModule(settings.data, seed=settings.seed)
            _check_data(data, job, strategy, result, record)
        # The jobs of a sweep would all say the same.
        if result is not None and (task := data.splits.notes.get("task")) and job.folder.name in ("0", job.sweep):
            print(f"Task: {printable(*task)}", flush=True)
        keys = dataclasses.asdict(settings.model) | {
            "calibration_folds": settings.calibration_folds,
            "start_from": start,
        }
        module = pkgutil.resolve_name(settings.model._target_)(**keys)
        trainer = _fit(job, strategy, loggers, {}, module, data, "last")
        if data.splits.validation is not None and trainer.limit_val_batches:
            trainer.validate(module, data, verbose=False)
        if job.is_tested and data.splits.test is not None and trainer.limit_test_batches:
            trainer.test(module, data, verbose=False)
        else:
            _log(loggers, module.training_metrics(), trainer.global_step)
        metrics = module.results.get("test", {}) | module.results.get("validation", {}) | module.training_metrics()
        if result is not None:
            result.cut_short = module.recipe.run.cut_short
            _finish(job, result, loggers, metrics, _save_model(job, result, module, data))
    return None


def _fit(
    job: Job,
    strategy: JobStrategy,
    loggers: Sequence[Logger],
    curves: Curves,
    module: ModelModule[Any],
    data: DataModule,
    name: str,
) -> pl.Trainer:
    """Make the callbacks and the Trainer, and fit from wherever the checkpoint ``name`` says the module stopped."""
    given = job.settings.trainer.arguments()
    arguments = {key: instantiated(value, f"trainer.{key}") for key, value in given.items()}
    own = [instantiated(node, f"callbacks.{key}") for key, node in job.settings.callbacks.items() if node]
    for callback in own:
        if isinstance(callback, ModelCheckpoint) and callback.dirpath is None:
            callback.dirpath = str(job.folder / "model_checkpoints")
    module.only_own_callbacks, module.recipe.run.max_steps = not (own or arguments), job.settings.max_steps
    last = LastCheckpoint(job.folder / CHECKPOINT_FOLDER, name)
    saves = arguments.get("enable_checkpointing", True)
    callbacks = [*own, SendHistory()]
    if saves:
        callbacks.append(last)
    if module.only_own_callbacks:
        callbacks.append(StageCache(job.folder))
    try:
        trainer = make_trainer(data, strategy, callbacks, loggers, **{"default_root_dir": job.folder} | arguments)
    except (TypeError, ValueError) as error:
        raise BeliefnetsError(f"Lightning refuses the trainer's arguments {given}: {error}") from None
    for logger in loggers:
        if isinstance(logger, JobWandbLogger):
            logger.module = module
    finished = False
    try:
        trainer.fit(module, data, ckpt_path=last.saved(trainer) if saves else None)
        finished = True
    finally:
        curves |= module.recipe.run.history.curves()
        # The curves survive a failure, but a full disk must not hide what stopped the job.
        with suppress(*[] if finished else [WriteError]):
            if strategy.is_global_zero:
                write_curves(job.folder, curves)
    return trainer


def _check_data(
    data: DataModule, job: Job, strategy: JobStrategy, result: Result | None, record: JobRecord | None
) -> None:
    """Every process, and every attempt, must train on the same data."""
    digests = split_digests(data.splits)
    if any(theirs != digests for theirs in all_gather(strategy, digests)):
        raise BeliefnetsError("The job's processes have read different data. Give every node the same files.")
    if result is None or record is None:
        return
    result.classes, result.data_digests = data.splits.classes, digests
    result.samples = {name: len(getattr(data.splits, name)) for name in digests}
    result.samples["train"] = data.splits.training_rows
    if change := changed_data(record.data_digests, digests):
        if (release := record.versions.get("beliefnets")) == __version__ or not isinstance(data.settings, FileData):
            raise BeliefnetsError(
                f"The data has changed since the job began: {change}. Restore the data, or train in a new folder."
            )
        _start_again(job, record, release)
    record.data_digests = digests
    record.write(job.folder)


def _start_again(job: Job, record: JobRecord, release: str | None) -> None:
    """Weights that were trained on one reading of a file mean nothing for another."""
    if (checkpoints := job.folder / CHECKPOINT_FOLDER).is_dir():
        checkpoints.rename(checkpoints.with_name(f"{CHECKPOINT_FOLDER}.earlier"))
    record.config, record.versions = job.config, library_versions()
    warn(
        f"The data is now read otherwise than when the job began under beliefnets {release}, so the job began again. "
        "Jobs that finished then keep that reading, so train the sweep in a new folder before you compare them."
    )


def _save_model(job: Job, result: Result, module: ModelModule[Any], data: DataModule) -> Mapping[str, Picture]:
    """Returns the model's pictures."""
    model, pictures = module.to_model(), {}
    model.origin["files"] = sorted(result.file_digests.values())
    model.save(job.folder / MODEL_FILE)
    result.chosen, result.config["model"] = model.origin["chosen"], dataclasses.asdict(module.settings)
    result.confusion = module.confusion
    if (fold := job.settings.data.fold) is not None and "test" in module.results:
        columns = fold_predictions(model.module, data.splits, reconstructs=module.recipe.reconstructs)
        write_predictions(job.folder, {"fold": [fold] * result.samples["test"], **columns})
    if not data.is_benchmark:
        _write_page(job.folder / PAGE_FILE, model, module)
    if model.schema.modality in ("image", "array") and len(model.shape) > 1:
        pictures = {name: filter_grid(filters, model.shape) for name, filters in model.module.filters().items()}
        grids = module.recipe.pictures() | inpainting_pictures(model.module, module.splits)
        for name, (images, width, heat) in grids.items():
            pictures[name] = image_grid(images, model.shape, width, heat)
    return pictures


def _write_page(path: Path, model: TrainedModel, module: ModelModule[Any]) -> None:
    """By the test set, or else the validation set, or else the training rows as each was held out in turn."""
    split = next((name for name in ("test", "validation") if name in module.results), None)
    metrics = {family(name): metric for name, metric in module.results.get(split or "", {}).items()}
    if split is None:
        outcomes = module.recipe.answers and Outcomes(*module.recipe.answers)
        write_page(path, model, outcomes, metrics, "training cases, each answered by a model that had not seen it")
    else:
        write_page(path, model, module.outcomes.get(split), metrics, f"{split} cases, which it was not trained on")


def _run_study(job: Job, strategy: JobStrategy, loggers: Sequence[Logger], result: Result | None) -> None:
    assert job.settings.study is not None
    curves: Curves = {}

    def fit(module: ModelModule[Any], data: DataModule, name: str) -> pl.Trainer:
        trainer = _fit(job, strategy, loggers, curves, module, data, name)
        if result is not None:
            result.cut_short = list(dict.fromkeys([*result.cut_short, *module.recipe.run.cut_short]))
        return trainer

    with chdir(job.working_dir if job.working_dir.is_dir() else "."):
        study = pkgutil.resolve_name(job.settings.study.function)
        metrics, pictures = study(job.settings, fit)
    if result is not None:
        write_curves(job.folder, curves)
        _log(loggers, metrics, 0)
        _finish(job, result, loggers, metrics, pictures)


def _log(loggers: Sequence[Logger], metrics: Metrics, step: int) -> None:
    for logger in loggers if metrics else ():
        if isinstance(logger, JobWandbLogger):
            logger.measured |= metrics
        logger.log_metrics({name: metric.value for name, metric in metrics.items()}, step)


def _finish(
    job: Job, result: Result, loggers: Sequence[Logger], metrics: Metrics, pictures: Mapping[str, Picture]
) -> None:
    result.metrics = {name: metric.value for name, metric in metrics.items()}
    result.units = {name: metric.unit for name, metric in metrics.items()}
    result.bases = {name: metric.basis for name, metric in metrics.items() if metric.basis}
    result.bounds = [name for name, metric in metrics.items() if metric.is_bound]
    paths: list[Path] = [
        save_picture(picture, job.folder / "figures" / f"{name}.png") for name, picture in pictures.items()
    ]
    for logger in loggers:
        if hasattr(logger, "log_result"):
            logger.log_result(result, paths)
