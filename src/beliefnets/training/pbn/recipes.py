"""Training a CSFM: start the networks, run their stages, and fit the mixtures."""

__all__ = ["AutoencoderRecipe", "DeterministicRecipe", "GenerativeRecipe"]

import copy
import dataclasses
import math
import warnings
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, TypeVar

import pytorch_lightning as pl
import torch
from torch import Tensor, nn

from beliefnets.data.splits import Split, Splits
from beliefnets.errors import BeliefnetsError, BeliefnetsWarning
from beliefnets.models.base import Model
from beliefnets.models.csfm import CSFM
from beliefnets.preprocessing.pipeline import Pipeline, apply_transforms
from beliefnets.settings.pbn import AutoencoderPbn, DeterministicPbn, GenerativePbn, Joint, Pbn, PbnStage
from beliefnets.settings.rules import known
from beliefnets.training.calibration import held_out
from beliefnets.training.descent import DescentStage
from beliefnets.training.novelty import in_blocks
from beliefnets.training.pbn.building import build_csfm, build_network, build_transforms, fitting_of, initialise
from beliefnets.training.pbn.defaults import MOST_MIXTURE_VALUES, choose_range, choose_rest
from beliefnets.training.pbn.joint import JointStage
from beliefnets.training.pbn.search import SEARCHED, Fold, search
from beliefnets.training.pbn.stages import AutoencoderStage, DeterministicStage, GenerativeStage, NetworksStage
from beliefnets.training.pbn.strokes import with_strokes
from beliefnets.training.pictures import reconstruction_pictures, sample_pictures
from beliefnets.training.recipe import Recipe, adopt_weights
from beliefnets.training.team import Team

P = TypeVar("P", bound=Pbn)

_SAMPLES_TO_KEEP_NETWORKS = 100
_PLENTY_PER_FEATURE = 50


