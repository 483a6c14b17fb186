"""The y that a user holds beside an array or a frame: classes, gaps among them, or a quantity."""

__all__ = ["given_target", "known_labels", "label_array", "plain_labels", "quantities"]

from typing import Any

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray

from beliefnets.data.intake import Given
from beliefnets.data.labels import check_classes, distinct
from beliefnets.data.splits import UNLABELLED
from beliefnets.data.tables.frame import as_pandas
from beliefnets.data.target import is_no_label, task_of
from beliefnets.errors import BeliefnetsError, warn


def given_target(y: Any, count: int, task: str | None = None, marker: Any = None) -> Given:
    """Without a ``task``, many different fractions are a quantity, and anything else is classes."""
    if y is None:
        return Given()
    if task not in (None, "classification", "regression"):
        raise BeliefnetsError(f"task is {task!r}. Give classification or regression.")
    labels, known = known_labels(y, marker, count)
    if (task or (labels.dtype.kind == "f" and task_of(labels))) == "regression":
        return Given(quantities(y, count))
    remedy = 'A label must name a class. For a quantity, give task="regression".'
    distinct(texts := [*map(str, plain_labels(labels))], "y", remedy)
    check_classes(texts, "y", lambda row: f"y[{known[row]}]", "leave y out", remedy)
    indices = np.full(count, UNLABELLED)
    classes, indices[known] = np.unique(labels, return_inverse=True)
    return Given(indices, plain_labels(classes))


def known_labels(y: Any, marker: Any = None, count: int | None = None) -> tuple[NDArray[Any], NDArray[np.intp]]:
    """The labels of the rows that have one, and those rows. NaN, None, an empty text and the marker are none."""
    labels = _column(y, count)
    codes, kinds = pd.factorize(labels)
    blanks = [code for code, kind in enumerate(kinds) if is_no_label(str(kind).strip(), marker)]
    if not len(known := np.flatnonzero(~np.isin(codes, [-1, *blanks]))) and len(labels):
        raise BeliefnetsError("y has no label but NaN or other gaps. Label some rows of each class.")
    # Without their gaps, whole numbers among objects are an array of integers again.
    return np.array(labels[known].tolist()) if labels.dtype == object and len(known) < len(labels) else labels[
        known
    ], known


def quantities(y: Any, count: int | None = None) -> NDArray[np.float64]:
    """With NaN for each gap."""
    cells = _column(y, count)
    numbers = np.array(pd.to_numeric(pd.Series(cells), errors="coerce").to_numpy(np.float64, na_value=np.nan))
    if cells.dtype.kind in "mM":
        raise BeliefnetsError("y holds times. Give a number for each, such as its days.")
    if (wrong := np.isinf(numbers) | (np.isnan(numbers) & ~pd.isna(cells))).any():
        row = int(wrong.argmax())
        raise BeliefnetsError(f"y[{row}] is {str(cells[row])!r}, which is no finite number. Correct it, or give NaN.")
    if (gaps := np.isnan(numbers)).any():
        if gaps.sum() > len(gaps) - 2:
            raise BeliefnetsError("y is NaN in nearly every row. Give the quantity of two rows or more.")
        warn(f"y[{gaps.argmax()}] is missing. The {gaps.sum():,} row(s) without a value are left out.")
    return numbers


def label_array(y: Any) -> NDArray[Any]:
    """NumPy alone would make floats of pandas' nullable integers, objects of its categories, and text of a NaN."""
    if isinstance(y := as_pandas(y), pd.DataFrame) and y.shape[1] == 1:
        return label_array(y.iloc[:, 0])[:, None]
    if isinstance(getattr(y, "dtype", None), pd.api.extensions.ExtensionDtype) or isinstance(y, list | tuple):
        cells = y if isinstance(y, list | tuple) else y.tolist()
        return np.array(cells, object if pd.isna(np.array(cells, object)).any() else None)
    return np.asarray(y.cpu() if isinstance(y, torch.Tensor) else y)


def plain_labels(labels: NDArray[Any]) -> list[Any]:
    """Labels that a model file can hold: numbers, strings and booleans as they are, and any others as their text."""
    values = [
        label.item() if isinstance(label, np.generic) and labels.dtype.kind not in "mM" else label for label in labels
    ]
    return [value if type(value) in (int, float, str, bool) else str(value) for value in values]


def _column(y: Any, count: int | None) -> NDArray[Any]:
    cells = label_array(y)
    rows = len(cells) if count is None and cells.ndim else count
    if cells.shape not in ((rows,), (rows, 1)):
        raise BeliefnetsError(f"There are {rows} samples, and y has the shape {cells.shape}. Give one value for each.")
    return cells.ravel()
