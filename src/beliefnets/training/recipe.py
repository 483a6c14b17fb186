"""A recipe: how one kind of model is built, trained and finished. It is plain code, and needs no Trainer."""

__all__ = ["Recipe"]

import copy
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, ClassVar, Generic, Literal, Self, TypeVar

import torch
from torch import Generator, Tensor, nn

from beliefnets.data.splits import Splits, seeded_generator
from beliefnets.evaluation import offers, squared_errors
from beliefnets.inference.answering import input_dtype
from beliefnets.inference.sampling import BY_CODE
from beliefnets.metrics import METRICS, Metrics
from beliefnets.models.base import Model
from beliefnets.models.preprocessing.pipeline import Pipeline
from beliefnets.models.tabular.mixture import Shape
from beliefnets.models.tabular.profile import Profile
from beliefnets.models.tabular.table import TableModel
from beliefnets.models.wrapper import unwrapped
from beliefnets.settings.job import ModelSettings
from beliefnets.training.batches import Batch
from beliefnets.training.calibration import calibrate, classify_codes
from beliefnets.training.checkpoints import FoldCheckpoint
from beliefnets.training.pictures import Grid
from beliefnets.training.runner import Run, StageRunner
from beliefnets.training.stage import IdleStage, Stage
from beliefnets.training.tables import fit_profile

S = TypeVar("S", bound=ModelSettings)


