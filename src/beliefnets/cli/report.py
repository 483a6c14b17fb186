"""Write a sweep's report: report.html, and its tables and figures in report/.

A sweep writes it at its end. This writes it again from the jobs' files, also while the sweep runs, and brings
summary.csv up to date.

examples:
  beliefnets report outputs/SWEEP
  beliefnets report outputs/SWEEP/3
  beliefnets report outputs/SWEEP --metric test/log_density
"""

__all__ = ["add_arguments", "run"]

import warnings
from argparse import ArgumentParser, Namespace
from pathlib import Path

from beliefnets.errors import BeliefnetsError, BeliefnetsWarning


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, metavar="SWEEP_DIR", help="the folder of a sweep, or of one job")
    parser.add_argument("--metric", metavar="NAME", help="rank by this metric, in place of the sweep's report.metric")


def run(arguments: Namespace) -> None:
    from beliefnets.reporting.ranking import missing_metric
    from beliefnets.reporting.report.reading import read_sweep

    sweep = read_sweep(arguments.folder)
    if arguments.metric:
        for result in sweep.results.values():
            result.config["report"] = result.config["report"] | {"metric": arguments.metric, "higher_is_better": None}
        if missing := missing_metric(list(sweep.results.values())):
            raise BeliefnetsError(missing)

    from beliefnets.reporting.report.writing import FILES_FOLDER, REPORT_FILE, write_report
    from beliefnets.reporting.summary import SUMMARY_FILE, write_summary

    messages = [problem.message for problem in sweep.problems if problem.state == "unreadable"]
    written = [REPORT_FILE, f"{FILES_FOLDER}/"]
    if messages and (sweep.folder / SUMMARY_FILE).exists():
        messages.append(f"{SUMMARY_FILE} is left as it was, since it may hold results that can no longer be read.")
    else:
        write_summary(sweep.folder, sweep.settings)
        written.append(SUMMARY_FILE)
    written += write_report(sweep)
    if sweep.problems:
        total = len(sweep.problems) + len(sweep.finished)
        messages.append(f"{len(sweep.problems)} of {total} jobs gave no result. The report lists them.")
    for message in [*messages, *sweep.damage]:
        warnings.warn(message, BeliefnetsWarning, stacklevel=1)
    for name in written:
        print(arguments.folder / name)
