"""A user's folder of images as training data."""

__all__ = ["folder_labels", "read_folder"]

import dataclasses
import math
import statistics
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from beliefnets.data.files import class_names, group_names
from beliefnets.data.images import LEVELS, find_images, find_white_level, has_colour, image_size, read_image
from beliefnets.data.labels import check_classes, distinct, indices_of, plain_values
from beliefnets.data.overlap import (
    check_groups_apart,
    count_repeats,
    number_groups,
    warn_of_copies,
    with_repeats_grouped,
)
from beliefnets.data.schema import Schema
from beliefnets.data.splits import LEAST_PER_CLASS, UNLABELLED, Split, Splits, with_test
from beliefnets.data.tables.base import listing
from beliefnets.data.tables.cells import cell_text
from beliefnets.data.target import is_no_label, task_note
from beliefnets.data.unlabelled import set_apart
from beliefnets.errors import BeliefnetsError, BeliefnetsWarning
from beliefnets.settings import limits
from beliefnets.settings.files import FolderData

_SPLIT_NAMES = {"train", "training", "test", "testing", "val", "valid", "validation"}


def read_folder(settings: FolderData, seed: int) -> Splits:
    root, paths = _images_in(settings.path or "")
    labelled = settings.label is not None and any(path.parent != root for path in paths)
    classes = _classes(root, paths, settings.unlabelled) if labelled else []
    if len(paths) < 2:
        raise BeliefnetsError(f"{root} holds only one image. Add more.")
    size = _size(settings, paths)
    limits.check_values(len(paths), math.prod(size), root)
    schema = Schema(
        resize=settings.resize,
        white_level=settings.white_level or find_white_level(paths),
        unlabelled=settings.unlabelled,
    )
    colour = any(has_colour(path, size, schema) for path in paths) if settings.colour is None else settings.colour
    shape = (*size, 3) if colour else size
    remedy = "Lower data.width and data.height, or give data.colour=false."
    limits.check_features(math.prod(shape), f"A colour image {size[1]} wide and {size[0]} high", remedy)
    names = group_names(paths, settings.group)

    def read(folder: Path, files: list[Path]) -> Split:
        limits.check_values(len(files), math.prod(shape), folder)
        x, y = torch.empty(len(files), math.prod(shape), dtype=torch.float32), None
        if classes:
            y = torch.from_numpy(folder_labels(class_names(folder, files), files, classes, settings.unlabelled))
        for row, path in enumerate(files):
            x[row] = torch.from_numpy(read_image(path, shape, schema))
        return Split(x, y)

    groups = number_groups(names) if names else None
    splits = Splits(read(root, paths), None, None, plain_values(classes), shape, LEVELS, schema, groups)
    names_of_rows = {"file": [path.relative_to(root).as_posix() for path in paths]} if settings.folds else None
    splits = set_apart(
        dataclasses.replace(splits, row_names=names_of_rows, notes=task_note(None, splits.train.y, classes))
    )
    # Too few different images could not be split at all. Their copies are warned of below.
    if not settings.split_repeats and len(splits.train) - count_repeats(splits.train) > LEAST_PER_CLASS * max(
        len(classes), 1
    ):
        splits = with_repeats_grouped(splits)
    if settings.test_path is None:
        splits = with_test(splits, settings.test_fraction, seed)
    else:
        test_root, test_paths = _images_in(settings.test_path)
        if not settings.split_repeats:
            check_groups_apart(names, group_names(test_paths, settings.group), "data.split_repeats=true")
        test = read(test_root, test_paths)
        if not (is_known := test.labels != UNLABELLED).any():
            raise BeliefnetsError(
                f"{test_paths[0]} is in no class's folder. Move it into a subfolder named for its class."
            )
        splits = dataclasses.replace(splits, test=test[is_known])
    warn_of_copies(splits)
    return splits


def folder_labels(
    names: Sequence[str], files: Sequence[Path], classes: Sequence[Any], marker: str | None
) -> NDArray[np.int64]:
    """The index of each file's class, from its folder's name. A file that is in no class's folder is unlabelled."""
    y, known = np.full(len(files), UNLABELLED), [row for row, name in enumerate(names) if not is_no_label(name, marker)]
    y[known] = indices_of([names[row] for row in known], classes, lambda row: str(files[known[row]]), "class")
    return y


def _images_in(folder: str) -> tuple[Path, list[Path]]:
    root = Path(folder).expanduser()
    if not root.is_dir():
        raise BeliefnetsError(f"{root} is not a folder. Give a folder of images, or use data=table for a table.")
    return root, find_images(root)


def _classes(root: Path, paths: list[Path], marker: str | None) -> list[str]:
    paths = [path for path, name in zip(paths, class_names(root, paths), strict=True) if not is_no_label(name, marker)]
    if not paths:
        return []
    labels, unlabelled = class_names(root, paths), "give data.label=null to train without labels"
    classes = distinct(labels, f"{root}, as a set of classes,", f"Merge some folders, or {unlabelled}.")
    if {name.lower() for name in classes} <= _SPLIT_NAMES:
        raise BeliefnetsError(
            f"{root} holds {listing(classes)}, which look like splits and not classes. Give the training folder as "
            "data.path, and the test folder as data.test_path."
        )
    check_classes(labels, str(root), lambda row: str(paths[row]), unlabelled)
    folders = {cell_text(path.name) for path in root.iterdir() if path.is_dir() and path.name[0] not in "._@"}
    if empty := sorted(name for name in folders - set(classes) if not is_no_label(name, marker)):
        message = f"{root}: there are no images in {listing(empty)}, so the model has no such class."
        warnings.warn(message, BeliefnetsWarning, stacklevel=2)
    return classes


def _size(settings: FolderData, paths: list[Path]) -> tuple[int, int]:
    """By default the median image's height and width, shrunk in proportion to what a small data set can support."""
    height, width = settings.height, settings.width
    if height is None or width is None:
        tall, wide = (statistics.median_low(side) for side in zip(*map(image_size, paths), strict=True))
        pixels = settings.pixels or min(max(2**24 / len(paths), 1024), 128**2)
        shrunk = min(1, math.sqrt(pixels / (tall * wide)))
        scale = height / tall if height else width / wide if width else shrunk
        height, width = (max(1, round(scale * side)) for side in (tall, wide))
    limits.check_features(
        height * width, f"An image {width} wide and {height} high", "Lower data.width and data.height."
    )
    return height, width
