"""The settings of one job, and the bases of its config groups."""

__all__ = [
    "USUAL_MODELS",
    "Augmentation",
    "DataSettings",
    "JobSettings",
    "ModelSettings",
    "StudySettings",
    "check_folds",
]

from dataclasses import dataclass, field
from numbers import Integral
from typing import Any, ClassVar

from beliefnets.errors import BeliefnetsError
from beliefnets.settings import limits
from beliefnets.settings.descent import check_targets
from beliefnets.settings.loggers import LoggerSettings
from beliefnets.settings.registry import FROM_GROUP, Option
from beliefnets.settings.rules import Settings, setting
from beliefnets.settings.targets import find_target
from beliefnets.settings.trainer import TrainerSettings

USUAL_MODELS = {"table": "pbn_tuned", "image": "pbn_convolutional", "series": "pbn_series"}
"""For each modality of the data."""


@dataclass
class Augmentation(Settings):
    """More training images, for any model. Each distortion is drawn evenly between plus and minus its limit.

    The copies are made once, after the validation and test sets are taken out, and cross-validation keeps an image and
    its copies together.
    """

    copies: int = setting(0, at_least=0)
    """The number of distorted copies that are added for each training image."""
    rotation: float = setting(15.0, at_least=0, at_most=180)
    """The limit of the rotation, in degrees."""
    scale: float = setting(0.12, at_least=0, below=1)
    """The limit of the change in width, and of that in height, as a fraction."""
    shear: float = setting(0.2, at_least=0)
    """The limit of the shear."""
    shift: float = setting(0.05, at_least=0, below=1)
    """The limit of the shift, as a fraction of the image's side."""
    mirror: bool = False
    """Whether each image is also added with its left and right exchanged. The copies are then of both."""


@dataclass
class DataSettings(Option):
    """The base of the ``data`` group. A subclass sets ``name`` and ``reader``, and adds its own keys as fields.

    Examples:
        >>> from beliefnets.lightning import DataModule
        >>> settings = DataModule("mnist389r", validation=0.2).settings
        >>> isinstance(settings, DataSettings), settings.name, settings.reader
        (True, 'mnist389r', 'beliefnets.data.mnist:read_mnist389r')
    """

    config_group = "data"
    reader: ClassVar[str]
    """"module:function", called with these settings and the seed to give the ``Splits``."""
    is_benchmark: ClassVar[bool] = False
    """Whether models are compared on it in sweeps, where they skip any calibration that costs whole trainings."""

    validation: float = setting(0.0, at_least=0, below=1)
    """The share of each class's training samples that is held out, for early stopping and for choosing settings."""
    folds: int | None = setting(None, at_least=2)
    """For cross-validation, the number of folds into which the rows are dealt. ``test_fraction`` then has no effect. A
    built-in data set with a test set of its own deals out only its training set."""
    fold: int | None = setting(None, at_least=0)
    """The fold that this job tests on, counted from 0. It trains on the others."""
    labelled_per_class: int | None = setting(None, at_least=1)
    """For experiments: keeps so many training labels of each class, picked by the seed, and hides the others."""
    augmentation: Augmentation = setting(Augmentation())
    """Distorted copies of the training images."""
    dequantise: bool = False
    """Whether every model that gives pixels a density first spreads each pixel evenly over the step between two grey
    levels. Other models ignore this."""

    def check_fold(self) -> None:
        if self.folds is None and self.fold is not None:
            raise BeliefnetsError("data.fold needs the number of folds. Add data.folds=5, for instance.")
        if self.folds is not None and (self.fold is None or self.fold >= self.folds):
            raise BeliefnetsError(
                f"data.folds is {self.folds}, so data.fold must be from 0 to {self.folds - 1}. To run every fold, give "
                f"-m 'data.fold=range({self.folds})'."
            )
        if self.folds is not None and getattr(self, "test_path", None):
            raise BeliefnetsError("data.folds tests on the rows of data.path alone. Leave out data.test_path.")


@dataclass
class ModelSettings(Option):
    """The base of the ``model`` group. A subclass sets ``name`` and ``_target_``, and adds its own keys as fields.

    Examples:
        >>> from dataclasses import dataclass
        >>> from beliefnets.plugins import setting
        >>> @dataclass
        ... class Sized(ModelSettings):
        ...     hidden: int = setting(4, at_least=1)
        >>> Sized(hidden=0).check("model.")
        Traceback (most recent call last):
        beliefnets.errors.BeliefnetsError: model.hidden is 0. Give a number that is at least 1.
    """

    config_group = "model"

    _target_: str = FROM_GROUP
    """The LightningModule that trains the model. It may name your own subclass of that module."""

    def needs_validation(self) -> str | None:
        """The key of a setting that asks for a validation split, if any does."""
        return None