class _CsfmRecipe(Recipe[P]):
    calibrates_cheaply = True
    stage_name: str
    csfm: CSFM
    splits: Splits
    """The training and validation sets, in the model's space."""

    def stage(self) -> NetworksStage:
        """The stage that gives the training method its name."""
        raise NotImplementedError

    def pretrain(self) -> None:
        """Whatever comes between a fresh start and that stage."""

    def fit(self, splits: Splits, start: Model | None) -> Model:
        open_keys = [
            field.name for field in dataclasses.fields(self.settings) if getattr(self.settings, field.name) is None
        ]
        pipeline = self._train_networks(splits, start)
        if self.settings.search_folds and set(open_keys) & set(SEARCHED):
            self._search(splits, pipeline, open_keys)
            self.csfm = build_csfm(self.settings, self.csfm.networks)
            pipeline = _around(self.csfm, pipeline)
        self._fit_outputs(self.csfm)
        if (joint := self.settings.joint).steps:
            floors = self.csfm.floors(self.splits.train.x, self.labels, fitting_of(self.settings))
            self.run("joint", stage := JointStage(self.csfm, floors, joint, "model.joint"), joint)
            stage.finish()
        # A deep network may have no samples to give. That is no reason to lose it, and `sample` says why.
        with suppress(BeliefnetsError), warnings.catch_warnings(action="ignore", category=BeliefnetsWarning):
            self.pictures |= reconstruction_pictures(pipeline, splits, self.runner)
            self.pictures |= sample_pictures(pipeline, splits, self.runner, "mean", len(splits.classes))
        self.folds_are_blind = self._has_plenty() or not self._keeps_networks()
        return pipeline

    def refit(self, model: Model, splits: Splits, rows: Tensor) -> Model:
        if not self._keeps_networks() or self.settings.joint.steps:
            return super().refit(model, splits, rows)
        assert isinstance(model, Pipeline)
        csfm = CSFM(**self.csfm.arguments)
        kept = self._rows(rows)
        self._fit_mixtures(csfm, kept.x, kept.labels)
        return _around(csfm, model)

    def _rows(self, rows: Tensor) -> Split:
        """Those of a mask over the raw training set, in the model's space, with their bolder and lighter versions."""
        return self.splits.train[rows.repeat(len(self.splits.train) // len(rows))]

    def _has_plenty(self) -> bool:
        """Whether the networks hardly depend on any one fold. Copies of an image count as one."""
        real = self.labels[: len(self.labels) - self.splits.copies]
        return int(real.bincount().min()) >= _PLENTY_PER_FEATURE * known(self.settings.hidden)

    def _keeps_networks(self) -> bool:
        """Whether a fold fits only the mixtures again. In a benchmark, the paper's models do so from fewer samples."""
        enough = self.labels.bincount().min() >= max(_SAMPLES_TO_KEEP_NETWORKS, self.splits.train.x.shape[1])
        hurried = not (self.own_data or self.settings.tuned or self.splits.copies or self.settings.joint.steps)
        return self._has_plenty() or (hurried and bool(enough))

    def _train_networks(self, splits: Splits, start: Model | None) -> Pipeline:
        """The model with its networks trained, and its mixtures not yet fitted."""
        settings = choose_range(self.settings, splits)
        transforms, self.notes = build_transforms(settings, splits)
        inputs = apply_transforms(transforms, splits.train.x[:1])[0].shape[1]
        self.settings = settings = choose_rest(settings, splits, inputs)
        networks = [build_network(settings, inputs) for _ in splits.classes or [None]]
        self.csfm = build_csfm(settings, networks)
        pipeline = Pipeline(transforms, self.csfm, *((-math.inf, math.inf) if splits.levels is None else (0.0, 1.0)))
        if start is not None:
            if not (isinstance(start, Pipeline) and isinstance(start.model, CSFM)):
                raise BeliefnetsError(f"start_from is not a single PBN. Start {settings.name} from one that is.")
            adopt_weights(networks, start.model.networks)
            adopt_weights(pipeline.transforms, start.transforms)
        self.splits = with_strokes(splits, known(settings.strokes)).for_training(lambda x: pipeline(x)[0])

        if start is None:
            deviation = settings.feature_deviation if settings.init == "pca" else None
            for label, network in enumerate(networks):
                initialise(network, self._members(label), deviation, self.runner.generator("init", label))
            self.pretrain()
        snapshots = _Snapshots(self.csfm.stack, settings.trace)
        self.run(self.stage_name, self.stage(), settings, [snapshots])
        if snapshots.states and splits.test is not None:
            self._trace(pipeline, snapshots.states, splits.test)
        return pipeline

    def _search(self, splits: Splits, pipeline: Pipeline, keys: Sequence[str]) -> None:
        def project(rows: Tensor, held: Tensor) -> Fold:
            if self._has_plenty():
                recipe, fitted, kept = self, pipeline, self._rows(rows)
            else:
                recipe = self.for_fold(fold := splits.fold(rows))
                fitted, kept = recipe._train_networks(fold, None), recipe.splits.train
            networks, tested = recipe.csfm.networks, splits.train[held]
            with torch.no_grad():
                x = fitted(tested.x)[0]
                features, projections = [net.encode(kept.x) for net in networks], [net.project(x) for net in networks]
            return Fold(networks, features, kept.labels, projections, tested.labels)

        # Every process searches alone, on its CPU, and all take the leader's result.
        folds, cause = held_out(
            splits, known(self.settings.search_folds), self.runner.generator("search"), Team(), project
        )
        if folds:
            values = known(self.settings.starts) * (self.csfm.classes * self.csfm.networks[0].features) ** 2
            found = search(self.settings, keys, folds, MOST_MIXTURE_VALUES // 4 // values)
            self.settings = self.runner.team.from_leader(found)
        else:
            self.notes["search"] = f"skipped, since {cause}"

    def run(
        self, name: str, stage: DescentStage, settings: PbnStage | Joint, callbacks: Sequence[pl.Callback] = ()
    ) -> None:
        self.runner.fit(
            name,
            stage,
            self.splits,
            batch_size=settings.batch_size * self.csfm.classes,
            steps=settings.steps or 0,
            validate_every=settings.early_stopping.every,
            callbacks=callbacks,
        )

    def autoencoder_stage(self, settings: PbnStage, key: str) -> AutoencoderStage:
        return AutoencoderStage(self.csfm.networks, self.labels, settings, key, self.runner.generator("decoder"))

    @property
    def labels(self) -> Tensor:
        return self.splits.train.labels

    def _members(self, label: int) -> Tensor:
        return self.splits.train.x[self.labels == label]

    def _fit_outputs(self, csfm: CSFM) -> None:
        for label, network in enumerate(csfm.networks):
            network.fix_hidden(self._members(label))
        self._fit_mixtures(csfm, self.splits.train.x, self.labels)

    def _fit_mixtures(self, csfm: CSFM, x: Tensor, labels: Tensor) -> None:
        with self.runner.team.holding(csfm) as device:
            features = [in_blocks(network.encode, x, device).to(device) for network in csfm.networks]
            csfm.fit_features(features, labels.to(device), fitting_of(self.settings), self.runner.generator("starts"))

    @torch.no_grad()
    def _trace(self, pipeline: Pipeline, states: dict[int, dict[str, Tensor]], test: Split) -> None:
        """Figures 13 and 14: the test error, and the likelihood (21), of the networks as they were at each step."""
        final, labels = copy.deepcopy(self.csfm.stack.state_dict()), test.labels
        x, log_det = pipeline(test.x)
        for step, state in states.items():
            self.csfm.stack.load_state_dict(state)
            self._fit_outputs(self.csfm)
            total = sum(net.log_density(x[labels == label]).sum() for label, net in enumerate(self.csfm.networks))
            values = {"test_log_likelihood_nats": float(total + log_det.sum()) / len(x)}
            if error := self.runner.evaluate(pipeline, test, self.csfm.classes).metrics().get("error"):
                values["test_error_fraction"] = error.value
            self.runner.tracker.log_curves(f"{self.runner.prefix}trace", step, values)
        self.csfm.stack.load_state_dict(final)


class AutoencoderRecipe(_CsfmRecipe[AutoencoderPbn]):
    stage_name = "autoencoder"

    def stage(self) -> NetworksStage:
        return self.autoencoder_stage(self.settings, "model")


class GenerativeRecipe(_CsfmRecipe[GenerativePbn]):
    stage_name = "generative"

    def pretrain(self) -> None:
        if self.settings.init == "autoencoder":
            settings = self.settings.autoencoder
            self.run("autoencoder", self.autoencoder_stage(settings, "model.autoencoder"), settings)
            for label, network in enumerate(self.csfm.networks):
                network.standardise_sides(self._members(label))

    def stage(self) -> NetworksStage:
        return GenerativeStage(self.csfm.networks, self.labels, self.settings, "model")


class DeterministicRecipe(_CsfmRecipe[DeterministicPbn]):
    stage_name = "deterministic"
    reconstructs = True

    def stage(self) -> NetworksStage:
        return DeterministicStage(self.csfm.networks, self.labels, self.settings, "model")


class _Snapshots(pl.Callback):
    """Copies a module's weights after the chosen numbers of steps."""

    def __init__(self, module: nn.Module, steps: Sequence[int]) -> None:
        self._module, self._steps = module, set(steps)
        self.states: dict[int, dict[str, Tensor]] = {}
        self._take(0)

    def on_train_batch_end(self, trainer: pl.Trainer, *_: Any) -> None:
        self._take(trainer.global_step)

    def state_dict(self) -> dict[str, Any]:
        return {"states": self.states}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.states = dict(state_dict["states"])

    def _take(self, step: int) -> None:
        if step in self._steps:
            self.states[step] = copy.deepcopy(self._module.state_dict())


def _around(csfm: CSFM, pipeline: Pipeline) -> Pipeline:
    """Another model behind the same preprocessing."""
    return Pipeline(pipeline.transforms, csfm, pipeline.support.lower, pipeline.support.upper)
