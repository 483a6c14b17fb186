"""Training several CSFMs on the same data, as one classifier."""

__all__ = ["CombinedRecipe"]

from beliefnets.data.splits import Splits
from beliefnets.errors import BeliefnetsError
from beliefnets.models.base import Model
from beliefnets.models.combination import Combination
from beliefnets.settings.pbn import CombinedPbn
from beliefnets.training.recipe import Recipe, recipe_for


class CombinedRecipe(Recipe[CombinedPbn]):
    def fit(self, splits: Splits, start: Model | None) -> Model:
        names = list(self.settings.members)
        if len(splits.classes) < 2:
            raise BeliefnetsError(f"{self.settings.name} only classifies. Give it data with two classes or more.")
        if start is not None and not (isinstance(start, Combination) and list(start.members) == names):
            raise BeliefnetsError(f"start_from must be a combination of the members {', '.join(names)}, and is not.")
        starts = start.members if isinstance(start, Combination) else {}
        members = [
            recipe_for(settings, self.runner.within(name)).fit(splits, starts.get(name))
            for name, settings in self.settings.members.items()
        ]
        return Combination(members, names, [self.settings.weights.get(name, 1.0) for name in names])