@dataclass
class StudySettings(Option):
    """The base of the ``study`` group: a job that draws figures, in place of training ``model``."""

    config_group = "study"
    function: ClassVar[str]
    """"module:function", called with the job's settings and a function that fits a module, to give the ``Findings``."""


@dataclass
class ReportSettings(Settings):
    """What a sweep's report shows."""

    metric: str | None = None
    """The metric by which the report ranks, draws and tests the settings: any of ``result.json``, or ``seconds``. Null
    shows each model by the first that it has of ``error``, ``rmse``, ``sse`` and ``log_density``."""
    higher_is_better: bool | None = None
    """Set this to true for a metric of your own that is not a loss. Null is right for every built-in metric."""
    figures: list[str] = setting([])
    """More figures of the whole sweep, among ``traces``, ``faces`` and ``combination``."""


@dataclass
class JobSettings(Settings):
    """Everything that decides one job's result."""

    data: DataSettings = field(default_factory=DataSettings)
    """The data set, chosen by ``data=NAME``."""
    model: ModelSettings = field(default_factory=ModelSettings)
    """The model, chosen by ``model=NAME``."""
    trainer: TrainerSettings = field(default_factory=TrainerSettings)
    """Where the job runs, chosen by ``trainer=cpu``, ``gpu`` or ``ddp``."""
    callbacks: dict[str, Any] = field(default_factory=dict)
    """Lightning's callbacks, chosen by ``callbacks=NAME`` or a list of names: ``early_stopping``, ``model_checkpoint``,
    ``learning_rate`` and ``progress``. ``+callbacks.NAME._target_=CLASS`` adds your own."""
    logger: dict[str, Any] = field(default_factory=dict)
    """Where curves and figures are sent, chosen by ``logger=NAME`` or a list of names: ``wandb`` (the default),
    ``csv``, ``tensorboard`` and ``none``. ``+logger.NAME._target_=CLASS`` adds your own."""
    report: ReportSettings = field(default_factory=ReportSettings)
    """What a sweep's report shows."""
    study: StudySettings | None = None
    """``study=NAME`` draws one of the duality paper's figures, in place of training ``model``."""
    seed: int = setting(0, at_least=0, below=2**63)
    """Decides the split, the starting weights and the order of the batches. Models that share a seed share their
    split."""
    calibration_folds: int | None = setting(None, at_least=0, at_most=limits.FOLDS)
    """The number of folds of the cross-validation that calibrates probabilities and novelty. 0 skips it. Null is 5 for
    a PBN or an SVM, or 3 above 5,000 samples. For other classifiers it is 3 on your own data and 0 on the built-in
    sets."""
    start_from: str | None = None
    """A model file or a job's folder, of the same structure, whose weights training starts from. The job warns if that
    model was trained on other samples, since some may be in this job's test set."""
    max_steps: int | None = setting(None, at_least=1)
    """Cuts every stage short at so many steps, to try a sweep before running it. A stage that samples still ends its
    epoch."""

    def check_together(self, prefix: str) -> None:
        check_folds(self.calibration_folds)
        self.data.check_fold()
        check_targets(self)
        LoggerSettings.of(self.logger)
        key = self.model.needs_validation()
        if key and not self.data.validation:
            raise BeliefnetsError(f"model.{key} needs a validation split. Add data.validation=0.2, for instance.")
        for name, node in self.callbacks.items():
            if node is not None and not (isinstance(node, dict) and "_target_" in node):
                raise BeliefnetsError(
                    f"callbacks.{name} names no class. Add +callbacks.{name}._target_=CLASS, or choose callbacks=NAME."
                )
            if node is not None:
                find_target(node["_target_"], f"callbacks.{name}", "pytorch_lightning.Callback", node)
                if str(node.get("monitor")).startswith("validation/") and not self.data.validation:
                    raise BeliefnetsError(f"callbacks.{name} watches {node['monitor']}. Add data.validation=0.2.")
        if self.model._target_ != type(self.model)._target_:
            module = find_target(self.model._target_, "model", "beliefnets.lightning.ModelModule")
            if module.settings_class is not type(self.model):
                raise BeliefnetsError(
                    f"model._target_ trains the model {module.settings_class.name}, but these are the settings of "
                    f"{type(self.model).name}. Choose model={module.settings_class.name}."
                )


def check_folds(folds: object) -> None:
    if folds is not None and (not isinstance(folds, Integral) or folds == 1 or not 0 <= int(folds) <= limits.FOLDS):
        raise BeliefnetsError(f"calibration_folds is {folds!r}. Give 0 to skip calibration, or 2 to {limits.FOLDS:,}.")
