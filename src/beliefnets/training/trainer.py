"""The Trainer as the command and the estimators make it: silent, and honest about signals."""

__all__ = ["leave_mps", "make_trainer", "quietly", "torch_threads"]

import logging
import signal
import sys
import threading
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import pytorch_lightning as pl
import torch
from pytorch_lightning.accelerators import CPUAccelerator
from pytorch_lightning.loggers import Logger
from pytorch_lightning.plugins.environments import LightningEnvironment
from pytorch_lightning.strategies import SingleDeviceStrategy
from pytorch_lightning.utilities import rank_zero_info
from pytorch_lightning.utilities.exceptions import SIGTERMException
from pytorch_lightning.utilities.warnings import PossibleUserWarning

from beliefnets.training.datamodule import DataModule
from beliefnets.training.strategy import JobStrategy

_CADENCE = {"val_check_interval", "check_val_every_n_epoch", "fast_dev_run"}


def make_trainer(
    data: DataModule,
    strategy: JobStrategy | None = None,
    callbacks: Sequence[pl.Callback] = (),
    loggers: Sequence[Logger] = (),
    **arguments: Any,
) -> pl.Trainer:
    """Unless ``arguments`` say otherwise, each stage keeps its own length and says when to validate."""
    strategy = strategy.for_trainer() if strategy else JobStrategy()
    device, callbacks = strategy.root_device, [_KeepSignals(), *callbacks]
    usual: dict[str, Any] = {
        "max_epochs": -1,
        "num_sanity_val_steps": 0,
        "enable_checkpointing": any(isinstance(callback, pl.callbacks.Checkpoint) for callback in callbacks),
        "enable_progress_bar": any(isinstance(callback, pl.callbacks.ProgressBar) for callback in callbacks),
        "enable_model_summary": False,
        "enable_autolog_hparams": False,
        "inference_mode": False,
    }
    if data.splits.validation is not None and not _CADENCE & arguments.keys():
        usual |= {"val_check_interval": 1, "check_val_every_n_epoch": None}
        callbacks.append(_ValidateWhenDue())
    return pl.Trainer(
        accelerator=device.type,
        devices=[device.index] if device.type == "cuda" else 1,
        strategy=strategy,
        # Without this, Lightning reads a SLURM allocation as a request for distributed training of its own.
        plugins=[LightningEnvironment(), *arguments.pop("plugins", ())],
        callbacks=callbacks,
        logger=list(loggers) or False,
        **usual | arguments,
    )


def leave_mps(trainer: pl.Trainer) -> None:
    """Move a Trainer from Apple's GPU, which Lightning picks by default on a Mac, to the CPU.

    MPS has no float64, in which every model sums its metrics, and most keep a part of their state.
    """
    strategy = trainer.strategy
    if isinstance(strategy, SingleDeviceStrategy) and strategy.root_device.type == "mps":
        # Lightning has no public way to change the device, so pyproject.toml pins its minor version.
        strategy.accelerator, strategy._root_device = CPUAccelerator(), torch.device("cpu")
        rank_zero_info("MPS has no float64, which beliefnets needs, so this Trainer runs on the CPU.")


@contextmanager
def torch_threads(count: int | None) -> Iterator[None]:
    """Use so many threads, and put the caller's number back afterwards."""
    before = torch.get_num_threads()
    torch.set_num_threads(count or before)
    try:
        yield
    finally:
        torch.set_num_threads(before)


@contextmanager
def quietly() -> Iterator[None]:
    """Run a Trainer without Lightning's notices and tips. Its errors, our warnings and asked-for reports come through.

    Lightning turns SIGTERM into exit code 0, and Ctrl-C into exit code 1. This gives each its usual meaning back.
    """
    wanted = {"pytorch_lightning": logging.ERROR, "lightning_fabric": logging.ERROR}
    wanted |= {f"pytorch_lightning.{part}": logging.INFO for part in ("profilers", "callbacks")}
    before = {name: logging.getLogger(name).level for name in wanted}
    for name, level in wanted.items():
        logging.getLogger(name).setLevel(level)
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", category=PossibleUserWarning)
            warnings.filterwarnings("ignore", module=r"(pytorch_lightning|lightning_fabric)\.")
            yield
    except SIGTERMException:
        raise SystemExit(128 + signal.SIGTERM) from None
    except SystemExit as error:
        if isinstance(error.__context__, KeyboardInterrupt):
            raise error.__context__ from None
        raise
    finally:
        for name, level in before.items():
            logging.getLogger(name).setLevel(level)


class _KeepSignals(pl.Callback):
    """Gives SIGTERM back to whoever was handling it. Lightning would end a job that SLURM is about to requeue."""

    def setup(self, *_: Any, **__: Any) -> None:
        self._handler = signal.getsignal(signal.SIGTERM)

    def on_train_start(self, *_: Any) -> None:
        if callable(self._handler) and threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, self._handler)

    on_validation_start = on_test_start = on_train_start  # type: ignore[assignment]


class _ValidateWhenDue(pl.Callback):
    """Lightning counts batches over the whole fit, and ``early_stopping.every`` counts each stage's own steps."""

    def on_train_start(self, trainer: pl.Trainer, *_: Any) -> None:
        self._step = trainer.global_step

    def on_train_batch_end(self, trainer: pl.Trainer, module: Any, *_: Any) -> None:
        # While gradients accumulate, several batches end at one step.
        stepped, self._step = self._step != trainer.global_step, trainer.global_step
        due = stepped and module.stage.validation_is_due(trainer.is_last_batch)
        trainer.val_check_batch = 1 if due else sys.maxsize
