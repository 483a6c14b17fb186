"""One attempt at one job. Unless it is interrupted, it leaves a ``result.json`` and lets the sweep go on."""

__all__ = ["attempt", "take_part"]

import copy
import time
import warnings
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from beliefnets.errors import BeliefnetsError, BeliefnetsWarning, warn
from beliefnets.experiments.config.primary import saved_config
from beliefnets.experiments.hardware import library_versions
from beliefnets.experiments.job import CONFIG_FILE, TRACEBACK_FILE, Job, config_differences, explain, is_finished
from beliefnets.experiments.signals import raise_if_stopped
from beliefnets.importing import import_and_freeze
from beliefnets.storage.atomic import WriteError, remove_partial_files, write_text
from beliefnets.storage.launch import JobRecord, job_lock
from beliefnets.storage.results import RESULT_FILE, Result

if TYPE_CHECKING:
    from beliefnets.experiments.distributed.rendezvous import Rendezvous


def attempt(job: Job, rendezvous: "Rendezvous | None" = None) -> None:
    """Run a job from wherever its folder says it stopped. Raises only if even the failure cannot be recorded."""
    # Another process may be at it still: a worker that outlived its parent, or a task in SLURM's queue.
    with job_lock(job.folder):
        if is_finished(job.folder):
            return
        result = Result("failed", job.settings.seed, job.overrides, config=copy.deepcopy(job.config))
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", BeliefnetsWarning)
            try:
                _run(job, result, rendezvous)
                result.status = "ok"
            except Exception as error:
                raise_if_stopped()
                result.error = explain(error, job.folder)
        result.warnings = list(dict.fromkeys(str(warning.message) for warning in caught if _concerns_user(warning)))
        try:
            result.write(job.folder)
        except WriteError as error:
            raise WriteError(result.error or str(error)) from None


def _run(job: Job, result: Result, rendezvous: "Rendezvous | None") -> None:
    record = _begin(job, result)
    # Imported late: torch and Lightning take seconds, and a parallel sweep's parent never needs them.
    import_and_freeze("beliefnets.experiments.execution.run")
    from beliefnets.experiments.execution.run import lead_job

    began = time.perf_counter()
    try:
        lead_job(job, result, record, rendezvous)
    finally:
        result.seconds = record.seconds = round(record.seconds + time.perf_counter() - began, 3)
        with suppress(WriteError):
            record.write(job.folder)
    # Again, now that the defaults that follow the data are known.
    _write_config(job, result.config)


def _begin(job: Job, result: Result) -> JobRecord:
    result.versions = library_versions()
    record = JobRecord.read(job.folder) or JobRecord(job.config, versions=result.versions)
    # A requeued job composes its config anew, from files that may have been edited while it waited.
    if changes := config_differences(record.config, job.config, record.versions.get("beliefnets")):
        raise BeliefnetsError(f"The config has changed since the job began: {'; '.join(changes)}. Change it back.")
    for name in ("beliefnets", "torch"):
        if (before := record.versions.get(name)) != result.versions[name]:
            warn(
                f"The job began under {name} {before} and went on under {result.versions[name]}. Its result may "
                "differ from that of either alone."
            )
    remove_partial_files(job.folder)
    for name in (RESULT_FILE, TRACEBACK_FILE):
        (job.folder / name).unlink(missing_ok=True)
    result.attempts = record.attempts = record.attempts + 1
    record.write(job.folder)
    _write_config(job, job.config)
    return record


def _write_config(job: Job, config: dict[str, Any]) -> None:
    write_text(job.folder / CONFIG_FILE, saved_config(config, job.settings))


def _concerns_user(warning: warnings.WarningMessage) -> bool:
    """Libraries' notices to their callers do not."""
    return not issubclass(warning.category, DeprecationWarning | FutureWarning | ResourceWarning)


def take_part(rendezvous: "Rendezvous", job: Job | None = None) -> None:
    """Rank 0 attempts the job and then releases the others. They run whichever jobs it announces until then."""
    if rendezvous.placement.rank:
        from beliefnets.experiments.execution.run import run_job

        rendezvous.follow(run_job)
    elif job is not None:
        attempt(job, rendezvous)
        rendezvous.dismiss()
