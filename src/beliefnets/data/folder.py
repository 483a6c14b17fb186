"""A user's folder of images as training data."""

__all__ = ["class_names", "read_folder"]

import dataclasses
import math
import re
import statistics
import warnings
from collections.abc import Sequence
from pathlib import Path

import torch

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
from beliefnets.data.splits import LEAST_PER_CLASS, Split, Splits, with_test
from beliefnets.data.tables.base import listing
from beliefnets.data.tables.cells import cell_text
from beliefnets.errors import BeliefnetsError, BeliefnetsWarning
from beliefnets.settings import limits
from beliefnets.settings.files import FolderData

_SPLIT_NAMES = {"train", "training", "test", "testing", "val", "valid", "validation"}


def read_folder(settings: FolderData, seed: int) -> Splits:
    root, paths = _images_in(settings.path or "")
    labelled = settings.label is not None and any(path.parent != root for path in paths)
    classes = _classes(root, paths) if labelled else []
    if len(paths) < 2:
        raise BeliefnetsError(f"{root} holds only one image. Add more.")
    size = _size(settings, paths)
    limits.check_values(len(paths), math.prod(size), root)
    schema = Schema(resize=settings.resize, white_level=settings.white_level or find_white_level(paths))
    colour = any(has_colour(path, size, schema) for path in paths) if settings.colour is None else settings.colour
    shape = (*size, 3) if colour else size
    remedy = "Lower data.width and data.height, or give data.colour=false."
    limits.check_features(math.prod(shape), f"A colour image {size[1]} wide and {size[0]} high", remedy)
    names = _group_names(paths, settings.group)

    def read(folder: Path, files: list[Path]) -> Split:
        limits.check_values(len(files), math.prod(shape), folder)
        x, y = torch.empty(len(files), math.prod(shape), dtype=torch.float32), None
        if classes:
            y = torch.from_numpy(indices_of(class_names(folder, files), classes, lambda row: str(files[row]), "class"))
        for row, path in enumerate(files):
            x[row] = torch.from_numpy(read_image(path, shape, schema))
        return Split(x, y)

    groups = number_groups(names) if names else None
    splits = Splits(read(root, paths), None, None, plain_values(classes), shape, LEVELS, schema, groups)
    # Too few different images could not be split at all. Their copies are warned of below.
    if not settings.split_repeats and len(paths) - count_repeats(splits.train) > LEAST_PER_CLASS * max(len(classes), 1):
        splits = with_repeats_grouped(splits)
    if settings.folds is not None:
        splits = dataclasses.replace(splits, row_names={"file": [path.relative_to(root).as_posix() for path in paths]})
    if settings.test_path is None:
        splits = with_test(splits, settings.test_fraction, seed)
    else:
        test_root, test_paths = _images_in(settings.test_path)
        if not settings.split_repeats:
            check_groups_apart(names, _group_names(test_paths, settings.group), "data.split_repeats=true")
        splits = dataclasses.replace(splits, test=read(test_root, test_paths))
    warn_of_copies(splits)
    return splits


def class_names(root: Path, paths: Sequence[Path]) -> list[str]:
    """For each image, the name of the folder directly under the root that holds it."""
    for path in paths:
        if path.parent == root:
            raise BeliefnetsError(f"{path} is in no class's folder. Move it into a subfolder named for its class.")
    return [cell_text(path.relative_to(root).parts[0]) for path in paths]


def _images_in(folder: str) -> tuple[Path, list[Path]]:
    root = Path(folder).expanduser()
    if not root.is_dir():
        raise BeliefnetsError(f"{root} is not a folder. Give a folder of images, or use data=table for a table.")
    return root, find_images(root)


def _classes(root: Path, paths: list[Path]) -> list[str]:
    labels, unlabelled = class_names(root, paths), "give data.label=null to train without labels"
    classes = distinct(labels, f"{root}, as a set of classes,", f"Merge some folders, or {unlabelled}.")
    if {name.lower() for name in classes} <= _SPLIT_NAMES:
        raise BeliefnetsError(
            f"{root} holds {listing(classes)}, which look like splits and not classes. Give the training folder as "
            "data.path, and the test folder as data.test_path."
        )
    check_classes(labels, str(root), lambda row: str(paths[row]), unlabelled)
    folders = {cell_text(path.name) for path in root.iterdir() if path.is_dir() and path.name[0] not in "._@"}
    if empty := sorted(folders - set(classes)):
        message = f"{root}: there are no images in {listing(empty)}, so the model has no such class."
        warnings.warn(message, BeliefnetsWarning, stacklevel=2)
    return classes


def _size(settings: FolderData, paths: list[Path]) -> tuple[int, int]:
    """By default the median image's height and width, shrunk in proportion to what a small data set can support."""
    height, width = settings.height, settings.width
    if height is None or width is None:
        tall, wide = (statistics.median_low(side) for side in zip(*map(image_size, paths), strict=True))
        shrunk = min(1, math.sqrt(settings.pixels / (tall * wide)))
        scale = height / tall if height else width / wide if width else shrunk
        height, width = (max(1, round(scale * side)) for side in (tall, wide))
    limits.check_features(
        height * width, f"An image {width} wide and {height} high", "Lower data.width and data.height."
    )
    return height, width


def _group_names(paths: list[Path], pattern: str | None) -> list[str]:
    """What the pattern's first parentheses match in each file's name, or else its whole match."""
    names = []
    for path in paths if pattern else ():
        match = re.search(pattern or "", path.name)
        if match is None or not (name := match[min(1, match.re.groups)]):
            raise BeliefnetsError(f"data.group, {pattern}, finds nothing in the name of {path}. Correct one of them.")
        names.append(name)
    return names
