"""The modules whose model has a density once an RBM's log Z has been measured."""

__all__ = ["NormalisedRecipe"]

import math
from typing import TypeVar

import torch
from torch import Generator, Tensor

from beliefnets.data.splits import Splits
from beliefnets.errors import warn
from beliefnets.metrics import Metric
from beliefnets.models.base import Model
from beliefnets.models.boltzmann.partition import exact_log_partition, measure_log_partition
from beliefnets.models.boltzmann.rbm import RBM, SAMPLING_SWEEPS
from beliefnets.settings import limits
from beliefnets.settings.boltzmann import Dbn, Rbm
from beliefnets.storage.reliability import UNRELIABLE, WARNING_KEY, warning_message
from beliefnets.training.boltzmann.recipes import BoltzmannRecipe
from beliefnets.training.collectives import own_stream

N = TypeVar("N", Rbm, Dbn)

_DATA_ROWS = 2000


class NormalisedRecipe(BoltzmannRecipe[N]):
    """Measures log Z when training has ended, and forgets it as soon as the weights move again."""

    def undirected(self) -> RBM:
        """The RBM whose log Z the model needs."""
        raise NotImplementedError

    def visible_states(self, count: int, generator: Generator) -> Tensor:
        """That RBM's visible layer, for at most so many training samples."""
        x = self.splits.train.x
        return self.prepare(x[torch.randperm(len(x), generator=generator)[:count]])

    @property
    def is_whole(self) -> bool:
        """False for a fold, which only lends its class scores to the calibration, and for an unfinished stack."""
        return not (self.is_fold or self.unfinished)

    def build(self, splits: Splits, start: Model | None) -> Model:
        self.model = super().build(splits, start)
        self.undirected().log_partition_error.fill_(math.inf)
        return self.model

    def reopen(self) -> None:
        self.undirected().log_partition_error.fill_(math.inf)
        self.origin.pop(WARNING_KEY, None)

    def finish(self) -> None:
        if not self.is_whole:
            return
        rbm, settings = self.undirected(), self.settings.annealing
        with self.on_device(rbm):
            value, error = exact_log_partition(rbm, settings.exact_bits), 0.0
        if value is None:
            if not settings.steps:
                return
            limits.check_chains(settings.chains, sum(rbm.weight.shape), "model.annealing.chains")
            value, error = self._anneal(rbm)
        rbm.log_partition.fill_(value)
        rbm.log_partition_error.fill_(error)
        self.metrics["log_partition"] = Metric(value, "nats")
        self.metrics["log_partition_standard_error"] = Metric(error, "nats")

    @torch.no_grad()
    def _anneal(self, rbm: RBM) -> tuple[float, float]:
        v = self._starts(rbm, self.generator("annealing", "starts"))
        with self.on_device(rbm) as device:
            # Every process runs the same chains, and so comes to the same log Z.
            generator = own_stream(self.generator("annealing"), device)
            found = measure_log_partition(rbm, v.to(device), self.settings.annealing, generator)
        self.metrics |= {
            "log_partition_reverse": Metric(found.reverse, "nats"),
            UNRELIABLE: Metric(float(found.warning is not None), "count"),
            "annealing_effective_chains": Metric(found.forward.effective_chains, "chains"),
            "annealing_steps": Metric(found.steps, "count"),
        }
        self.origin.pop(WARNING_KEY, None)
        if found.warning:
            self.origin[WARNING_KEY] = found.warning
            warn(warning_message(found.warning))
        return found.forward.value, found.forward.error

    def _starts(self, rbm: RBM, generator: Generator) -> Tensor:
        """For reverse AIS. A checkpoint that was opened without its data has only the model's own samples."""
        if not hasattr(self, "splits"):
            return rbm.gibbs(
                rbm.tempered().start(self.settings.annealing.chains, generator), SAMPLING_SWEEPS, generator
            )
        return self.visible_states(_DATA_ROWS, generator)
