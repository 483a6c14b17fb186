"""New data for a trained model, from tables, image files or folders, read a batch at a time."""

__all__ = ["open_input", "read_inputs"]

import dataclasses
import math
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from functools import partial
from pathlib import Path

import numpy as np
import torch

from beliefnets.data.files import class_names
from beliefnets.data.folder import folder_labels
from beliefnets.data.images import find_images, is_image, read_image
from beliefnets.data.matching import Batch, Wanted, expected_names, table_batches
from beliefnets.data.pixels import PixelScale
from beliefnets.data.schema import Schema
from beliefnets.data.series.reading import read_recordings, targets_of
from beliefnets.data.series.tables import Keys
from beliefnets.data.splits import UNLABELLED
from beliefnets.data.tables.base import Form, Table, block_rows
from beliefnets.data.tables.cells import cell_text
from beliefnets.data.tables.opening import open_table
from beliefnets.errors import BeliefnetsError

_FILE_COLUMN = "file"


def read_inputs(
    paths: Sequence[Path], schema: Schema, shape: tuple[int, ...], form: Form, wanted: Wanted
) -> Iterator[Batch]:
    """``paths`` is one table, or any number of images and folders of images."""
    for path in paths:
        if not path.exists():
            raise BeliefnetsError(f"There is no file or folder {path}. Check the path.")
    if schema.modality == "series":
        yield from _series_batches(paths, schema, shape, form, wanted)
        return
    tables = [path for path in paths if not (path.is_dir() or is_image(path))]
    if tables and len(paths) > 1:
        raise BeliefnetsError(f"{tables[0]} is not an image, and tables are read one at a time. Name one input.")
    if tables:
        yield from _table_batches(tables[0], schema, shape, form, wanted)
    elif len(shape) == 1:
        raise BeliefnetsError(f"This model was trained on a table, and {paths[0]} is not one. Name a table's file.")
    else:
        yield from _image_batches(paths, schema, shape, wanted)


def open_input(
    path: Path, schema: Schema, shape: tuple[int, ...], form: Form, wanted: Wanted
) -> AbstractContextManager[Table]:
    form = dataclasses.replace(form, sample_shape=shape, missing=(*form.missing, *schema.missing))
    return open_table(path, form, expected_names(schema, wanted))


def _table_batches(path: Path, schema: Schema, shape: tuple[int, ...], form: Form, wanted: Wanted) -> Iterator[Batch]:
    scale = PixelScale(schema)
    with open_input(path, schema, shape, form, wanted) as table:
        if (
            len(shape) > 1
            and len(table.sample_shape) > 1
            and table.sample_shape not in (shape, (1, *shape), (*shape, 1))
        ):
            raise BeliefnetsError(
                f"{path} holds images of shape {table.sample_shape}, but the model takes {shape}. Resize them, or save "
                "them as image files."
            )
        for batch in table_batches(table, schema, math.prod(shape), wanted):
            if schema.modality != "table" and not wanted.gaps and np.isnan(batch.x).any():
                row = int(np.isnan(batch.x).any(1).argmax())
                raise BeliefnetsError(
                    f"{batch.place(row)}: a pixel is missing. Fill it in with impute, or remove the row."
                )
            if schema.modality == "image" and not wanted.gaps:
                batch = batch._replace(x=schema.from_fractions(scale(torch.from_numpy(batch.x))).numpy())
            yield batch
    scale.warn_if_clipped()


def _image_batches(paths: Sequence[Path], schema: Schema, shape: tuple[int, ...], wanted: Wanted) -> Iterator[Batch]:
    files, labels = list[Path](), list[str]()
    for path in paths:
        found = find_images(path) if path.is_dir() else [path]
        files += found
        if len(wanted.classes):
            labels += class_names(path, found) if path.is_dir() else [cell_text(path.absolute().parent.name)]
    if (y := folder_labels(labels, files, wanted.classes, schema.unlabelled) if labels else None) is not None:
        if (y == UNLABELLED).all():
            raise BeliefnetsError(f"{files[0]} is in no class's folder. Move it into a subfolder named for its class.")
        files, y = [files[row] for row in np.flatnonzero(y != UNLABELLED)], y[y != UNLABELLED]
    size = min(wanted.most_rows, block_rows(math.prod(shape)))
    for first in range(0, len(files), size):
        part = files[first : first + size]
        x = schema.from_fractions(np.stack([read_image(path, shape, schema, gaps=wanted.gaps) for path in part]))
        carried = [path.as_posix() for path in part]
        yield Batch(x, {_FILE_COLUMN: carried}, partial(_name, part), None if y is None else y[first : first + size])


def _series_batches(
    paths: Sequence[Path], schema: Schema, shape: tuple[int, ...], form: Form, wanted: Wanted
) -> Iterator[Batch]:
    """Their x is (rows, channels, length), padded to the batch's longest series."""
    is_labelled = len(wanted.classes) or wanted.quantity
    keys = Keys((wanted.label or "auto") if is_labelled else None, wanted.id, ignore=wanted.ignore)
    found = read_recordings(paths, form, keys, schema, shape[1])
    if not found.series:
        raise BeliefnetsError(f"{found.source} holds no series. Give some.")
    rows, y = targets_of(found, schema, wanted.classes) if is_labelled else (np.arange(len(found.series)), None)
    heading = _FILE_COLUMN if schema.sound or schema.one_series_per_file else found.layout.get("id") or _FILE_COLUMN
    for first in range(0, len(rows), wanted.most_rows):
        own = found.some(rows[(part := slice(first, first + wanted.most_rows))])
        carried: dict[str, Sequence[str]] = {heading: own.names} if own.names and wanted.carry else {}
        times = own.times or [np.arange(float(series.shape[1])) for series in own.series]
        yield Batch(own.padded(shape[0]), carried, own.places.__getitem__, None if y is None else y[part], times=times)


def _name(files: Sequence[Path], row: int) -> str:
    return str(files[row])
