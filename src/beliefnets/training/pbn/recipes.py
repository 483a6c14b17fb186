"""Training a CSFM: start the networks, run their stages, and fit the mixtures."""

__all__ = ["AutoencoderPBNRecipe", "DeterministicPBNRecipe", "GenerativePBNRecipe", "PBNRecipe", "TunedPBNRecipe"]

import copy
import dataclasses
import math
import warnings
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import TypeVar, cast

import torch
from pytorch_lightning.strategies import SingleDeviceStrategy
from torch import Tensor

from beliefnets.data.splits import Split, Splits
from beliefnets.errors import BeliefnetsError, BeliefnetsWarning
from beliefnets.evaluation import in_blocks
from beliefnets.models.base import Model
from beliefnets.models.kernel.tables import fit_table_regression, is_wide
from beliefnets.models.pbn.csfm import CSFM
from beliefnets.models.preprocessing.pipeline import Pipeline, apply_transforms
from beliefnets.models.preprocessing.transforms import Transform
from beliefnets.models.tabular.mixture import Shape
from beliefnets.models.wrapper import unwrapped
from beliefnets.settings.limits import CLASSES
from beliefnets.settings.pbn import AutoencoderPbn, DeterministicPbn, GenerativePbn, Joint, Pbn, PbnStage, TunedPbn
from beliefnets.settings.rules import known
from beliefnets.storage.results import Curves
from beliefnets.training.cross_fit import Answers, cross_fit, group_folds
from beliefnets.training.pbn.building import (
    build_csfm,
    build_network,
    build_transforms,
    fitting_of,
    initialise,
    share_networks,
    with_strokes,
)
from beliefnets.training.pbn.defaults import MOST_MIXTURE_VALUES, choose_range, choose_rest
from beliefnets.training.pbn.joint import JointStage
from beliefnets.training.pbn.search import SEARCHED, Fold, search
from beliefnets.training.pbn.stages import AutoencoderStage, DeterministicStage, GenerativeStage, NetworksStage
from beliefnets.training.pbn.table import fit_table_pbn
from beliefnets.training.pictures import Grid, reconstruction_pictures, sample_pictures
from beliefnets.training.recipe import Recipe
from beliefnets.training.stage import Stage
from beliefnets.training.starting import adopt_weights, inner_model
from beliefnets.training.tables import cells_of

P = TypeVar("P", bound=Pbn)

_SAMPLES_TO_KEEP_NETWORKS = 100
_PLENTY_PER_FEATURE, _PLENTY_PER_INPUT = 50, 25
_WIDE_RANK = 2


