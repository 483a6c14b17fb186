"""A user's own DataLoader, whose batches are ``x`` or ``(x, y)`` with the labels as the user knows them."""

__all__ = ["as_batch", "padding_starts", "read_training_data"]

import math
from typing import Any

import numpy as np
import pytorch_lightning as pl
import torch
from pytorch_lightning.utilities.model_helpers import is_overridden
from torch import Tensor
from torch.utils.data import DistributedSampler

from beliefnets.data.splits import Splits
from beliefnets.errors import BeliefnetsError
from beliefnets.inference.answering import input_dtype
from beliefnets.inference.trained import TrainedModel
from beliefnets.settings import limits
from beliefnets.training.batches import Batch
from beliefnets.training.collectives import all_gather
from beliefnets.training.datamodule import datamodule_of
from beliefnets.training.runner import Run


def read_training_data(trainer: pl.Trainer, run: Run, seed: int | None, pixels: bool | None) -> Splits:
    """That of the Trainer's DataModule or loader. It also tells the run its seed and its batch size."""
    if not (data := datamodule_of(trainer)):
        splits, run.batch_size = _read_loader(trainer, pixels)
        usual = trainer.strategy.broadcast(torch.initial_seed())
    elif hooks := _batch_hooks(trainer):
        raise BeliefnetsError(
            f"A beliefnets DataModule cannot honour {hooks[0].__name__}, since the model is also fitted to its "
            "samples as they are. Change the data first, or use a DataLoader of your own."
        )
    else:
        splits, run.batch_size, usual = data.splits, data.batch_size, data.seed
        run.on_benchmark |= data.is_benchmark
    run.seed = usual if seed is None else seed
    return splits


def _read_loader(trainer: pl.Trainer, pixels: bool | None) -> tuple[Splits, int]:
    """One pass over the loader, for what needs all samples at once: scaling, starting weights and mixtures.

    Also gives the size of a batch over all processes.
    """
    from beliefnets.data.arrays import array_splits  # pandas is slow to import
    from beliefnets.data.given import given_target

    # Lightning has no public way to the loader before it adds its sampler, so pyproject.toml pins its minor version.
    source, strategy = trainer.fit_loop._data_source, trainer.strategy
    loader, parts, count = source.dataloader(), [], 0
    divided = isinstance(getattr(loader, "sampler", None), DistributedSampler)
    for batch in loader if divided or trainer.is_global_zero else ():
        for hook in _batch_hooks(trainer):
            batch = hook(batch, 0)
        parts.append(_parts(batch))
        limits.check_values(count := count + len(parts[-1][0]), parts[-1][0][0].numel(), "The DataLoader")
    read = None
    if parts:
        real = min(count, padding_starts(loader))
        labels = None if parts[0][1] is None else np.concatenate([np.asarray(y) for _, y in parts])[:real]
        read = torch.cat([x for x, _ in parts])[:real], labels, len(parts[0][0])
    if not (reads := [part for part in all_gather(strategy, read) if part]):  # type: ignore[arg-type]
        raise BeliefnetsError("The training DataLoader gives no batch. Give it samples.")
    y = None if reads[0][1] is None else np.concatenate([part[1] for part in reads])
    x = torch.cat([part[0] for part in reads])
    return array_splits(x, given_target(y, len(x)), pixels), reads[0][2] * trainer.world_size


def _batch_hooks(trainer: pl.Trainer) -> list[Any]:
    """Those with which a user changes each batch on its way to a step. A DataModule's replace the module's."""
    owners = getattr(trainer, "datamodule", None), trainer.lightning_module
    names = "on_before_batch_transfer", "on_after_batch_transfer"
    found = ([getattr(owner, name) for owner in owners if is_overridden(name, owner)] for name in names)
    return [hooks[0] for hooks in found if hooks]


def padding_starts(loader: Any) -> Any:
    """How many of the samples that this process gets are its own. A distributed sampler repeats some to fill up."""
    sampler: Any = getattr(loader, "sampler", None)
    if not isinstance(sampler, DistributedSampler) or sampler.drop_last:
        return math.inf
    return len(range(sampler.rank, len(sampler.dataset), sampler.num_replicas))  # type: ignore[arg-type]


def as_batch(batch: Any, model: TrainedModel, trainer: pl.Trainer, most: float = math.inf) -> Batch:
    """The first rows of a loader's batch, up to ``most``, as the model takes them."""
    from beliefnets.data.arrays import array_split

    split = array_split(*_parts(batch), model.classes_.tolist(), model.shape, model.schema)
    split, device = split[: int(max(0, min(most, len(split))))], trainer.strategy.root_device
    if trainer.training and trainer.world_size > 1 and len({*all_gather(trainer.strategy, len(split))}) > 1:  # type: ignore[arg-type]
        raise BeliefnetsError("The processes' training batches differ in size. Let Lightning add its own sampler.")
    y = None if split.y is None else split.y.to(device)
    return Batch(split.x.to(device, input_dtype(model.module)), y, len(split) * trainer.world_size, len(split))


def _parts(batch: Any) -> tuple[Tensor, Any]:
    parts = [batch] if isinstance(batch, Tensor) else list(batch) if isinstance(batch, list | tuple | Batch) else []
    if not 1 <= len(parts) <= 2 or not isinstance(parts[0], Tensor):
        raise BeliefnetsError(
            f"A batch of the DataLoader is a {type(batch).__name__}, and not a tensor x or a pair (x, y). Give the "
            "loader a collate_fn that makes it one."
        )
    return parts[0], parts[1] if len(parts) == 2 else None
