"""Finished stages that the jobs of one sweep share, so that each is trained once."""

__all__ = ["StageCache", "stage_key"]

import hashlib
import os
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path

import torch
from filelock import FileLock
from torch import Tensor

from beliefnets.errors import BeliefnetsError
from beliefnets.storage.checkpoint import Checkpoint
from beliefnets.storage.launch import SWEEP_FILE

_FOLDER = "stage_cache"


def stage_key(state: Mapping[str, Tensor], *facts: object) -> str:
    """A digest of a stage's starting state, of the facts' ``repr``, and of torch's version."""
    digest = hashlib.sha256(repr((torch.__version__, facts)).encode())
    for name, tensor in state.items():
        digest.update(repr((name, tensor.shape, tensor.dtype)).encode())
        digest.update(tensor.cpu().contiguous().numpy().data)
    return digest.hexdigest()[:32]


class StageCache:
    """A folder of checkpoints, each named by the key of everything that decided it. It can be deleted at any time."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    @classmethod
    def of_job(cls, job: Path) -> "StageCache | None":
        """The cache of the sweep that a job's folder lies in, if it lies in one."""
        return next((cls(sweep / _FOLDER) for sweep in job.parents if (sweep / SWEEP_FILE).is_file()), None)

    def share(self, key: str, target: Path, train: Callable[[], None]) -> Checkpoint | None:
        """Put the entry at ``target`` and return it, or else call ``train``, which writes ``target``, and keep that.

        Jobs that need the same entry wait for the first. If that one fails or is killed, the next trains it.
        """
        self.folder.mkdir(exist_ok=True)
        entry = self.folder / f"{key}.pt"
        with FileLock(entry.with_suffix(".lock")):
            try:
                checkpoint = Checkpoint.read(entry)
            except (FileNotFoundError, BeliefnetsError):
                train()
                _duplicate(target, entry)
                return None
        _duplicate(entry, target)
        return checkpoint


def _duplicate(source: Path, target: Path) -> None:
    """A hard link takes no space, and is safe because checkpoints are replaced whole, never changed."""
    with suppress(OSError):
        target.parent.mkdir(exist_ok=True)
        target.unlink(missing_ok=True)
        os.link(source, target)
        return
    Checkpoint.read(source).write(target)
