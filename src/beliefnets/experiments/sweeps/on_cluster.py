"""Jobs under Hydra's submitit launchers: in SLURM's queue, or under its local stand-in."""

__all__ = ["OnCluster", "fit_request"]

import shutil
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import submitit
from submitit.core.utils import UncompletedJobError

from beliefnets.errors import BeliefnetsError
from beliefnets.experiments.sweeps.launcher import Launching, trainers_of
from beliefnets.settings.trainer import TrainerSettings
from beliefnets.storage.launch import PlannedJob


class OnCluster(Launching):
    _submitted: Sequence["submitit.Job[Any]"] = ()

    def launch(self, launcher: Any, jobs: Sequence[PlannedJob]) -> None:
        """The launcher gives up at the first job that the cluster has killed. Wait for the others all the same."""
        self._submitted = ()
        if launcher._EXECUTOR == "slurm":
            fit_request(launcher.params, trainers_of(jobs))
        try:
            with self._noting_submissions():
                super().launch(launcher, jobs)
        except UncompletedJobError as error:
            if not self._submitted:
                raise BeliefnetsError(f"SLURM refused the jobs. Correct hydra.launcher. It said:\n{error}") from None
            for job, submitted in zip(jobs, self._submitted, strict=True):
                submitted.wait()
                self.errors[job.folder] = (
                    f"It ended without a result, in the state {submitted.state}. Its log is in "
                    f"{submitted.paths.folder}. Go on with `beliefnets resume`."
                )

    def stop(self) -> None:
        for submitted in self._submitted:
            with suppress(OSError, subprocess.SubprocessError):
                submitted.cancel(check=False)
        self.wait_for_checkpoints()

    @contextmanager
    def _noting_submissions(self) -> Iterator[None]:
        """The launcher keeps the submitted jobs to itself, and Hydra takes no subclass of it from another package."""
        submit = submitit.AutoExecutor.map_array

        def submit_and_note(*arguments: Any) -> Any:
            self._submitted = submit(*arguments)
            return self._submitted

        submitit.AutoExecutor.map_array = submit_and_note  # type: ignore[method-assign,assignment]
        try:
            yield
        finally:
            del submitit.AutoExecutor.map_array


def fit_request(request: dict[str, Any], trainers: Sequence[TrainerSettings]) -> None:
    """Ask SLURM for what the jobs' ``trainer`` needs, wherever hydra.launcher leaves that open."""
    nodes = max(trainer.num_nodes for trainer in trainers)
    devices = max(trainer.devices or request["gpus_per_node"] or 1 for trainer in trainers)
    wants_gpus = any(trainer.accelerator == "gpu" for trainer in trainers)
    if wants_gpus and not any(request[key] for key in ("gpus_per_node", "gpus_per_task", "gres")):
        request["gpus_per_node"] = devices
    if nodes > 1 and request["nodes"] == request["tasks_per_node"] == 1:
        request.update(nodes=nodes, tasks_per_node=devices)
    if not (request["cpus_per_task"] or request["cpus_per_gpu"]):
        threads = max(trainer.threads or 1 for trainer in trainers)
        request["cpus_per_task"] = threads * max(1, devices // request["tasks_per_node"])
    if request["nodes"] * request["tasks_per_node"] > 1 and not all(trainer.distributed for trainer in trainers):
        raise BeliefnetsError(
            "hydra.launcher asks for several tasks a job, but a job has one process. Use trainer=ddp."
        )
    if shutil.which("srun") is None:
        raise BeliefnetsError(
            "SLURM's srun is not on the PATH. Run this on the cluster's login node, or use hydra/launcher=joblib."
        )
