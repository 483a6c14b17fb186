"""An RBM's log Z: by enumeration where one side is small, and otherwise by annealed importance sampling (AIS)."""

__all__ = [
    "Estimate",
    "Measurement",
    "annealed_log_partition",
    "exact_log_partition",
    "least_log_partition",
    "measure_log_partition",
    "reverse_log_partition",
]

import copy
import math
from typing import NamedTuple

import torch
from torch import Generator, Tensor

from beliefnets.errors import BeliefnetsError
from beliefnets.models.boltzmann.rbm import RBM
from beliefnets.settings.boltzmann import Annealing

_LEAST_EFFECTIVE_CHAINS = 10
_CHAINS_PER_START = 5
_BLOCK_ELEMENTS = 2**20


class Estimate(NamedTuple):
    value: float
    error: float
    """The standard error, in nats. It cannot exceed 1, so it means little when few chains are effective."""
    effective_chains: float
    """(Σw)²/Σw² of the importance weights."""


class Measurement(NamedTuple):
    forward: Estimate
    reverse: float
    steps: int
    warning: str | None
    """Why the estimate is unreliable, if it is."""


@torch.no_grad()
def exact_log_partition(rbm: RBM, most_bits: int = Annealing.exact_bits) -> float | None:
    """log Σ exp(−F) over the states of the smaller discrete side, or None if it has more than 2^most_bits."""
    wide = copy.deepcopy(rbm).double()
    choices = (wide.visible, wide.free_energy), (wide.hidden, wide.hidden_free_energy)
    side, free_energy = min(choices, key=lambda choice: choice[0].log_state_count())
    if side.log_state_count() > most_bits:
        return None
    blocks = side.states(max(1, _BLOCK_ELEMENTS // max(rbm.weight.shape)))
    return float(torch.cat([-free_energy(block.to(rbm.weight.device)) for block in blocks]).logsumexp(0))


@torch.no_grad()
def annealed_log_partition(rbm: RBM, steps: int, chains: int, generator: Generator) -> Estimate:
    """AIS (Salakhutdinov and Murray, 2008), from independent units with the data's means through ``Tempered``.

    The mean of the weights w is an unbiased estimate of Z/Z₀, so its logarithm tends to be too small.
    """
    path = rbm.tempered()
    log_weights = path.anneal(path.start(chains, generator), _betas(steps), generator)
    weights = log_weights.softmax(0)
    return Estimate(
        path.log_start_partition() + float(log_weights.logsumexp(0)) - math.log(chains),
        float(weights.std()) * math.sqrt(chains),
        1 / float(weights.square().sum()),
    )


@torch.no_grad()
def reverse_log_partition(rbm: RBM, v: Tensor, steps: int, chains: int, generator: Generator) -> float:
    """Reverse AIS (Burda, Grosse and Salakhutdinov, 2015): the same way backwards, from some rows of the data v.

    For a row, exp(−F(v)) w/Z₀ is an unbiased estimate of the probability that AIS ends there. So log Z₀ − log w, with w
    averaged over each row's chains and its logarithm over the rows, tends to be too large.
    """
    path, each = rbm.tempered(), min(chains, _CHAINS_PER_START)
    rows = torch.randint(len(v), (chains // each,), generator=generator, device=generator.device).to(v.device)
    # AIS ends with a sweep of the model itself, so its reverse begins with one.
    starts = path.gibbs.run(v[rows].repeat_interleave(each, 0), 1, generator)
    log_weights = path.anneal(starts, _betas(steps)[::-1], generator).view(-1, each)
    return path.log_start_partition() - float(log_weights.logsumexp(1).mean()) + math.log(each)


@torch.no_grad()
def measure_log_partition(rbm: RBM, v: Tensor, settings: Annealing, generator: Generator) -> Measurement:
    """Both estimates, with twice the steps each time until they are reliable or the doublings are spent."""
    least = least_log_partition(rbm, v, generator)
    # More steps cannot make more chains effective than there are.
    doublings = settings.doublings if settings.chains > _LEAST_EFFECTIVE_CHAINS else 0
    for left in range(doublings, -1, -1):
        steps, warning = settings.steps << (doublings - left), None
        forward = annealed_log_partition(rbm, steps, settings.chains, generator)
        if forward.value + 3 * forward.error < least:
            warning = "it is below a certain lower bound, so the chains missed part of the distribution"
        elif forward.effective_chains < _LEAST_EFFECTIVE_CHAINS:
            warning = f"fewer than {_LEAST_EFFECTIVE_CHAINS} of its chains are effective"
        if warning and left:
            continue
        reverse = reverse_log_partition(rbm, v, steps, settings.chains, generator)
        if not math.isfinite(gap := abs(reverse - forward.value)):
            raise BeliefnetsError("log Z is not finite, because the weights are too large. Lower the learning rate.")
        if gap > settings.tolerance:
            warning = warning or f"AIS and reverse AIS differ by more than {settings.tolerance:g} nats"
        if not warning:
            break
    return Measurement(forward, reverse, steps, warning)


def _betas(steps: int) -> list[float]:
    return [step / steps for step in range(steps + 1)]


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
