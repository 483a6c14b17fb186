"""Where a command's output goes: never over what it reads, and with nothing left behind if it is stopped."""

__all__ = [
    "GRID_ENDING",
    "GRID_LIMIT",
    "by_time",
    "channel_names",
    "check_output",
    "check_target",
    "input_layout",
    "opened",
    "write",
    "write_grid",
]

import signal
import sys
import threading
from argparse import Namespace
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

import numpy as np
import torch
from numpy.typing import NDArray

from beliefnets.data.pixels import PixelScale
from beliefnets.errors import BeliefnetsError
from beliefnets.experiments.inputs import digest_of
from beliefnets.inference.trained import TrainedModel
from beliefnets.reporting.images import image_grid
from beliefnets.storage.answers import Answers, Layout, whole_output, write_answers
from beliefnets.storage.atomic import atomic_write
from beliefnets.storage.launch import JOB_FILE, LAUNCH_FILE, Launch
from beliefnets.storage.predictions import PREDICTIONS_FILE
from beliefnets.storage.results import CURVES_FILE, RESULT_FILE, Result

GRID_ENDING = ".png"
GRID_LIMIT = 1024


def check_output(target: Path | None, sources: Iterable[Path], endings: Sequence[str]) -> Path | None:
    """The file to write, or None for stdout. It is checked before any work is done."""
    if target is None or str(target) == "-":
        return None
    ending = target.suffix.lower()
    if target.is_dir():
        raise BeliefnetsError(f"{target} is a folder. Name a file, such as {target / ('output' + endings[0])}.")
    for source in sources:
        if target.exists() and source.exists() and target.samefile(source):
            raise BeliefnetsError(
                f"The output {target} would replace {source}, which is being read. Name another file."
            )
    if ending not in endings:
        raise BeliefnetsError(f"The ending of {target} sets its format. Use one of: {', '.join(endings)}.")
    return target


def check_target(arguments: Namespace, endings: Sequence[str], model: TrainedModel) -> Path | None:
    """The same for a command that uses a model."""
    target = check_output(arguments.output, (arguments.model, *getattr(arguments, "input", ())), endings)
    if target is not None and target.is_file():
        _check_not_of_training(target, arguments.model, model)
    if target is not None and target.suffix.lower() == GRID_ENDING:
        if len(model.shape) == 1 or model.schema.modality == "series":
            raise BeliefnetsError(
                f"This model is not of images, so it cannot draw {target}. Write a .csv or .npy file."
            )
        for source in getattr(arguments, "input", ()):
            if target.resolve().is_relative_to(source.resolve()):
                raise BeliefnetsError(f"The output {target} would be among the images in {source}. Put it elsewhere.")
    return target


def _check_not_of_training(target: Path, place: Path, model: TrainedModel) -> None:
    """The training files are known by their content wherever they lie, and by their paths in a job's folder."""
    digests, folder = {*model.origin.get("files", ())}, (place if place.is_dir() else place.parent).resolve()
    paths = [folder / name for name in (RESULT_FILE, CURVES_FILE, JOB_FILE, LAUNCH_FILE, PREDICTIONS_FILE)]
    with suppress(BeliefnetsError, OSError, StopIteration):
        files = Result.read(folder).file_digests
        digests |= {*files.values()}
        launched = Launch.read(next(path for path in (folder, *folder.parents) if (path / LAUNCH_FILE).is_file()))
        paths += [Path(launched.working_dir, Path(name).expanduser()) for name in files]
    is_job = (folder / JOB_FILE).is_file()
    if (is_job and any(path.exists() and target.samefile(path) for path in paths)) or digest_of(target) in digests:
        raise BeliefnetsError(
            f"The output {target} would replace the model's training data, or a file of its job. Name another file."
        )


def input_layout(model: TrainedModel) -> Layout:
    """For values that are like the model's inputs."""
    return Layout("x", model.schema.columns, categories=model.schema.categories, dates=model.schema.dates)


def channel_names(model: TrainedModel) -> list[str]:
    return model.schema.channels or [f"channel_{number + 1}" for number in range(model.shape[0])]


def by_time(series: NDArray[Any], names: dict[str, str]) -> Answers:
    """One series, (channels, points), as a row for each point, with the same ``names`` in each."""
    count = series.shape[1]
    text: dict[str, Sequence[str]] = {heading: [name] * count for heading, name in names.items()}
    return Answers(series.T, text | {"point": [*map(str, range(1, count + 1))]})


def write(target: Path | None, blocks: Iterable[Answers], layout: Layout) -> None:
    with _unwinding_on_termination():
        count = write_answers(target, blocks, layout)
    if target is not None:
        print(f"Wrote {count:,} {'row' if count == 1 else 'rows'} to {target}.", file=sys.stderr)


@contextmanager
def opened(target: Path | None) -> Iterator[IO[bytes]]:
    with _unwinding_on_termination(), whole_output(target) as file:
        yield file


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