class Recipe(Generic[S]):
    """Says how one kind of model is made from data.

    A subclass sets ``settings_class`` and defines ``build``. If the model takes training steps, it also defines
    ``stages``. ``Fit`` runs a recipe without a Trainer, and a ``ModelModule`` that names it runs it under one.

    Args:
        settings: the model's. None takes the defaults.

    Attributes:
        settings: a copy of those, in which ``build`` fills in what follows the data.
        splits: the data, without gaps if it is a table.
        model: the model as it stands, with its preprocessing.
        notes: what else was decided from the data, for the job to print.
        metrics: what training itself has measured, such as log Z.

    Examples:
        >>> import torch
        >>> from beliefnets.lightning import DataModule, Fit
        >>> from beliefnets.plugins import Model, ModelSettings
        >>> class Centre(Model):
        ...     kind = "examples.centre"
        ...     def __init__(self, mean):
        ...         super().__init__(mean=mean)
        ...     def encode(self, x):
        ...         return x - torch.tensor(self.arguments["mean"])
        >>> class CentreRecipe(Recipe):
        ...     settings_class = ModelSettings
        ...     def build(self, splits, start):
        ...         return Centre(splits.train.x.mean(0).tolist())
        >>> splits = DataModule.from_arrays([[1.5, 2], [2.5, 6], [5, 1]], test_fraction=0).splits
        >>> Fit(CentreRecipe()).train(splits).transform([[4, 3]])
        array([[1., 0.]], dtype=float32)
    """

    settings_class: ClassVar[type[ModelSettings]]
    reconstructs: ClassVar[bool] = False
    """Whether the model is a reducer, measured by its reconstruction error, and on the training set too. On
    labelled data it gets Gaussians for each class on its code, unless it classifies by itself."""
    calibrates_cheaply: ClassVar[bool] = False
    """Whether ``refit`` costs little beside training, on data of the benchmarks' sizes."""
    scores_hold_priors: ClassVar[bool] = True
    """Whether a class's score includes the logarithm of its share of the training set, as a log-probability does."""
    is_whole_after_each_step: ClassVar[bool] = True
    """Whether the model can answer without its stage's ``refresh``."""
    modalities: ClassVar[tuple[str, ...]] = ("table", "image", "array")
    """The kinds of data that the model takes."""
    regresses: ClassVar[tuple[str, ...]] = ()
    """Those for which ``calibrated`` gives a model that predicts the quantity in ``targets``."""
    unlabelled_use: ClassVar[Literal["none", "training", "self_training"]] = "none"
    """With "training", the rows without a label come last in ``splits.train``, with the class −1. With "self_training",
    those that the model is surest of get its own guesses for labels."""
    splits: Splits
    unfilled: Splits

    def __init__(self, settings: S | None = None) -> None:
        self.requested: S = self.settings_class() if settings is None else settings  # type: ignore[assignment]
        self.settings, self.run = copy.deepcopy(self.requested), Run()
        self.notes: dict[str, Any] = {}
        self.metrics: Metrics = {}
        self.origin: dict[str, Any] = {}
        self.targets: Tensor | None = None  # in a regression, the quantity of each training row
        self.answers: tuple[Tensor, Tensor] | None = None  # what `calibrated` found for held-out rows, and the truth
        self.prefix = ""  # goes before the stages' names, in a member of a combination
        self.is_fresh, self.is_fold = True, False
        self.continues = False  # the model that this fit starts from was trained on the same samples, and no others
        self.unfinished: str | None = None  # the stage in which training stopped, if later ones have not run
        # A LightningModule takes the holder's place, so that Lightning moves and saves the model.
        self.holder: Any = nn.Module()
        self.holder.register_module("profile", None)
        self.adopt: Callable[[Self], None] | None = None  # gives a fold what a subclass of that module overrides

    def build(self, splits: Splits, start: Model | None) -> Model:
        """The model before its first stage, preprocessing included. ``start`` is a saved one to take weights from."""
        raise NotImplementedError

    def stages(self) -> list[Stage]:
        """The stages that train ``self.model``, in order. It is called again on resuming, so it must change nothing."""
        return []

    def finish(self) -> None:
        """Work that is too slow for every checkpoint. It runs before the model is handed out."""

    def reopen(self) -> None:
        """Undo whatever ``finish`` did that one more step would make untrue."""

    def refit(self, rows: Tensor) -> Model:
        """The model as it would be from the training rows of a mask alone, for cross-validation."""
        return self._fit_fold(rows, "fold", self.settings).model

    def refit_is_independent(self) -> bool:
        """Whether ``refit`` knows nothing of the rows left out. Only then can they calibrate the test of novelty."""
        return True

    def density_shape(self) -> Shape:
        """What the user has asked of a table's density."""
        return Shape()

    def calibrated(self, folds: int) -> Model:
        """The trained model with all that it gets from held-out samples."""

        def refit(rows: Tensor) -> Model:
            if self.profile is None:
                return self.refit(rows)
            return TableModel(self.refit(rows), fit_profile(self.unfilled, self.generator("profile"), rows))

        if self.reconstructs and len(self.splits.classes) > 1:
            reducer, filled = unwrapped(self.model).eval(), self.unfilled.for_training(self.as_input)
            if not offers(reducer.class_scores, filled.train.x):
                model, held = classify_codes(reducer, filled, folds, self.run.strategy, self.generator)
                self.answers, self.origin[BY_CODE] = held.answers, True
                return model if self.profile is None else TableModel(model, self.profile)
        model, held = calibrate(
            self._with_profile().eval(),
            self.unfilled,
            folds,
            refit,
            self.run.strategy,
            self.generator("folds"),
            is_independent=self.refit_is_independent(),
            holds_priors=self.scores_hold_priors,
        )
        self.answers = held.answers
        return model

    def measure(self, model: Model, batch: Batch) -> dict[str, tuple[Tensor, str]]:
        """Metrics beyond those of ``Model.assess``, by name: a value for each row, and the unit."""
        if not self.reconstructs:
            return {}
        return {"sse": (squared_errors(model, batch.x), METRICS["sse"].unit)}

    def pictures(self) -> dict[str, Grid]:
        """What a job draws, by name, if the data are images."""
        return {}

    def generator(self, *purpose: object) -> Generator:
        """A random stream that depends only on the seed and the purpose."""
        return seeded_generator(self.seed, *purpose)

    @property
    def seed(self) -> int:
        return self.run.seed

    @property
    def model(self) -> Model:
        return self.holder.model

    @model.setter
    def model(self, model: Model) -> None:
        self.holder.model = model

    @property
    def profile(self) -> Profile | None:
        """Of a table. It fills the gaps of ``unfilled``, which gives the ``splits`` that the stages train on."""
        return self.holder.profile

    @property
    def sums_out(self) -> bool:
        """Whether the finished model sums out a table's missing values, and does not fill them."""
        return False

    def model_in_training(self, stage: Stage) -> Model:
        """The model to measure before its last stage has ended."""
        return self.model

    def as_input(self, x: Tensor) -> Tensor:
        """Rows without gaps, in the model's dtype."""
        return (x if self.profile is None else self.profile.impute(x).to(x.dtype)).to(input_dtype(self.model))

    def prepare(self, x: Tensor) -> Tensor:
        """What a stage trains on, unless it has ``inputs`` of its own."""
        return model.prepare(x) if isinstance(model := unwrapped(self.model), Pipeline) else x.float()

    def begin_stages(self, runner: StageRunner) -> None:
        with runner.on_cpu():
            stages = [*self.stages(), IdleStage()]
        for stage in stages:
            stage.inputs, stage.prefix = stage.inputs or self.prepare, stage.prefix or self.prefix
        runner.begin(stages, self.splits)

    @contextmanager
    def on_device(self, part: nn.Module) -> Iterator[torch.device]:
        """Between steps all is on the CPU. This lends a part of the model to the device that trains it."""
        part.to(self.run.strategy.root_device)
        try:
            yield self.run.strategy.root_device
        finally:
            part.cpu()

    def _with_profile(self) -> Model:
        model = unwrapped(self.model)
        return model if self.profile is None else TableModel(model, self.profile)

    def _fit_fold(self, rows: Tensor, purpose: str, settings: S, **attributes: Any) -> Self:
        """A recipe like this one, trained on the training rows of a mask."""
        fold = type(self)(settings)
        fold.run, fold.prefix, fold.is_fold = self.run.for_fold(), self.prefix, True
        fold.splits = fold.unfilled = self.splits.fold(rows)
        vars(fold).update(attributes)
        if self.adopt is not None:
            self.adopt(fold)
        fold.model = fold.build(fold.splits, None)
        name = f"{self.prefix}{purpose}_{fold.splits.train.digest()}"
        checkpoint = FoldCheckpoint(self.run.checkpoints, name, fold.holder)
        runner = StageRunner(
            fold.run, fold.holder.to(fold.run.strategy.root_device), fold.as_input, checkpoint.progress
        )
        fold.begin_stages(runner)
        runner.train(checkpoint.follow(runner))
        with runner.on_cpu():
            runner.close()
            fold.finish()
        fold.holder.cpu().eval()
        return fold
