"""Training the model of series: its features, a ridge member on each block of them, and its test of novelty."""

__all__ = ["SeriesPBNRecipe"]

import torch
from torch import Tensor

from beliefnets.data.overlap import with_repeats_grouped
from beliefnets.data.splits import Splits
from beliefnets.errors import BeliefnetsError
from beliefnets.models.base import Model
from beliefnets.models.calibration.novelty import fit_novelty_test
from beliefnets.models.ensemble import Ensemble
from beliefnets.models.kernel.ridge import Slice
from beliefnets.models.series.density import SeriesDensity
from beliefnets.models.series.features import Description, SeriesFeatures
from beliefnets.models.series.novelty import SeriesNovelty
from beliefnets.models.series.pbn import SeriesPBN
from beliefnets.settings import limits
from beliefnets.settings.options import fill_nulls
from beliefnets.settings.rules import known
from beliefnets.settings.series import SeriesPbn
from beliefnets.training.cross_fit import Answers, cross_fit
from beliefnets.training.recipe import Recipe
from beliefnets.training.ridges import classifying_members, fit_regression, slices
from beliefnets.training.starting import inner_model
from beliefnets.training.weighing import weigh

_FIRST_WEIGHTS = {"shares": 0.25, "zones": 0.15, "values": 0.05, "spectrum": 0.05, "all": 0.5}


class SeriesPBNRecipe(Recipe[SeriesPbn]):
    """``model=pbn_series``: the model for series and sounds."""

    settings_class = SeriesPbn
    calibrates_cheaply = True
    modalities = regresses = ("series",)
    unlabelled_use = "self_training"
    _described: Description | None = None

    @torch.no_grad()
    def build(self, splits: Splits, start: Model | None) -> Model:
        if start is not None:
            # Only a check: the model takes no steps, so it has no use for a start.
            inner_model(start, SeriesPBN)
        self.settings = settings = fill_nulls(self.settings, {"groups": 48 * min(max(splits.shape[0], 4), 12)})
        x, y, groups = splits.train.x, splits.train.labels, known(settings.groups)
        if len(x) * (each := 7 * groups * settings.components) > limits.VALUES:
            raise BeliefnetsError(
                f"{len(x):,} series of {each:,} features pass the limit of {limits.VALUES:,} values in memory. Lower "
                "model.groups, or use fewer series."
            )
        sizes = splits.shape[0], groups, settings.components
        front, self._described = SeriesFeatures.fit(x, *sizes, self.generator("features"))
        density = SeriesDensity.fit(front.standardised(x), front.lengths(x), y, front.length)
        novelty = SeriesNovelty.fit(self._described, y, torch.ones_like(y, dtype=torch.bool), self.generator("novelty"))
        return SeriesPBN(front, density, novelty)

    @torch.no_grad()
    def calibrated(self, folds: int) -> Model:
        core, splits = inner_model(self.model, SeriesPBN), with_repeats_grouped(self.splits)
        described, self._described, y = (
            self._described or core.front.describe(splits.train.x),
            None,
            splits.train.labels,
        )
        blocks = slices(core.front.blocks) | {"all": Slice(0, core.front.width)}
        priors = y.bincount() / len(y)
        model: Model = core
        if self.targets is not None:
            weights, generator = [*_FIRST_WEIGHTS.values()], self.generator("members")
            model, answers = fit_regression(core, blocks, weights, described.features, self.targets, splits, generator)
            self.answers = answers, self.targets
        elif len(priors) > 1:
            members, closed = classifying_members(blocks, described.features, splits, self.generator("members"))
            model = ensemble = Ensemble(core, None)
            ensemble.join(members, priors, [*_FIRST_WEIGHTS.values()])
            self.answers = weigh(
                ensemble, lambda _: None, closed, None, splits, folds, self.run.strategy, self.generator
            ).answers

        def refit(rows: Tensor) -> SeriesNovelty:
            return SeriesNovelty.fit(described, y, rows, self.generator("novelty"))

        def answer(novelty: SeriesNovelty, held: Tensor) -> Answers:
            return {"measures": novelty.measure(described, held), "y": y[held]}

        if not (held := cross_fit(refit, answer, splits, folds, self.generator("folds"), self.run.strategy)).folds:
            return model
        strangeness = core.novelty.strangeness.fit(held["measures"])
        return fit_novelty_test(model, -strangeness(held["measures"]), held["y"], priors, graded=True)
