"""A stage: one part of a model's training, with an optimiser, a loss and batches of its own."""

__all__ = ["IdleStage", "Stage"]

import math
from collections.abc import Callable
from typing import Any, ClassVar

import torch
from pytorch_lightning.strategies import SingleDeviceStrategy
from torch import Generator, Tensor, nn

from beliefnets.data.splits import Split, seeded_generator
from beliefnets.evaluation import RunningMeans
from beliefnets.training.batches import Batch
from beliefnets.training.collectives import Strategy


class Stage(nn.Module):
    """Trains the modules that it holds as attributes, for so many ``epochs`` or so many ``steps``.

    To be resumable, a stage keeps its state in parameters and buffers, or adds it to ``progress``. With several
    processes, that state must be the same on each by the end of every epoch.

    Attributes:
        inputs: takes samples in the data's own units to what the stage trains on. None is the model's preprocessing.
        before, after: called with the stage's training set, on the CPU, when the stage begins and when it has ended.
        refresh: fits the model's other parts to the stage's present weights, for a checkpoint or a metric.
        needed: false for a stage whose work a saved model has done already.

    Examples:
        >>> from beliefnets.lightning import RBMModule
        >>> class Reporting(RBMModule):
        ...     def configure_stages(self):
        ...         stages = super().configure_stages()
        ...         stages[0].before = lambda train: print(f"{stages[0].name} begins on {len(train)} rows")
        ...         return stages
        >>> import pytorch_lightning as pl, torch
        >>> from beliefnets.lightning import DataModule
        >>> data = DataModule.from_arrays(torch.rand(50, 4).round(), test_fraction=0)
        >>> pl.Trainer(max_epochs=1, barebones=True).fit(Reporting(hidden=2), data)
        rbm begins on 50 rows
    """

    loss_name: ClassVar[str]
    """The loss curve's name, ending in its unit."""
    takes_gradients: ClassVar[bool] = False
    takes_mixed_precision: ClassVar[bool] = False
    progress_keys: ClassVar[tuple[str, ...]] = ("epoch", "step", "stopped", "origin", "logged")

    def __init__(self, name: str, batch_size: int, *, epochs: float = math.inf, steps: float = math.inf) -> None:
        super().__init__()
        self.name, self.prefix, self.batch_size, self.epochs, self.steps = name, "", batch_size, epochs, steps
        self.uncut: tuple[float, float] | None = None
        """The epochs and the steps that it would have had without the job's ``max_steps``."""
        self.inputs: Callable[[Tensor], Tensor] | None = None
        self.before: Callable[[Split], object] | None = None
        self.after: Callable[[Split], object] | None = None
        self.refresh: Callable[[], object] | None = None
        self.needed = True
        self.shared: object = None
        """Set it to let a sweep's jobs train the stage once between them. Its ``repr`` must hold whatever decides the
        result, beyond the data, the seed, the stage's length and its starting ``state_dict``."""
        self.data = Split(torch.empty(0, 0))
        self.strategy: Strategy = SingleDeviceStrategy()
        self.seed, self.steps_per_epoch = 0, 1
        self.epoch, self.step, self.stopped = 0, 0, False
        self.origin = {"epochs": 0, "steps": 0, "updates": 0}
        """The Trainer's epochs and steps, and the earlier stages' steps, when this one began."""
        self.logged: list[str] = []
        self.means = {"train": RunningMeans(), "validation": RunningMeans()}
        self.optimizer: torch.optim.Optimizer
        self.scheduler: dict[str, Any] | None = None

    @property
    def title(self) -> str:
        """The name, after that of the member of a combination that the stage belongs to."""
        return self.prefix + self.name

    @property
    def done(self) -> bool:
        return self.stopped or self.step >= self.steps or self.epoch >= self.epochs

    @property
    def total_steps(self) -> int:
        return int(min(self.steps, self.epochs * self.steps_per_epoch))

    @property
    def is_cut_short(self) -> bool:
        """Whether ``max_steps`` has ended it, and neither its own length nor early stopping."""
        if self.uncut is None:
            return False
        epochs, steps = self.uncut
        if self.takes_gradients:
            return self.steps <= self.step < min(steps, epochs * self.steps_per_epoch)
        return self.epochs < epochs and self.step < steps

    def generator(self, *purpose: object) -> Generator:
        """A random stream that depends only on the seed, the stage's name and the purpose."""
        return seeded_generator(self.seed, self.name, *purpose)

    def setup(self, train: Split) -> None:
        """Make ``data`` from the training set, and whatever state follows from it. It is called again on resuming."""
        assert self.inputs is not None
        self.data = Split(self.inputs(train.x), train.y)
        if self.before is not None:
            self.before(self.data)

    def configure_optimizers(self) -> None:
        """Set ``optimizer``, and any ``scheduler``. This one only runs the step."""
        self.optimizer = ManualUpdate([{"params": [*self.parameters()], "lr": 0.0}], {})

    def training_step(self, batch: Batch) -> Tensor:
        raise NotImplementedError

    def validation_step(self, batch: Batch) -> None:
        raise NotImplementedError

    def validation_is_due(self, epoch_ended: bool) -> bool:
        """After a step, under a Trainer that leaves this to the stage."""
        return epoch_ended

    def record(self, name: str, value: Tensor, batch: Batch) -> None:
        """Add a mean over the batch to the curve "train_NAME" or "validation_NAME". End the name with its unit."""
        self.means["train" if self.training else "validation"].add(name, value, batch.weight)

    def start_epoch(self) -> None:
        """Called before each epoch, and on resuming within one."""

    def end_epoch(self, means: dict[str, float]) -> None:
        """Called with the means of what the epoch recorded."""

    def end_validation(self, means: dict[str, float]) -> None:
        """The same for a pass over the validation set."""

    def finish(self) -> None:
        """Called on the CPU, after the last step."""
        if self.after is not None:
            self.after(self.data)

    def progress(self) -> dict[str, Any]:
        """Tensors and plain values, from which ``load_progress`` goes on. Lightning keeps the optimiser's state."""
        return {"state": self.state_dict(), **{key: getattr(self, key) for key in self.progress_keys}}

    def load_progress(self, progress: dict[str, Any]) -> None:
        self.load_state_dict(self.state_dict() | progress["state"])
        vars(self).update({key: progress[key] for key in self.progress_keys if key in progress})


class IdleStage(Stage):
    """One empty step for a model that takes none, so that the Trainer still validates it and saves a checkpoint."""

    def __init__(self) -> None:
        super().__init__("idle", 1, steps=1)

    def setup(self, train: Split) -> None:
        self.data = train[:1]

    def training_step(self, batch: Batch) -> Tensor:
        self.stopped = True
        return batch.x.new_zeros(())

    def validation_step(self, batch: Batch) -> None:
        """It has no loss of its own, so the module logs the model's."""


class ManualUpdate(torch.optim.Optimizer):
    """For a stage whose ``training_step`` moves the weights. Callbacks can read and set the rate in its group."""

    def step(self, closure: Any = None) -> Any:
        return closure()

    def zero_grad(self, set_to_none: bool = True) -> None:
        """There is no gradient."""
