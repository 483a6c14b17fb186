"""An RBM's log Z: by enumeration where one side is small, and by annealed importance sampling (AIS) otherwise."""

__all__ = ["Estimate", "annealed_log_partition", "exact_log_partition", "least_log_partition"]

import copy
import math
from typing import NamedTuple

import torch
from torch import Generator, Tensor

from beliefnets.models.rbm import RBM

_MOST_STATE_BITS = 16
_BLOCK_ELEMENTS = 2**20


class Estimate(NamedTuple):
    value: float
    error: float
    """The standard error, in nats. It cannot exceed 1, so it means little when few chains are effective."""
    effective_chains: float
    """(Σw)²/Σw² of the importance weights."""


@torch.no_grad()
def exact_log_partition(rbm: RBM) -> float | None:
    """log Σ exp(−F) over the states of the smaller discrete side, or None if it has more than 2¹⁶."""
    wide = copy.deepcopy(rbm).double()
    choices = (wide.visible, wide.free_energy), (wide.hidden, wide.hidden_free_energy)
    side, free_energy = min(choices, key=lambda choice: choice[0].log_state_count())
    if side.log_state_count() > _MOST_STATE_BITS:
        return None
    blocks = side.states(max(1, _BLOCK_ELEMENTS // max(rbm.weight.shape)))
    return float(torch.cat([-free_energy(block.to(rbm.weight.device)) for block in blocks]).logsumexp(0))


@torch.no_grad()
def annealed_log_partition(rbm: RBM, steps: int, chains: int, generator: Generator) -> Estimate:
    """AIS from independent units with the data's means, whose bias is b₀, as β goes from 0 to 1 through

        log p*(v; β) = log p₀(v) + ((1 − β)b₀ + βb)′v + Σ K(β(c + W′v)).

    The mean of the weights w is an unbiased estimate of Z/Z₀.
    """
    visible, hidden = rbm.visible, rbm.hidden
    base = visible.natural(rbm.visible_mean)
    shift = (rbm.visible_bias - base).double()
    v = visible.sample(base.expand(chains, -1), generator)
    log_weights = shift.new_zeros(chains)
    for step in range(1, steps + 1):
        before, beta = (step - 1) / steps, step / steps
        a = rbm.up(v)
        # In float64: each step adds the small difference of two large sums.
        wide = a.double()
        log_weights += v.double() @ shift / steps + hidden.log_partition(beta * wide)
        log_weights -= hidden.log_partition(before * wide)
        v = visible.sample(base.lerp(rbm.down(hidden.sample(beta * a, generator)), beta), generator)

    start = visible.log_partition(base.double()) + hidden.log_partition(shift.new_zeros(hidden.size))
    weights = log_weights.softmax(0)
    return Estimate(
        float(start + log_weights.logsumexp(0)) - math.log(chains),
        float(weights.std()) * math.sqrt(chains),
        1 / float(weights.square().sum()),
    )


@torch.no_grad()
def least_log_partition(rbm: RBM, v: Tensor, generator: Generator) -> float:
    """A certain lower bound on log Z, from distinct discrete states near the data v. It exposes missed modes."""
    h = rbm.hidden.sample(rbm.up(v), generator)
    bounds = [-math.inf]
    if rbm.hidden.discrete:
        bounds.append(float((-rbm.hidden_free_energy(h.unique(dim=0))).logsumexp(0)))
    if rbm.visible.discrete:
        bounds.append(float((-rbm.free_energy(rbm.visible.sample(rbm.down(h), generator).unique(dim=0))).logsumexp(0)))
    return max(bounds)
