"""Running a plan: claim a folder, launch the jobs, and summarise whatever they leave on disk."""

__all__ = ["resume_plan", "run_plan"]

import dataclasses
import threading
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, SpinnerColumn, TimeElapsedColumn
from rich.text import Text

from beliefnets.errors import BeliefnetsError
from beliefnets.experiments.config.hydra_app import HydraApp
from beliefnets.experiments.config.plan import Plan
from beliefnets.experiments.distributed.placement import outside_placement
from beliefnets.experiments.execution.attempt import take_part
from beliefnets.experiments.job import is_finished
from beliefnets.experiments.loggers.wandb_session import check_key
from beliefnets.experiments.sweeps.checking import prepare_to_resume
from beliefnets.experiments.sweeps.ending import gather_results, write_outputs
from beliefnets.experiments.sweeps.folders import claim_folder, lock_folder, resume_command
from beliefnets.experiments.sweeps.launcher import RUNNERS, make_runner
from beliefnets.reporting.ranking import wanted_metric
from beliefnets.reporting.summary import fold_of, group_results, setting_overrides, trial_overrides
from beliefnets.reporting.terminal import format_value, headline_metrics, print_summary
from beliefnets.settings.job import JobSettings
from beliefnets.storage.launch import Launch
from beliefnets.storage.results import RESULT_FILE, Result
from beliefnets.version import __version__

if TYPE_CHECKING:
    from beliefnets.experiments.distributed.rendezvous import Rendezvous
    from beliefnets.experiments.sweeps.searching import SearchRunner

_POLL_SECONDS = 0.5


def run_plan(hydra: HydraApp, plan: Plan, console: Console) -> None:
    """Run every job in a new folder, and raise afterwards if any failed."""
    with _rendezvous(plan) as rendezvous:
        if rendezvous is not None and rendezvous.placement.rank:
            return
        _check_keys(plan)
        with claim_folder(plan) as folder:
            if plan.search is not None:
                plan = dataclasses.replace(plan, planned=[], settings=[])
            overrides, source = [*hydra.skipped, *plan.overrides], hydra.source._asdict()
            launch = Launch(
                overrides,
                plan.multirun,
                working_dir=str(Path.cwd()),
                jobs=list(plan.planned),
                release=__version__,
                search=plan.search is not None,
                **source,
            )
            launch.write(folder)
            if launch.search:
                _search_runner(hydra, plan, launch, folder, rendezvous, console).run()
            else:
                _run(hydra, plan, launch, folder, [job.folder for job in plan.planned], rendezvous, console)


def resume_plan(hydra: HydraApp, plan: Plan, launch: Launch, only: Collection[str] | None, console: Console) -> None:
    """Run the jobs that have not finished, or ``only`` those of some folders, in the folder where they began."""
    wanted = only or [job.folder for job in launch.jobs]
    with _rendezvous(plan) as rendezvous:
        if rendezvous is not None and rendezvous.placement.rank:
            return None
        _check_keys(plan)
        with lock_folder(plan.folder):
            if not launch.search:
                prepare_to_resume(plan, launch.release, wanted, console)
                return _run(hydra, plan, launch, plan.folder, wanted, rendezvous, console)
            # The search may have gone on between the reading of its launch and the taking of the lock.
            if Launch.read(plan.folder).jobs != launch.jobs:
                raise BeliefnetsError(f"Another command has just been at work in {plan.folder}. Give this one again.")
            runner = _search_runner(hydra, plan, launch, plan.folder, rendezvous, console)
            prepare_to_resume(plan, launch.release, wanted, console, more=runner.has_more)
            launch.write(plan.folder)
            return runner.run(only)


