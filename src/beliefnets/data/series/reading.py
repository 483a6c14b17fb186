"""Series from wherever a user keeps them: as training data, and as a trained model's input."""

__all__ = ["of_any", "read_recordings", "read_series", "series_splits", "targets_of"]

import dataclasses
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch.nn import functional as F

from beliefnets.data.columns import unify
from beliefnets.data.files import class_names, find_files, group_names
from beliefnets.data.intake import Given
from beliefnets.data.labels import indices_of
from beliefnets.data.overlap import check_groups_apart, number_groups, warn_of_copies, with_own_test
from beliefnets.data.schema import Schema
from beliefnets.data.series.recordings import Recordings, of_arrays
from beliefnets.data.series.sounds import choose_front_end, frame_times, read_sound
from beliefnets.data.series.tables import Keys, of_table
from beliefnets.data.series.ts import read_ts
from beliefnets.data.splits import Split, Splits
from beliefnets.data.tables.base import Block, Form, Table
from beliefnets.data.tables.cells import NumberReader
from beliefnets.data.tables.opening import open_table
from beliefnets.data.target import is_no_label, read_target, task_note
from beliefnets.data.unlabelled import set_apart
from beliefnets.errors import BeliefnetsError
from beliefnets.settings.series import SERIES_FILE_ENDINGS, SOUND_ENDINGS, SeriesData


def read_series(settings: SeriesData, seed: int) -> Splits:
    form = dataclasses.replace(Form.of(settings), missing=tuple(settings.missing))
    keys = Keys(settings.label, settings.id, settings.time, settings.group, settings.ignore)
    found, given = read_recordings([Path(settings.path or "").expanduser()], form, keys), Given()
    if settings.label is not None and found.labels is not None and any(found.labels):
        unify(found.labels)
        table, task = _label_table(found, form), settings.task or found.task
        target = read_target(
            table, 0, found.labels, range(len(found.labels)), task, settings.unlabelled, None, takes_singles=True
        )
        given = Given(target.y, target.classes)
    found.layout |= {"unlabelled": settings.unlabelled}
    splits = series_splits(found, given)
    if settings.folds is None:
        splits = dataclasses.replace(splits, row_names=None)
    if settings.test_path is None:
        return with_own_test(splits, settings.test_fraction, seed)
    held = read_recordings([Path(settings.test_path).expanduser()], form, keys, splits.schema, splits.shape[1])
    check_groups_apart(found.groups or (), held.groups or (), "data.group=null")
    rows, y = targets_of(held, splits.schema, splits.classes) if given.y is not None else (slice(None), None)
    x = torch.from_numpy(held.padded(splits.shape[0])[rows])
    # At the training series' length a copy of one can be found.
    x = F.pad(x, (0, max(0, splits.shape[1] - x.shape[2])), value=torch.nan).flatten(1)
    warn_of_copies(splits := dataclasses.replace(splits, test=Split(x, None if y is None else torch.from_numpy(y))))
    return splits


def series_splits(found: Recordings, given: Given) -> Splits:
    """All as a training set."""
    x = torch.from_numpy(found.padded())
    if len(x) < 2:
        raise BeliefnetsError(
            f"{found.source} holds one series. Give more, or name the column of their ids as data.id."
        )
    if given.y is not None and len(given.y) != len(x):
        raise BeliefnetsError(f"X has {len(x)} series and y has {len(given.y)} values. Give one for each.")
    train = Split(
        x.flatten(1), *(None if part is None else torch.from_numpy(part) for part in (given.y, given.weights))
    )
    kept, lengths = train.is_usable().nonzero()[:, 0], [own.shape[1] for own in found.series]
    sizes = f"{min(lengths):,} to " * (min(lengths) < max(lengths)) + f"{max(lengths):,}"
    notes = task_note(found.layout.get("label"), given.y, given.classes)
    notes["series"] = [f"{len(x):,} of {sizes} points in {x.shape[1]} channel(s)", *found.layout.get("channels", ())]
    if sound := found.layout.get("sound"):
        notes["sounds"] = [
            f"brought to {sound['rate']:,} Hz",
            f"a point for every {1000 * sound['hop'] / sound['rate']:.0f} ms",
        ]
    if found.groups:
        notes["series kept together"] = [f"in {len(set(found.groups)):,} groups"]
    names = {"id": [found.names[row] for row in kept]} if found.names else {"row": (kept + 1).tolist()}
    schema, groups = (
        Schema(modality="series", **found.layout),
        number_groups(found.groups)[kept] if found.groups else None,
    )
    shape = tuple(x.shape[1:])
    return set_apart(
        Splits(train[kept], None, None, [*given.classes], shape, None, schema, groups, notes=notes, row_names=names)
    )


