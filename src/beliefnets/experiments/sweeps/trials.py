"""A search's record: begun or checked when a command starts, and filled in from its jobs' results."""

__all__ = ["open_search", "read_values"]

import json
from collections.abc import Iterator, Mapping
from pathlib import Path

from beliefnets.errors import BeliefnetsError
from beliefnets.experiments.config.space import SearchSpace
from beliefnets.experiments.sweeps.folders import resume_command
from beliefnets.settings.search import USUAL_OBJECTIVES
from beliefnets.storage.launch import Launch, damaged_record
from beliefnets.storage.reliability import is_unreliable
from beliefnets.storage.results import Result
from beliefnets.storage.search import SEARCH_FILE, Search, Trial

_OPTIONS = "sampler", "seed", "n_startup_trials", "prune", "prune_after"


def open_search(folder: Path, space: SearchSpace, launch: Launch) -> Search:
    """The folder's record, if the same search is still asked for, or else a new one."""
    scales = {key: dimension.scale for key, dimension in space.dimensions.items()}
    options = {key: getattr(space.settings, key) for key in _OPTIONS}
    asked = Search(space.given, scales, space.fixed, space.repeated, len(space.repeats), options, space.n_trials)
    if not (launch.jobs or (folder / SEARCH_FILE).exists()):
        return asked
    search = Search.read(folder)
    asked.metric = space.settings.metric or search.metric
    if changes := [f"\n  {change}" for change in _changes(search, asked)]:
        raise BeliefnetsError(
            f"The search has changed since it began:{''.join(changes)}\nChange it back, or search in a new folder. Of "
            "its own keys, only hydra.sweeper.n_trials and n_jobs may change."
        )
    try:
        for key, text in (item for trial in search.trials for item in trial.params.items()):
            space.dimensions[key].number(text)
    except (ArithmeticError, ValueError):
        raise damaged_record(folder / SEARCH_FILE) from None
    search.n_trials = max(space.n_trials, len(search.trials))
    return search


def read_values(search: Search, trial: Trial, results: Mapping[Path, Result], space: SearchSpace, folder: Path) -> None:
    """Add the objective of the trial's latest jobs. That may complete it, or fail it."""
    for result in results.values():
        if result.status == "ok" and search.metric is None:
            _choose_metric(search, result, space, folder)
        if error := _fault(result, search.metric or space.settings.metric or USUAL_OBJECTIVES[0]):
            trial.state, trial.error = "failed", error
            return
        trial.values.append(result.metrics[str(search.metric)])
    if len(trial.values) == search.repeats:
        trial.state = "complete"


def _changes(before: Search, now: Search) -> Iterator[str]:
    old, new = (
        search.space
        | dict(override.split("=", 1) for override in search.repeated)
        | {f"hydra.sweeper.{key}": value for key, value in search.options.items()}
        | ({"hydra.sweeper.metric": search.metric} if before.metric else {})
        for search in (before, now)
    )
    for key in (key for key in old | new if old.get(key) != new.get(key)):
        was, now_is = (json.dumps(keys.get(key), ensure_ascii=False) for keys in (old, new))
        yield f"{key} was {was} and is {now_is}"


def _choose_metric(search: Search, result: Result, space: SearchSpace, folder: Path) -> None:
    # A reducer, which alone is measured on its training set, is for its code though it can also classify.
    is_reducer = "train/sse" in result.metrics and "model" not in search.space
    wanted = (
        [space.settings.metric] if space.settings.metric else ["validation/sse"] if is_reducer else USUAL_OBJECTIVES
    )
    if metric := next((name for name in wanted if name in result.metrics), None):
        search.maximize = space.settings.maximizes(metric)
        search.metric, search.unit = metric, result.units[metric]
    elif "model" not in search.space:
        # Every other trial would lack it too.
        raise BeliefnetsError(
            f"{_lacking(result, wanted[0])} Name one, and go on: {resume_command(folder)} hydra.sweeper.metric=NAME"
        )


def _fault(result: Result, metric: str) -> str | None:
    if result.status != "ok":
        return result.error or "No cause was recorded."
    if metric not in result.metrics:
        return _lacking(result, metric)
    if is_unreliable(result, metric):
        # Such a figure is too high, so a search would seek out the settings that give one.
        return f"Its {metric} rests on an unreliable estimate of log Z. Raise model.annealing.steps."
    return None


def _lacking(result: Result, metric: str) -> str:
    present = ", ".join(name for name in result.metrics if name.startswith("validation/")) or "none"
    return f"The model does not measure {metric}. Its validation metrics are: {present}."
