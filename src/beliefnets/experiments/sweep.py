"""Running a plan: claim a folder, launch the jobs, and summarise whatever they leave on disk."""

__all__ = ["run_plan"]

import itertools
from collections import defaultdict
from pathlib import Path

from hydra._internal.hydra import Hydra
from rich.console import Console
from rich.text import Text

from beliefnets.errors import BeliefnetsError
from beliefnets.experiments.job import run_job
from beliefnets.experiments.plan import CONFIG_NAME, Plan
from beliefnets.experiments.progress import watch_jobs
from beliefnets.reporting.figures import draw_figures
from beliefnets.reporting.summary import SUMMARY_FILE, Setting, group_jobs, write_summary
from beliefnets.reporting.terminal import print_summary
from beliefnets.storage.results import find_results


def run_plan(hydra: Hydra, plan: Plan, console: Console) -> None:
    """Run every job, and raise afterwards if any failed."""
    folder = _claim_folder(plan)
    quoted = str(folder).replace("${", "\\${").replace("'", "\\'")
    overrides = [*plan.overrides, f"hydra.{'sweep' if plan.multirun else 'run'}.dir='{quoted}'"]
    try:
        with watch_jobs(console, folder, plan.jobs):
            (hydra.multirun if plan.multirun else hydra.run)(CONFIG_NAME, run_job, overrides)
    finally:
        # Hydra's end-of-sweep callback is skipped when a job raises, and a worker's memory is lost, so read the disk.
        settings = _summarise(folder, plan, console)
    _raise_failures(settings, plan)


def _claim_folder(plan: Plan) -> Path:
    """Make the output folder. Earlier results are never written over."""
    if not plan.folder_is_default:
        if plan.folder.is_dir() and find_results(plan.folder):
            raise BeliefnetsError(f"{plan.folder} already holds results. Choose another folder, or remove this one.")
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


def _summarise(folder: Path, plan: Plan, console: Console) -> list[Setting]:
    settings = group_jobs(find_results(folder))
    if not settings:
        return settings
    written = []
    if plan.multirun:
        write_summary(folder, settings)
        written.append(folder / SUMMARY_FILE)
    print_summary(console, settings)
    written += draw_figures(folder, settings)
    console.print(Text(f"Outputs are in {folder}"), soft_wrap=True)
    for path in written:
        console.print(Text(f"  {path}"), soft_wrap=True)
    return settings


def _raise_failures(settings: list[Setting], plan: Plan) -> None:
    failures: dict[str, list[str]] = defaultdict(list)
    for setting in settings:
        for folder, result in setting.jobs.items():
            if result.status != "ok":
                failures[str(result.error)].append(folder.name)
    if failures and not plan.multirun:
        raise BeliefnetsError(next(iter(failures)))
    missing = plan.jobs - sum(len(setting.finished) for setting in settings)
    if missing:
        causes = (f"\n  job {', '.join(jobs)}: {error}" for error, jobs in failures.items())
        raise BeliefnetsError(f"{missing} of {plan.jobs} jobs did not finish.{''.join(causes)}")
