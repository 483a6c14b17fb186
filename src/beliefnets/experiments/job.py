"""One attempt at one job. Unless it is interrupted, it leaves a ``result.json`` and lets the sweep go on."""

__all__ = ["Job", "attempt", "explain", "is_finished"]

import copy
import sys
import time
import traceback
import warnings
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from omegaconf import OmegaConf

from beliefnets.errors import BeliefnetsError, BeliefnetsWarning, describe_error
from beliefnets.experiments.differences import config_differences
from beliefnets.experiments.hardware import library_versions
from beliefnets.experiments.signals import raise_if_stopped
from beliefnets.settings.job import JobSettings
from beliefnets.storage.atomic import WriteError, remove_partial_files, write_text
from beliefnets.storage.launch import JobRecord, job_lock
from beliefnets.storage.results import RESULT_FILE, Result

if TYPE_CHECKING:
    from beliefnets.experiments.crew import Crew

CONFIG_FILE, TRACEBACK_FILE = "config.yaml", "traceback.txt"


@dataclass(frozen=True)
class Job:
    """All that a process needs to run a job. It has no Hydra in it, so it can be sent to one that never composed it."""

    settings: JobSettings
    config: dict[str, Any]
    overrides: list[str]
    folder: Path
    sweep: str
    """The name of the sweep's folder."""
    first_gpu: int = 0


def is_finished(folder: Path) -> bool:
    try:
        return Result.read(folder).status == "ok"
    except (FileNotFoundError, NotADirectoryError):
        return False


def attempt(job: Job, crew: "Crew | None" = None) -> None:
    """Run a job from wherever its folder says it stopped. Raises only if even the failure cannot be recorded."""
    # Another process may be at it still: a worker that outlived its parent, or a task in SLURM's queue.
    with job_lock(job.folder):
        if is_finished(job.folder):
            return
        result = Result("failed", job.settings.seed, job.overrides, config=copy.deepcopy(job.config))
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", BeliefnetsWarning)
            try:
                _run(job, result, crew)
                result.status = "ok"
            except Exception as error:
                raise_if_stopped()
                result.error = explain(error, job.folder)
        result.warnings = list(dict.fromkeys(str(warning.message) for warning in caught if _concerns_user(warning)))
        try:
            result.write(job.folder)
        except WriteError as error:
            raise WriteError(result.error or str(error)) from None


def explain(error: Exception, folder: Path) -> str:
    """The message for the exception that is being handled. A bug also leaves its traceback in the folder."""
    torch = sys.modules.get("torch")
    if isinstance(error, BeliefnetsError | OSError | MemoryError):
        return describe_error(error)
    if isinstance(error, getattr(torch, "OutOfMemoryError", ())):
        return "The GPU ran out of memory. Use less data, a smaller model or batch, or fewer jobs on each GPU."
    if type(error).__module__.startswith("submitit."):
        # Raised by its signal handler, when the job may not be requeued again.
        return f"{error} Raise hydra.launcher.timeout_min, and go on with `beliefnets resume`."
    with suppress(WriteError):
        write_text(folder / TRACEBACK_FILE, traceback.format_exc())
    return f"{type(error).__name__}: {error}. This is a bug: please report it with its {TRACEBACK_FILE}."


def _run(job: Job, result: Result, crew: "Crew | None") -> None:
    record = _begin(job, result)
    # Imported late: torch and Lightning take seconds, and a parallel sweep's parent never needs them.
    from beliefnets.experiments.work import work

    began = time.perf_counter()
    try:
        work(job, result, record, crew)
    finally:
        result.seconds = record.seconds = round(record.seconds + time.perf_counter() - began, 3)
        with suppress(WriteError):
            record.write(job.folder)
    # Again, now that the defaults that follow the data are known.
    _write_config(job.folder, result.config)


def _begin(job: Job, result: Result) -> JobRecord:
    result.versions = library_versions()
    record = JobRecord.read(job.folder) or JobRecord(job.config, versions=result.versions)
    # A requeued job composes its config anew, from files that may have been edited while it waited.
    if changes := config_differences(record.config, job.config, record.versions.get("beliefnets")):
        raise BeliefnetsError(f"The config has changed since the job began: {'; '.join(changes)}. Change it back.")
    for name in ("beliefnets", "torch"):
        if (before := record.versions.get(name)) != result.versions[name]:
            warnings.warn(
                f"The job began under {name} {before} and went on under {result.versions[name]}. Its result may "
                "differ from that of either alone.",
                BeliefnetsWarning,
                stacklevel=2,
            )
    remove_partial_files(job.folder)
    for name in (RESULT_FILE, TRACEBACK_FILE):
        (job.folder / name).unlink(missing_ok=True)
    result.attempts = record.attempts = record.attempts + 1
    record.write(job.folder)
    _write_config(job.folder, job.config)
    return record


def _write_config(folder: Path, config: dict[str, Any]) -> None:
    write_text(folder / CONFIG_FILE, OmegaConf.to_yaml(config))


def _concerns_user(warning: warnings.WarningMessage) -> bool:
    """Libraries' notices to their callers do not."""
    return not issubclass(warning.category, DeprecationWarning | FutureWarning | ResourceWarning)
