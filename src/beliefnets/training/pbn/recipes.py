"""Training a CSFM: start the networks, run their stages, and fit the mixtures."""

__all__ = ["AutoencoderRecipe", "DeterministicRecipe", "GenerativeRecipe"]

import copy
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
from beliefnets.settings.pbn import AutoencoderPbn, DeterministicPbn, GenerativePbn, Pbn, PbnStage
from beliefnets.settings.rules import known
from beliefnets.training.pbn.building import build_network, build_transforms, initialise
from beliefnets.training.pbn.defaults import MOST_MIXTURE_VALUES, choose_range, choose_rest
from beliefnets.training.pbn.stages import AutoencoderStage, DeterministicStage, GenerativeStage, NetworksStage
from beliefnets.training.pictures import reconstruction_pictures, sample_pictures
from beliefnets.training.recipe import Recipe, adopt_weights

P = TypeVar("P", bound=Pbn)

_SAMPLES_TO_KEEP_NETWORKS = 100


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
        settings = choose_range(self.settings, splits)
        transforms, self.notes = build_transforms(settings, splits)
        inputs = apply_transforms(transforms, splits.train.x[:1])[0].shape[1]
        self.settings = settings = choose_rest(settings, splits, inputs, int(_labels(splits.train).bincount().min()))
        components = known(settings.components)
        networks = [build_network(settings, inputs) for _ in splits.classes or [None]]
        if (values := components * (len(networks) * networks[0].features) ** 2) > MOST_MIXTURE_VALUES:
            raise BeliefnetsError(
                f"The mixtures of {len(networks)} classes would hold {values:,} values, and the limit is "
                f"{MOST_MIXTURE_VALUES:,}. Lower model.hidden or model.components."
            )
        self.csfm = CSFM(networks, components, settings.temperature, settings.preference, settings.classifier)
        pipeline = Pipeline(transforms, self.csfm, *((-math.inf, math.inf) if splits.levels is None else (0.0, 1.0)))
        if start is not None:
            if not (isinstance(start, Pipeline) and isinstance(start.model, CSFM)):
                raise BeliefnetsError(f"start_from is not a single PBN. Start {settings.name} from one that is.")
            adopt_weights(networks, start.model.networks)
            adopt_weights(pipeline.transforms, start.transforms)
        self.splits = splits.for_training(lambda x: pipeline(x)[0])

        if start is None:
            deviation = settings.feature_deviation if settings.init == "pca" else None
            for label, network in enumerate(networks):
                initialise(network, self._members(label), deviation, self.runner.generator("init", label))
            self.pretrain()
        snapshots = _Snapshots(self.csfm.stack, settings.trace)
        self.run(self.stage_name, self.stage(), settings, [snapshots])
        if snapshots.states and splits.test is not None:
            self._trace(pipeline, snapshots.states, splits.test)
        self._fit_outputs(self.csfm)
        # A deep network may have no samples to give. That is no reason to lose it, and `sample` says why.
        with suppress(BeliefnetsError), warnings.catch_warnings(action="ignore", category=BeliefnetsWarning):
            self.pictures |= reconstruction_pictures(pipeline, splits, self.runner)
            self.pictures |= sample_pictures(pipeline, splits, self.runner, "mean", len(splits.classes))
        return pipeline

    def refit(self, model: Model, splits: Splits, rows: Tensor) -> Model:
        """With enough samples the networks hardly depend on any one fold, and only the mixtures are fitted again."""
        if self.labels.bincount().min() < max(_SAMPLES_TO_KEEP_NETWORKS, self.splits.train.x.shape[1]):
            return super().refit(model, splits, rows)
        assert isinstance(model, Pipeline)
        csfm = CSFM(**self.csfm.arguments)
        self._fit_mixtures(csfm, self.splits.train.x[rows], self.labels[rows])
        return Pipeline(model.transforms, csfm, model.support.lower, model.support.upper)

    def run(self, name: str, stage: NetworksStage, settings: PbnStage, callbacks: Sequence[pl.Callback] = ()) -> None:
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
        return _labels(self.splits.train)

    def _members(self, label: int) -> Tensor:
        return self.splits.train.x[self.labels == label]

    def _fit_outputs(self, csfm: CSFM) -> None:
        for label, network in enumerate(csfm.networks):
            network.fix_hidden(self._members(label))
        self._fit_mixtures(csfm, self.splits.train.x, self.labels)

    def _fit_mixtures(self, csfm: CSFM, x: Tensor, labels: Tensor) -> None:
        with self.runner.team.holding(csfm) as device:
            csfm.fit_mixtures(x.to(device), labels.to(device), known(self.settings.variance_floor))

    @torch.no_grad()
    def _trace(self, pipeline: Pipeline, states: dict[int, dict[str, Tensor]], test: Split) -> None:
        """Figures 13 and 14: the test error, and the likelihood (21), of the networks as they were at each step."""
        final, labels = copy.deepcopy(self.csfm.stack.state_dict()), _labels(test)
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


def _labels(split: Split) -> Tensor:
    """Unlabelled data is one class."""
    return torch.zeros(len(split), dtype=torch.long) if split.y is None else split.y
