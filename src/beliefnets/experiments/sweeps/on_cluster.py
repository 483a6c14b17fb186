"""Jobs under Hydra's submitit launchers: in SLURM's queue, or as processes of this machine."""

__all__ = ["SubmititRunner"]

import itertools
import os
import shutil
import signal
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from hydra.core.singleton import Singleton

from beliefnets.errors import BeliefnetsError, warn
from beliefnets.experiments.cluster import slurm
from beliefnets.experiments.cluster.request import Request, local_request, slurm_request
from beliefnets.experiments.cluster.submitting import Submitted, submit, usable_folder, wait_for
from beliefnets.experiments.cluster.task import Task
from beliefnets.experiments.hardware import visible_gpus
from beliefnets.experiments.signals import deferring_signals
from beliefnets.experiments.sweeps.launcher import Runner, trainers_of
from beliefnets.settings.trainer import TrainerSettings
from beliefnets.storage.launch import PlannedJob


class SubmititRunner(Runner):
    _kind = "local"
    _submitted: Sequence[Submitted] = ()

    def launch(self, launcher: Any, jobs: Sequence[PlannedJob]) -> None:
        self._kind, self._submitted = launcher._EXECUTOR, ()
        try:
            super().launch(launcher, jobs)
        except BeliefnetsError as error:
            self.errors |= {job.folder: str(error) for job in jobs}
            raise

    def stop(self) -> None:
        if self._kind == "local":
            # Its tasks then stop in their own time. Told to cancel, submitit's controller would allow them a second.
            for job in self._submitted:
                if not job.done():
                    os.kill(int(job.job_id), signal.SIGKILL)
                    with suppress(ChildProcessError):
                        os.waitpid(int(job.job_id), 0)
        elif self._submitted:
            try:
                slurm.cancel([job.job_id for job in self._submitted])
            except slurm.SlurmError as error:
                warn(f"The jobs could not be cancelled ({error}). Find them with squeue, and use scancel.")
        self.wait_for_checkpoints()

    def start(self, launcher: Any, jobs: Sequence[PlannedJob], overrides: list[list[str]], first: int) -> list[Any]:
        """Hydra's own ``launch`` makes one array of one request, and waits for ever for a job that SLURM has ended."""
        trainers, state = trainers_of(jobs), Singleton.get_state()
        requests = self._requests(launcher.params, trainers)
        gpus = _share_gpus(launcher.params, trainers) if self._kind == "local" else [None] * len(jobs)
        tasks = [Task(launcher, state, overrides[n], first + n, gpus[n]) for n in range(len(jobs))]
        if "mode" in launcher.config.hydra.sweep:
            self.folder.chmod(int(str(launcher.config.hydra.sweep.mode), 8))
        submitted: dict[int, Submitted] = {}
        refusal = None
        with usable_folder(launcher.params["submitit_folder"], self.folder) as folder:
            try:
                for request, places in _arrays(requests, slurm.array_size() if self._kind == "slurm" else 1):
                    # A signal in between would leave an array that nobody knows to cancel.
                    with deferring_signals():
                        array = submit(self._kind, request | {"submitit_folder": folder}, [tasks[n] for n in places])
                        submitted |= zip(places, array, strict=True)
                        self._submitted = list(submitted.values())
            except BeliefnetsError as error:
                refusal = error
                if submitted:
                    warn(
                        f"Only {len(submitted)} of {len(jobs)} jobs were submitted. The rest need `beliefnets resume`."
                    )
            errors = dict(zip(submitted, wait_for(self._submitted, self._kind), strict=True))
        self._submitted = ()
        if refusal and not submitted:
            raise refusal
        return [errors.get(n, str(refusal)) for n in range(len(jobs))]

    def _requests(self, given: Request, trainers: Sequence[TrainerSettings]) -> list[Request]:
        if self._kind == "local":
            return [local_request(given, trainer) for trainer in trainers]
        overridden = {
            item.lstrip("+").partition("=")[0].removeprefix("hydra.launcher.") for item in self.plan.overrides
        }
        requests = [slurm_request(given, trainer, overridden) for trainer in trainers]
        if shutil.which("srun") is None:
            raise BeliefnetsError(
                "SLURM's srun is not on the PATH. Run this on the cluster's login node, or use hydra/launcher=joblib."
            )
        return requests


def _arrays(requests: Sequence[Request], size: int) -> Iterator[tuple[Request, list[int]]]:
    """Each array's request, and its jobs' places in the list. The arrays divide ``array_parallelism`` among them."""
    alike: dict[str, list[int]] = {}
    for place, request in enumerate(requests):
        alike.setdefault(repr(request), []).append(place)
    for places in alike.values():
        for start in range(0, len(places), size):
            request, array = requests[places[0]], places[start : start + size]
            if "array_parallelism" in request:
                request = request | {
                    "array_parallelism": max(1, request["array_parallelism"] * len(array) // len(requests))
                }
            yield request, array


def _share_gpus(given: Request, trainers: Sequence[TrainerSettings]) -> Sequence[str | None]:
    """Each job's ``CUDA_VISIBLE_DEVICES``. The jobs take this command's GPUs in turn."""
    if not given["gpus_per_node"] and all(trainer.accelerator == "cpu" for trainer in trainers):
        return [None] * len(trainers)
    gpus = visible_gpus()
    turn, shares = itertools.cycle(gpus), []
    for trainer in trainers:
        count = given["gpus_per_node"] or ((trainer.devices or len(gpus)) if trainer.accelerator == "gpu" else 0)
        shares.append(",".join(itertools.islice(turn, min(count, len(gpus)))))
    return shares