def _search_runner(
    hydra: HydraApp, plan: Plan, launch: Launch, folder: Path, rendezvous: "Rendezvous | None", console: Console
) -> "SearchRunner":
    from beliefnets.experiments.sweeps.searching import SearchRunner  # Optuna is slow to import

    return SearchRunner(hydra, plan, launch, folder, rendezvous, console)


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
    runner = make_runner(hydra, plan, launch, place, rendezvous)

    def summarise(*, stopping: bool) -> dict[Path, Result]:
        results = gather_results(place, launch.jobs, runner.errors)
        print_summary(console, settings := group_results(results))
        write_outputs(folder, plan, settings, console, stopping=stopping)
        return results

    try:
        if jobs:
            with _watch_jobs(console, folder, [job.folder for job in jobs], len(wanted)):
                runner.run(jobs)
    except BaseException as error:
        summarise(stopping=True)
        if not isinstance(error, Exception):
            console.print(Text(f"To go on: {resume_command(folder)}"), soft_wrap=True)
        raise
    results = summarise(stopping=False)
    _raise_failures({name: results[place / name] for name in wanted}, plan)


@contextmanager
def _rendezvous(plan: Plan) -> Iterator["Rendezvous | None"]:
    """The processes that torchrun or srun has started with this same command. All but rank 0 only follow it."""
    placement = outside_placement()
    if placement is None or not any(settings.trainer.distributed for settings in _some_settings(plan)):
        yield None
        return
    if plan.launcher in RUNNERS:
        raise BeliefnetsError("Under torchrun or srun, the jobs of a sweep run in turn. Add hydra/launcher=basic.")
    from beliefnets.experiments.distributed.rendezvous import Rendezvous

    rendezvous = Rendezvous.meet(placement)
    take_part(rendezvous)
    try:
        yield rendezvous
    finally:
        if not placement.rank:
            rendezvous.dismiss()


def _some_settings(plan: Plan) -> list[JobSettings]:
    """A search may have no jobs yet."""
    return plan.settings or ([plan.search.job(plan.search.example)] if plan.search else [])


def _check_keys(plan: Plan) -> None:
    """Raise, before any job starts, if none of them could log."""
    if any(logger.wandb and logger.mode == "online" for logger in plan.loggers):
        check_key()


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


@contextmanager
def _watch_jobs(console: Console, folder: Path, names: Sequence[str], jobs: int) -> Iterator[None]:
    """Print a line as each job ends, and on a terminal keep a bar below those lines.

    ``names`` are the folders of those of the ``jobs`` that have yet to finish.
    """
    # A job may change the working directory while the watcher is looking.
    waiting, stop = [folder.resolve() / name for name in names], threading.Event()
    columns = SpinnerColumn(), BarColumn(), MofNCompleteColumn(), TimeElapsedColumn()
    progress = Progress(
        *columns, console=console, transient=True, disable=not console.is_terminal, refresh_per_second=4
    )
    task = progress.add_task("", total=jobs, completed=jobs - len(names))

    def watch() -> None:
        stopping = False
        while not stopping:
            stopping = stop.wait(_POLL_SECONDS)
            for job in [job for job in waiting if (job / RESULT_FILE).exists()]:
                waiting.remove(job)
                progress.advance(task)
                if jobs > 1:
                    line = f"[{jobs - len(waiting):>{len(str(jobs))}}/{jobs}] {_describe(Result.read(job))}"
                    console.print(Text(line), soft_wrap=True)

    count = f"{len(names)} of {jobs}" if len(names) < jobs else jobs
    console.print(Text(f"Running {count} {'jobs' if jobs > 1 else 'job'} in {folder}"), soft_wrap=True)
    watcher = threading.Thread(target=watch, daemon=True)
    with progress:
        watcher.start()
        try:
            yield
        finally:
            stop.set()
            watcher.join()


def _describe(result: Result) -> str:
    pairs = setting_overrides(result.overrides).items()
    words = [f"{key}={value}" for key, value in pairs if key != "experiment"]
    values = [
        f"{name} {format_value(result.metrics[name], None, result.units[name])}"
        for name in headline_metrics(result.metrics, wanted_metric([result]))
    ]
    outcome = ", ".join([*values, f"{result.seconds:.0f} s"]) if result.status == "ok" else "FAILED"
    return f"{' '.join([*words, trial_overrides(result.seed, fold_of(result))])}: {outcome}"
