"""Training one RBM or harmonium."""

__all__ = ["HarmoniumRecipe", "RBMRecipe"]

from beliefnets.data.splits import Splits
from beliefnets.models.base import Model
from beliefnets.models.boltzmann.rbm import RBM
from beliefnets.models.boltzmann.unit_groups import UnitGroup
from beliefnets.settings import limits
from beliefnets.settings.boltzmann import Harmonium, Rbm
from beliefnets.settings.rules import known
from beliefnets.training.boltzmann.normalised import NormalisedRecipe
from beliefnets.training.boltzmann.stages import ContrastiveStage
from beliefnets.training.pictures import Grid, reconstruction_pictures, sample_pictures
from beliefnets.training.stage import Stage
from beliefnets.training.starting import inner_model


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
        return [stage]

    def pictures(self) -> dict[str, Grid]:
        return reconstruction_pictures(self.model, self.splits) | sample_pictures(self.model, self.seed, "mean")


class HarmoniumRecipe(RBMRecipe):
    """``model=harmonium``: an RBM with Gaussian hidden units."""

    settings_class = Harmonium
