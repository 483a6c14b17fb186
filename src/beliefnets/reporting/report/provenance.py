"""How the sweep was made, and what went wrong in it."""

__all__ = ["alerts", "origin_blocks", "problem_blocks"]

import itertools
import math
import shlex
from collections import Counter
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from pathlib import Path

from beliefnets.reporting.report.blocks import Block, Cell, Code, Column, Note, TableBlock, counted
from beliefnets.reporting.report.entries import Entry, grouped
from beliefnets.reporting.report.reading import Sweep
from beliefnets.reporting.search import uneven_validation
from beliefnets.reporting.summary import fold_of, mixed_data, trial_name
from beliefnets.storage.launch import LAUNCH_FILE, Launch
from beliefnets.version import __version__

_PLACES = ("hydra.run.dir", "hydra.sweep.dir")
_TRAIN = ("beliefnets", "train")


def alerts(sweep: Sweep, entries: Sequence[Entry]) -> list[str]:
    """What a reader must know before any number."""
    found = mixed_data(sweep.finished, sweep.folder)
    if sweep.search is not None:
        found += uneven_validation(sweep.search, sweep.results, sweep.folder)
    if sweep.problems:
        states = Counter(problem.state for problem in sweep.problems)
        counts = ", ".join(f"{count} {state}" for state, count in states.items())
        total = len(sweep.problems) + len(sweep.finished)
        found.append(f"Only {len(sweep.finished)} of {counted(total, 'job')} gave a result ({counts}).")
        if states.keys() & {"running", "unfinished"}:
            now = f"{datetime.now(UTC):%Y-%m-%d %H:%M} UTC"
            found.append(f"The sweep was not complete at {now}. Write the report again when it is.")
    seeds = ([(result.seed, fold_of(result)) for result in entry.setting.finished.values()] for entry in entries)
    if repeating := sum(len(set(own)) < len(own) for own in seeds):
        found.append(f"A seed is repeated in {counted(repeating, 'setting')}, so some trials are counted twice.")
    if len({result.versions.get("beliefnets") for result in sweep.finished.values()}) > 1:
        found.append("The jobs ran under different versions of beliefnets.")
    if cut := sum(entry.setting.cut_short for entry in entries):
        found.append(f"max_steps cut short {counted(cut, 'job')}, whose figures are not those of fully trained models.")
    if warned := sum(bool(result.warnings) for result in sweep.results.values()):
        found.append(f"There are warnings from {counted(warned, 'job')}.")
    if sweep.damage:
        found.append("Some files could not be used. They are listed with the failures.")
    return found


def problem_blocks(sweep: Sweep, entries: Sequence[Entry]) -> list[Block]:
    blocks: list[Block] = []
    if sweep.problems:
        known = {
            job: (entry.label(), trial_name(result.seed, fold_of(result)))
            for entry in entries
            for job, result in entry.setting.jobs.items()
        }
        rows = [
            [Cell(text) for text in (sweep.job_name(job), *known.get(job, ("unknown", "")), state, message)]
            for job, state, message in sweep.problems
        ]
        columns = [Column("job", "name"), Column("setting", "name"), Column("seed"), Column("state", "name")]
        caption = "The jobs that are in no statistic"
        blocks.append(TableBlock("failed_jobs", caption, [*columns, Column("cause", "prose")], rows))
    warnings = [(message, job) for job, result in sweep.results.items() for message in result.warnings]
    if warnings:
        rows = [
            [Cell(message), Cell(", ".join(sweep.job_name(job) for _, job in some))]
            for message, some in grouped(warnings, lambda item: item[0]).items()
        ]
        blocks.append(
            TableBlock("warnings", "The jobs' warnings", [Column(h, "prose") for h in ("warning", "jobs")], rows)
        )
    return blocks + [Note(message, alert=True) for message in sweep.damage]


