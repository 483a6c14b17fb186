"""Training several CSFMs on the same data, as one classifier."""

__all__ = ["CombinedPBNRecipe"]

import dataclasses
import pkgutil
from contextlib import suppress
from typing import Any

from torch import Tensor

from beliefnets.data.splits import Splits, labels_of
from beliefnets.errors import BeliefnetsError
from beliefnets.models.base import Model
from beliefnets.models.combination import Combination
from beliefnets.settings.pbn import CombinedPbn
from beliefnets.training.batches import Batch
from beliefnets.training.pictures import Grid, sample_pictures
from beliefnets.training.recipe import Recipe
from beliefnets.training.stage import Stage
from beliefnets.training.starting import inner_model


class CombinedPBNRecipe(Recipe[CombinedPbn]):
    """``model=pbn_combined``: the sum of several PBNs' scores."""

    settings_class = CombinedPbn
    calibrates_cheaply = True
    unlabelled_use = "self_training"
    is_whole_after_each_step = False
    members: dict[str, Recipe[Any]]

    def build(self, splits: Splits, start: Model | None) -> Model:
        names, models = list(self.settings.members), []
        labels_of(splits, self.settings.name)
        if start is not None and not (isinstance(start, Combination) and list(start.members) == names):
            raise BeliefnetsError(f"start_from must be a combination of the members {', '.join(names)}, and is not.")
        self._make_members()
        for name, member in self.members.items():
            models.append(member.build(splits, start.members[name] if isinstance(start, Combination) else None))
            self.settings.members[name] = member.settings
        self.finish()
        return Combination(models, names, [self.settings.weights.get(name, 1.0) for name in names])

    def stages(self) -> list[Stage]:
        self._make_members()
        stages = []
        for name, member in self.members.items():
            member.model = inner_model(self.model, Combination).members[name]
            for stage in member.stages():
                stage.prefix, stage.inputs = member.prefix, member.prepare
                stages.append(stage)
        return stages

    def finish(self) -> None:
        members = getattr(self, "members", {})
        self.notes |= {f"{name} {key}": note for name in members for key, note in members[name].notes.items()}

    def model_in_training(self, stage: Stage) -> Model:
        """The members that have begun. The others have no weights yet."""
        whole, prefixes = inner_model(self.model, Combination), [member.prefix for member in self.members.values()]
        names = list(whole.members)[: prefixes.index(stage.prefix) + 1 if stage.prefix else None]
        return Combination([whole.members[name] for name in names], names, [whole.weights[name] for name in names])

    def refit(self, rows: Tensor) -> Model:
        combination = inner_model(self.model, Combination)
        members = [member.refit(rows) for member in self.members.values()]
        return Combination(members, list(combination.members), list(combination.weights.values()))

    def refit_is_independent(self) -> bool:
        return all(member.refit_is_independent() for member in self.members.values())

    def measure(self, model: Model, batch: Batch) -> dict[str, tuple[Tensor, str]]:
        """Figure 16: the error as the last member's weight is multiplied by each factor."""
        if not self.settings.factors or batch.y is None:
            return {}
        combination = inner_model(model, Combination)
        *rest, last = (
            combination.weights[name] * part.class_scores(batch.x) for name, part in combination.members.items()
        )
        wrong = {factor: sum(rest, factor * last).argmax(1) != batch.y for factor in self.settings.factors}
        return {f"error_factor_{factor:g}": (values, "fraction") for factor, values in wrong.items()}

    def pictures(self) -> dict[str, Grid]:
        with suppress(BeliefnetsError):
            return sample_pictures(self.model, self.seed, "mean", len(self.splits.classes))
        return {}

    def _make_members(self) -> None:
        """They only build their models and stages, and refit them."""
        self.members = {}
        for name, asked in self.requested.members.items():
            if getattr(asked, "windows", 0):
                raise BeliefnetsError(
                    f"The member {name} has windows, but a combination adds only CSFMs. Set them to 0."
                )
            member = pkgutil.resolve_name(asked._target_)(**dataclasses.asdict(asked)).recipe
            member.run, member.splits, member.is_fresh = self.run, self.splits, self.is_fresh
            member.prefix, member.settings, self.members[name] = f"{name}_", self.settings.members[name], member
            if hasattr(member.settings, "windows"):
                member.settings.windows = 0
