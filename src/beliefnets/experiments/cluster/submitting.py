"""Handing tasks to submitit's executors, and waiting for them however they end."""

__all__ = ["Submitted", "submit", "usable_folder", "wait_for"]

import dataclasses
import hashlib
import os
import re
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeAlias

import submitit
from hydra_plugins.hydra_submitit_launcher.config import BaseQueueConf  # type: ignore[import-untyped]
from submitit.core.utils import FailedSubmissionError, JobPaths, UncompletedJobError, pickle_load

from beliefnets.errors import BeliefnetsError, warn
from beliefnets.experiments.cluster import slurm
from beliefnets.experiments.cluster.request import Request
from beliefnets.experiments.cluster.task import Task

_SHARED_KEYS = {field.name for field in dataclasses.fields(BaseQueueConf)}
# submitit fills in these four wherever they stand, and SLURM fills in nothing in a path with a backslash.
_NO_ESCAPE = re.compile(r"%[jtAa]|[\\\n]")
_OF_ENCLOSING_JOB = re.compile(r"(SLURM|SLURMD|SRUN)_(?!CONF|JWT|CLUSTERS)")
Submitted: TypeAlias = "submitit.Job[Any]"

_POLL_SECONDS, _LONGEST_PAUSE_SECONDS = 0.5, 30.0
_LAG_SECONDS = 15.0
"""How long a shared file system may take to show the result of a job that has completed."""


def submit(kind: str, request: Request, tasks: Sequence[Task]) -> list[Submitted]:
    """As one array. ``kind`` is slurm or local."""
    keys = _with_escaped_logs(request, len(tasks) > 1) if kind == "slurm" else dict(request)
    folder = keys.pop("submitit_folder")
    named = {key if key in _SHARED_KEYS else f"{kind}_{key}": value for key, value in keys.items()}
    limit = {key: named.pop(key) for key in [f"{kind}_max_num_timeout"] if key in named}
    try:
        executor = submitit.AutoExecutor(folder, kind, **limit)
        executor.update_parameters(**named)
    except (NameError, ValueError, AssertionError) as error:
        raise BeliefnetsError(f"submitit refuses hydra.launcher. Correct it. {str(error).splitlines()[0]}") from None
    try:
        with _outside_any_job(kind):
            return executor.submit_array(tasks)
    except (UncompletedJobError, FailedSubmissionError) as error:
        raise BeliefnetsError(f"SLURM refused the jobs. Correct hydra.launcher. It said:\n{error}") from None


@contextmanager
def usable_folder(pattern: str, sweep: Path) -> Iterator[str]:
    """``submitit_folder``. Where it lies in a sweep's folder that has no escape, a link stands for that."""
    if not (pattern.startswith(f"{sweep}{os.sep}") and _NO_ESCAPE.search(str(sweep))):
        yield pattern
        return
    place = next(parent for parent in sweep.parents if not _NO_ESCAPE.search(str(parent)))
    link = place / f".beliefnets-{hashlib.sha256(os.fsencode(sweep)).hexdigest()[:12]}"
    try:
        if not link.is_symlink():
            link.symlink_to(sweep)
    except OSError as error:
        raise BeliefnetsError(
            f"submitit would misread the path {sweep}, and no link to it can be made in {place} ({error.strerror}). "
            "Give hydra.launcher.submitit_folder a path without % and backslashes."
        ) from None
    yield f"{link}{pattern.removeprefix(str(sweep))}"
    # After an interruption it stays, since the jobs that are stopping still write through it.
    link.unlink(missing_ok=True)


def _with_escaped_logs(request: Request, is_array: bool) -> Request:
    """SLURM reads ``%`` in a log's path as a pattern, and submitit escapes none. Of two options the later counts."""
    paths, options = JobPaths(request["submitit_folder"]), {}
    for name, path in {"output": paths.stdout, "error": paths.stderr}.items():
        escaped = re.sub(r"%(?![jtAa])", "%%", str(path))
        if escaped != str(path) and not (name == "error" and request["stderr_to_stdout"]):
            options[name] = escaped.replace("%j", "%A_%a") if is_array else escaped
    for_sbatch = {name: path.replace("%t", "0") for name, path in options.items()}
    return request | {
        "additional_parameters": for_sbatch | request["additional_parameters"],
        "srun_args": [*(f"--{name}={path}" for name, path in options.items()), *(request.get("srun_args") or ())],
    }


@contextmanager
def _outside_any_job(kind: str) -> Iterator[None]:
    """If this command is itself in a SLURM job, the new ones would inherit that one's memory, cores and array index."""
    names = filter(_OF_ENCLOSING_JOB.match, os.environ) if kind == "slurm" and "SLURM_JOB_ID" in os.environ else ()
    hidden = {name: os.environ.pop(name) for name in list(names)}
    try:
        yield
    finally:
        os.environ.update(hidden)


def wait_for(jobs: Sequence[Submitted], kind: str) -> list[str | None]:
    """Each job's error, if it has one that may not be in its folder."""
    errors: dict[str, str | None] = {}
    queue, waiting = _Queue(), list(jobs)
    while waiting:
        # Asked first, so that a job which ends in between is found with its result.
        ended = queue.ended(waiting) if kind == "slurm" else {job.job_id: "" for job in waiting if job.done()}
        for job in waiting:
            if job.job_id in ended:
                # This makes NFS read the folder again.
                with suppress(OSError):
                    job.paths.folder.chmod(job.paths.folder.stat().st_mode)
            if job.paths.result_pickle.exists():
                errors[job.job_id] = _returned(job)
            elif job.job_id in ended:
                errors[job.job_id] = _describe_end(job, ended[job.job_id])
        if waiting := [job for job in waiting if job.job_id not in errors]:
            time.sleep(_POLL_SECONDS)
    return [errors[job.job_id] for job in jobs]


class _Queue:
    """SLURM's view of the jobs. It is asked less often as they go on, since every user shares its controller."""

    def __init__(self) -> None:
        self._began = self._next = time.monotonic()
        self._ended_at: dict[str, float] = {}
        self._warned = False

    def ended(self, jobs: Sequence[Submitted]) -> dict[str, str]:
        """The states of those that have ended twice running. One that is being requeued may seem to, for a moment."""
        if (now := time.monotonic()) < self._next:
            return {}
        self._next = now + min(_LONGEST_PAUSE_SECONDS, 2 + (now - self._began) / 10)
        try:
            states = slurm.job_states([job.job_id for job in jobs])
        except slurm.SlurmError as error:
            if not self._warned:
                warn(f"SLURM does not say how the jobs are doing ({error}). The command keeps asking, and waits.")
            self._warned = True
            return {}
        self._ended_at = {job: self._ended_at.get(job, now) for job, state in states.items() if state in slurm.ENDED}
        lags = dict.fromkeys(("COMPLETED", slurm.FORGOTTEN), _LAG_SECONDS)
        return {job: states[job] for job, since in self._ended_at.items() if now > since + lags.get(states[job], 0)}


def _returned(job: Submitted) -> str | None:
    outcome, value = pickle_load(job.paths.result_pickle)
    if outcome == "success":
        return value
    return f"It crashed with {value.strip().splitlines()[-1]}. Its log is in {job.paths.folder.resolve()}."


def _describe_end(job: Submitted, state: str) -> str:
    how = {"": "", slurm.FORGOTTEN: ", and SLURM no longer knows how"}.get(state, f", in the state {state}")
    return (
        f"It ended without a result{how}. Its log is in {job.paths.folder.resolve()}. Go on with `beliefnets resume`."
    )
