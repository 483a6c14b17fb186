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
from hydra._internal.hydra import Hydra
from rich.console import Console
from rich.text import Text

from beliefnets import __version__
from beliefnets.errors import BeliefnetsError
from beliefnets.experiments.job import is_finished
from beliefnets.experiments.launching import Launching, trainers_of
from beliefnets.experiments.plan import Plan
from beliefnets.experiments.progress import watch_jobs
from beliefnets.experiments.seats import outside_seat
from beliefnets.experiments.sweep_tracker import SweepTracker
from beliefnets.experiments.task import Task, record_failure
from beliefnets.reporting.figures import draw_figures
from beliefnets.reporting.report.reading import read_sweep
from beliefnets.reporting.summary import SUMMARY_FILE, Setting, group_results, write_summary
from beliefnets.reporting.terminal import print_summary
from beliefnets.storage.atomic import WriteError
from beliefnets.storage.launch import LAUNCH_FILE, Launch, is_running, launch_lock
from beliefnets.storage.results import RESULT_FILE, Result, find_results

if TYPE_CHECKING:
    from beliefnets.experiments.crew import Crew

# By the package of Hydra's launcher.
_LAUNCHINGS = {
    "hydra_plugins.hydra_joblib_launcher": "beliefnets.experiments.on_joblib:OnJoblib",
    "hydra_plugins.hydra_submitit_launcher": "beliefnets.experiments.on_cluster:OnCluster",
}
_UNFINISHED = "It was stopped before it finished. Go on with `beliefnets resume`."


def run_plan(hydra: Hydra, plan: Plan, config_dir: Path | None, console: Console) -> None:
    """Run every job in a new folder, and raise afterwards if any failed."""
    with _crew(plan) as crew:
        if crew is not None and crew.seat.rank:
            return
        tracker = _checked_tracker(plan)
        folder = _make_folder(plan)
        with _only_command(folder):
            if (folder / LAUNCH_FILE).exists() or find_results(folder):
                raise BeliefnetsError(
                    f"{folder} already holds results. Choose another folder, or finish the jobs in this one with: "
                    f"{_resume_command(folder)}"
                )
            configs = None if config_dir is None else str(config_dir.resolve())
            launch = Launch(plan.overrides, plan.multirun, configs, str(Path.cwd()), plan.planned, __version__)
            launch.write(folder)
            _run(hydra, plan, launch, folder, [job.folder for job in plan.planned], crew, tracker, console)


def resume_plan(hydra: Hydra, plan: Plan, launch: Launch, wanted: Collection[str], console: Console) -> None:
    """Run those of the wanted jobs that have not finished, in the folder where they began."""
    with _crew(plan) as crew:
        if crew is None or not crew.seat.rank:
            tracker = _checked_tracker(plan)
            with _only_command(plan.folder):
                _run(hydra, plan, launch, plan.folder, wanted, crew, tracker, console)


def _run(
    hydra: Hydra,
    plan: Plan,
    launch: Launch,
    folder: Path,
    wanted: Collection[str],
    crew: "Crew | None",
    tracker: SweepTracker,
    console: Console,
) -> None:
    place = folder.resolve()
    jobs = [job for job in plan.planned if job.folder in wanted and not is_finished(place / job.folder)]
    for job in jobs:
        (place / job.folder / RESULT_FILE).unlink(missing_ok=True)
    task = Task(place.name, {place / job.folder: job.overrides for job in launch.jobs}, crew)
    kind = _LAUNCHINGS.get(plan.launcher or "")
    launching: Launching = (pkgutil.resolve_name(kind) if kind else Launching)(hydra, plan, place, task)
    try:
        if jobs:
            with watch_jobs(console, folder, [job.folder for job in jobs], len(wanted)):
                launching.run(jobs)
    except BaseException as error:
        settings = _gather(place, launch, launching.errors)
        _report(folder, plan, settings, console, None)
        if not isinstance(error, Exception):
            console.print(Text(f"To go on: {_resume_command(folder)}"), soft_wrap=True)
        raise
    # Hydra's end-of-sweep callback is skipped when a job raises, and a worker's memory is lost, so read the disk.
    settings = _gather(place, launch, launching.errors)
    _report(folder, plan, settings, console, tracker)
    results = {job: result for setting in settings for job, result in setting.jobs.items()}
    _raise_failures({name: results[place / name] for name in wanted}, plan)


@contextmanager
def _crew(plan: Plan) -> Iterator["Crew | None"]:
    """The processes that torchrun or srun has started with this same command. All but the first only follow it."""
    seat = outside_seat()
    if seat is None or not any(trainer.distributed for trainer in trainers_of(plan.planned)):
        yield None
        return
    if plan.launcher in _LAUNCHINGS:
        raise BeliefnetsError("Under torchrun or srun, the jobs of a sweep run in turn. Add hydra/launcher=basic.")
    from beliefnets.experiments.crew import Crew

    crew = Crew.meet(seat)
    if seat.rank:
        crew.follow()
    try:
        yield crew
    finally:
        if not seat.rank:
            crew.dismiss()


def _checked_tracker(plan: Plan) -> SweepTracker:
    """That of the first job's logger."""
    trackers: list[SweepTracker] = [pkgutil.resolve_name(logger.sweep_tracker)(logger) for logger in plan.loggers]
    for tracker in trackers:
        tracker.check()
    return trackers[0]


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


def _report(folder: Path, plan: Plan, settings: list[Setting], console: Console, tracker: SweepTracker | None) -> None:
    """Without a tracker the command is being stopped, and there is time only for the table."""
    print_summary(console, settings)
    written = []
    try:
        if plan.multirun:
            write_summary(folder, settings)
            written.append(folder / SUMMARY_FILE)
        if tracker is not None and plan.multirun:
            page, figures = _write_page(folder, console)
            written += [page, *figures]
            tracker.log_summary(folder, settings, figures, page)
        elif tracker is not None:
            written += draw_figures(folder, settings)
    except WriteError as error:
        if tracker is not None and all(setting.finished == setting.jobs for setting in settings):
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
