"""Handing a plan's unfinished jobs to Hydra's launcher.

Hydra's own ``multirun`` would launch every job, finished or not, and number the folders by their place in its list.
"""

__all__ = ["Launching", "trainers_of"]

import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from hydra._internal.callbacks import Callbacks
from hydra._internal.hydra import Hydra
from hydra.core.plugins import Plugins
from hydra.types import HydraContext, RunMode
from omegaconf import OmegaConf

from beliefnets.experiments.plan import CONFIG_NAME, Plan, quote
from beliefnets.experiments.signals import GRACE_SECONDS, stoppable
from beliefnets.experiments.task import Task
from beliefnets.settings.job import TrainerSettings
from beliefnets.storage.atomic import write_text
from beliefnets.storage.launch import SWEEP_FILE, PlannedJob, is_running


def trainers_of(jobs: Sequence[PlannedJob]) -> list[TrainerSettings]:
    return [TrainerSettings(**job.config["trainer"]) for job in jobs]


class Launching:
    """Runs jobs under the basic launcher, or any that needs no more care. ``folder`` is absolute."""

    def __init__(self, hydra: Hydra, plan: Plan, folder: Path, task: Task) -> None:
        self.hydra, self.plan, self.folder, self.task = hydra, plan, folder, task
        self.errors: dict[str, str] = {}
        """By the job's folder: why it failed, where it may not have been able to write that down."""

    def run(self, jobs: Sequence[PlannedJob]) -> None:
        with stoppable(self.stop):
            if self.plan.multirun:
                self._run_sweep(jobs)
            else:
                overrides = [*self.plan.overrides, f"hydra.run.dir={quote(self.folder)}"]
                if error := self.hydra.run(CONFIG_NAME, self.task, overrides).return_value:
                    self.errors[jobs[0].folder] = error

    def launch(self, launcher: Any, jobs: Sequence[PlannedJob]) -> None:
        overrides = [[*job.overrides, f"hydra.sweep.subdir={quote(job.folder)}"] for job in jobs]
        for job, returned in zip(jobs, launcher.launch(overrides, self.plan.planned.index(jobs[0])), strict=True):
            if error := returned.return_value:
                self.errors[job.folder] = error

    def stop(self) -> None:
        """Called on a signal, to end the jobs that run in other processes."""

    def wait_for_checkpoints(self) -> None:
        """Give the jobs that have been told to stop the time to do so."""
        deadline = time.monotonic() + GRACE_SECONDS
        while time.monotonic() < deadline and any(is_running(self.folder / job.folder) for job in self.plan.planned):
            time.sleep(0.1)

    def _run_sweep(self, jobs: Sequence[PlannedJob]) -> None:
        overrides = [*self.plan.overrides, f"hydra.sweep.dir={quote(self.folder)}"]
        config = self.hydra.compose_config(CONFIG_NAME, overrides, RunMode.MULTIRUN, with_log_configuration=True)
        context = HydraContext(self.hydra.config_loader, Callbacks(config))
        context.callbacks.on_multirun_start(config=config, config_name=CONFIG_NAME)
        write_text(self.folder / SWEEP_FILE, OmegaConf.to_yaml(config))
        launcher = Plugins.instance().instantiate_launcher(context, self.task, config)
        size = max(0, config.hydra.sweeper.max_batch_size or 0) or len(jobs)
        for first in range(0, len(jobs), size):
            self.launch(launcher, jobs[first : first + size])
        context.callbacks.on_multirun_end(config=config, config_name=CONFIG_NAME)
