"""Training one RBM or harmonium, and measuring its log Z."""

__all__ = ["RbmRecipe"]

import math
import warnings

from torch import Tensor

from beliefnets.data.splits import Splits
from beliefnets.errors import BeliefnetsWarning
from beliefnets.models.base import Model
from beliefnets.models.partition import annealed_log_partition, exact_log_partition, least_log_partition
from beliefnets.models.rbm import RBM
from beliefnets.models.unit_groups import UnitGroup
from beliefnets.settings.boltzmann import Rbm
from beliefnets.settings.rules import known
from beliefnets.training.boltzmann.recipe import BoltzmannRecipe
from beliefnets.training.evaluation import Metric
from beliefnets.training.pictures import reconstruction_pictures, sample_pictures
from beliefnets.training.team import Team

_LEAST_EFFECTIVE_CHAINS = 10
_BOUND_SAMPLES = 2000


class RbmRecipe(BoltzmannRecipe[Rbm]):
    reconstructs = True

    def fit(self, splits: Splits, start: Model | None) -> Model:
        settings, inputs = self.prepare(splits)
        rbm = RBM(inputs.groups, [UnitGroup(settings.hidden_unit, known(settings.hidden), settings.hidden_states)])
        pipeline, data = self.assemble(rbm, inputs, splits, start)
        if start is None:
            rbm.initialise(data.train.x, self.runner.generator("rbm", "init"), settings.initial_bias)
        # A log Z that came with the starting weights stops being true at the first step.
        rbm.log_partition_error.fill_(math.inf)
        self.train_rbm("rbm", rbm, data, settings, "model")
        with self.runner.team.holding(rbm) as device:
            self._measure(rbm, data.train.x[:_BOUND_SAMPLES].to(device))
        self.pictures |= reconstruction_pictures(pipeline, splits, self.runner)
        self.pictures |= sample_pictures(pipeline, splits, self.runner, "mean")
        return pipeline

    def _measure(self, rbm: RBM, x: Tensor) -> None:
        value, error = exact_log_partition(rbm), 0.0
        if value is None:
            if not self.settings.annealing.steps:
                return
            value, error = self._anneal(rbm, x)
        rbm.log_partition.fill_(value)
        rbm.log_partition_error.fill_(error)
        self.metrics["log_partition"] = Metric(value, "nats")
        self.metrics["log_partition_standard_error"] = Metric(error, "nats")

    def _anneal(self, rbm: RBM, x: Tensor) -> tuple[float, float]:
        # Every process of a team runs the same chains, and so comes to the same log Z.
        generator = Team(self.runner.team.device).own_stream(self.runner.generator("annealing"))
        annealing = self.settings.annealing
        value, error, effective = annealed_log_partition(rbm, annealing.steps, annealing.chains, generator)
        self.metrics["annealing_effective_chains"] = Metric(effective, "chains")
        cause = None
        if value + 3 * error < least_log_partition(rbm, x, generator):
            cause = "it is below a certain lower bound, so the chains missed part of the distribution"
        elif effective < _LEAST_EFFECTIVE_CHAINS:
            cause = f"fewer than {_LEAST_EFFECTIVE_CHAINS} of its chains are effective"
        if cause:
            warnings.warn(
                f"The estimate of log Z is unreliable: {cause}. Log-likelihoods may be too high by more than the "
                "standard error. Raise model.annealing.steps or model.annealing.chains, or train a smoother model, "
                "with a lower model.learning_rate and with model.sample_visible=true.",
                BeliefnetsWarning,
                stacklevel=2,
            )
        return value, error
