"""A stage's checkpoint: tensors and plain values only, like a model file."""

__all__ = ["CHECKPOINT_FOLDER", "Checkpoint"]

import io
import zipfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from beliefnets.errors import BeliefnetsError
from beliefnets.storage.atomic import atomic_write
from beliefnets.storage.formats import Format
from beliefnets.storage.results import Curves

CHECKPOINT_FOLDER = "checkpoints"
_FORMAT = Format("checkpoint", 1)


@dataclass
class Checkpoint:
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
    """What else it takes to go on exactly: the epoch, and the state of schedules, early stopping and callbacks."""

    def write(self, path: Path) -> None:
        # In memory first: torch reports a full disk as an obscure RuntimeError.
        buffer = io.BytesIO()
        torch.save(_FORMAT.stamp(vars(self)), buffer)
        with atomic_write(path) as file:
            file.write(buffer.getbuffer())

    @classmethod
    def read(cls, path: Path) -> "Checkpoint":
        damaged = BeliefnetsError(
            f"{path} is cut off, damaged or not a checkpoint. Remove it to train its stage again."
        )
        with path.open("rb") as file:
            try:
                # torch does not check the archive's checksums.
                whole = zipfile.ZipFile(file).testzip() is None
                file.seek(0)
                stored = torch.load(file, map_location="cpu", weights_only=True)
            except Exception:
                raise damaged from None
        if not whole:
            raise damaged
        try:
            return cls(**_FORMAT.open(stored, path))
        except TypeError:
            raise damaged from None
