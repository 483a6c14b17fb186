"""The Strategy of the command and the estimators: one device in each process, and collectives between them."""

__all__ = ["JobStrategy", "RankLostError"]

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from pytorch_lightning.strategies import SingleDeviceStrategy
from torch import Tensor, distributed

from beliefnets.training.checkpoints import AtomicCheckpointIO


class RankLostError(Exception):
    """Another process of the job has stopped. The cause is with that one."""


class JobStrategy(SingleDeviceStrategy):
    """With a world size above 1, torch's default process group must exist already.

    Unlike Lightning's ``ddp`` it starts no process, since each would run a whole sweep's command line for itself. Nor
    does it wrap the module: the modules average their own gradients, and contrastive divergence has none.
    """

    def __init__(self, device: torch.device | str = "cpu", rank: int = 0, world_size: int = 1) -> None:
        super().__init__(device, checkpoint_io=AtomicCheckpointIO())
        self.global_rank, self.world_size = rank, world_size

    def for_trainer(self) -> "JobStrategy":
        """A copy for a new Trainer, since a strategy belongs to the first that takes it."""
        return JobStrategy(self.root_device, self.global_rank, self.world_size)

    @property
    def is_global_zero(self) -> bool:
        return self.global_rank == 0

    def reduce(self, tensor: Any, group: Any = None, reduce_op: Any = "mean") -> Any:
        if self.world_size == 1 or not isinstance(tensor, Tensor):
            return tensor
        name = str(getattr(reduce_op, "name", reduce_op) or "sum").upper()
        averages, result = name in ("MEAN", "AVG"), tensor.to(self.root_device, copy=True)
        with _watching():
            distributed.all_reduce(result, getattr(distributed.ReduceOp, "SUM" if averages else name))
        return result / self.world_size if averages else result

    def reduce_boolean_decision(self, decision: bool, all: bool = True) -> bool:
        return bool(self.reduce(torch.tensor(int(decision)), reduce_op="min" if all else "max"))

    def all_gather(self, tensor: Tensor, group: Any = None, sync_grads: bool = False) -> Tensor:
        if self.world_size == 1:
            return tensor
        return torch.stack([self.broadcast(tensor.cpu(), rank) for rank in range(self.world_size)]).to(tensor.device)

    def broadcast(self, obj: Any, src: int = 0) -> Any:
        values = [obj]
        if self.world_size > 1:
            with _watching():
                distributed.broadcast_object_list(values, src)
        return values[0]

    def barrier(self, *_: Any, **__: Any) -> None:
        self.reduce_boolean_decision(True)

    def load_checkpoint(self, checkpoint_path: Any, weights_only: bool | None = None) -> dict[str, Any]:
        """Only rank 0 needs to see the job's folder."""
        return self.broadcast(super().load_checkpoint(checkpoint_path) if self.is_global_zero else None)


@contextmanager
def _watching() -> Iterator[None]:
    """gloo reports a lost peer as a plain RuntimeError."""
    try:
        yield
    except torch.OutOfMemoryError:
        raise
    except RuntimeError as error:
        raise RankLostError(str(error)) from None
