"""From a command's input files to a model's answers, a batch at a time."""

__all__ = [
    "answer",
    "batches",
    "form_of",
    "locating_refusal",
    "write_each",
    "write_filled_series",
    "write_flagged",
    "write_like_inputs",
]

import dataclasses
import math
from argparse import Namespace
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from beliefnets.cli.writing import (
    GRID_ENDING,
    GRID_LIMIT,
    by_time,
    channel_names,
    check_target,
    input_layout,
    write,
    write_grid,
)
from beliefnets.data.inputs import read_inputs
from beliefnets.data.matching import Batch, Wanted
from beliefnets.data.tables.base import Form, numbered_names
from beliefnets.errors import BeliefnetsError, NotOfferedError, warn
from beliefnets.inference.trained import TrainedModel
from beliefnets.models.blocks import rows_at_once
from beliefnets.models.tabular.table import table_of
from beliefnets.storage.answers import ARRAY_ENDINGS, TEXT_ENDINGS, Answers, Layout

Method = Callable[[NDArray[Any]], NDArray[Any]]


def batches(arguments: Namespace, model: TrainedModel, wanted: Wanted | None = None) -> Iterator[Batch]:
    wanted = wanted or Wanted(id=arguments.id, ignore=arguments.ignore)
    wanted = dataclasses.replace(wanted, most_rows=rows_at_once(model.module, math.prod(model.shape)))
    return read_inputs(arguments.input, model.schema, model.shape, form_of(arguments), wanted)


def form_of(arguments: Namespace) -> Form:
    return dataclasses.replace(Form.of(arguments, "--{key} {value}"), missing=tuple(arguments.missing))


def answer(method: Method, batch: Batch) -> NDArray[Any]:
    with locating_refusal(method, batch):
        return method(batch.x)


@contextmanager
def locating_refusal(method: Callable[[NDArray[Any]], object], batch: Batch) -> Iterator[None]:
    """If the model refuses a row of the batch, the error says where in the file it is. ``method`` finds the row."""
    try:
        yield
    except NotOfferedError:
        raise
    except BeliefnetsError as error:
        first, end = 0, len(batch.x)
        while end - first > 1:
            middle = (first + end) // 2
            first, end = (first, middle) if _refusal(method, batch.x[first:middle]) else (middle, end)
        if cause := _refusal(method, batch.x[first:end]):
            raise BeliefnetsError(f"{batch.place(first)}: the model cannot take this input. {cause}") from None
        raise BeliefnetsError(f"{batch.place(0)} and after: {error}") from None


def write_each(arguments: Namespace, model: TrainedModel, method: Method, layout: Layout) -> None:
    """The whole of a command that writes one answer for each input."""
    target = check_target(arguments, TEXT_ENDINGS + ARRAY_ENDINGS, model)
    write(target, (Answers(answer(method, batch), batch.carried) for batch in batches(arguments, model)), layout)


