"""Training the convolutional PBN, and weighing its windows by cross-validation."""

__all__ = ["ConvolutionalPBNRecipe"]

import dataclasses
from collections.abc import Mapping
from types import MappingProxyType
from typing import cast

import torch
from torch import Tensor

from beliefnets.data.overlap import with_repeats_grouped
from beliefnets.data.splits import Splits
from beliefnets.errors import BeliefnetsError
from beliefnets.models.base import Model
from beliefnets.models.calibration.novelty import fit_novelty_test
from beliefnets.models.convolutional.pbn import ConvolutionalPBN, Weighed
from beliefnets.models.convolutional.textured import Textured
from beliefnets.models.pooled.defects import Defects
from beliefnets.models.pooled.textures import Textures
from beliefnets.models.wrapper import unwrapped
from beliefnets.projection.precision import full_precision
from beliefnets.settings.convolutional import ConvolutionalPbn
from beliefnets.settings.rules import known
from beliefnets.training.convolutional.alignment import AlignmentStage
from beliefnets.training.convolutional.building import (
    are_aligned,
    build_density,
    build_views,
    choose_settings,
    count_distinct,
    fit_density,
    fit_views,
)
from beliefnets.training.cross_fit import Answers
from beliefnets.training.pictures import Grid, explanation_pictures, reconstruction_pictures, sample_pictures
from beliefnets.training.recipe import Recipe
from beliefnets.training.ridges import classifying_members, slices
from beliefnets.training.stage import Stage
from beliefnets.training.starting import adopt_weights, inner_model
from beliefnets.training.weighing import weigh

_ROUGH_FROM = 300
"""From so many images on, a fold is fitted roughly. With fewer, the test of novelty would then miss too much."""


