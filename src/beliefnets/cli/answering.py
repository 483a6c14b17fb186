"""From a command's input files to a model's answers, a batch at a time."""

__all__ = ["answer", "batches", "beside", "novelty_columns", "write_each"]

from argparse import Namespace
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from numpy.typing import NDArray

from beliefnets.cli.writing import check_target, write
from beliefnets.data.inputs import read_inputs
from beliefnets.data.matching import Batch, Wanted
from beliefnets.data.tables.base import Form
from beliefnets.errors import BeliefnetsError, NotOfferedError
from beliefnets.storage.answers import ARRAY_ENDINGS, TEXT_ENDINGS, Answers, Layout
from beliefnets.storage.trained import TrainedModel

Method = Callable[[NDArray[Any]], NDArray[Any]]


def batches(arguments: Namespace, model: TrainedModel, wanted: Wanted | None = None) -> Iterator[Batch]:
    wanted = wanted or Wanted(id=arguments.id, ignore=arguments.ignore)
    return read_inputs(arguments.input, model.schema, model.shape, Form.of(arguments, "--{key} {value}"), wanted)


def answer(method: Method, batch: Batch) -> NDArray[Any]:
    """The method's answer for a batch. If the model refuses a row, the error says where in the file it is."""
    try:
        return method(batch.x)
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


def novelty_columns(model: TrainedModel, batch: Batch, rate: float | None) -> dict[str, Sequence[str]]:
    if rate is None:
        return {}
    p_values = answer(model.novelty_p_values, batch).tolist()
    return {"novel": [str(p <= rate).lower() for p in p_values], "novelty_p": list(map(repr, p_values))}


def beside(batch: Batch, columns: dict[str, Sequence[str]]) -> dict[str, Sequence[str]]:
    """The carried columns, and then these. A carried column gives way to one of the same name."""
    return {f"input_{name}" if name in columns else name: cells for name, cells in batch.carried.items()} | columns


def _refusal(method: Method, x: NDArray[Any]) -> str | None:
    try:
        method(x)
    except BeliefnetsError as error:
        return str(error)
    return None
