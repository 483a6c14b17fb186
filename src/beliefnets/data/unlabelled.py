"""Samples without a label among labelled ones: setting them apart, and keeping them clear of what is tested."""

__all__ = ["apart_from_tests", "set_apart", "with_hidden_labels"]

import dataclasses

import torch

from beliefnets.data.splits import UNLABELLED, Split, Splits, seeded_generator, take_per_class
from beliefnets.errors import BeliefnetsError


def set_apart(splits: Splits) -> Splits:
    """With the training rows whose class is ``UNLABELLED`` moved to ``unlabelled``, before any split is made."""
    if not (missing := splits.train.labels == UNLABELLED).any():
        return splits
    train, kept = dataclasses.replace(splits.train, ids=splits.groups), (~missing).nonzero()[:, 0].tolist()
    return dataclasses.replace(
        splits,
        train=train[~missing],
        unlabelled=Split(train.x[missing], ids=train[missing].ids),
        groups=None if splits.groups is None else splits.groups[~missing],
        row_names=splits.row_names and {name: [cells[row] for row in kept] for name, cells in splits.row_names.items()},
    )


def apart_from_tests(splits: Splits) -> Splits:
    """Without the unlabelled samples that share a group with a tested one, since a new patient will have none."""
    held = [part.ids for part in (splits.validation, splits.test) if part is not None and part.ids is not None]
    if splits.unlabelled is None or splits.unlabelled.ids is None or not held:
        return splits
    others = splits.unlabelled[~torch.isin(splits.unlabelled.ids, torch.cat(held))]
    return dataclasses.replace(splits, unlabelled=others if len(others) else None)


def with_hidden_labels(splits: Splits, count: int | None, seed: int) -> Splits:
    """Only ``count`` training rows of each class keep their labels."""
    if count is None:
        return splits
    if not splits.classes or splits.on_disk is not None:
        raise BeliefnetsError("data.labelled_per_class needs labelled rows in memory. Set it to null.")
    y, generator = torch.full_like(splits.train.labels, UNLABELLED), seeded_generator(seed, "labelled")
    kept = take_per_class(Split(torch.arange(len(y)), splits.train.y), count, "data.labelled_per_class", generator)[0]
    y[kept.x] = kept.labels
    hidden = set_apart(dataclasses.replace(splits, train=dataclasses.replace(splits.train, y=y), row_names=None))
    parts = [part.x for part in (splits.unlabelled, hidden.unlabelled) if part is not None]
    return dataclasses.replace(
        hidden, unlabelled=Split(torch.cat(parts)) if parts else None, row_names=splits.row_names
    )
