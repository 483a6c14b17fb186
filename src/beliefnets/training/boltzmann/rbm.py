"""Training one RBM or harmonium, and measuring its log Z."""

__all__ = ["HarmoniumModule", "RBMModule"]

import math

import torch

from beliefnets.data.splits import Splits
from beliefnets.errors import warn
from beliefnets.models.base import Model
from beliefnets.models.partition import annealed_log_partition, exact_log_partition, least_log_partition
from beliefnets.models.rbm import RBM
from beliefnets.models.unit_groups import UnitGroup
from beliefnets.settings.boltzmann import Harmonium, Rbm
from beliefnets.settings.rules import known
from beliefnets.training.boltzmann.module import BoltzmannModule
from beliefnets.training.boltzmann.stages import ContrastiveStage
from beliefnets.training.collectives import own_stream
from beliefnets.training.evaluation import Metric
from beliefnets.training.pictures import Grid, reconstruction_pictures, sample_pictures
from beliefnets.training.stage import Stage
from beliefnets.training.starting import inner_model

_LEAST_EFFECTIVE_CHAINS = 10
_BOUND_SAMPLES = 2000


class RBMModule(BoltzmannModule[Rbm]):
    """``model=rbm``: a restricted Boltzmann machine. The arguments are those of ``ModelModule``.

    Its one stage is "rbm". Its log Z, and so its log-likelihood, is measured only when training has ended.

    Example:
        >>> RBMModule(hidden=64, persistent=True).settings.gibbs_steps
        1
    """

    settings_class = Rbm
    reconstructs = True

    def build_core(self, groups: list[UnitGroup], splits: Splits) -> Model:
        settings = self.settings
        return RBM(groups, [UnitGroup(settings.hidden_unit, known(settings.hidden), settings.hidden_states)])

    def build_model(self, splits: Splits, start: Model | None) -> Model:
        self.model = super().build_model(splits, start)
        self.reopen_model()
        return self.model

    def configure_stages(self) -> list[Stage]:
        stage = ContrastiveStage("rbm", inner_model(self.model, RBM), self.settings, "model")
        stage.initialises = self.is_fresh
        return [stage]

    def reopen_model(self) -> None:
        inner_model(self.model, RBM).log_partition_error.fill_(math.inf)

    def finish_model(self) -> None:
        with self.on_device(rbm := inner_model(self.model, RBM)) as device:
            value, error = exact_log_partition(rbm), 0.0
            if value is None:
                if not self.settings.annealing.steps:
                    return
                value, error = self._anneal(rbm, device)
        rbm.log_partition.fill_(value)
        rbm.log_partition_error.fill_(error)
        self.metrics["log_partition"] = Metric(value, "nats")
        self.metrics["log_partition_standard_error"] = Metric(error, "nats")

    def pictures(self) -> dict[str, Grid]:
        return reconstruction_pictures(self.model, self.splits) | sample_pictures(self.model, self.seed, "mean")

    def _anneal(self, rbm: RBM, device: torch.device) -> tuple[float, float]:
        # Every process runs the same chains, and so comes to the same log Z.
        generator, annealing = own_stream(self.generator("annealing"), device), self.settings.annealing
        x = self.prepare(self.splits.train.x[:_BOUND_SAMPLES]).to(device) if hasattr(self, "splits") else None
        value, error, effective = annealed_log_partition(rbm, annealing.steps, annealing.chains, generator)
        self.metrics["annealing_effective_chains"] = Metric(effective, "chains")
        cause = None
        if x is not None and value + 3 * error < least_log_partition(rbm, x, generator):
            cause = "it is below a certain lower bound, so the chains missed part of the distribution"
        elif effective < _LEAST_EFFECTIVE_CHAINS:
            cause = f"fewer than {_LEAST_EFFECTIVE_CHAINS} of its chains are effective"
        if cause:
            warn(
                f"The estimate of log Z is unreliable: {cause}. Log-likelihoods may be too high by more than the "
                "standard error. Raise model.annealing.steps or model.annealing.chains, or train a smoother model, "
                "with a lower model.learning_rate and with model.sample_visible=true."
            )
        return value, error


class HarmoniumModule(RBMModule):
    """``model=harmonium``: an RBM with Gaussian hidden units. The arguments are those of ``ModelModule``.

    Example:
        >>> HarmoniumModule(hidden=2).settings.hidden_unit
        'gaussian'
    """

    settings_class = Harmonium
