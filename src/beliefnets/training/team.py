"""The processes that train one model between them, and the device of this one.

Each process holds all the data and the whole model, and works on its own rows of every batch. torch's
``DistributedDataParallel`` is not used: it knows only gradients from ``backward``, which contrastive divergence has
none of, and it takes every process to hold as many samples as the others.
"""

__all__ = ["Team", "TeamBrokenError"]

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, TypeVar

import torch
from torch import Generator, Tensor, distributed, nn

from beliefnets.data.splits import seeded_generator

T = TypeVar("T")


class TeamBrokenError(Exception):
    """Another process of the team has stopped. The cause is with that one."""


@dataclass(frozen=True)
class Team:
    """A team of more than one needs torch's default process group. All members must make the same calls in turn."""

    device: torch.device = field(default_factory=lambda: torch.device("cpu"))
    rank: int = 0
    size: int = 1

    @property
    def leads(self) -> bool:
        """Whether this is the process that writes the job's files."""
        return self.rank == 0

    def part(self, count: int) -> slice:
        """This process's rows out of ``count``. If there are too few to go round, every process gets them all."""
        if count < self.size:
            return slice(0, count)
        return slice(count * self.rank // self.size, count * (self.rank + 1) // self.size)

    def join(self, count: int, *parts: Tensor) -> tuple[Tensor, ...]:
        """The ``count`` rows of each of some tensors of one dtype, from each process's ``part`` of them."""
        if self.size == 1:
            return parts
        wholes = tuple(part.new_zeros(count, *part.shape[1:]) for part in parts)
        if self.leads or count >= self.size:
            for whole, part in zip(wholes, parts, strict=True):
                whole[self.part(count)] = part
        self.add_up(*wholes)
        return wholes

    @torch.no_grad()
    def add_up(self, *tensors: Tensor) -> None:
        """Replace each tensor by its sum over the team, in one message."""
        if self.size == 1:
            return
        flat = torch.cat([tensor.flatten() for tensor in tensors]).to(self.device)
        with _watching():
            distributed.all_reduce(flat)
        for tensor, total in zip(tensors, flat.split([tensor.numel() for tensor in tensors]), strict=True):
            tensor.copy_(total.view_as(tensor))

    def add_up_gradients(self, parameters: Iterable[nn.Parameter]) -> None:
        """A parameter that no process has a gradient for stays without one, so that the optimiser passes it over."""
        parameters = list(parameters)
        gradients = [torch.zeros_like(weight) if weight.grad is None else weight.grad for weight in parameters]
        users = [gradients[0].new_full((), weight.grad is not None) for weight in parameters]
        self.add_up(*gradients, *users)
        for weight, gradient, count in zip(parameters, gradients, users, strict=True):
            if weight.grad is None and count:
                weight.grad = gradient

    def from_leader(self, value: T) -> T:
        """The leader's value, on every process. Any tensors in it must be on the CPU."""
        values = [value]
        if self.size > 1:
            with _watching():
                distributed.broadcast_object_list(values, 0)
        return values[0]

    def from_all(self, value: T) -> list[T]:
        """Every process's value, by rank. Any tensors in it must be on the CPU."""
        values: list[Any] = [value] * self.size
        if self.size > 1:
            with _watching():
                distributed.all_gather_object(values, value)
        return values

    def align(self, module: nn.Module) -> None:
        """Take the leader's state. Factorisations that each process did for itself can differ between machines."""
        if self.size > 1:
            module.load_state_dict(self.from_leader({name: value.cpu() for name, value in module.state_dict().items()}))

    def own_stream(self, generator: Generator) -> Generator:
        """From a new generator that all processes have alike, one that is this process's own and on its device."""
        if not self.leads:
            generator = seeded_generator(generator.initial_seed(), "rank", self.rank)
        if self.device.type == "cuda":
            generator = Generator(self.device).manual_seed(generator.initial_seed())
        return generator

    @contextmanager
    def holding(self, module: nn.Module) -> Iterator[torch.device]:
        """Keep a module on the device for a while. Between stages, models and data are on the CPU."""
        module.to(self.device)
        try:
            yield self.device
        finally:
            module.cpu()


@contextmanager
def _watching() -> Iterator[None]:
    """gloo reports a lost peer as a plain RuntimeError."""
    try:
        yield
    except torch.OutOfMemoryError:
        raise
    except RuntimeError as error:
        raise TeamBrokenError(str(error)) from None
