"""The function that Hydra's launcher calls for each job, in this process, in a worker or on a cluster's node."""

__all__ = ["JobFunction", "record_failure"]

import os
import time
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig, OmegaConf, read_write

from beliefnets.errors import BeliefnetsError, describe_error
from beliefnets.experiments.config.schemas import to_settings
from beliefnets.experiments.distributed.placement import outside_placement
from beliefnets.experiments.execution.attempt import attempt, take_part
from beliefnets.experiments.execution.spawn import supervise
from beliefnets.experiments.hardware import library_versions, worker_number
from beliefnets.experiments.job import Job
from beliefnets.experiments.signals import raise_if_stopped, stop_with_parent
from beliefnets.storage.atomic import WriteError
from beliefnets.storage.launch import JobRecord
from beliefnets.storage.migrations.jobs import keep_earlier_defaults
from beliefnets.storage.results import RESULT_FILE, Result

if TYPE_CHECKING:
    from beliefnets.experiments.distributed.rendezvous import Rendezvous


@dataclass
class JobFunction:
    sweep: str
    overrides: dict[Path, list[str]]
    """By the job's folder, in the sweep's order: those that it was first launched with, which name its setting."""
    release: str
    """The one that launched the sweep."""
    rendezvous: "Rendezvous | None" = None
    """Given if torchrun or srun has started the whole command several times."""
    is_tested: bool = True
    pool: Path | None = None
    """Given if the jobs run side by side on this machine: a folder in which their workers share out the GPUs."""
    working_dir: Path = field(default_factory=Path.cwd)
    parent: int = field(default_factory=os.getpid)

    def __call__(self, config: DictConfig) -> str | None:
        """Returns the job's error, if it has one that could not be written to its folder."""
        # Hydra has resolved it already, and a second time would misread any "${" in the path.
        folder = Path(dict(cast(DictConfig, HydraConfig.get().runtime).items_ex(resolve=False))["output_dir"])
        self._renumber(folder)
        resolved = cast(dict[str, Any], OmegaConf.to_container(config, resolve=True))
        with self._stoppable():
            raise_if_stopped()
            try:
                settings, first_gpu = to_settings(config), 0
                if self.pool is not None and settings.trainer.accelerator == "gpu":
                    first_gpu = worker_number(self.pool) * (settings.trainer.devices or 0)
                keep_earlier_defaults(settings, self.release)
                resolved = asdict(settings)
                job = Job(settings, resolved, self.overrides[folder], folder, self.sweep, self.working_dir, first_gpu)
                self._start(replace(job, is_tested=self.is_tested))
            except (BeliefnetsError, OSError) as error:
                return record_failure(folder, self.overrides[folder], resolved, describe_error(error)).error
        return None

    def _renumber(self, folder: Path) -> None:
        """A launcher counts only the jobs that it is given, and a config may hold ``${hydra:job.num}``."""
        job, number = cast(DictConfig, HydraConfig.get().job), list(self.overrides).index(folder)
        if "num" in job:
            with read_write(job):
                job.id, job.num = number if job.id == str(job.num) else job.id, number

    def _start(self, job: Job) -> None:
        if not job.settings.trainer.distributed:
            attempt(job)
        elif self.rendezvous is not None:
            attempt(job, self.rendezvous)
        elif placement := outside_placement():
            # submitit has started this one job several times.
            from beliefnets.experiments.distributed.rendezvous import Rendezvous

            rendezvous = Rendezvous.meet(placement)
            # If rank 0 is gone, it may have been requeued, and its folder is not this process's to write in.
            with suppress(BeliefnetsError) if placement.rank else nullcontext():
                take_part(rendezvous, job)
        else:
            supervise(job)

    def _stoppable(self) -> AbstractContextManager[None]:
        if self.pool is None or os.getpid() == self.parent:
            return nullcontext()
        return stop_with_parent(self._wait_for_parent)

    def _wait_for_parent(self) -> None:
        while os.getppid() == self.parent:
            time.sleep(0.2)


def record_failure(folder: Path, overrides: list[str], config: dict[str, Any], error: str) -> Result:
    """The result of a job that could not give its own. It is written if the disk allows."""
    result = Result("failed", config["seed"], overrides, error=error, config=config, versions=library_versions())
    with suppress(BeliefnetsError, OSError):
        if record := JobRecord.read(folder):
            result.attempts, result.seconds, result.data_digests = record.attempts, record.seconds, record.data_digests
    with suppress(WriteError, OSError):
        if not (folder / RESULT_FILE).exists():
            result.write(folder)
    return result
