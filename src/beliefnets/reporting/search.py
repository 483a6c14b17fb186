"""A search in words, for the terminal and for the report. Its jobs have no test figures, so none can be shown."""

__all__ = [
    "best_command",
    "count_states",
    "describe_trial",
    "is_cut_short",
    "print_search",
    "selection_bias_warning",
    "uneven_validation",
]

import shlex
from collections import Counter, defaultdict
from collections.abc import Mapping
from pathlib import Path

from rich.console import Console
from rich.text import Text

from beliefnets.errors import printable
from beliefnets.reporting.ranking import Marks
from beliefnets.reporting.terminal import format_value, print_table
from beliefnets.storage.results import Result
from beliefnets.storage.search import BEST_FILE, Search, Trial

_SHOWN = 5


def selection_bias_warning(search: Search) -> str:
    """The warning that stands before ``best_command``."""
    said = "The best validation figure is optimistic: that trial was chosen by it, and so partly for its luck. "
    if any(override.lstrip("+").startswith("data.fold=") for override in search.repeated):
        return said + (
            "The command below tests the best settings on the folds. One fold's test rows have validated the others, "
            "so only new data gives a figure that owes nothing to the search."
        )
    return said + "No trial was tested. Test the best settings once, and cite that figure:"


def describe_trial(search: Search, trial: Trial) -> str:
    if trial.state == "failed":
        outcome = f"FAILED: {trial.error}"
    else:
        outcome = f"{search.metric} {format_value(trial.mean, trial.deviation, search.unit)}"
        if trial.state == "pruned":
            outcome += f", pruned after {len(trial.values)} of {search.repeats}"
    return f"trial {trial.number} {' '.join(trial.overrides)}: {outcome}"


def count_states(search: Search) -> str:
    states = Counter(trial.state for trial in search.trials)
    counts = [f"{states[state]} {state}" for state in ("complete", "pruned", "failed") if states[state]]
    left = search.n_trials - len(search.trials) + states["running"]
    if left > 0:
        counts.append(f"{left} unfinished")
    return ", ".join(counts)


def best_command(search: Search, folder: Path) -> str:
    """The one that trains and tests the best settings, on each repeat."""
    place = f"./{folder}" if str(folder).startswith("-") else str(folder)
    options = ["--config-path", place, "--config-name", Path(BEST_FILE).stem]
    if search.repeated:
        options = ["-m", *options, *search.repeated]
    return shlex.join(["beliefnets", "train", *options])


def is_cut_short(search: Search, trial: Trial, results: Mapping[Path, Result], folder: Path) -> bool:
    """Whether ``max_steps`` ended any of the trial's jobs early."""
    return any(result.cut_short for name in search.folders(trial) if (result := results.get(folder / name)))


def uneven_validation(search: Search, results: Mapping[Path, Result], folder: Path) -> list[str]:
    """A warning, if the same repeat of two trials was measured on different samples."""
    digests = defaultdict(set)
    for trial in search.trials:
        for repeat, name in enumerate(search.folders(trial)[: len(trial.values)]):
            if (result := results.get(folder / name)) and result.status == "ok":
                digests[repeat].add(result.data_digests.get("validation"))
    warning = "The trials were measured on different validation data, so their figures may not compare."
    return [warning] if any(len(some) > 1 for some in digests.values()) else []


def print_search(console: Console, search: Search, results: Mapping[Path, Result], place: Path, folder: Path) -> None:
    """``place`` is the absolute form of ``folder``."""
    if ranked := search.ranked():
        marks, rows = Marks(), []
        for trial in ranked[:_SHOWN]:
            number = marks.name(str(trial.number), is_cut_short(search, trial, results, place))
            rows.append([number, *trial.params.values(), format_value(trial.mean, trial.deviation, search.unit)])
        print_table(console, ["trial", *search.space, str(search.metric)], rows, 1)
        for note in marks.notes():
            console.print(Text(note, "dim"))
    console.print(Text(f"Trials: {count_states(search)}."))
    counts = Counter(message for result in results.values() for message in result.warnings)
    warnings = [f"Warning ({count} of {len(results)} jobs): {message}" for message, count in counts.items()]
    for line in [*warnings, *(f"Warning: {text}" for text in uneven_validation(search, results, place))]:
        console.print(Text(printable(line), "yellow"))
    if ranked:
        console.print(Text(selection_bias_warning(search)))
        console.print(Text(printable(f"  {best_command(search, folder)}")), soft_wrap=True)
