"""Looking into a trained RBM: how fast its chains mix, how well they match data, and a checkpoint's log Z."""

__all__ = ["Diagnosis", "diagnose", "log_partition_errors", "measure_if_midway"]

from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Generator, Tensor

from beliefnets.errors import BeliefnetsError
from beliefnets.models.base import Model
from beliefnets.models.boltzmann.partition import exact_log_partition, measure_log_partition
from beliefnets.models.boltzmann.rbm import RBM, SAMPLING_SWEEPS
from beliefnets.models.tabular.table import table_of
from beliefnets.settings import limits
from beliefnets.settings.boltzmann import Annealing
from beliefnets.storage.reliability import WARNING_KEY

_DIRECTIONS, _MOST_STOPS, _SNAPSHOTS, _MOST_PAIRED, _FORGOTTEN = 5, 100, 10, 2048, 0.05


class Diagnosis(NamedTuple):
    lags: NDArray[Any]
    """In sweeps."""
    autocorrelation: NDArray[Any]
    """At each lag, along the slowest of the data's five leading principal directions."""
    mixing_sweeps: float
    """The integrated autocorrelation time: about so many sweeps give one more independent sample."""
    has_mixed: bool
    """False if the chains still remembered their state at the last lag. ``mixing_sweeps`` is then too low."""
    means: NDArray[Any]
    """(2, inputs): the data's, and the samples'."""
    covariances: NDArray[Any]
    """(2, pairs): the same, for the pairs of inputs that belong to different columns."""
    mean_correlation: float
    covariance_correlation: float
    """Pearson's, between the data's and the samples'."""


@torch.no_grad()
def diagnose(model: Model, x: Tensor, chains: int, sweeps: int, generator: Generator) -> Diagnosis:
    """The chains start from independent units, and only the second half of their sweeps counts."""
    limits.check_chains(chains * _SNAPSHOTS, x.shape[1], "the number of chains")
    if len(x) < 2 or chains < 2 or sweeps < 8:
        raise BeliefnetsError("A diagnosis needs 2 rows, 2 chains and 8 sweeps, or more. Give more.")
    table, step = table_of(model), max(1, sweeps // 2 // _MOST_STOPS)
    x, stops = x if table is None else table.profile.impute(x), sweeps // 2 // step
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(generator.initial_seed())
        directions = torch.pca_lowrank(x.double(), min(_DIRECTIONS, *x.shape), niter=4)[2]
    states, paths, kept = model.run_chains(chains, sweeps - stops * step, generator), [], []
    for stop in range(stops):
        paths.append((states := model.run_chains(states, step, generator)).double() @ directions)
        kept += [states.double()] if (stops - 1 - stop) % max(1, stops // _SNAPSHOTS) == 0 else []
    path, samples = torch.stack(paths), torch.cat(kept)
    path = path - path.mean((0, 1))
    products = torch.stack([(path[lag:] * path[: stops - lag]).mean((0, 1)) for lag in range(stops // 2 + 1)])
    # A direction in which no chain ever moved has not been forgotten.
    curves = (products / products[0]).nan_to_num(1.0)
    remembered = (curves > _FORGOTTEN).cummin(0).values
    times = step * (2 * (curves * remembered).sum(0) - 1)
    some = slice(None, None, 1 + (x.shape[1] - 1) // _MOST_PAIRED)
    owners = (torch.arange(x.shape[1]) if table is None else table.profile.cells.owners(x))[some]
    means = torch.stack([x.double().mean(0), samples.mean(0)])
    covariances = torch.stack([own[:, some].T.cov().view(len(owners), -1) for own in (x.double(), samples)])
    covariances = covariances[:, owners[:, None] < owners]
    return Diagnosis(
        step * np.arange(len(curves)),
        curves[:, times.argmax()].numpy(),
        float(times.max()),
        not remembered[-1].any(),
        means.numpy(),
        covariances.numpy(),
        *(_correlation(pair) for pair in (means, covariances)),
    )


def _correlation(pair: Tensor) -> float:
    if pair.shape[1] < 2 or not (value := pair.corrcoef()[0, 1]).isfinite():
        raise BeliefnetsError("The moments of these rows or of the samples do not vary, so they have no correlation.")
    return float(value)


def log_partition_errors(model: Model) -> list[float]:
    """The standard error of each log Z that the model's density rests on."""
    return [float(error) for name, error in model.named_buffers() if name.endswith("log_partition_error")]


def measure_if_midway(model: Model, origin: dict[str, Any]) -> None:
    """Training measures log Z only when it ends, so a checkpoint's is measured when a density is first asked of it."""
    if "annealing" not in origin:
        return
    settings, generator = Annealing(**origin.pop("annealing")), Generator().manual_seed(origin.get("seed", 0))
    for rbm in (part for part in model.modules() if isinstance(part, RBM) and part.log_partition_error.isinf()):
        value, error = exact_log_partition(rbm, settings.exact_bits), 0.0
        if value is None and settings.steps:
            found = measure_log_partition(
                rbm, rbm.run_chains(settings.chains, SAMPLING_SWEEPS, generator), settings, generator
            )
            (value, error, _), origin[WARNING_KEY] = found.forward, found.warning
        if value is not None:
            rbm.log_partition.fill_(value)
            rbm.log_partition_error.fill_(error)
