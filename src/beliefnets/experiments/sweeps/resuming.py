"""From the folder of an earlier command back to its plan."""

__all__ = ["resume"]

import contextlib
import dataclasses
import re
from collections.abc import Sequence
from pathlib import Path

from rich.console import Console

from beliefnets.errors import BeliefnetsError
from beliefnets.experiments.config.grid import MOST_JOBS
from beliefnets.experiments.config.hydra_app import HydraApp
from beliefnets.experiments.config.plan import Plan, make_plan, normalise_overrides
from beliefnets.experiments.job import config_differences
from beliefnets.experiments.sweeps.run import resume_plan
from beliefnets.experiments.sweeps.trials import open_search
from beliefnets.settings.trainer import FREE_TRAINER_KEYS
from beliefnets.storage.launch import LAUNCH_FILE, Launch, PlannedJob, damaged_record
from beliefnets.storage.migrations.jobs import as_planned_by
from beliefnets.storage.search import SEARCH_FILE

_CHANGES_SHOWN = 12


def resume(place: Path, overrides: Sequence[str], console: Console) -> None:
    """Finish the jobs of a folder, or one job of a sweep."""
    place = place.expanduser().resolve()
    folder = next((folder for folder in (place, *place.parents) if (folder / LAUNCH_FILE).is_file()), None)
    launch = None if folder is None else Launch.read(folder)
    only = _jobs_at(place, folder, launch) if folder and launch and place != folder else None
    if folder is None or launch is None or only == []:
        raise BeliefnetsError(f"{place} is not the folder of a job or a sweep. Give one that `beliefnets train` made.")
    # Paths in the config are relative to where the command was first given. On another machine there is no such place.
    with contextlib.chdir(launch.working_dir if Path(launch.working_dir).is_dir() else "."):
        merged = _merge(launch.overrides, normalise_overrides(overrides))
        hydra = HydraApp(launch.source, merged)
        plan = make_plan(hydra, merged, launch.multirun, max(MOST_JOBS, len(launch.jobs)))
        if launch.search != (plan.search is not None):
            raise BeliefnetsError("hydra/sweeper has changed since the work began. Change it back.")
        if launch.search:
            plan, launch = (
                _with_jobs_so_far(plan, launch, folder),
                _with_sweeper_keys(launch, normalise_overrides(overrides)),
            )
        _check_unchanged(launch, plan)
        pairs = zip(plan.planned, launch.jobs, strict=True)
        planned = [dataclasses.replace(job, folder=earlier.folder) for job, earlier in pairs]
        resume_plan(hydra, dataclasses.replace(plan, planned=planned, folder=folder), launch, only, console)


def _jobs_at(place: Path, folder: Path, launch: Launch) -> list[str]:
    """The job in that place, or the jobs of a search's trial."""
    jobs = {job.folder: folder / job.folder for job in launch.jobs}
    return [name for name, path in jobs.items() if path == place or (launch.search and path.parent == place)]


def _with_jobs_so_far(plan: Plan, launch: Launch, folder: Path) -> Plan:
    """A search's plan, with the jobs that it has launched as they would be now."""
    assert plan.search is not None
    search = open_search(folder, plan.search, launch)
    places = {name: (trial, repeat) for trial in search.trials for repeat, name in enumerate(search.folders(trial))}
    planned, settings = [], []
    for number, job in enumerate(launch.jobs):
        if job.folder not in places:
            raise damaged_record(folder / SEARCH_FILE)
        trial, repeat = places[job.folder]
        settings.append(plan.search.job(overrides := plan.search.overrides(trial.params, repeat), number))
        planned.append(PlannedJob(job.folder, overrides, dataclasses.asdict(settings[-1])))
    return dataclasses.replace(plan, planned=planned, settings=settings)


def _with_sweeper_keys(launch: Launch, overrides: Sequence[str]) -> Launch:
    """More trials, or a metric that the model has, hold from now on and not only for this command."""
    lasting = [
        item
        for item in overrides
        if _key(item) in ("hydra.sweeper.n_trials", "hydra.sweeper.metric", "hydra.sweeper.direction")
    ]
    return dataclasses.replace(launch, overrides=_merge(launch.overrides, lasting))


def _merge(earlier: Sequence[str], later: Sequence[str]) -> list[str]:
    """A new choice of logger, trainer or launcher also drops the settings of the old one, which it may not have."""
    keys = {_key(override) for override in later}
    keys |= {f"trainer.{key}" for key in FREE_TRAINER_KEYS if "trainer" in keys}
    groups = tuple(f"{key.replace('/', '.')}." for key in keys & {"logger", "hydra/launcher"})
    return [*(item for item in earlier if _key(item) not in keys and not _key(item).startswith(groups)), *later]


def _key(override: str) -> str:
    return re.split("[=@]", override.lstrip("+~"))[0]


def _check_unchanged(launch: Launch, plan: Plan) -> None:
    if plan.jobs != len(launch.jobs):
        changes = [f"it had {len(launch.jobs)} job(s) and has {plan.jobs}"]
    else:
        configs = as_planned_by(launch.release, [(job.overrides, job.config) for job in plan.planned])
        pairs = zip(launch.jobs, configs, strict=True)
        found = (config_differences(job.config, config, launch.release) for job, config in pairs)
        changes = list(dict.fromkeys(change for some in found for change in some))
    if changes:
        if len(changes) > _CHANGES_SHOWN:
            changes[_CHANGES_SHOWN:] = [f"and {len(changes) - _CHANGES_SHOWN} more"]
        listed = "".join(f"\n  {change}" for change in changes)
        raise BeliefnetsError(
            f"The config has changed since the work began:{listed}\nChange it back, or train in a new folder. Only "
            "the logger, the report, the launcher and where the trainer runs may change."
        )
