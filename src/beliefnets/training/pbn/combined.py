"""Training several CSFMs on the same data, as one classifier."""

__all__ = ["CombinedRecipe"]

import dataclasses
from contextlib import suppress

from torch import Tensor

from beliefnets.data.splits import Split, Splits
from beliefnets.errors import BeliefnetsError
from beliefnets.models.base import Model
from beliefnets.models.combination import Combination
from beliefnets.settings.pbn import CombinedPbn
from beliefnets.training.evaluation import Metric
from beliefnets.training.novelty import in_blocks
from beliefnets.training.pictures import sample_pictures
from beliefnets.training.recipe import Recipe, labels_of, recipe_for


class CombinedRecipe(Recipe[CombinedPbn]):
    calibrates_cheaply = True

    def fit(self, splits: Splits, start: Model | None) -> Model:
        names = list(self.settings.members)
        labels_of(splits, self.settings.name)
        if start is not None and not (isinstance(start, Combination) and list(start.members) == names):
            raise BeliefnetsError(f"start_from must be a combination of the members {', '.join(names)}, and is not.")
        starts = start.members if isinstance(start, Combination) else {}
        self._recipes = {
            name: recipe_for(self.settings.members[name], self.runner.within(name), self.own_data) for name in names
        }
        members = [recipe.fit(splits, starts.get(name)) for name, recipe in self._recipes.items()]
        chosen = {name: recipe.settings for name, recipe in self._recipes.items()}
        self.settings = dataclasses.replace(self.settings, members=chosen)
        self.notes = {f"{name} {key}": note for name in names for key, note in self._recipes[name].notes.items()}
        self.folds_are_blind = all(recipe.folds_are_blind for recipe in self._recipes.values())
        combination = Combination(members, names, [self.settings.weights.get(name, 1.0) for name in names])
        for name, split in {"validation": splits.validation, "test": splits.test}.items():
            if split is not None and self.settings.factors and not self.runner.fold:
                self._measure_factors(combination, name, split)
        with suppress(BeliefnetsError):
            self.pictures |= sample_pictures(combination, splits, self.runner, "mean", len(splits.classes))
        return combination

    def refit(self, model: Model, splits: Splits, rows: Tensor) -> Model:
        assert isinstance(model, Combination)
        members = [self._recipes[name].refit(member, splits, rows) for name, member in model.members.items()]
        return Combination(members, list(model.members), list(model.weights.values()))

    def _measure_factors(self, combination: Combination, name: str, split: Split) -> None:
        """Figure 16: the error as the last member's weight is multiplied by each factor."""
        weighted = []
        with self.runner.team.holding(combination) as device:
            for member, weight in zip(combination.members.values(), combination.weights.values(), strict=True):
                weighted.append(weight * in_blocks(member.class_scores, split.x, device))
        for factor in self.settings.factors:
            wrong = sum(weighted[:-1], factor * weighted[-1]).argmax(1) != split.labels
            self.metrics[f"{name}/error_factor_{factor:g}"] = Metric(float(wrong.double().mean()), "fraction")
