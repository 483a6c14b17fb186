"""Where a command's output goes: never over what it reads, and with nothing left behind if it is stopped."""

__all__ = ["GRID_ENDING", "GRID_LIMIT", "check_target", "input_layout", "write", "write_grid", "write_table"]

import signal
import sys
import threading
from argparse import Namespace
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from beliefnets.data.pixels import PixelScale
from beliefnets.errors import BeliefnetsError
from beliefnets.reporting.images import image_grid
from beliefnets.storage.answers import Answers, Layout, write_answers, write_rows
from beliefnets.storage.atomic import atomic_write
from beliefnets.storage.trained import TrainedModel

GRID_ENDING = ".png"
GRID_LIMIT = 1024


def check_target(arguments: Namespace, endings: Sequence[str], model: TrainedModel) -> Path | None:
    """The file to write, or None for stdout. It is checked before any work is done."""
    target: Path | None = arguments.output
    if target is None or str(target) == "-":
        return None
    ending = target.suffix.lower()
    if target.is_dir():
        raise BeliefnetsError(f"{target} is a folder. Name a file, such as {target / ('output' + endings[0])}.")
    for source in (arguments.model, *getattr(arguments, "input", ())):
        if target.exists() and source.exists() and target.samefile(source):
            raise BeliefnetsError(
                f"The output {target} would replace {source}, which is being read. Name another file."
            )
    if ending not in endings:
        raise BeliefnetsError(f"The ending of {target} sets its format. Use one of: {', '.join(endings)}.")
    if ending == GRID_ENDING:
        if len(model.shape) == 1:
            raise BeliefnetsError(
                f"This model is not of images, so it cannot draw {target}. Write a .csv or .npy file."
            )
        for source in getattr(arguments, "input", ()):
            if target.resolve().is_relative_to(source.resolve()):
                raise BeliefnetsError(f"The output {target} would be among the images in {source}. Put it elsewhere.")
    return target


def input_layout(model: TrainedModel) -> Layout:
    """For values that are like the model's inputs."""
    return Layout("x", model.schema.columns, categories=model.schema.categories, dates=model.schema.dates)


def write(target: Path | None, blocks: Iterable[Answers], layout: Layout) -> None:
    _announced(target, lambda: write_answers(target, blocks, layout))


def write_table(target: Path | None, blocks: Iterable[Iterable[Sequence[str]]]) -> None:
    _announced(target, lambda: write_rows(target, blocks))


def _announced(target: Path | None, write_all: Callable[[], int]) -> None:
    with _unwinding_on_termination():
        count = write_all()
    if target is not None:
        print(f"Wrote {count:,} row{'s' * (count != 1)} to {target}.", file=sys.stderr)


def write_grid(target: Path, images: NDArray[Any], model: TrainedModel, columns: int | None) -> None:
    """Missing pixels are grey."""
    fractions = PixelScale(model.schema)(torch.from_numpy(images)).numpy()
    with atomic_write(target) as file:
        image_grid(np.nan_to_num(np.where(np.isinf(images), np.inf, fractions), nan=0.5), model.shape, columns).save(
            file, "PNG"
        )
    print(f"Drew the grid in {target}.", file=sys.stderr)


@contextmanager
def _unwinding_on_termination() -> Iterator[None]:
    """By default SIGTERM ends the process on the spot, and the temporary file would stay."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    previous = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, previous)
