"""Handing a plan's unfinished jobs to Hydra's launcher.

Hydra's own ``multirun`` would launch every job, finished or not, and number the folders by their place in its list.
"""

__all__ = ["RUNNERS", "Runner", "make_runner", "trainers_of"]

import pkgutil
import time
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from omegaconf import OmegaConf

from beliefnets.experiments.config.hydra_app import HydraApp
from beliefnets.experiments.config.plan import Plan, quote
from beliefnets.experiments.execution.job_function import JobFunction
from beliefnets.experiments.signals import GRACE_SECONDS, stoppable
from beliefnets.settings.trainer import TrainerSettings
from beliefnets.storage.atomic import write_text
from beliefnets.storage.launch import SWEEP_FILE, Launch, PlannedJob, is_running

if TYPE_CHECKING:
    from beliefnets.experiments.distributed.rendezvous import Rendezvous

RUNNERS = {
    "hydra_plugins.hydra_joblib_launcher": "beliefnets.experiments.sweeps.on_joblib:JoblibRunner",
    "hydra_plugins.hydra_submitit_launcher": "beliefnets.experiments.sweeps.on_cluster:SubmititRunner",
}
"""By the package of Hydra's launcher."""


def make_runner(hydra: HydraApp, plan: Plan, launch: Launch, folder: Path, rendezvous: "Rendezvous | None") -> "Runner":
    """The one for the plan's launcher. ``folder`` is absolute."""
    overrides = {folder / job.folder: job.overrides for job in launch.jobs}
    function = JobFunction(folder.name, overrides, launch.release, rendezvous, is_tested=not launch.search)
    kind = RUNNERS.get(plan.launcher or "")
    return (pkgutil.resolve_name(kind) if kind else Runner)(hydra, plan, folder, function)


def trainers_of(jobs: Sequence[PlannedJob]) -> list[TrainerSettings]:
    return [TrainerSettings(**job.config["trainer"]) for job in jobs]


class Runner:
    """Runs jobs under the basic launcher, or any that needs no more care. ``folder`` is absolute."""

    def __init__(self, hydra: HydraApp, plan: Plan, folder: Path, function: JobFunction) -> None:
        self.hydra, self.plan, self.folder, self.function = hydra, plan, folder, function
        self.errors: dict[str, str] = {}
        """By the job's folder: why it failed, where it may not have been able to write that down."""

    def run(self, jobs: Sequence[PlannedJob]) -> None:
        with stoppable(self.stop):
            if self.plan.multirun:
                self._run_sweep(jobs)
            else:
                overrides = [*self.plan.overrides, f"hydra.run.dir={quote(self.folder)}"]
                if error := self.hydra.run(self.function, overrides):
                    self.errors[jobs[0].folder] = error

    def launch(self, launcher: Any, jobs: Sequence[PlannedJob]) -> None:
        overrides = [[*job.overrides, f"hydra.sweep.subdir={quote(job.folder)}"] for job in jobs]
        errors = self.start(launcher, jobs, overrides, self.plan.planned.index(jobs[0]))
        self.errors |= {job.folder: error for job, error in zip(jobs, errors, strict=True) if error}

    def start(self, launcher: Any, jobs: Sequence[PlannedJob], overrides: list[list[str]], first: int) -> list[Any]:
        """Each job's error, or None. ``first`` is the first one's number."""
        return [returned.return_value for returned in launcher.launch(overrides, first)]

    def stop(self) -> None:
        """Called on a signal, to end the jobs that run in other processes."""

    def wait_for_checkpoints(self) -> None:
        """Give the jobs that have been told to stop the time to do so."""
        deadline = time.monotonic() + GRACE_SECONDS
        while time.monotonic() < deadline and any(is_running(self.folder / job.folder) for job in self.plan.planned):
            time.sleep(0.1)

    def _run_sweep(self, jobs: Sequence[PlannedJob]) -> None:
        overrides = [*self.plan.overrides, f"hydra.sweep.dir={quote(self.folder)}"]
        with self.hydra.sweeping(self.function, overrides) as (config, launcher):
            write_text(self.folder / SWEEP_FILE, OmegaConf.to_yaml(config))
            size = max(0, config.hydra.sweeper.max_batch_size or 0) or len(jobs)
            for first in range(0, len(jobs), size):
                self.launch(launcher, jobs[first : first + size])