def read_recordings(
    paths: Sequence[Path], form: Form, keys: Keys, trained: Schema | None = None, length: int = 0
) -> Recordings:
    """``paths`` is one file of many series, or any files and folders that hold one series or one sound in each file."""
    first, form = paths[0], dataclasses.replace(form, numbers_first=True)
    if not first.exists():
        raise BeliefnetsError(f"There is no file or folder {first}. Check the path.")
    if (
        len(paths) == 1
        and not first.is_dir()
        and first.suffix.lower() not in SOUND_ENDINGS
        and not (trained and trained.sound)
    ):
        if ".ts" in (suffix.lower() for suffix in first.suffixes[-2:]):
            return read_ts(first, form)
        if not (trained and trained.one_series_per_file):
            with open_table(first, form, _expected(keys, trained)) as table:
                return of_table(table, keys, trained, length)
    endings = SOUND_ENDINGS if trained and trained.sound else SERIES_FILE_ENDINGS if trained else None
    files, labels = list[Path](), list[str]()
    for path in paths:
        own = (
            find_files(path, *([endings] if endings else [SOUND_ENDINGS, SERIES_FILE_ENDINGS]), kind="sounds or series")
            if path.is_dir()
            else [path]
        )
        files, labels = (
            files + own,
            labels + (class_names(path, own) if path.is_dir() else [path.absolute().parent.name]),
        )
    found = _of_files(files, form, keys._replace(label=None, group=None), trained)
    found.source, found.names, found.task = str(first), [file.as_posix() for file in files], "classification"
    found.labels, found.groups = labels if keys.label is not None else None, group_names(files, keys.group) or None
    return found


def of_any(x: Any, trained: Schema | None = None) -> Recordings:
    """What a Python program holds: arrays, or the paths of files that each hold one series or one sound."""
    items = [x] if isinstance(x, str | os.PathLike) else x
    if len(
        first := [*items[:1]] if isinstance(items, list | tuple | np.ndarray) and np.ndim(items[:0]) == 1 else []
    ) and isinstance(first[0], str | os.PathLike):
        return read_recordings([Path(path).expanduser() for path in items], Form(), Keys(), trained)
    return of_arrays(x, trained.channels if trained else None)


def targets_of(found: Recordings, schema: Schema, classes: Sequence[Any]) -> tuple[NDArray[np.intp], NDArray[Any]]:
    """The series that have a label, and their classes' indices or their quantities."""
    labels = found.labels or []
    rows = np.flatnonzero([not is_no_label(text, schema.unlabelled) for text in labels])
    if not len(rows):
        raise BeliefnetsError(
            f"{found.source} has no labels. Name their column, or put each class in a folder of its own."
        )
    if classes:
        return rows, indices_of([labels[row] for row in rows], classes, lambda row: found.places[rows[row]], "class")
    y = NumberReader(_label_table(found, Form()), [0])(Block({0: [labels[row] for row in rows]}, rows.tolist()))[:, 0]
    return rows[~np.isnan(y)], y[~np.isnan(y)]


def _of_files(files: Sequence[Path], form: Form, keys: Keys, trained: Schema | None) -> Recordings:
    found = Recordings("")
    if (files[0].suffix.lower() in SOUND_ENDINGS) if trained is None else trained.sound:
        found.layout["sound"] = sound = (trained and trained.sound) or choose_front_end(files)
        for file in files:
            series, first = read_sound(file, sound)
            found.add(series, str(file))
            found.times.append(frame_times(series.shape[1], first, sound))
        return found
    for file in files:
        if file.suffix.lower() in SOUND_ENDINGS:
            raise BeliefnetsError(
                f"{file} is a sound, and this model was not trained on sounds. Give a table of a series."
            )
        with open_table(file, form, _expected(keys, trained)) as table:
            own = of_table(table, keys, trained, is_one=True)
        # The first file's columns and step hold for the others.
        found.layout = found.layout or own.layout | {"id": None, "label": None, "one_series_per_file": True}
        trained = trained or Schema(**found.layout)
        found.add(own.series[0], str(file))
        found.times.append(own.times[0] if own.times else np.arange(float(own.series[0].shape[1])))
    return found


def _expected(keys: Keys, trained: Schema | None) -> list[str]:
    names = [keys.label, keys.id, keys.time, *((trained.time, *trained.channels) if trained else ())]
    return [name for name in names if name and name != "auto"]


def _label_table(found: Recordings, form: Form) -> Table:
    """For messages about the labels, which count the series from 0."""
    return Table(found.source, [found.layout.get("label") or "label"], lambda _: iter(()), form, "series")
