"""Jobs side by side on this machine, under Hydra's joblib launcher."""

__all__ = ["JoblibRunner", "count_workers"]

import multiprocessing
import tempfile
import warnings
from collections.abc import Sequence
from concurrent.futures import BrokenExecutor
from pathlib import Path
from typing import Any

from beliefnets.experiments.hardware import count_cores, count_gpus
from beliefnets.experiments.sweeps.launcher import Runner, trainers_of
from beliefnets.settings.trainer import TrainerSettings
from beliefnets.storage.launch import JobRecord, PlannedJob
from beliefnets.storage.results import RESULT_FILE

_DIED = "Its process was killed, most likely for want of memory. Use less data, a smaller model or fewer parallel jobs."


class JoblibRunner(Runner):
    _size = 1

    def run(self, jobs: Sequence[PlannedJob]) -> None:
        with tempfile.TemporaryDirectory(prefix="beliefnets-") as pool:
            self.function.pool = Path(pool)
            # joblib's attempt to kill the workers' children too, which end by themselves.
            warnings.filterwarnings("ignore", "Failed to kill subprocesses")
            super().run(jobs)

    def launch(self, launcher: Any, jobs: Sequence[PlannedJob]) -> None:
        """When one worker dies, joblib kills the rest. So find the job at fault, and let the others resume."""
        # The launcher's own number is that of the batch before.
        if (workers := launcher.config.hydra.launcher.n_jobs) == -1:
            workers = count_workers(trainers_of(jobs))
        # An idle worker would take threads from the others, and would break the pool by dying at the first signal.
        launcher.joblib["n_jobs"] = self._size = min(workers, len(jobs))
        while jobs:
            attempts = [self._attempts(job) for job in jobs]
            if self._survives(launcher, jobs):
                return
            started = [job for job, before in zip(jobs, attempts, strict=True) if self._attempts(job) > before]
            # If the worker died before any job had started, the first is taken on its own, so that the list shrinks.
            suspects = started or jobs[:1]
            for job in suspects:
                if not self._has_ended(job) and not self._survives(launcher, [job]):
                    self.errors[job.folder] = _DIED
            jobs = [job for job in jobs if job not in suspects and not self._has_ended(job)]

    def stop(self) -> None:
        """Let the workers write their checkpoints before joblib kills them."""
        workers = multiprocessing.active_children()
        # With one worker, joblib runs the jobs in this very process, which cannot wait for itself.
        if self._size == 1 or not workers:
            return
        for worker in workers:
            worker.terminate()
        self.wait_for_checkpoints()

    def _survives(self, launcher: Any, jobs: Sequence[PlannedJob]) -> bool:
        try:
            super().launch(launcher, jobs)
        except BrokenExecutor:
            return False
        return True

    def _attempts(self, job: PlannedJob) -> int:
        record = JobRecord.read(self.folder / job.folder)
        return record.attempts if record else 0

    def _has_ended(self, job: PlannedJob) -> bool:
        return (self.folder / job.folder / RESULT_FILE).exists()


def count_workers(trainers: Sequence[TrainerSettings]) -> int:
    """As many as give every job its own cores, and its own GPUs if it uses any."""
    counts = []
    for trainer in trainers:
        counts.append(count_cores() // ((trainer.threads or 1) * (trainer.devices or 1)))
        if trainer.accelerator == "gpu":
            counts.append(count_gpus() // trainer.devices if trainer.devices else 1)
    return max(1, min(counts))
