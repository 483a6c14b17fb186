"""The settings of one job, and the bases of its config groups."""

__all__ = [
    "Augmentation",
    "DataSettings",
    "DdpTrainer",
    "GpuTrainer",
    "JobSettings",
    "LoggerSettings",
    "ModelSettings",
    "StudySettings",
    "TrainerSettings",
]

from dataclasses import dataclass, field
from typing import ClassVar

from beliefnets.errors import BeliefnetsError
from beliefnets.settings.rules import Settings, setting

# OmegaConf's mark for a value that a config group must supply.
_FROM_GROUP = "???"


@dataclass
class Augmentation(Settings):
    """Affine copies of each training image. Each distortion is drawn evenly between plus and minus its limit."""

    copies: int = setting(0, at_least=0)
    rotation: float = setting(15.0, at_least=0, at_most=180)  # in degrees
    scale: float = setting(0.12, at_least=0, below=1)  # the change in width, and in height
    shear: float = setting(0.2, at_least=0)
    shift: float = setting(0.05, at_least=0, below=1)  # a fraction of the image's side


@dataclass
class DataSettings(Settings):
    """The base of the ``data`` group."""

    reader: ClassVar[str]
    """"module:function", called with these settings and the seed to give the ``Splits``."""

    name: str = _FROM_GROUP
    validation: float = setting(0.0, at_least=0, below=1)  # the fraction of each class's training set to hold out
    augmentation: Augmentation = setting(Augmentation())


@dataclass
class ModelSettings(Settings):
    """The base of the ``model`` group."""

    recipe: ClassVar[str]
    """"module:class" of the ``Recipe`` that trains the model."""

    name: str = _FROM_GROUP

    def needs_validation(self) -> str | None:
        """The key of a setting that asks for a validation split, if any does."""
        return None


@dataclass
class LoggerSettings(Settings):
    """The base of the ``logger`` group."""

    tracker: ClassVar[str]
    """"module:class" of the ``Tracker``."""
    sweep_tracker: ClassVar[str] = "beliefnets.experiments.sweep_tracker:SweepTracker"
    """The same for what is done once, before and after all jobs."""

    name: str = _FROM_GROUP


@dataclass
class StudySettings(Settings):
    """The base of the ``study`` group: a job that draws figures, in place of training ``model``."""

    function: ClassVar[str]
    """"module:function", called with the job's settings and its runner to give the ``Findings``."""

    name: str = _FROM_GROUP


@dataclass
class TrainerSettings(Settings):
    """The ``trainer`` group: where the work runs."""

    name: str = "cpu"
    # One thread makes a seed's result the same alone, in a serial sweep and in a parallel one. null uses every core.
    threads: int | None = setting(1, at_least=1)
    accelerator: str = setting("cpu", choices=("cpu", "gpu"))
    devices: int | None = setting(1, at_least=1)  # processes on each node, each with a GPU of its own; null: every GPU
    num_nodes: int = setting(1, at_least=1)  # more than one needs torchrun or SLURM to start the processes

    @property
    def distributed(self) -> bool:
        return self.devices != 1 or self.num_nodes > 1

    def check_together(self, prefix: str) -> None:
        if self.devices is None and self.accelerator == "cpu":
            raise BeliefnetsError(f"On the CPU, say how many processes to start: {prefix}devices=2, for instance.")


@dataclass
class GpuTrainer(TrainerSettings):
    name: str = "gpu"
    accelerator: str = setting("gpu", choices=("cpu", "gpu"))


@dataclass
class DdpTrainer(GpuTrainer):
    name: str = "ddp"
    devices: int | None = setting(None, at_least=1)


@dataclass
class ReportSettings(Settings):
    """What a sweep draws from its jobs' results."""

    figures: list[str] = setting([])  # names of modules in beliefnets.reporting.figures


@dataclass
class JobSettings(Settings):
    """Everything that decides one job's result."""

    data: DataSettings = field(default_factory=DataSettings)
    model: ModelSettings = field(default_factory=ModelSettings)
    trainer: TrainerSettings = field(default_factory=TrainerSettings)
    logger: LoggerSettings = field(default_factory=LoggerSettings)
    report: ReportSettings = field(default_factory=ReportSettings)
    study: StudySettings | None = None
    seed: int = setting(0, at_least=0, below=2**63)
    # Of the cross-validation that calibrates probabilities and novelty. 0 skips it; null follows model and data.
    calibration_folds: int | None = setting(None, at_least=0)
    start_from: str | None = None  # a model file or a job's folder, whose weights training starts from
    max_steps: int | None = setting(None, at_least=1)  # cuts every stage short, to try a sweep out before running it

    def check_together(self, prefix: str) -> None:
        if self.calibration_folds == 1:
            raise BeliefnetsError("calibration_folds is 1, which leaves nothing to train on. Give 0, or 2 or more.")
        key = self.model.needs_validation()
        if key and not self.data.validation:
            raise BeliefnetsError(f"model.{key} needs a validation split. Add data.validation=0.2, for instance.")
