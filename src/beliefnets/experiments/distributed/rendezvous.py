"""The processes of a distributed job: rank 0 tells the others which job to join it in.

Only rank 0 reads the sweep, skips finished jobs, logs and writes results. So the others cannot be at another job
than it is, as they would be if each ran the command line for itself.
"""

__all__ = ["Rendezvous", "watching"]

import itertools
import os
import pickle
import sys
import threading
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from datetime import timedelta

from pytorch_lightning.plugins.environments import SLURMEnvironment
from torch import distributed

from beliefnets.errors import BeliefnetsError
from beliefnets.experiments.distributed.placement import Placement
from beliefnets.experiments.hardware import claim_device
from beliefnets.experiments.job import Job, explain
from beliefnets.experiments.signals import outlasting_signals, raise_if_stopped
from beliefnets.training.strategy import JobStrategy, RankLostError

_MEETING = timedelta(minutes=10)
# A process may wait while another trains a whole fold, or while another job trains a stage for the cache.
_PATIENCE = timedelta(days=7)
_FAREWELL_SECONDS, _POLL_SECONDS = 10.0, 0.05
_FAILURE, _LOST = "failure", "lost"
"""Keys of a job's store: why the job has failed, and that a process is gone for good."""

# Beats are counted, and not seconds, so that a job which SLURM has suspended loses nobody.
_BEAT_SECONDS, _SILENT_BEATS, _STUCK_SECONDS = 1.0, 60, 60.0


