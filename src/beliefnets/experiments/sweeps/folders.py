"""The folder of a command: made for it, held against other commands, and free of files that it would write over."""

__all__ = [
    "JOB_OUTPUTS",
    "SWEEP_OUTPUTS",
    "UNFINISHED",
    "claim_folder",
    "lock_folder",
    "make_folder",
    "resume_command",
]

import itertools
import os
import shlex
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from filelock import Timeout

from beliefnets.errors import BeliefnetsError
from beliefnets.experiments.config.plan import Plan
from beliefnets.experiments.job import CONFIG_FILE, TRACEBACK_FILE
from beliefnets.reporting.summary import SUMMARY_FILE
from beliefnets.storage.launch import JOB_FILE, LAUNCH_FILE, SWEEP_FILE, Launch, PlannedJob, is_running, launch_lock
from beliefnets.storage.predictions import OUT_OF_FOLD_FILE, PREDICTIONS_FILE
from beliefnets.storage.results import CURVES_FILE, RESULT_FILE, Result, find_results, read_curves
from beliefnets.storage.search import BEST_FILE, SEARCH_FILE

UNFINISHED = "It was stopped before it finished. Go on with `beliefnets resume`."
_RECORDS = RESULT_FILE, JOB_FILE, CURVES_FILE, TRACEBACK_FILE, CONFIG_FILE
JOB_OUTPUTS = *_RECORDS, "model.pt", "processes.log", "checkpoints", "model_checkpoints", "figures"
SWEEP_OUTPUTS = SWEEP_FILE, SUMMARY_FILE, "report.html", "report", "stage_cache"
# W&B only adds to its folder. These two loggers start theirs afresh.
_LOGGERS = "csv", "tensorboard"
_NAMED = 4


def make_folder(plan: Plan) -> Path:
    """Commands that start in the same second get a default folder each."""
    if not plan.folder_is_default:
        plan.folder.mkdir(parents=True, exist_ok=True)
        return plan.folder
    plan.folder.parent.mkdir(parents=True, exist_ok=True)
    for attempt in itertools.count(1):
        folder = plan.folder if attempt == 1 else plan.folder.with_name(f"{plan.folder.name}_{attempt}")
        try:
            folder.mkdir()
            break
        except FileExistsError:
            continue
    return folder


@contextmanager
def claim_folder(plan: Plan) -> Iterator[Path]:
    """The folder of a new command, which is its own until the block ends."""
    folder = make_folder(plan)
    if not (folder / LAUNCH_FILE).exists():
        # Also before the lock is taken, so that a folder of the user's is left just as it was.
        _check_free(folder, plan, None)
    with lock_folder(folder):
        earlier = Launch.read(folder) if (folder / LAUNCH_FILE).exists() else None
        if earlier is not None and not all(_failed_before_training(folder / job.folder) for job in earlier.jobs):
            raise _holds_results(folder)
        _check_free(folder, plan, earlier)
        for job, name in itertools.product(earlier.jobs if earlier else (), _RECORDS):
            (folder / job.folder / name).unlink(missing_ok=True)
        if earlier is not None and earlier.search:
            (folder / SEARCH_FILE).unlink(missing_ok=True)
        yield folder


@contextmanager
def lock_folder(folder: Path) -> Iterator[None]:
    lock = launch_lock(folder)
    try:
        lock.acquire(blocking=False)
    except Timeout:
        raise BeliefnetsError(
            f"Another command is at work in {folder}. Let it end, or choose another folder."
        ) from None
    try:
        yield
    finally:
        lock.release()


def resume_command(folder: Path) -> str:
    return shlex.join(["beliefnets", "resume", str(folder.resolve() if str(folder).startswith("-") else folder)])


def _failed_before_training(job: Path) -> bool:
    """Whether the job failed before it had trained anything, so that a corrected command may take its place."""
    try:
        if is_running(job) or Result.read(job).error in (None, UNFINISHED):
            return False
        return not (any(job.rglob("*.ckpt")) or any(job.rglob("*.pt")) or _has_curves(job))
    except (BeliefnetsError, OSError):
        return False


def _has_curves(job: Path) -> bool:
    return (job / CURVES_FILE).exists() and bool(read_curves(job))


def _check_free(folder: Path, plan: Plan, earlier: Launch | None) -> None:
    """Other files may stay. What an ``earlier`` command that trained nothing has written may be written over."""
    ours, wanted = set[Path](), _outputs(plan.planned, plan.multirun)
    if earlier is not None:
        ours = _outputs(earlier.jobs, earlier.multirun) | ({Path(SEARCH_FILE)} if earlier.search else set())
        ours |= {Path(*Path(job.folder).parts[:1]) for job in earlier.jobs}
    if plan.search is not None:
        wanted |= {Path(str(name)) for name in (SEARCH_FILE, BEST_FILE, *range(plan.search.n_trials))}
    if any(job.relative_to(folder) / RESULT_FILE not in ours for job in find_results(folder)):
        raise _holds_results(folder)
    if taken := sorted(map(str, _present(folder, wanted - ours))):
        more = f" and {len(taken) - _NAMED} more" if len(taken) > _NAMED else ""
        raise BeliefnetsError(
            f"{folder} already holds {', '.join(taken[:_NAMED])}{more}, which this command would write over. Choose "
            "another folder, or move what is in the way."
        )


def _outputs(jobs: Sequence[PlannedJob], multirun: bool) -> set[Path]:
    paths = {Path(name) for name in SWEEP_OUTPUTS if multirun}
    for job in jobs:
        logger = job.config.get("logger", {})
        loggers = [name for name in _LOGGERS if logger.get(name) or logger.get("name") == name]
        paths |= {Path(job.folder, name) for name in (*JOB_OUTPUTS, *loggers)}
        if job.config["data"].get("fold") is not None:
            paths.add(Path(job.folder, PREDICTIONS_FILE))
            if multirun:
                paths.add(Path(OUT_OF_FOLD_FILE))
        paths |= {Path(f"{name}.png") for name in job.config["report"]["figures"]}
    return paths


def _present(folder: Path, names: Iterable[Path]) -> Iterator[Path]:
    """An empty folder has nothing to lose."""
    for name in names:
        if os.path.lexists(path := folder / name) and not (path.is_dir() and not any(path.iterdir())):
            yield name


def _holds_results(folder: Path) -> BeliefnetsError:
    return BeliefnetsError(
        f"{folder} already holds results. Choose another folder, or finish the jobs in this one with: "
        f"{resume_command(folder)}"
    )
