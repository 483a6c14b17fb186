"""Training several CSFMs on the same data, as one classifier."""

__all__ = ["CombinedRecipe"]

import dataclasses

from torch import Tensor

from beliefnets.data.splits import Splits
from beliefnets.errors import BeliefnetsError
from beliefnets.models.base import Model
from beliefnets.models.combination import Combination
from beliefnets.settings.pbn import CombinedPbn
from beliefnets.training.recipe import Recipe, recipe_for


class CombinedRecipe(Recipe[CombinedPbn]):
    calibrates_cheaply = True

    def fit(self, splits: Splits, start: Model | None) -> Model:
        names = list(self.settings.members)
        if len(splits.classes) < 2:
            raise BeliefnetsError(f"{self.settings.name} only classifies. Give it data with two classes or more.")
        if start is not None and not (isinstance(start, Combination) and list(start.members) == names):
            raise BeliefnetsError(f"start_from must be a combination of the members {', '.join(names)}, and is not.")
        starts = start.members if isinstance(start, Combination) else {}
        self._recipes = {name: recipe_for(self.settings.members[name], self.runner.within(name)) for name in names}
        members = [recipe.fit(splits, starts.get(name)) for name, recipe in self._recipes.items()]
        chosen = {name: recipe.settings for name, recipe in self._recipes.items()}
        self.settings = dataclasses.replace(self.settings, members=chosen)
        self.notes = {f"{name} {key}": note for name in names for key, note in self._recipes[name].notes.items()}
        return Combination(members, names, [self.settings.weights.get(name, 1.0) for name in names])

    def refit(self, model: Model, splits: Splits, rows: Tensor) -> Model:
        assert isinstance(model, Combination)
        members = [self._recipes[name].refit(member, splits, rows) for name, member in model.members.items()]
        return Combination(members, list(model.members), list(model.weights.values()))
