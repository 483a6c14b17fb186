"""What the processes of a distributed fit do together, in terms of any Strategy's ``reduce`` and ``broadcast``.

Each process holds all the data and the whole model, and works on its own rows of every batch. All must make the same
calls in the same order.
"""

__all__ = ["Strategy", "all_gather", "all_sum", "average_gradients", "broadcast_state", "join", "own_stream", "shard"]

from collections.abc import Iterable
from typing import TypeVar

import torch
from pytorch_lightning.strategies import DDPStrategy, SingleDeviceStrategy
from torch import Generator, Tensor, nn

from beliefnets.data.splits import seeded_generator

T = TypeVar("T")
Strategy = SingleDeviceStrategy | DDPStrategy
"""The strategies under which every process holds the whole model."""


def shard(strategy: Strategy, count: int) -> slice:
    """This process's rows out of ``count``. If there are too few to go round, every process gets them all."""
    rank, size = strategy.global_rank, strategy.world_size
    return slice(0, count) if count < size else slice(count * rank // size, count * (rank + 1) // size)


def join(strategy: Strategy, count: int, *parts: Tensor) -> tuple[Tensor, ...]:
    """The ``count`` rows of each of some tensors of one dtype, from each process's ``shard`` of them."""
    wholes = tuple(part.new_zeros(count, *part.shape[1:]) for part in parts)
    if strategy.is_global_zero or count >= strategy.world_size:
        for whole, part in zip(wholes, parts, strict=True):
            whole[shard(strategy, count)] = part
    all_sum(strategy, *wholes)
    return wholes


@torch.no_grad()
def all_sum(strategy: Strategy, *tensors: Tensor) -> None:
    """Replace each tensor by its sum over the processes, in one message."""
    # NCCL takes no tensor from the CPU.
    own = torch.cat([tensor.flatten() for tensor in tensors]).to(strategy.root_device)
    flat = strategy.reduce(own, reduce_op="sum")
    for tensor, total in zip(tensors, flat.split([tensor.numel() for tensor in tensors]), strict=True):
        tensor.copy_(total.view_as(tensor))


def average_gradients(strategy: Strategy, parameters: Iterable[nn.Parameter]) -> None:
    """A parameter that no process has a gradient for stays without one, so that the optimiser passes it over."""
    parameters = list(parameters)
    gradients = [torch.zeros_like(weight) if weight.grad is None else weight.grad for weight in parameters]
    users = [gradients[0].new_full((), weight.grad is not None) for weight in parameters]
    all_sum(strategy, *gradients, *users)
    for weight, gradient, count in zip(parameters, gradients, users, strict=True):
        weight.grad = gradient.div_(strategy.world_size) if count else None


def all_gather(strategy: Strategy, value: T) -> list[T]:
    """Every process's value, by rank. Any tensors in it must be on the CPU."""
    return [strategy.broadcast(value, rank) for rank in range(strategy.world_size)]


def broadcast_state(strategy: Strategy, module: nn.Module) -> None:
    """Take rank 0's state. Factorisations that each process did for itself can differ between machines."""
    if strategy.world_size > 1:
        module.load_state_dict(strategy.broadcast({name: value.cpu() for name, value in module.state_dict().items()}))


def own_stream(generator: Generator, device: torch.device, rank: int = 0) -> Generator:
    """From a new generator that all processes have alike, one that is this rank's own and on its device."""
    if rank:
        generator = seeded_generator(generator.initial_seed(), "rank", rank)
    return Generator(device).manual_seed(generator.initial_seed()) if device.type == "cuda" else generator
