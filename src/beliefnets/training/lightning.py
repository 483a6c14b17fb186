"""Lightning's Trainer as every stage and evaluation uses it: on one device, silent, and honest about signals."""

__all__ = ["quiet_trainer"]

import logging
import signal
import threading
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import pytorch_lightning as pl
import torch
from pytorch_lightning.plugins.environments import LightningEnvironment
from pytorch_lightning.strategies import SingleDeviceStrategy
from pytorch_lightning.utilities.exceptions import SIGTERMException
from pytorch_lightning.utilities.warnings import PossibleUserWarning


@contextmanager
def quiet_trainer(device: torch.device, callbacks: Sequence[pl.Callback] = (), **options: Any) -> Iterator[pl.Trainer]:
    """A new Trainer, to be run within the block. It leaves the module on the CPU."""
    on_gpu = device.type == "cuda"
    with _quiet(), _honest_exits():
        yield pl.Trainer(
            accelerator="cuda" if on_gpu else "cpu",
            devices=[device.index] if on_gpu else 1,
            strategy=_DataInPlace(device),
            # Without this, Lightning reads a SLURM allocation as a request for distributed training of its own.
            plugins=[LightningEnvironment()],
            callbacks=list(callbacks),
            enable_checkpointing=False,
            enable_progress_bar=False,
            enable_model_summary=False,
            num_sanity_val_steps=0,
            inference_mode=False,
            **options,
        )


class _DataInPlace(SingleDeviceStrategy):
    def __init__(self, device: torch.device) -> None:
        super().__init__(device)
        self._on_sigterm = signal.getsignal(signal.SIGTERM)

    def batch_to_device(self, batch: Any, *_: Any, **__: Any) -> Any:
        """Batches are cut from tensors that are on the device already."""
        return batch

    def on_train_start(self) -> None:
        """Give SIGTERM back to whoever was handling it. Lightning would end a job that SLURM is about to requeue."""
        if callable(self._on_sigterm) and threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, self._on_sigterm)


@contextmanager
def _honest_exits() -> Iterator[None]:
    """Lightning turns SIGTERM into exit code 0, and Ctrl-C into exit code 1. Give each its usual meaning back."""
    try:
        yield
    except SIGTERMException:
        raise SystemExit(128 + signal.SIGTERM) from None
    except SystemExit as error:
        if isinstance(error.__context__, KeyboardInterrupt):
            raise error.__context__ from None
        raise


@contextmanager
def _quiet() -> Iterator[None]:
    """Hold back Lightning's notices and tips. Its errors, and our own warnings, come through."""
    loggers = [logging.getLogger(name) for name in ("pytorch_lightning", "lightning_fabric")]
    levels = [logger.level for logger in loggers]
    for logger in loggers:
        logger.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", category=PossibleUserWarning)
            warnings.filterwarnings("ignore", module=r"(pytorch_lightning|lightning_fabric)\.")
            yield
    finally:
        for logger, level in zip(loggers, levels, strict=True):
            logger.setLevel(level)
