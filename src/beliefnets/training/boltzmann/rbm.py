"""Training one RBM or harmonium."""

__all__ = ["HarmoniumRecipe", "RBMRecipe"]

import torch

from beliefnets.data.splits import Splits
from beliefnets.evaluation import in_blocks
from beliefnets.inference.answering import input_dtype
from beliefnets.models.base import Model
from beliefnets.models.boltzmann.partition import annealed_log_partition, exact_log_partition, reverse_log_partition
from beliefnets.models.boltzmann.rbm import RBM
from beliefnets.models.boltzmann.unit_groups import UnitGroup
from beliefnets.models.wrapper import unwrapped
from beliefnets.settings import limits
from beliefnets.settings.boltzmann import Harmonium, Rbm
from beliefnets.settings.rules import known
from beliefnets.training.boltzmann.normalised import NormalisedRecipe
from beliefnets.training.boltzmann.stages import ContrastiveStage
from beliefnets.training.collectives import own_stream
from beliefnets.training.pictures import Grid, reconstruction_pictures, sample_pictures
from beliefnets.training.stage import Stage
from beliefnets.training.starting import inner_model

_MEASURED_ROWS = 10_000


class RBMRecipe(NormalisedRecipe[Rbm]):
    """``model=rbm``: a restricted Boltzmann machine."""

    settings_class = Rbm
    reconstructs = True

    def build_core(self, groups: list[UnitGroup], splits: Splits) -> Model:
        hidden = UnitGroup(self.settings.hidden_unit, known(self.settings.hidden), self.settings.hidden_states)
        limits.check_weights([sum(group.size for group in groups), hidden.size])
        return RBM(groups, [hidden])

    def undirected(self) -> RBM:
        return inner_model(self.model, RBM)

    def stages(self) -> list[Stage]:
        stage = ContrastiveStage("rbm", self.undirected(), self.settings, "model")
        stage.initialises = self.is_fresh
        if self.settings.measure_every and not self.is_fold:
            stage.measure = self._likelihoods
        return [stage]

    @torch.no_grad()
    def _likelihoods(self, stage: ContrastiveStage) -> dict[str, dict[str, float]]:
        """The curves' values for this epoch, if it is due: of some training rows, and of the validation set."""
        rbm, settings, model = self.undirected(), self.settings.annealing, unwrapped(self.model)
        if stage.epoch % known(self.settings.measure_every) and not stage.done:
            return {}
        device, generator = rbm.weight.device, self.generator("measure", stage.epoch)
        rows = {"train": self.splits.train.x[:: 1 + len(self.splits.train) // _MEASURED_ROWS]}
        rows |= {} if self.splits.validation is None else {"validation": self.splits.validation.x}
        if (exact := exact_log_partition(rbm, settings.exact_bits)) is not None:
            partitions = {"log_likelihood_nats": exact}
        else:
            v, generator = self.prepare(self.as_input(rows["train"].to(device))), own_stream(generator, device)
            partitions = {
                "log_likelihood_nats": annealed_log_partition(rbm, settings.steps, settings.chains, generator).value,
                "reverse_log_likelihood_nats": reverse_log_partition(
                    rbm, v, settings.steps, settings.chains, generator
                ),
            }
        energies = {split: in_blocks(model.free_energy, x.to(input_dtype(model)), device) for split, x in rows.items()}
        return {
            split: {name: -float(own.double().mean()) - value for name, value in partitions.items()}
            for split, own in energies.items()
        }

    def pictures(self) -> dict[str, Grid]:
        return reconstruction_pictures(self.model, self.splits) | sample_pictures(self.model, self.seed, "mean")


class HarmoniumRecipe(RBMRecipe):
    """``model=harmonium``: an RBM with Gaussian hidden units."""

    settings_class = Harmonium
