"""Running a plan: claim a folder, launch the jobs, and summarise whatever they leave on disk."""

__all__ = ["resume_plan", "run_plan"]

import itertools
import pkgutil
import shlex
from collections import defaultdict
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from filelock import Timeout
from rich.console import Console
from rich.text import Text

from beliefnets.errors import BeliefnetsError
from beliefnets.experiments.config.hydra_app import HydraApp
from beliefnets.experiments.config.plan import Plan
from beliefnets.experiments.distributed.placement import outside_placement
from beliefnets.experiments.execution.attempt import take_part
from beliefnets.experiments.execution.job_function import JobFunction, record_failure
from beliefnets.experiments.job import TRACEBACK_FILE, is_finished
from beliefnets.experiments.loggers.wandb_session import check_key
from beliefnets.experiments.loggers.wandb_summary import log_summary
from beliefnets.experiments.sweeps.launcher import Launching, trainers_of
from beliefnets.experiments.sweeps.progress import watch_jobs
from beliefnets.reporting.figures import draw_figures
from beliefnets.reporting.report.reading import read_sweep
from beliefnets.reporting.summary import SUMMARY_FILE, Setting, group_results, write_summary
from beliefnets.reporting.terminal import print_summary
from beliefnets.storage.atomic import WriteError
from beliefnets.storage.launch import JOB_FILE, LAUNCH_FILE, Launch, is_running, launch_lock
from beliefnets.storage.results import CURVES_FILE, RESULT_FILE, Result, find_results, read_curves
from beliefnets.version import __version__

if TYPE_CHECKING:
    from beliefnets.experiments.distributed.rendezvous import Rendezvous

# By the package of Hydra's launcher.
_LAUNCHINGS = {
    "hydra_plugins.hydra_joblib_launcher": "beliefnets.experiments.sweeps.on_joblib:OnJoblib",
    "hydra_plugins.hydra_submitit_launcher": "beliefnets.experiments.sweeps.on_cluster:OnCluster",
}
_UNFINISHED = "It was stopped before it finished. Go on with `beliefnets resume`."


def run_plan(hydra: HydraApp, plan: Plan, console: Console) -> None:
    """Run every job in a new folder, and raise afterwards if any failed."""
    with _rendezvous(plan) as rendezvous:
        if rendezvous is not None and rendezvous.placement.rank:
            return
        _check_keys(plan)
        folder = _make_folder(plan)
        with _only_command(folder):
            _clear_false_start(folder)
            if (folder / LAUNCH_FILE).exists() or find_results(folder):
                raise BeliefnetsError(
                    f"{folder} already holds results. Choose another folder, or finish the jobs in this one with: "
                    f"{_resume_command(folder)}"
                )
            overrides, source = [*hydra.skipped, *plan.overrides], hydra.source._asdict()
            launch = Launch(
                overrides, plan.multirun, working_dir=str(Path.cwd()), jobs=plan.planned, release=__version__, **source
            )
            launch.write(folder)
            _run(hydra, plan, launch, folder, [job.folder for job in plan.planned], rendezvous, console)


def resume_plan(hydra: HydraApp, plan: Plan, launch: Launch, wanted: Collection[str], console: Console) -> None:
    """Run those of the wanted jobs that have not finished, in the folder where they began."""
    with _rendezvous(plan) as rendezvous:
        if rendezvous is None or not rendezvous.placement.rank:
            _check_keys(plan)
            with _only_command(plan.folder):
                _run(hydra, plan, launch, plan.folder, wanted, rendezvous, console)


def _run(
    hydra: HydraApp,
    plan: Plan,
    launch: Launch,
    folder: Path,
    wanted: Collection[str],
    rendezvous: "Rendezvous | None",
    console: Console,
) -> None:
    place = folder.resolve()
    jobs = [job for job in plan.planned if job.folder in wanted and not is_finished(place / job.folder)]
    for job in jobs:
        (place / job.folder / RESULT_FILE).unlink(missing_ok=True)
    function = JobFunction(
        place.name, {place / job.folder: job.overrides for job in launch.jobs}, launch.release, rendezvous
    )
    kind = _LAUNCHINGS.get(plan.launcher or "")
    launching: Launching = (pkgutil.resolve_name(kind) if kind else Launching)(hydra, plan, place, function)
    try:
        if jobs:
            with watch_jobs(console, folder, [job.folder for job in jobs], len(wanted)):
                launching.run(jobs)
    except BaseException as error:
        settings = _gather(place, launch, launching.errors)
        _report(folder, plan, settings, console, stopping=True)
        if not isinstance(error, Exception):
            console.print(Text(f"To go on: {_resume_command(folder)}"), soft_wrap=True)
        raise
    # Hydra's end-of-sweep callback is skipped when a job raises, and a worker's memory is lost, so read the disk.
    settings = _gather(place, launch, launching.errors)
    _report(folder, plan, settings, console, stopping=False)
    results = {job: result for setting in settings for job, result in setting.jobs.items()}
    _raise_failures({name: results[place / name] for name in wanted}, plan)


