"""Moving training images at random, in the same way for every model that does so."""

__all__ = ["random_moves"]

import torch
from torch import Tensor

from beliefnets.models.images import MOVES
from beliefnets.training.batches import Batch
from beliefnets.training.stage import Stage


def random_moves(stage: Stage, batch: Batch) -> Tensor:
    """A move for each image, and none in validation. An image's move does not depend on which process holds it."""
    if not stage.training:
        return torch.zeros(len(batch.x), dtype=torch.long, device=batch.x.device)
    if batch.rows is None:
        generator = stage.generator("moves", stage.step, stage.strategy.global_rank)
        return torch.randint(MOVES, (len(batch.x),), generator=generator).to(batch.x.device)
    moves = torch.randint(MOVES, (len(stage.data),), generator=stage.generator("moves", stage.step))
    return moves.to(batch.x.device)[batch.rows]
