"""A user's file as training data."""

__all__ = ["read_table", "read_whole_table"]

import dataclasses
from pathlib import Path

import numpy as np
import torch

from beliefnets.data.columns import id_text
from beliefnets.data.intake import Given, Intake, take_in
from beliefnets.data.matching import Wanted, expected_names, table_batches
from beliefnets.data.on_disk import is_too_large, sampled
from beliefnets.data.overlap import check_groups_apart, warn_of_copies, with_own_test
from beliefnets.data.pixels import PixelScale, as_images
from beliefnets.data.roles import assign_roles, form_of
from beliefnets.data.splits import Split, Splits
from beliefnets.data.tables.base import Form
from beliefnets.data.tables.names import Finder
from beliefnets.data.tables.opening import open_table
from beliefnets.errors import BeliefnetsError, warn
from beliefnets.settings import limits
from beliefnets.settings.files import TableData


def read_table(settings: TableData, seed: int) -> Splits:
    intake = read_whole_table(settings, seed)
    if settings.test_path is None:
        return with_own_test(intake.splits, settings.test_fraction, seed, split_repeats=settings.split_repeats)
    test = _read_test(Path(settings.test_path).expanduser(), form_of(settings), intake, settings.split_ids)
    warn_of_copies(splits := dataclasses.replace(intake.splits, test=test))
    return splits


def read_whole_table(settings: TableData, seed: int = 0) -> Intake:
    path = Path(settings.path or "").expanduser()
    if path.is_dir():
        raise BeliefnetsError(f"{path} is a folder. Name the table's file, or use data=folder for images.")
    named = [settings.label, settings.id, settings.group, settings.sample_weight]
    named += [*settings.ignore, *settings.categorical, *settings.numeric]
    with open_table(path, form_of(settings), [name for name in named if name is not None]) as whole:
        table, roles, on_disk = whole, assign_roles(whole, settings), None
        if is_too_large(table) if settings.on_disk is None else settings.on_disk:
            table, on_disk = sampled(whole, roles.label, settings, seed)
        if holds_images := len(table.sample_shape) > 1 and roles.open == table.main_columns() and not roles.numeric:
            roles = roles._replace(open=[], numeric=roles.open)
        intake = take_in(table, roles, Given(length=whole.length))
        splits = intake.splits
        if holds_images and not splits.train.x.isnan().any():
            splits = as_images(splits, table.sample_shape)
        if on_disk is not None and splits.schema.target == "number":
            warn(f"A regression learns from a random {len(splits.train):,} of the {on_disk.length:,} rows on disk.")
        elif on_disk is not None:
            train = dataclasses.replace(splits.train, rows=torch.tensor(intake.rows))
            splits = dataclasses.replace(splits, train=train, on_disk=on_disk.knowing(whole, train, intake.ids))
    if settings.folds is None:
        splits = dataclasses.replace(splits, row_names=None)
    return intake._replace(splits=splits)


def _read_test(path: Path, form: Form, intake: Intake, may_share: bool) -> Split:
    schema, classes, parts, found = intake.splits.schema, intake.splits.classes, [], list[str]()
    inputs, scale = intake.splits.train.x.shape[1], PixelScale(schema)
    with open_table(path, form, expected_names(schema, Wanted())) as table:
        # The groups come out as the batches' ids.
        group = next(filter(Finder(table).alike, schema.groups), None)
        wanted = Wanted(classes, schema.target == "number", id=group, carry=group is not None)
        for batch in table_batches(table, schema, inputs, wanted):
            parts.append(batch)
            found += map(id_text, batch.carried.get(group or "", ()))
            limits.check_values(sum(len(part.x) for part in parts), inputs, path)
    check_groups_apart(() if may_share else intake.ids.get(group or "", ()), found, "data.split_ids=true")
    labels = [part.y for part in parts if part.y is not None]
    y = torch.from_numpy(np.concatenate(labels)) if labels else None
    x = scale(torch.from_numpy(np.concatenate([part.x for part in parts])))
    scale.warn_if_clipped()
    return Split(x.to(intake.splits.train.x.dtype), y)
