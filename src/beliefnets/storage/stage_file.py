"""The state of one stage: an entry of a sweep's stage cache, or a checkpoint of that stage alone."""

__all__ = ["StageFile"]

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from torch import Tensor

from beliefnets.errors import BeliefnetsError
from beliefnets.storage.formats import Format
from beliefnets.storage.results import Curves
from beliefnets.storage.tensors import read_tensors, write_tensors

_FORMAT = Format("checkpoint", 1)


@dataclass
class StageFile:
    stage: str
    step: int
    """The number of steps that led to this state."""
    finished: bool
    state: dict[str, Tensor]
    """The stage's parameters and buffers."""
    optimizers: list[dict[str, Any]]
    """Their ``state_dict``s. A finished stage has no more use for them."""
    curves: Curves
    """The stage's own, by name, up to this step."""
    progress: dict[str, Any] = field(default_factory=dict)
    """What else it takes to go on exactly: the epoch, and the state of schedules, early stopping and traces."""

    def write(self, path: Path) -> None:
        write_tensors(path, _FORMAT.stamp(vars(self)))

    @classmethod
    def read(cls, path: Path) -> "StageFile":
        damaged = BeliefnetsError(
            f"{path} is cut off, damaged or not a checkpoint. Remove it to train its stage again."
        )
        try:
            return cls(**_FORMAT.open(read_tensors(path, damaged), path))
        except TypeError:
            raise damaged from None
