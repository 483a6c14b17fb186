"""The column to predict: whether it holds classes or a quantity, and which rows have neither."""

__all__ = ["Target", "is_no_label", "read_target", "task_note", "task_of"]

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from beliefnets.data.far_values import find_far_values, looks_like_code
from beliefnets.data.labels import check_classes, distinct, indices_of, plain_values
from beliefnets.data.roles import override
from beliefnets.data.splits import UNLABELLED
from beliefnets.data.tables.base import Block, Table, listing
from beliefnets.data.tables.cells import NumberReader, is_missing, looks_numeric, numbers_among
from beliefnets.errors import BeliefnetsError, warn
from beliefnets.settings.files import MISSING_CATEGORIES, NO_LABEL

_FEW_VALUES, _LEAST_ROWS = 12, 5


class Target(NamedTuple):
    y: NDArray[Any]
    """Each row's index among the classes or ``UNLABELLED``, or else its quantity or NaN."""
    classes: Sequence[Any] = ()
    decimal: str | None = None
    """The decimal mark that a quantity showed."""
    codes: Sequence[float] = ()
    """The numbers that stood for a gap in it."""


def is_no_label(text: str, marker: object = None) -> bool:
    """A marker −1 also finds −1.0, as a column with gaps is often saved."""
    own = () if marker is None else (str(marker).casefold().removesuffix(".0"),)
    return text.casefold() in NO_LABEL or text.casefold().removesuffix(".0") in own


def task_of(values: NDArray[np.float64]) -> str | None:
    """For labels that are all numbers. None says that they may be classes as well as a quantity."""
    kinds = np.unique(values)
    if (kinds % 1).any():
        is_many = len(kinds) > _FEW_VALUES or len(kinds) == len(values) >= _LEAST_ROWS
        return "regression" if is_many else None
    counts_up = len(kinds) and kinds[0] in (0, 1) and kinds[-1] - kinds[0] == len(kinds) - 1
    return "classification" if len(kinds) <= _FEW_VALUES or counts_up else None


def task_note(label: str | None, y: object, classes: Sequence[Any]) -> dict[str, list[str]]:
    """For a job to print."""
    if y is None:
        return {}
    name = "" if label is None else f" in {label!r}"
    words = f"classification, with {len(classes):,} classes{name}" if classes else f"regression, of the quantity{name}"
    return {"task": [words]}


def read_target(
    table: Table,
    column: int,
    texts: list[str],
    rows: Sequence[int],
    task: str | None,
    marker: str | None,
    mark: str | None,
    *,
    takes_singles: bool = False,
) -> Target:
    """``marker`` is the user's for a row without a label, and ``mark`` the decimal mark of the other columns.

    ``takes_singles`` allows some classes of one sample.
    """
    own, where = {text.casefold() for text in table.form.missing}, f"{table.source}, column {table.names[column]!r}"
    blanks = {text for text in set(texts) if is_no_label(text, marker) or text.casefold() in own}
    texts = ["" if text in blanks else text for text in texts]

    def place(row: int) -> str:
        return table.place(rows[row], column)

    if len(texts) - texts.count("") < 2:
        raise BeliefnetsError(
            f"{place(texts.index(''))}: the label is missing, and so are the others. Name another column."
        )
    values = {text for text in set(texts) if not is_missing(text)}
    words = {text for text in values if not looks_numeric(text) or text.lower() in ("true", "false")}
    # A few words among many numbers are mistakes in a quantity. Among a few numbers they are more classes.
    is_numeric = not words or (len(values - words) > max(_FEW_VALUES, 2 * len(words)))
    if task == "regression" or (task is None and is_numeric and values and column not in table.declared):
        if words:
            word = next(text for text in texts if text in words)
            raise BeliefnetsError(
                f"{place(texts.index(word))}: {listing([word])} is not a number. Correct it, or give "
                f"{override(table, 'missing', word)} if it marks a gap. If the labels are classes, give "
                f"{table.form.option('task', 'classification')}."
            )
        reader = NumberReader(table, [column], trained_mark=mark)
        numbers = reader(Block({column: texts}, rows))[:, 0]
        if (task := task or task_of(known := numbers[~np.isnan(numbers)])) is None:
            kind = "fractions" if (known % 1).any() else "whole numbers"
            raise BeliefnetsError(
                f"{where} holds {len(np.unique(known)):,} different {kind}, from {known.min():g} to {known.max():g}, "
                f"which may be classes or a quantity. Give {table.form.option('task', 'regression')} or "
                f"{table.form.option('task', 'classification')}."
            )
        if task == "regression":
            return _quantity(table, numbers, where, place)._replace(decimal=reader.mark)
    return _classes(table, texts, where, place, takes_singles)


def _quantity(table: Table, numbers: NDArray[np.float64], where: str, place: Callable[[int], str]) -> Target:
    """A far value is a value to predict like any other, but a code such as −999 is a gap."""
    far = find_far_values(numbers[:, None], None, (), numbers_among(table.form.values))
    for code in (codes := [*filter(looks_like_code, far.codes)]):
        remedy = override(table, "not_missing", f"{code:g}")
        warn(f"{where}: {code:g} is taken for a gap. If it is a value, give {remedy}.")
        numbers[numbers == code] = np.nan
    if (gaps := np.isnan(numbers)).any():
        warn(f"{place(int(gaps.argmax()))}: the value is missing. The {gaps.sum():,} row(s) without one are left out.")
    if len(values := np.unique(numbers[~gaps])) < 2:
        held = f"is {values[0]:g} in every row" if len(values) else "has no numbers"
        raise BeliefnetsError(f"{where} {held}, so there is nothing to predict. Name another column.")
    return Target(numbers, codes=codes)


def _classes(table: Table, texts: list[str], where: str, place: Callable[[int], str], takes_singles: bool) -> Target:
    values = {text.casefold() for text in table.form.values}
    for text in sorted(set(texts)):
        is_spelt = text.casefold() in MISSING_CATEGORIES and not table.has_nulls
        is_coded = any(value <= -99 and looks_like_code(value) for value in numbers_among([text]))
        if (is_spelt or is_coded) and text.casefold() not in values:
            raise BeliefnetsError(
                f"{place(texts.index(text))}: the label {text!r} may be a class, or may mean that the row has none. "
                f"Give {override(table, 'not_missing', text)} if it is a class, or "
                f"{override(table, 'missing', text)} if such rows are unlabelled."
            )
    known = [row for row, text in enumerate(texts) if text]
    labels, y = [texts[row] for row in known], np.full(len(texts), UNLABELLED)
    key = table.form.option("task", "regression")
    remedy = f"The label must name a class, and cannot be an id. For a quantity, give {key}."
    names = distinct(labels, where, remedy)
    unlabelled = "give data.label=null and put the column in data.ignore"
    check_classes(labels, table.source, lambda row: place(known[row]), unlabelled, remedy, takes_singles=takes_singles)
    y[known] = indices_of(labels, names, lambda row: place(known[row]), "class")
    return Target(y, plain_values(names))