class ConvolutionalPBNRecipe(Recipe[ConvolutionalPbn]):
    """``model=pbn_convolutional``: the PBN for images."""

    settings_class = ConvolutionalPbn
    calibrates_cheaply = True
    unlabelled_use = "self_training"
    _rough = False
    _filters: Mapping[str, Tensor] = MappingProxyType({})
    """Those that this model starts from: a model's of other images, or for a fold those of its whole model."""

    def build(self, splits: Splits, start: Model | None) -> Model:
        _check_images(splits)
        sizes = count_distinct(splits)
        self.settings = settings = choose_settings(self.settings, splits, sizes)
        if settings.steps and len(splits.classes) < 2:
            raise BeliefnetsError("Alignment needs two classes or more. Set model.steps=0.")
        density = None if self.is_fold else build_density(settings, splits, sizes)
        model = ConvolutionalPBN(splits.shape, build_views(settings, splits), density)
        if not self.is_fold:
            self._filters = {}
        if start is not None and self.continues:
            adopt_weights(model, inner_model(start, ConvolutionalPBN))
            return model
        if start is not None:
            self._filters = _filters_of(inner_model(start, ConvolutionalPBN))
            if _sizes_of(self._filters) != _sizes_of(_filters_of(model)):
                raise BeliefnetsError("start_from has other windows or filters. Use the settings it was trained with.")
        model.stack.load_state_dict(self._filters, strict=False)
        with self.on_device(model) as device, full_precision(device):
            shift, has_filters = known(settings.shift), bool(self._filters)
            fit_views(
                model,
                splits.train,
                settings.noise_floor,
                shift,
                self.generator,
                has_filters=has_filters,
                rough=self._rough,
            )
            if density is not None:
                fit_density(density, splits.train, sizes, self.generator("density"))
        return model

    def refit(self, rows: Tensor) -> Model:
        """A fold is aligned for as long as the model has been, with any steps before ``start_from`` was saved.

        A large one shares the model's filters, unless alignment has tuned them to the labels.
        """
        steps = int((model := inner_model(self.model, ConvolutionalPBN)).aligned)
        rough, is_tuned = bool(rows.sum() >= _ROUGH_FROM), steps and self.settings.train_filters
        filters = _filters_of(model) if rough and not is_tuned else self._filters
        return self._fit_fold(
            rows, "fold", dataclasses.replace(self.settings, steps=steps), _filters=filters, _rough=rough
        ).model

    def stages(self) -> list[Stage]:
        return [AlignmentStage(inner_model(self.model, ConvolutionalPBN), self.settings)]

    def calibrated(self, folds: int) -> Model:
        if not (folds and self.settings.weigh):
            return super().calibrated(folds)
        core, device = inner_model(self.model, ConvolutionalPBN).eval(), self.run.strategy.root_device
        grouped, priors = with_repeats_grouped(self.splits), core.log_priors.exp()
        model, closed = self._textured(core, grouped) if self.settings.textures else (Weighed(core), None)
        if core.classes > 1 and closed is None:
            model.join([], priors)

        def refit(rows: Tensor) -> Weighed:
            fold = cast(ConvolutionalPBN, unwrapped(self.refit(rows)))
            if not self.settings.textures:
                return Weighed(fold).to(device)
            return Textured(fold, None, Defects(core.shape).fit(grouped.fold(rows).train.x)).to(device)

        def novelty(fold: Weighed, rows: Tensor, evidence: Tensor | None) -> Answers:
            x = grouped.train.x[rows].to(device)
            typicality = fold.model.typicality_from(fold.evidence(x) if evidence is None else evidence)
            return {"typicality": fold.measures(x, typicality) if isinstance(fold, Textured) else typicality}

        held = weigh(model, refit, closed, novelty, grouped, folds, self.run.strategy, self.generator)
        if not held.folds:
            return super().calibrated(0)
        self.answers, typicality = held.answers, held["typicality"]
        if isinstance(model, Textured):
            typicality = -model.strangeness.fit(typicality)(typicality)
        finished = model if core.classes > 1 or self.settings.textures else core
        return fit_novelty_test(finished, typicality, held["y"], priors, graded=True)

    @torch.no_grad()
    def _textured(self, core: ConvolutionalPBN, splits: Splits) -> tuple[Weighed, Tensor | None]:
        """Also the held-out evidence of the members on its textures."""
        x, defects = splits.train.x, Defects(core.shape).fit(splits.train.x)
        if core.classes < 2:
            return Textured(core, None, defects), None
        textures, features = Textures.fit(x, core.shape, self.generator("textures"))
        members, closed = classifying_members(slices(textures.blocks), features, splits, self.generator("members"))
        model = Textured(core, textures, defects)
        # Place tells much in a photograph and nothing in a texture, and a few images show which this is.
        fits = closed.log_softmax(2)[torch.arange(len(x)), :, splits.train.labels].sum(0) / len(x) ** 0.5
        model.join(members, core.log_priors.exp(), (fits.softmax(0) * (0.3 if are_aligned(splits) else 0.95)).tolist())
        return model, closed

    def pictures(self) -> dict[str, Grid]:
        samples = sample_pictures(self.model, self.seed, "mean", len(self.splits.classes))
        return (
            reconstruction_pictures(self.model, self.splits) | samples | explanation_pictures(self.model, self.splits)
        )


def _filters_of(model: ConvolutionalPBN) -> dict[str, Tensor]:
    """All that its views hold but their mixtures."""
    return {name: tensor.cpu() for name, tensor in model.stack.state_dict().items() if ".mixtures." not in name}


def _sizes_of(tensors: Mapping[str, Tensor]) -> dict[str, torch.Size]:
    return {name: tensor.shape for name, tensor in tensors.items()}


def _check_images(splits: Splits) -> None:
    if len(splits.shape) not in (2, 3):
        raise BeliefnetsError(
            f"pbn_convolutional needs images, and these samples have the shape {splits.shape}. Give each the shape "
            "(height, width), (height, width, channels) or (channels, height, width). For a table, use model=pbn_tuned."
        )
    if splits.is_table:
        raise BeliefnetsError("pbn_convolutional needs images, and this data was given as a table. Give pixels=True.")
    if splits.train.x.shape[1] < 2:
        raise BeliefnetsError("These images have only one pixel. Give larger ones.")
    if (splits.train.x.amax(0) == splits.train.x.amin(0)).all():
        raise BeliefnetsError("All training images are the same. Give images that differ.")