class PBNRecipe(Recipe[P]):
    """What the ways of training a PBN share."""

    calibrates_cheaply = True
    unlabelled_use = "self_training"
    is_whole_after_each_step = False
    fits_mixtures = True
    """False in a fold of the search, which fits its own."""
    _transforms: Sequence[Transform] = ()
    """In a fold of a long table, those of the whole model."""
    prepared: Splits
    """The training set in the model's space, with any bolder and lighter versions."""

    @property
    def csfm(self) -> CSFM:
        return inner_model(self.model, CSFM)

    def network_stages(self) -> list[NetworksStage]:
        """The stage that gives the method its name, after any that prepares for it."""
        raise NotImplementedError

    def build(self, splits: Splits, start: Model | None) -> Model:
        settings = choose_range(self.settings, splits)
        transforms, self.notes = (self._transforms, {}) if self._transforms else build_transforms(settings, splits)
        inputs = apply_transforms(transforms, splits.train.x[:1])[0].shape[1]
        self.settings = settings = choose_rest(settings, splits, inputs)
        count, owners = min(settings.networks or CLASSES, len(splits.classes) or 1), None
        networks = [build_network(settings, inputs) for _ in range(count)]
        if start is not None:
            if not (isinstance(start, Pipeline) and isinstance(start.model, CSFM)):
                raise BeliefnetsError(f"start_from is not a single PBN. Start {settings.name} from one that is.")
            adopt_weights(networks, start.model.networks)
            adopt_weights(transforms, start.transforms)
            if start.model.classes == len(splits.classes):
                owners = start.model.arguments["owners"]
        if count < len(splits.classes) and owners is None:
            owners = share_networks(apply_transforms(transforms, splits.train.x)[0], splits.train.labels, count)
        bounds = (-math.inf, math.inf) if splits.is_table else (0.0, 1.0)
        return Pipeline(transforms, build_csfm(settings, networks, owners), *bounds)

    def stages(self) -> list[Stage]:
        self.prepared = with_strokes(self.splits, known(self.settings.strokes)).for_training(self.prepare)
        *_, main = first = self.network_stages()
        for stage in first:
            stage.refresh = self._fit_outputs
        first[0].before = self._initialise if self.is_fresh else None
        if self.fits_mixtures:
            main.traced, main.after = self.settings.trace, partial(self._after_networks, main)
        joint = JointStage(self._joint_start, self.prepared.train, self.settings.joint, self.csfm.classes)
        return [*first, joint] if joint.steps else [*first]

    def refit(self, rows: Tensor) -> Model:
        pipeline, (count, inputs) = cast(Pipeline, unwrapped(self.model)), self.splits.train.x.shape
        if not self._keeps_networks() or self.settings.joint.steps:
            # A column's few numbers hardly depend on any one fold.
            shared = pipeline.transforms if self.splits.is_table and count >= _PLENTY_PER_INPUT * inputs else ()
            return self._fit_fold(rows, "fold", dataclasses.replace(self.settings, trace=[]), _transforms=shared).model
        self._fit_mixtures(csfm := CSFM(**self.csfm.arguments), self._rows(rows))
        return Pipeline(pipeline.transforms, csfm, pipeline.support.lower, pipeline.support.upper)

    def refit_is_independent(self) -> bool:
        return self._has_plenty() or not self._keeps_networks()

    def pictures(self) -> dict[str, Grid]:
        pictures: dict[str, Grid] = {}
        # A deep network may have no samples to give. That is no reason to lose it, and `sample` says why.
        with suppress(BeliefnetsError), warnings.catch_warnings(action="ignore", category=BeliefnetsWarning):
            pictures |= reconstruction_pictures(self.model, self.splits)
            pictures |= sample_pictures(self.model, self.seed, "mean", len(self.splits.classes))
        return pictures

    def autoencoder_stage(self, settings: PbnStage, key: str) -> AutoencoderStage:
        csfm, generator = self.csfm, self.generator("decoder")
        return AutoencoderStage(csfm.networks, self.prepared.train, settings, key, generator, csfm.owners)

    def members(self, label: int) -> Tensor:
        """The training rows of one network."""
        return self.prepared.train.x[self.csfm.owners.cpu()[self.prepared.train.labels] == label]

    def _initialise(self, _: Split) -> None:
        deviation = self.settings.feature_deviation if self.settings.init == "pca" else None
        for label, network in enumerate(self.csfm.networks):
            own = self.members(label)
            if getattr(self.settings, "windows", 0) and (own == own[0]).all():
                # A small class of a table may have only one kind of row, and so no directions of its own.
                own = self.prepared.train.x
            initialise(network, own, deviation, self.generator("init", label), loosen=self.splits.is_table)

    def _after_networks(self, stage: NetworksStage, _: Split) -> None:
        if stage.snapshots and self.splits.test is not None:
            self._trace(stage, self.splits.test)
        if self.settings.search_folds and (keys := [key for key in SEARCHED if getattr(self.requested, key) is None]):
            self._search(keys)
        self._fit_outputs()

    def _joint_start(self) -> tuple[CSFM, Tensor]:
        train = self.prepared.train
        return self.csfm, self.csfm.floors(train.x, train.labels, fitting_of(self.settings))

    def _rows(self, rows: Tensor) -> Split:
        """Those of a mask over the raw training set, in the model's space, with their bolder and lighter versions."""
        return self.prepared.train[rows.repeat(len(self.prepared.train) // len(rows))]

    def _has_plenty(self) -> bool:
        """Whether the networks hardly depend on any one fold. Copies of an image count as one."""
        real = self.prepared.train.labels[: len(self.prepared.train) - self.prepared.copies]
        return int(self.csfm.owners.cpu()[real].bincount().min()) >= _PLENTY_PER_FEATURE * known(self.settings.hidden)

    def _keeps_networks(self) -> bool:
        """Whether a fold fits only the mixtures again. In a benchmark, the paper's models do so from fewer samples."""
        train, settings = self.prepared.train, self.settings
        enough = train.labels.bincount().min() >= max(_SAMPLES_TO_KEEP_NETWORKS, train.x.shape[1])
        as_in_paper = self.run.on_benchmark and not (settings.tuned or self.prepared.copies or settings.joint.steps)
        return self._has_plenty() or (as_in_paper and bool(enough))

    def _search(self, keys: list[str]) -> None:
        def refit(rows: Tensor) -> tuple[PBNRecipe[P], Split]:
            if self._has_plenty():
                return self, self._rows(rows)
            settings = dataclasses.replace(self.settings, joint=Joint())
            fold = self._fit_fold(rows, "search", settings, fits_mixtures=False)
            return fold, fold.prepared.train

        @torch.no_grad()
        def project(refitted: tuple[PBNRecipe[P], Split], held: Tensor) -> Answers:
            (fold, kept), tested = refitted, self.splits.train[held]
            networks, x = fold.csfm.networks, fold.prepare(tested.x)
            features, projections = [net.encode(kept.x) for net in networks], [net.project(x) for net in networks]
            return {"fold": Fold(fold.csfm, features, kept.labels, projections, tested.labels)}

        # Every process searches alone, and all take rank 0's result.
        count, csfm = known(self.settings.search_folds), self.csfm
        held = cross_fit(refit, project, self.splits, count, self.generator("search"), SingleDeviceStrategy())
        if not (folds := [answers["fold"] for answers in held.folds]):
            self.notes["search"] = f"skipped, since {held.cause}"
            return
        values = known(self.settings.starts) * len(csfm.networks) * csfm.classes * csfm.networks[0].features ** 2
        found = self.run.strategy.broadcast(search(self.settings, keys, folds, MOST_MIXTURE_VALUES // 4 // values))
        # In place, since a combination holds its members' settings and pipelines.
        vars(self.settings).update(vars(found))
        pipeline = cast(Pipeline, unwrapped(self.model))
        pipeline.model = pipeline.arguments["model"] = build_csfm(
            self.settings, csfm.networks, csfm.arguments["owners"]
        )

    def _fit_outputs(self) -> None:
        for label, network in enumerate(self.csfm.networks):
            network.fix_hidden(self.members(label))
        self._fit_mixtures(self.csfm, self.prepared.train)

    def _fit_mixtures(self, csfm: CSFM, train: Split) -> None:
        with self.on_device(csfm) as device:
            features = [in_blocks(network.encode, train.x, device).to(device) for network in csfm.networks]
            csfm.fit_features(features, train.labels.to(device), fitting_of(self.settings), self.generator("starts"))

    @torch.no_grad()
    def _trace(self, stage: NetworksStage, test: Split) -> None:
        """Figures 13 and 14: the test error, and the likelihood (21), of the networks as they were at each step."""
        csfm, pipeline, whole = self.csfm, unwrapped(self.model), Split(self.as_input(test.x), test.y)
        final, (x, log_det) = copy.deepcopy(csfm.stack.state_dict()), pipeline(whole.x)
        curves: Curves = {}
        for step, state in stage.snapshots.items():
            csfm.stack.load_state_dict(state)
            self._fit_outputs()
            owners = csfm.owners.cpu()[test.labels]
            total = sum(net.log_density(x[owners == index]).sum() for index, net in enumerate(csfm.networks))
            curves.setdefault("test_log_likelihood_nats", []).append((step, float(total + log_det.sum()) / len(x)))
            if len(self.splits.classes) > 1:
                with self.on_device(pipeline) as device:
                    wrong = in_blocks(pipeline.class_scores, whole.x, device).argmax(1) != whole.labels
                curves.setdefault("test_error_fraction", []).append((step, float(wrong.double().mean())))
        csfm.stack.load_state_dict(final)
        self.run.history.add_curves(f"{self.prefix}trace", curves, stage.origin["updates"])
        stage.snapshots, stage.traced = {}, ()


class AutoencoderPBNRecipe(PBNRecipe[AutoencoderPbn]):
    """``model=pbn_autoencoder``: one PBN for each class, each trained as the first half of an auto-encoder."""

    settings_class = AutoencoderPbn

    def network_stages(self) -> list[NetworksStage]:
        return [self.autoencoder_stage(self.settings, "model")]


class GenerativePBNRecipe(PBNRecipe[GenerativePbn]):
    """``model=pbn_generative``: one PBN for each class, each trained for its likelihood."""

    settings_class = GenerativePbn

    def network_stages(self) -> list[NetworksStage]:
        main = GenerativeStage(self.csfm.networks, self.prepared.train, self.settings, "model", self.csfm.owners)
        if self.settings.init != "autoencoder":
            return [main]
        first = self.autoencoder_stage(self.settings.autoencoder, "model.autoencoder")
        first.needed, first.after = self.is_fresh, self._standardise_sides
        return [first, main]

    def _standardise_sides(self, _: Split) -> None:
        for label, network in enumerate(self.csfm.networks):
            network.standardise_sides(self.members(label))


class TunedPBNRecipe(GenerativePBNRecipe):
    """``model=pbn_tuned``: the PBN whose settings follow the data."""

    settings_class = TunedPbn
    regresses = ("table",)

    @property
    def sums_out(self) -> bool:
        return bool(cast(TunedPbn, self.settings).windows)

    def build(self, splits: Splits, start: Model | None) -> Model:
        model = super().build(splits, start)
        if cast(TunedPbn, self.settings).extra_members and not (self.sums_out and len(splits.classes) > 1):
            raise BeliefnetsError(
                "model.extra_members join the windows of a table's classifier, and this model has none. Leave it empty."
            )
        if self.sums_out:
            # What only the CSFM does to its inputs is not worth telling.
            numeric = {
                heading: [name for name in names if name in splits.schema.columns or not splits.schema.inputs]
                for heading, names in self.notes.items()
                if isinstance(names, list)
            }
            self.notes = {heading: names for heading, names in numeric.items() if names}
        return model

    def density_shape(self) -> Shape:
        asked, rank = self.requested, _WIDE_RANK if is_wide(len(self.unfilled.train), cells_of(self.unfilled)) else None
        return Shape(asked.hidden or rank, asked.components, asked.variance_floor) if self.sums_out else Shape()

    def calibrated(self, folds: int) -> Model:
        if not self.sums_out or self.profile is None:
            model = super().calibrated(folds)
        else:
            model, held = fit_table_pbn(cast(Recipe[TunedPbn], self), folds)
            self.answers = held.answers
        if self.targets is not None and self.profile is not None:
            x, held_out = self.unfilled.train.x.double(), group_folds(self.unfilled, self.generator("kernel", "folds"))
            with torch.no_grad():
                model, answers = fit_table_regression(
                    model, x, self.targets, self.profile, held_out, self.generator("kernel")
                )
            self.answers = answers, self.targets
        return model


class DeterministicPBNRecipe(PBNRecipe[DeterministicPbn]):
    """``model=pbn_deterministic``: PBNs trained to reconstruct."""

    settings_class = DeterministicPbn
    reconstructs = True

    def network_stages(self) -> list[NetworksStage]:
        return [DeterministicStage(self.csfm.networks, self.prepared.train, self.settings, "model", self.csfm.owners)]
