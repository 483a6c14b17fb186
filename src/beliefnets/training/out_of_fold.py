"""What a model says of each row of the fold that it was tested on."""

__all__ = ["fold_predictions"]

from collections.abc import Sequence
from functools import partial
from typing import Any

import torch

from beliefnets.data.splits import Splits
from beliefnets.evaluation import in_blocks, offers, squared_errors
from beliefnets.inference.answering import input_dtype
from beliefnets.models.base import Model


def fold_predictions(model: Model, splits: Splits, *, reconstructs: bool) -> dict[str, Sequence[Any]]:
    """By column. A model that is not calibrated gives no probabilities, since its own would be far too confident."""
    assert splits.test is not None
    x, y, cpu = splits.test.x.to(input_dtype(model)), splits.test.y, torch.device("cpu")
    columns: dict[str, Sequence[Any]] = dict(splits.row_names or {})
    if y is not None:
        columns["label"] = [splits.classes[index] for index in y.tolist()] if splits.classes else y.tolist()
    if splits.schema.target == "number":
        columns["prediction"] = in_blocks(model.expected_target, splits.schema.without_wild(x), cpu).tolist()
    if len(splits.classes) > 1 and offers(model.class_scores, x):
        scores = in_blocks(model.class_scores, splits.schema.without_wild(x), cpu)
        columns["prediction"] = [splits.classes[index] for index in scores.argmax(1).tolist()]
        if model.is_calibrated:
            names = (f"probability_{label}" for label in splits.classes)
            columns |= dict(zip(names, scores.double().softmax(1).T.tolist(), strict=True))
    if offers(model.log_density, x):
        columns["log_density"] = in_blocks(model.log_density, x, cpu).tolist()
    if reconstructs:
        columns["sse"] = in_blocks(partial(squared_errors, model), x, cpu).tolist()
    return columns
