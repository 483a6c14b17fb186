"""The end of a command: its summary and its report, from whatever the jobs have left on disk."""

__all__ = ["gather_results", "write_outputs"]

from collections.abc import Mapping, Sequence
from pathlib import Path

from rich.console import Console
from rich.text import Text

from beliefnets.errors import BeliefnetsError, printable
from beliefnets.experiments.config.plan import Plan
from beliefnets.experiments.execution.job_function import record_failure
from beliefnets.experiments.loggers.wandb_summary import log_summary
from beliefnets.experiments.sweeps.folders import UNFINISHED, resume_command
from beliefnets.importing import import_and_freeze
from beliefnets.reporting.figures import draw_figures
from beliefnets.reporting.report.reading import read_sweep
from beliefnets.reporting.summary import SUMMARY_FILE, Setting, mixed_data, write_summary
from beliefnets.storage.atomic import WriteError
from beliefnets.storage.launch import PlannedJob, is_running
from beliefnets.storage.results import RESULT_FILE, Result


def gather_results(place: Path, jobs: Sequence[PlannedJob], errors: Mapping[str, str]) -> dict[Path, Result]:
    """Every job has a result, so that the summary shows the trials that are missing.

    Hydra's end-of-sweep callback is skipped when a job raises, and a worker's memory is lost, so this reads the disk.
    """
    results = {}
    for job in jobs:
        folder, error = place / job.folder, errors.get(job.folder, UNFINISHED)
        if (folder / RESULT_FILE).is_file():
            try:
                results[folder] = Result.read(folder)
                continue
            except BeliefnetsError as damage:
                error = str(damage)
        elif not is_running(folder):
            results[folder] = record_failure(folder, job.overrides, job.config, error)
            continue
        results[folder] = Result("failed", job.config["seed"], job.overrides, error=error, config=job.config)
    return results


def write_outputs(
    folder: Path, plan: Plan, settings: list[Setting], console: Console, *, stopping: bool, also: Sequence[Path] = ()
) -> None:
    """While the command is being stopped, there is time only for the table. ``also`` are written already."""
    finished = {job: result for setting in settings for job, result in setting.finished.items()}
    for message in mixed_data(finished, folder.resolve()):
        console.print(Text(f"Warning: {printable(message)}", "yellow"), soft_wrap=True)
    written = list(also)
    try:
        if plan.multirun:
            write_summary(folder, settings)
            written.append(folder / SUMMARY_FILE)
        if not stopping and plan.multirun:
            page, figures = _write_page(folder, console)
            written += [page, *figures]
            if plan.loggers[0].wandb:
                log_summary(plan.loggers[0], folder, settings, page)
        elif not stopping:
            written += [*folder.glob("model.html"), *draw_figures(folder, settings)]
    except WriteError as error:
        if not stopping and all(setting.finished == setting.jobs for setting in settings):
            raise WriteError(f"{error} Then write it with: {resume_command(folder)}") from None
        # It must not hide why the jobs stopped.
        console.print(Text(f"Warning: {error}", "yellow"), soft_wrap=True)
    console.print(Text(f"Outputs are in {folder}"), soft_wrap=True)
    for path in written:
        console.print(Text(f"  {path}"), soft_wrap=True)


def _write_page(folder: Path, console: Console) -> tuple[Path, list[Path]]:
    """The report, read from the disk as ``beliefnets report`` reads it, and the figures of ``report.figures``."""
    import_and_freeze("beliefnets.reporting.report.writing")  # matplotlib is slow to import
    from beliefnets.reporting.report.writing import REPORT_FILE, write_report

    sweep = read_sweep(folder)
    figures = write_report(sweep)
    for message in sweep.damage:
        console.print(Text(f"Warning: {message}", "yellow"), soft_wrap=True)
    return folder / REPORT_FILE, [folder / name for name in figures]