def origin_blocks(sweep: Sweep) -> list[Block]:
    blocks: list[Block]
    if sweep.launch is not None:
        overrides = sweep.launch.overrides
        blocks = [Code(_launch_command(sweep.launch))]
        if len(_portable(overrides)) < len(overrides):
            blocks.append(Note("The override that named the output folder is left out."))
    else:
        commands = _job_commands([_portable(result.overrides) for result in sweep.results.values()])
        note = f"This is put together from the jobs' overrides, for want of a {LAUNCH_FILE}."
        blocks = [Code("\n".join(commands)), Note(note)]
    rows = [[Cell(name), Cell(value)] for name, value in _facts(sweep)]
    columns = [Column("item", "name"), Column("value", "prose")]
    return [*blocks, TableBlock("environment", "Data, hardware and versions", columns, rows)]


def _portable(overrides: Iterable[str]) -> list[str]:
    """Without the output folder, in which the command could not be run a second time."""
    return [override for override in overrides if override.lstrip("+").partition("=")[0] not in _PLACES]


def _launch_command(launch: Launch) -> str:
    options = ["-m"] if launch.multirun else []
    for key, value in launch.source._asdict().items():
        if value is not None:
            path = Path(value)
            path = path.relative_to(launch.working_dir) if path.is_relative_to(launch.working_dir) else path
            options += [f"--{key.replace('_', '-')}", f"./{path}" if str(path).startswith("-") else str(path)]
    return shlex.join([*_TRAIN, *options, *_portable(launch.overrides)])


def _job_commands(jobs: list[list[str]]) -> list[str]:
    """One sweep if the jobs are exactly all combinations of their values, and else a command for each."""
    pairs = (override.partition("=") for job in jobs for override in job)
    by_key = {key: list(dict.fromkeys(some)) for key, some in grouped(pairs, lambda pair: pair[0]).items()}
    if len(jobs) > 1 and math.prod(map(len, by_key.values())) == len(jobs):
        grid = {frozenset(map("".join, job)) for job in itertools.product(*by_key.values())}
        if grid == set(map(frozenset, jobs)):
            swept = [key + some[0][1] + ",".join(value for *_, value in some) for key, some in by_key.items()]
            return [shlex.join([*_TRAIN, "-m", *swept])]
    return [shlex.join([*_TRAIN, *job]) for job in jobs]


def _facts(sweep: Sweep) -> list[tuple[str, str]]:
    facts = []
    for setting in sweep.settings:
        data = [f"{key}={value}" for key, value in setting.names.items() if key.startswith("data.")]
        for result in setting.finished.values():
            if result.samples:
                sizes = ", ".join(f"{count:,} {split}" for split, count in result.samples.items())
                facts.append(("samples", f"{' '.join([setting.names['data'], *data])}: {sizes}"))
    facts = list(dict.fromkeys(facts))
    for model, settings in grouped(sweep.settings, lambda setting: setting.names["model"]).items():
        choices = (item for setting in settings for r in setting.finished.values() for item in r.chosen.items())
        by_key = grouped((item for item in choices if item[0].startswith("model.")), lambda item: item[0])
        texts = [f"{key}={' or '.join(_with_counts(str(value) for _, value in some))}" for key, some in by_key.items()]
        if texts:
            facts.append(("chosen from the data", f"{model}: {', '.join(texts)}"))
    results = list(sweep.results.values())
    facts.append(("seeds", ", ".join(map(str, sorted({result.seed for result in results})))))
    facts.append(("time", f"{sum(result.seconds for result in results):,.1f} seconds, summed over the jobs"))
    devices = (result.device for result in results if result.device)
    form = "{name} ({type}), processes: {processes}, threads in each: {threads}"
    unknown = dict.fromkeys(("name", "type", "processes", "threads"), "unknown")
    facts += [("hardware", text) for text in _with_counts(form.format_map(unknown | device) for device in devices)]
    for name in dict.fromkeys(name for result in results for name in result.versions):
        facts.append((name, "; ".join(_with_counts(str(r.versions[name]) for r in results if name in r.versions))))
    return [*facts, ("this report", f"beliefnets {__version__}")]


def _with_counts(values: Iterable[str]) -> list[str]:
    counts = Counter(values)
    return [f"{value} ({counted(count, 'job')})" if len(counts) > 1 else value for value, count in counts.items()]
