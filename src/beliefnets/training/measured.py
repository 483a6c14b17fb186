"""A module's data, and its validation and test steps: its stage's loss, and the metrics of ``result.json``."""

__all__ = ["MeasuredModule"]

import copy
import dataclasses
import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, ClassVar

import torch
from torch import Generator, Tensor, nn

from beliefnets.data.pixels import PixelScale
from beliefnets.data.schema import Schema
from beliefnets.data.splits import Split, Splits, seeded_generator
from beliefnets.errors import BeliefnetsError
from beliefnets.evaluation import squared_errors
from beliefnets.metrics import METRICS
from beliefnets.models.base import Model
from beliefnets.storage.migrations.models import schema_of
from beliefnets.storage.trained import assemble, input_dtype
from beliefnets.tabular.profile import Profile
from beliefnets.training.batches import Batch, Batches
from beliefnets.training.datamodule import DataModule
from beliefnets.training.evaluation import Evaluation, Metrics, novelty_metrics, offers
from beliefnets.training.loaders import as_batch, batch_hooks, padding_starts, read_training_loader
from beliefnets.training.stage import IdleStage
from beliefnets.training.staged import StagedModule
from beliefnets.training.starting import check_columns
from beliefnets.training.tables import fit_profile, screened


class MeasuredModule(StagedModule):
    reconstructs: ClassVar[bool] = False
    """Whether the model is a reducer, measured by its reconstruction error, and on the training set too."""
    model: Model
    about: dict[str, Any]
    """What a model file holds besides the model."""

    def __init__(self, seed: int | None, pixels: bool | None) -> None:
        super().__init__()
        self._own_seed, self.pixels, self.on_benchmark, self.is_fold = seed, pixels, False, False
        self.profile: Profile | None = None
        """Of a table. It fills the gaps of ``unfilled``, which gives the ``splits`` that the stages train on."""
        self.metrics: Metrics = {}
        """What training itself has measured, such as log Z."""
        self.results: dict[str, Metrics] = {}
        """By split: the metrics of the last ``trainer.validate`` and ``trainer.test``, with their units."""
        self.confusion: dict[str, list[list[int]]] = {}
        self._evaluation: Evaluation | None = None
        self._own_rows = math.inf

    def refresh(self) -> None:
        """Bring the model up to date with the present stage's weights."""
        raise NotImplementedError

    def make_usable(self, *, calibrated: bool = False) -> None:
        """The same, and whatever else a model needs before it is handed out."""
        raise NotImplementedError

    def filled(self, x: Tensor) -> Tensor:
        """x without gaps, as the stages need it."""
        return x if self.profile is None else self.profile.impute(x).to(x.dtype)

    def read_data(self) -> Splits:
        """Set ``splits`` and ``seed`` from the Trainer's data, and return that data as it was given."""
        if data := self.datamodule:
            if hooks := batch_hooks(self.trainer):
                raise BeliefnetsError(
                    f"A beliefnets DataModule cannot honour {hooks[0].__name__}, since the model is also fitted to its "
                    "samples as they are. Change the data first, or use a DataLoader of your own."
                )
            given, self.batch_size, seed = data.splits, data.batch_size, data.seed
            self.on_benchmark |= data.is_benchmark
        else:
            given, self.batch_size = read_training_loader(self.trainer, self.pixels)
            seed = self.strategy.broadcast(torch.initial_seed())
        if self.trainer.state.fn == "fit":
            self.seed = seed if self._own_seed is None else self._own_seed
        self.splits = self.unfilled = given
        if given.is_table and not self.is_fold:
            self.unfilled = screened(given)
            self.profile = self.profile or fit_profile(self.unfilled, self.generator("profile"))
            whole = self.unfilled.for_training(copy.deepcopy(self.profile).cpu().impute)
            self.splits = dataclasses.replace(whole.for_training(lambda x: x.to(given.train.x.dtype)), test=given.test)
        return given

    @property
    def datamodule(self) -> DataModule | None:
        """The Trainer's, if it is one of ours."""
        return data if isinstance(data := getattr(self.trainer, "datamodule", None), DataModule) else None

    def model_in_training(self) -> Model:
        """The model to measure before its last stage has ended."""
        return self.model

    def measure(self, model: Model, batch: Batch) -> dict[str, tuple[Tensor, str]]:
        """Metrics beyond those of ``Model.assess``, by name: a value for each row, and the unit."""
        if not self.reconstructs:
            return {}
        return {"sse": (squared_errors(model, batch.x), METRICS["sse"].unit)}

    def generator(self, *purpose: object) -> Generator:
        """A random stream that depends only on the seed and the purpose."""
        return seeded_generator(self.seed, *purpose)

    @contextmanager
    def on_device(self, part: nn.Module) -> Iterator[torch.device]:
        """Within ``on_cpu``, lend a part of the model to the Trainer's device."""
        device = self.strategy.root_device if self._trainer else torch.device("cpu")
        part.to(device)
        try:
            yield device
        finally:
            part.cpu()

    def evaluate(self, model: Model, split: Split) -> tuple[Metrics, list[list[int]] | None]:
        """Outside Lightning's loops. All processes take part, and the model must be on the Trainer's device."""
        evaluation = self._evaluation_of(model)
        for batch in Batches(split, self.strategy):
            evaluation.update(self.as_batch(batch))
        return evaluation.compute(self.strategy)

    def training_metrics(self) -> Metrics:
        """Those of ``result.json`` that belong to neither the validation set nor the test set."""
        if self.reconstructs and hasattr(self, "splits") and "train" not in self.results:
            device = self.device
            self._keep("train", *self.evaluate(self.to(self.strategy.root_device).model, self.splits.train))
            self.to(device)
        return self.results.get("train", {}) | self.metrics

    def as_batch(self, batch: Any) -> Batch:
        if not isinstance(batch, Batch):
            batch = as_batch(batch, assemble(self.model, self.about), self.trainer, self._own_rows)
            self._own_rows -= len(batch.x)
        x = self.filled(batch.x) if self.trainer.state.fn == "fit" else batch.x
        return dataclasses.replace(batch, x=x.to(input_dtype(self.model)))

    def on_train_start(self) -> None:
        self.results, self.confusion = {}, {}

    def on_validation_start(self) -> None:
        fitting, model = self.trainer.state.fn == "fit", None
        if not fitting:
            model = self._finished_model()
            if self._saved is not None and hasattr(self, "splits"):
                self.begin()
        elif not self.lean:
            self.refresh()
            model = self.model_in_training()
        if self.stage_name:
            self.stage.to(self.device).eval()
        self._evaluation = None if model is None else self._evaluation_of(model)
        self._own_rows = padding_starts(self.trainer.val_dataloaders)

    def validation_step(self, batch: Any, batch_idx: int, dataloader_idx: int = 0) -> None:
        _check_one_loader(dataloader_idx)
        if len((batch := self.as_batch(batch)).x):
            if self.stage_name:
                self.stage.validation_step(self.for_stage(dataclasses.replace(batch, x=self.filled(batch.x))))
            if self._evaluation is not None:
                self._evaluation.update(batch)

    def on_validation_epoch_end(self) -> None:
        row, self._own_rows = self.end_validation() if self.stage_name else {}, math.inf
        if self._evaluation is not None:
            metrics, confusion = self._evaluation.compute(self.strategy)
            if self.trainer.state.fn != "fit":
                self._keep("validation", metrics, confusion)
            if self.stage_name and isinstance(self.stage, IdleStage):
                row = _loss_of(metrics)
            row = row | {f"validation/{name}": metric.value for name, metric in metrics.items()}
        self.publish(row)

    def on_test_start(self) -> None:
        model = self._finished_model()
        self._evaluation = self._evaluation_of(model, false_alarms=True)
        self._own_rows = padding_starts(self.trainer.test_dataloaders)

    def test_step(self, batch: Any, batch_idx: int, dataloader_idx: int = 0) -> None:
        _check_one_loader(dataloader_idx)
        if self._evaluation is not None and len((batch := self.as_batch(batch)).x):
            self._evaluation.update(batch)

    def on_test_epoch_end(self) -> None:
        assert self._evaluation is not None
        (metrics, confusion), self._own_rows = self._evaluation.compute(self.strategy), math.inf
        splits = self.datamodule and self.datamodule.splits
        if splits and splits.test and splits.novel is not None:
            known, novel = (x.to(input_dtype(self.model)) for x in (splits.test.x, splits.novel))
            if offers(self.model.typicality, known[:1].to(self.device)):
                metrics |= novelty_metrics(self.model, known, novel, self.device)
        self._keep("test", metrics, confusion)
        self.publish({name: metric.value for name, metric in (self.results["test"] | self.training_metrics()).items()})

    def on_predict_start(self) -> None:
        self._finished_model()

    def predict_step(self, batch: Any, batch_idx: int, dataloader_idx: int = 0) -> Tensor:
        return self._answer(self.as_batch(batch[0] if isinstance(batch, list | tuple) else batch).x)

    def forward(self, x: Tensor) -> Tensor:
        """A classifier's log-probabilities, (rows, classes), and any other model's codes."""
        self.make_usable()
        scale = PixelScale(schema := self._schema(), eight_bit=x.dtype == torch.uint8)
        x = x.flatten(1).to(input_dtype(self.model), copy=bool(schema.gap_codes))
        return self._answer(scale(schema.blank_codes(x)))

    def _schema(self) -> Schema:
        return schema_of(self.model, self.about)

    def _answer(self, x: Tensor) -> Tensor:
        self.make_usable()
        x = x.to(input_dtype(self.model))
        classifies = len(self.about["classes"]) > 1 and offers(self.model.class_scores, x)
        if classifies:
            return self.model.class_scores(self._schema().without_wild(x)).log_softmax(1)
        return self.model.encode(x)

    def _evaluation_of(self, model: Model, *, false_alarms: bool = False) -> Evaluation:
        table = None if self.profile is None else self._schema()
        return Evaluation(model, len(self.about["classes"]), self.measure, false_alarms=false_alarms, table=table)

    def _finished_model(self) -> Model:
        if (data := self.datamodule) and hasattr(self, "model"):
            splits, classes = data.splits, self.about["classes"]
            if splits.train.x.shape[1] != math.prod(self.about["shape"]) or (
                classes and splits.classes not in ([], classes)
            ):
                raise BeliefnetsError(
                    f"The model has the classes {classes} and inputs of shape {tuple(self.about['shape'])}, but the "
                    f"data has {splits.classes} and {splits.shape}. Give data of the kind that it was trained on."
                )
            check_columns(self._schema(), splits.schema, "The model")
            if not hasattr(self, "splits") and self.about["origin"]["trained_on"] == [splits.train.digest()]:
                self.read_data()
        self.make_usable(calibrated=hasattr(self, "splits"))
        return self.model

    def _keep(self, split: str, metrics: Metrics, confusion: list[list[int]] | None) -> None:
        self.results[split] = {f"{split}/{name}": metric for name, metric in metrics.items()}
        self.confusion |= {split: confusion} if confusion else {}


def _check_one_loader(index: int) -> None:
    if index:
        raise BeliefnetsError("A module measures one loader at a time. Call validate or test once for each loader.")


def _loss_of(metrics: Metrics) -> dict[str, float]:
    """For a model that takes no steps, and so has no loss of its own."""
    name = next((name for name in ("log_likelihood", "sse", "error") if name in metrics), None)
    return {"validation/loss": metrics[name].value * (-1 if name == "log_likelihood" else 1)} if name else {}