@contextmanager
def _rendezvous(plan: Plan) -> Iterator["Rendezvous | None"]:
    """The processes that torchrun or srun has started with this same command. All but rank 0 only follow it."""
    placement = outside_placement()
    if placement is None or not any(trainer.distributed for trainer in trainers_of(plan.planned)):
        yield None
        return
    if plan.launcher in _LAUNCHINGS:
        raise BeliefnetsError("Under torchrun or srun, the jobs of a sweep run in turn. Add hydra/launcher=basic.")
    from beliefnets.experiments.distributed.rendezvous import Rendezvous

    rendezvous = Rendezvous.meet(placement)
    take_part(rendezvous)
    try:
        yield rendezvous
    finally:
        if not placement.rank:
            rendezvous.dismiss()


def _check_keys(plan: Plan) -> None:
    """Raise, before any job starts, if none of them could log."""
    if any(logger.wandb and logger.mode == "online" for logger in plan.loggers):
        check_key()


def _make_folder(plan: Plan) -> Path:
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


def _clear_false_start(folder: Path) -> None:
    """Make way for a corrected command, if every job of the earlier one failed before it had trained anything."""
    if not (folder / LAUNCH_FILE).is_file():
        return
    jobs = [folder / job.folder for job in Launch.read(folder).jobs]
    for job in jobs:
        if is_running(job) or not (job / RESULT_FILE).is_file() or Result.read(job).error in (None, _UNFINISHED):
            return
        if any(job.rglob("*.ckpt")) or any(job.rglob("*.pt")) or ((job / CURVES_FILE).exists() and read_curves(job)):
            return
    for job, name in itertools.product(jobs, (RESULT_FILE, JOB_FILE, CURVES_FILE, TRACEBACK_FILE, "config.yaml")):
        (job / name).unlink(missing_ok=True)
    (folder / LAUNCH_FILE).unlink()


@contextmanager
def _only_command(folder: Path) -> Iterator[None]:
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


def _gather(place: Path, launch: Launch, errors: dict[str, str]) -> list[Setting]:
    """Every planned job has a result, so that the summary shows the trials that are missing."""
    results = {}
    for job in launch.jobs:
        folder, error = place / job.folder, errors.get(job.folder, _UNFINISHED)
        if (folder / RESULT_FILE).is_file():
            results[folder] = Result.read(folder)
        elif is_running(folder):
            results[folder] = Result("failed", job.config["seed"], job.overrides, error=error, config=job.config)
        else:
            results[folder] = record_failure(folder, job.overrides, job.config, error)
    return group_results(results)


def _report(folder: Path, plan: Plan, settings: list[Setting], console: Console, *, stopping: bool) -> None:
    """While the command is being stopped, there is time only for the table."""
    print_summary(console, settings)
    written = []
    try:
        if plan.multirun:
            write_summary(folder, settings)
            written.append(folder / SUMMARY_FILE)
        if not stopping and plan.multirun:
            page, figures = _write_page(folder, console)
            written += [page, *figures]
            if plan.loggers[0].wandb:
                log_summary(plan.loggers[0], folder, settings, figures, page)
        elif not stopping:
            written += draw_figures(folder, settings)
    except WriteError as error:
        if not stopping and all(setting.finished == setting.jobs for setting in settings):
            raise WriteError(f"{error} Then write it with: {_resume_command(folder)}") from None
        # It must not hide why the jobs stopped.
        console.print(Text(f"Warning: {error}", "yellow"), soft_wrap=True)
    console.print(Text(f"Outputs are in {folder}"), soft_wrap=True)
    for path in written:
        console.print(Text(f"  {path}"), soft_wrap=True)


def _write_page(folder: Path, console: Console) -> tuple[Path, list[Path]]:
    """The report, read from the disk as ``beliefnets report`` reads it, and the figures of ``report.figures``."""
    from beliefnets.reporting.report.writing import REPORT_FILE, write_report  # matplotlib is slow to import

    sweep = read_sweep(folder)
    figures = write_report(sweep)
    for message in sweep.damage:
        console.print(Text(f"Warning: {message}", "yellow"), soft_wrap=True)
    return folder / REPORT_FILE, [folder / name for name in figures]


def _raise_failures(results: dict[str, Result], plan: Plan) -> None:
    failures: dict[str, list[str]] = defaultdict(list)
    for name, result in results.items():
        if result.status != "ok":
            failures[str(result.error)].append(name)
    if failures and not plan.multirun:
        raise BeliefnetsError(next(iter(failures)))
    if failures:
        causes = "".join(f"\n  job {', '.join(jobs)}: {error}" for error, jobs in failures.items())
        raise BeliefnetsError(f"{sum(map(len, failures.values()))} of {len(results)} jobs did not finish.{causes}")


def _resume_command(folder: Path) -> str:
    return shlex.join(["beliefnets", "resume", str(folder.resolve() if str(folder).startswith("-") else folder)])