class Rendezvous:
    """``supervised`` says that a process of ours has started them all, and stops the rest when one ends."""

    def __init__(self, placement: Placement, store: distributed.Store, *, supervised: bool = False) -> None:
        self.placement, self._store, self._numbers = placement, store, itertools.count()
        self._supervised = supervised
        self._loss: str | None = None
        """Once a process is gone for good, the error of every later job."""

    @classmethod
    def meet(cls, placement: Placement) -> "Rendezvous":
        """Find the other processes that something else has started."""
        host = SLURMEnvironment.resolve_root_node_address(placement.nodes)
        os.environ.update(MASTER_ADDR=host, MASTER_PORT=str(placement.port))
        try:
            store, *_ = next(distributed.rendezvous("env://", placement.rank, placement.world_size, timeout=_MEETING))
        except distributed.DistError as error:
            raise BeliefnetsError(
                f"The {placement.world_size} processes could not meet at {host}:{placement.port} "
                f"({str(error).splitlines()[0]}). Set MASTER_ADDR and MASTER_PORT to a port that every node can reach."
            ) from None
        # torchrun keeps its store when it restarts the processes.
        restart = os.environ.get("TORCHELASTIC_RESTART_COUNT", "0")
        return cls(placement, distributed.PrefixStore(f"beliefnets/{restart}", store))

    @contextmanager
    def announce(self, job: Job) -> Iterator[JobStrategy]:
        """Call the others to a job."""
        trainer, size = job.settings.trainer, self.placement.world_size
        if size % trainer.num_nodes or trainer.devices not in (None, size // trainer.num_nodes):
            raise BeliefnetsError(
                f"{size} processes were started, but trainer.num_nodes is {trainer.num_nodes} and trainer.devices is "
                f"{trainer.devices or 'null'}. Make their product {size}."
            )
        if self._loss:
            raise BeliefnetsError(self._loss)
        store = self._next_store()
        store.set("job", pickle.dumps(job))  # type: ignore[arg-type]
        try:
            with self._process_group(job, store) as strategy:
                yield strategy
        except RankLostError as error:
            if store.check([_FAILURE]):
                failure = store.get(_FAILURE).decode()
                self._loss = failure if store.check([_LOST]) else None
                raise BeliefnetsError(failure) from None
            self._loss = (
                f"Another process of the job has stopped ({str(error).splitlines()[0]}). Check its node's memory and "
                "network, and go on with `beliefnets resume`."
            )
            raise BeliefnetsError(self._loss) from None

    def dismiss(self) -> None:
        """Tell the others that no job will follow. The store may live in this process, so wait until they know."""
        with suppress(distributed.DistError):
            self._next_store().set("job", "")
            deadline = time.monotonic() + _FAREWELL_SECONDS
            others = self.placement.world_size - 1 - bool(self._loss)
            while self._store.add("gone", 0) < others and time.monotonic() < deadline:
                time.sleep(_POLL_SECONDS)

    def follow(self, run: Callable[[Job, JobStrategy], object]) -> None:
        """Join rank 0 in each of its jobs. It is rank 0 that reports how they went."""
        # A scheduler signals every process. If this one left first, rank 0 could be killed before its checkpoint.
        with nullcontext() if self._supervised else outlasting_signals():
            self._follow(run)

    def _follow(self, run: Callable[[Job, JobStrategy], object]) -> None:
        try:
            while True:
                store = self._next_store()
                while not store.check(["job"]):
                    time.sleep(_POLL_SECONDS)
                if not (order := store.get("job")):
                    self._store.add("gone", 1)
                    return
                job = pickle.loads(order)
                with (
                    warnings.catch_warnings(action="ignore"),
                    suppress(Exception),
                    self._process_group(job, store) as strategy,
                ):
                    run(job, strategy)
        except distributed.DistError:
            raise BeliefnetsError("The process of rank 0 has stopped. Go on with `beliefnets resume`.") from None

    def _next_store(self) -> distributed.Store:
        return distributed.PrefixStore(str(next(self._numbers)), self._store)

    @contextmanager
    def _process_group(self, job: Job, store: distributed.Store) -> Iterator[JobStrategy]:
        """A process group for one job, so that a job that fails in mid-step leaves nothing behind for the next."""
        placement = self.placement
        with watching(store, placement, supervised=self._supervised):
            try:
                device = claim_device(job.settings.trainer, job.first_gpu + placement.local_rank)
                self._wait_for_all(store)
                backend = "nccl" if device.type == "cuda" else "gloo"
                distributed.init_process_group(
                    backend, store=store, rank=placement.rank, world_size=placement.world_size, timeout=_PATIENCE
                )
                yield (strategy := JobStrategy(device, placement.rank, placement.world_size))
                # No job counts as finished while one of its processes may yet fail.
                strategy.barrier()
            except Exception as error:
                raise_if_stopped()
                if not isinstance(error, RankLostError):
                    store.compare_set(_FAILURE, "", explain(error, job.folder))
                raise
            finally:
                if distributed.is_initialized():
                    distributed.destroy_process_group()

    def _wait_for_all(self, store: distributed.Store) -> None:
        """Forming the group would wait, deaf to signals, for a process that has failed before it got there."""
        store.add("present", 1)
        while store.add("present", 0) < self.placement.world_size:
            if store.check([_FAILURE]):
                raise RankLostError("it never joined")
            time.sleep(_POLL_SECONDS)


@contextmanager
def watching(store: distributed.Store, placement: Placement, *, supervised: bool) -> Iterator[None]:
    """Ends this process if its job has lost another. gloo raises when a peer has left, but NCCL goes on waiting.

    Unless a supervisor sees every process end, each listens for the next one's heartbeat.
    """
    left = threading.Event()
    # A connection of its own, since the main thread holds its one while it waits for a key.
    arguments = store.clone(), placement, supervised, left  # type: ignore[attr-defined]
    thread = threading.Thread(target=_end_if_stuck, args=arguments, daemon=True)
    thread.start()
    try:
        yield
    finally:
        left.set()
        thread.join(_BEAT_SECONDS)


def _end_if_stuck(store: distributed.Store, placement: Placement, supervised: bool, left: threading.Event) -> None:
    peer, heard, silent = (placement.rank + 1) % placement.world_size, 0, 0
    try:
        while not store.check([_FAILURE]):
            if left.wait(_BEAT_SECONDS):
                return
            if supervised:
                continue
            store.add(f"beats/{placement.rank}", 1)
            before, heard = heard, store.add(f"beats/{peer}", 0)
            silent = silent + 1 if heard == before else 0
            if silent >= _SILENT_BEATS:
                store.set(_LOST, "")
                store.compare_set(_FAILURE, "", _stopped(peer))
        failure = store.get(_FAILURE).decode()
    except distributed.DistError:
        failure = _stopped(0)
    if not left.wait(_STUCK_SECONDS):
        print(f"Error: {failure}", file=sys.stderr, flush=True)
        os._exit(1)


def _stopped(rank: int) -> str:
    return (
        f"The process of rank {rank} has stopped. Check its node's memory and network, and go on with "
        "`beliefnets resume`."
    )
