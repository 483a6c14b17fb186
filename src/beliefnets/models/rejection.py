"""Sampling from a model that has to reject some of its draws (§III-H of the duality paper)."""

__all__ = ["sample_by_rejection"]

import math
from collections.abc import Callable

import torch
from torch import Tensor

from beliefnets.errors import BeliefnetsError
from beliefnets.models.base import Samples

LEAST_EFFICIENCY = 0.01
_LEAST_BATCH, _LARGEST_BATCH = 64, 4096
_EVIDENCE = 1000


def sample_by_rejection(draw: Callable[[int], Tensor], count: int) -> Samples:
    """Call ``draw(n)``, which returns the accepted ones of n independent draws in order, until there are enough."""
    parts, accepted, drawn = [], 0, 0
    while accepted < count:
        if drawn >= _EVIDENCE and accepted < LEAST_EFFICIENCY * drawn:
            raise BeliefnetsError(
                f"The sampler's efficiency is near zero: {accepted} of {drawn} draws from the feature density had a "
                "manifold. Fit that density closer to the data: train for longer, lower model.variance_floor, or use "
                "fewer or smaller layers."
            )
        wanted = math.ceil((count - accepted) * (drawn + 1) / (accepted + 1))
        size = min(max(wanted, _LEAST_BATCH), _LARGEST_BATCH if accepted else _EVIDENCE)
        parts.append(draw(size))
        accepted, drawn = accepted + len(parts[-1]), drawn + size
    return Samples(torch.cat(parts)[:count], accepted / drawn)
