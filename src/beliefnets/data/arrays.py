"""Arrays, tensors and data frames that a user already holds, as training data."""

__all__ = [
    "array_split",
    "array_splits",
    "check_ids_apart",
    "has_image_shape",
]

import dataclasses
import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch

from beliefnets.data.columns import DATES, id_text
from beliefnets.data.given import known_labels, plain_labels, quantities
from beliefnets.data.intake import Given, take_in
from beliefnets.data.labels import indices_of
from beliefnets.data.overlap import check_groups_apart
from beliefnets.data.pixels import PixelScale, as_images, is_eight_bit, look_like_images
from beliefnets.data.roles import assign_roles, form_of, override
from beliefnets.data.rows import as_rows, input_blocks
from beliefnets.data.schema import Schema
from beliefnets.data.series.reading import of_any
from beliefnets.data.splits import Split, Splits
from beliefnets.data.tables.cells import cell_text
from beliefnets.data.tables.frame import as_pandas, frame_table, is_frame, matrix_table
from beliefnets.data.tables.names import Finder
from beliefnets.data.unlabelled import set_apart
from beliefnets.errors import BeliefnetsError, warn
from beliefnets.settings import limits
from beliefnets.settings.files import TableData
from beliefnets.settings.options import with_options
from beliefnets.settings.rules import unknown_key

_SHOWN = 20
_COLUMN_KEYS = "id", "group", "ignore", "categorical", "numeric", "missing", "not_missing", "split_ids"


def array_splits(
    x: Any,
    given: Given,
    pixels: bool | None,
    keys: Mapping[str, Any] | None = None,
    spelling: str = "{key}={value!r} to DataModule.from_arrays",
) -> Splits:
    """All samples as a training set. ``pixels`` says whether they are images, and None works that out.

    ``keys`` are those of ``data=table`` that speak of columns, and ``spelling`` is how the caller takes one.
    """
    for key in (key for key in keys or () if key not in _COLUMN_KEYS):
        raise unknown_key(f"data.{key}", _COLUMN_KEYS)
    settings = with_options(TableData(path="X"), keys or {}, "data.")
    x, shape = as_pandas(x), _sample_shape(x)
    limits.check_features(math.prod(shape), "X", "Keep fewer columns, or shrink the images.")
    if len(x) < 2:
        raise BeliefnetsError(f"X has {len(x)} sample. Give at least two.")
    if given.y is not None and len(given.y) != len(x):
        raise BeliefnetsError(f"X has {len(x)} rows and y has {len(given.y)}. Give one label for each row.")
    if is_frame(x) and not pixels:
        return _table_splits(x, given, settings, spelling)
    rows = as_rows(x, shape, torch.float32 if pixels else torch.float64, gaps=not pixels)
    if pixels is None:
        pixels = not rows.isnan().any() and (len(shape) > 1 or look_like_images(rows))
    if not pixels:
        splits = _table_splits(rows.numpy(), given, settings, spelling)
        return splits if splits.schema.inputs else dataclasses.replace(splits, shape=shape)
    train = Split(rows, *(None if part is None else torch.from_numpy(part) for part in (given.y, given.weights)))
    return as_images(
        set_apart(Splits(train[train.is_usable()], None, None, list(given.classes), shape)),
        shape,
        eight_bit=is_eight_bit(x),
    )


def _table_splits(x: Any, given: Given, settings: TableData, spelling: str) -> Splits:
    form = dataclasses.replace(form_of(settings), in_python=spelling, spelling="{key}={value!r} when reading the file")
    if isinstance(x, np.ndarray):
        if np.isnan(x).all():
            raise BeliefnetsError("Every value is missing, from row 0, column 0 on. Give samples that have values.")
        table = matrix_table(x, "X", form)
    elif x.columns.has_duplicates:
        raise BeliefnetsError(f"X has two columns called {x.columns[x.columns.duplicated()][0]!r}. Rename one.")
    else:
        # Beside floats, text with a decimal comma means that the frame's reader took 1.950 for 1.95.
        has_floats = any(kind.kind == "f" for kind in x.dtypes)
        table = frame_table(x, "X", form=dataclasses.replace(form, decimal="point" if has_floats else None))
    intake = take_in(table, assign_roles(table, settings), given)
    features = {table.names[column] for column in table.main_columns()}
    if aside := {name: cause for name, cause in intake.aside.items() if name in features}:
        names, remedy = ", ".join(f"{name!r} ({cause})" for name, cause in [*aside.items()][:_SHOWN]), ""
        if first := next((name for name, cause in aside.items() if cause != "empty"), None):
            is_number = table.untyped or table.names.index(first) in table.types or aside[first] == DATES
            remedy = f" To use {first!r}, give {override(table, 'numeric' if is_number else 'categorical', first)}."
        warn(f"These columns of X are not learnt from: {names}{', and more' * (len(aside) > _SHOWN)}.{remedy}")
    schema = intake.splits.schema
    if not table.named and len(schema.columns) == len(features):
        # Numbers alone go by position, and need no names.
        schema = dataclasses.replace(schema, columns=[], id=None)
    notes = intake.splits.notes if table.named else {}
    return dataclasses.replace(intake.splits, schema=schema, notes=notes, row_names=None)


def array_split(x: Any, y: Any, classes: list[Any], shape: tuple[int, ...], schema: Schema) -> Split:
    """More samples of the same kind, in float64. Their labels are left out if the training data had none."""
    if schema.modality == "series":
        x = of_any(x, schema).padded(shape[0])
        shape = x.shape[1:]
    own = x if is_frame(x) else x.flatten(1) if isinstance(x, torch.Tensor) else np.reshape(x, (len(x), -1))
    flat, scale = (math.prod(shape),), PixelScale(schema, eight_bit=is_eight_bit(x))
    count, blocks = input_blocks(own, schema, flat, 2**62, torch.float64)
    rows = torch.cat([scale(block) for block in blocks])
    scale.warn_if_clipped()
    if y is None or not (classes or schema.target == "number"):
        return Split(rows)
    if not classes:
        split = Split(rows, torch.from_numpy(quantities(y, count)))
        return split[split.is_usable()]
    labels, known = known_labels(y, schema.unlabelled, count)
    indices = indices_of([*map(str, plain_labels(labels))], classes, lambda row: f"y[{known[row]}]", "class")
    return Split(rows[known], torch.from_numpy(indices))


def check_ids_apart(train: Any, test: Any, schema: Schema) -> None:
    """For a training frame and a test frame."""
    for name in schema.groups if is_frame(train) and is_frame(test) else ():
        ids = []
        for table in (frame_table(as_pandas(frame), "X") for frame in (train, test)):
            columns = Finder(table).alike(name)[:1]
            ids.append([id_text(cell_text(cell)) for c in columns for cell in next(table.read(columns)).columns[c]])
        check_groups_apart(ids[0], ids[1], "split_ids=True")


def has_image_shape(x: Any) -> bool:
    """Whether x is (n, height, width), or has an axis of channels too."""
    if isinstance(x, list | tuple) and len(x):
        return getattr(x[0], "ndim", None) in (2, 3) or np.array(x[0], object).ndim in (2, 3)
    return getattr(x, "ndim", None) in (3, 4)


def _sample_shape(x: Any) -> tuple[int, ...]:
    shape = tuple(getattr(x := as_pandas(x), "shape", None) or (len(x), *np.shape(x[0] if len(x) else ())))
    if len(shape) < 2:
        raise BeliefnetsError(f"The samples have the shape {shape}. Give one row, or one image, for each.")
    return shape[1:]
