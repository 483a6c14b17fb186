"""What a table holds that a user should know before training on it."""

__all__ = ["findings"]

from collections.abc import Iterator

import torch

from beliefnets.data.intake import Intake
from beliefnets.data.overlap import count_repeats
from beliefnets.metrics import majority_error
from beliefnets.models.tabular.column_checks import ColumnChecks


def findings(intake: Intake) -> Iterator[str]:
    """One line for each kind of finding, also where there is none of it."""
    splits, schema, train = intake.splits, intake.splits.schema, intake.splits.train
    numbers = train.x[:, : len(schema.columns)]
    low, high = (-torch.inf, torch.inf) if splits.fences is None else splits.fences
    watch = ColumnChecks.fit(numbers.masked_fill((numbers < low) | (numbers > high), torch.nan))
    left_out = {
        schema.columns[column]: watch.independent.slopes[:, place].any()
        for place, column in enumerate(watch.independent.dropped)
    }
    constant = [name for name, follows in left_out.items() if not follows]
    constant += [name for name, values in schema.categories.items() if len(values) == 1]
    yield f"rows: {len(train):,}"
    if splits.unlabelled is not None:
        yield f"further rows without a label: {len(splits.unlabelled):,}"
    yield f"label: {schema.label or 'none'}"
    if not splits.is_table:
        yield f"images: {' × '.join(map(str, splits.shape))}, from {schema.black:g} to {schema.white:g}"
    for heading, names in splits.notes.items():
        yield f"{heading}: {', '.join(names)}"
    if not train.x.isnan().any():
        yield "missing values: none"
    yield f"repeated rows: {count_repeats(train):,}"
    yield f"constant columns: {', '.join(constant) or 'none'}"
    yield f"columns that others determine: {', '.join(name for name in left_out if left_out[name]) or 'none'}"
    yield f"wild values: {intake.far_cells:,}"
    if splits.classes:
        sizes = train.labels.bincount().tolist()
        classes = (f"{label} ({size:,} rows)" for label, size in zip(splits.classes, sizes, strict=True))
        yield f"classes: {', '.join(classes)}"
        yield f"always answering the majority class would give an error of {majority_error(sizes):.2%}"