def write_like_inputs(arguments: Namespace, model: TrainedModel, method: Method, wanted: Wanted | None = None) -> None:
    """The same for answers of the inputs' shape. A grid shows the inputs over their answers."""
    target = check_target(arguments, (*TEXT_ENDINGS, *ARRAY_ENDINGS, GRID_ENDING), model)
    pairs = ((batch, answer(method, batch)) for batch in batches(arguments, model, wanted))
    if target is not None and target.suffix.lower() == GRID_ENDING:
        tiles, columns = _interleave(((batch.x, made) for batch, made in pairs), GRID_LIMIT // 2)
        write_grid(target, tiles, model, columns)
    else:
        blocks = (Answers(made.reshape(-1, *model.shape), batch.carried) for batch, made in pairs)
        write(target, blocks, input_layout(model))


def write_filled_series(arguments: Namespace, model: TrainedModel) -> None:
    if model.schema.sound:
        raise BeliefnetsError("A model of sounds sees their spectra, and cannot fill in the sound itself.")
    target, schema = check_target(arguments, TEXT_ENDINGS, model), model.schema
    # Dates are written to the second.
    time = [schema.time] if schema.time and not (schema.dates and (schema.time_step or 1) < 1 / 86_400) else []

    def blocks() -> Iterator[Answers]:
        count = 0
        for batch in batches(arguments, model):
            for row, (series, times) in enumerate(zip(answer(model.impute, batch), batch.times, strict=True)):
                count += 1
                names = {name: cells[row] for name, cells in batch.carried.items()} or {"series": str(count)}
                yield by_time(np.vstack([*[times] * len(time), series[:, : len(times)]]), names)

    write(target, blocks(), Layout("x", [*time, *channel_names(model)], dates=time if schema.dates else ()))


def write_flagged(
    arguments: Namespace, model: TrainedModel, target: Path | None, layout: Layout, answers: Callable[[Batch], Answers]
) -> None:
    """Answers with the columns that flag odd rows. ``answers`` gives a batch's own, without the carried ones."""
    rate, owners = arguments.false_alarm_rate, _owners(model)

    def blocks(*, flags_unseen: bool) -> Iterator[Answers]:
        wanted = Wanted(id=arguments.id, ignore=arguments.ignore, source=getattr(arguments, "why", False))
        for batch in batches(arguments, model, wanted):
            (values, columns, reasons), unseen = answers(batch), _unseen(model, batch)
            last = dict(reasons or {})
            if rate is not None:
                p_values = answer(model.novelty_p_values, batch).tolist()
                novel = [p <= rate or bool(name) for p, name in zip(p_values, unseen, strict=True)]
                columns |= {"novel": [str(flag).lower() for flag in novel], "novelty_p": list(map(repr, p_values))}
                last["reason"] = unseen
                if table_of(model.module) and len(rows := np.flatnonzero(novel)):
                    for row, oddest in zip(rows, model.explain(batch.x[rows]).argmax(1), strict=True):
                        unseen[row] = owners[oddest]
            elif flags_unseen:
                last["unseen"] = unseen
            elif any(unseen) and (target is None or target.suffix.lower() in TEXT_ENDINGS):
                raise _UnseenError
            carried = {
                f"input_{name}" if name in columns | last else name: cells for name, cells in batch.carried.items()
            }
            yield Answers(values, carried | columns, {**last})

    try:
        write(target, blocks(flags_unseen=False), layout)
    except _UnseenError:
        # Nothing has been written yet, so the output can begin again with one more column.
        write(target, blocks(flags_unseen=True), layout)


class _UnseenError(Exception):
    pass


def _owners(model: TrainedModel) -> list[str]:
    """The name of each input's column."""
    groups = [name for name, values in model.schema.categories.items() for _ in values]
    return [*model.schema.columns, *groups] or numbered_names(math.prod(model.shape))


def _unseen(model: TrainedModel, batch: Batch) -> list[str]:
    """For each row, a column in which it has a category that the training data did not, or ""."""
    names, first = np.full(len(batch.x), "", object), len(model.schema.columns)
    for name, values in model.schema.categories.items():
        names[batch.x[:, first : (first := first + len(values))].sum(1) == 0] = name
    return names.tolist()


def _refusal(method: Callable[[NDArray[Any]], object], x: NDArray[Any]) -> str | None:
    try:
        method(x)
    except BeliefnetsError as error:
        return str(error)
    return None


def _interleave(pairs: Iterable[tuple[NDArray[Any], NDArray[Any]]], most: int) -> tuple[NDArray[Any], int]:
    """Rows of inputs and rows of answers in turn, and the length of a row."""
    parts = []
    for pair in pairs:
        parts.append(np.stack(pair))
        if sum(part.shape[1] for part in parts) > most:
            warn(f"The grid shows the first {most} inputs only. Write a .npy file to get them all.")
            break
    both = np.concatenate(parts, 1)[:, :most]
    count = both.shape[1]
    columns = min(count, max(8, math.ceil(math.sqrt(2 * count))))
    both = np.pad(both, ((0, 0), (0, -count % columns), (0, 0)), constant_values=np.inf)
    return both.reshape(2, -1, columns, both.shape[2]).swapaxes(0, 1).reshape(-1, both.shape[2]), columns
