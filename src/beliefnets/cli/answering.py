"""From a command's input files to a model's answers, a batch at a time."""

__all__ = ["answer", "batches"]

from argparse import Namespace
from collections.abc import Callable, Iterator
from typing import Any

from numpy.typing import NDArray

from beliefnets.data.inputs import Batch, read_inputs
from beliefnets.errors import BeliefnetsError, NotOfferedError
from beliefnets.storage.trained import TrainedModel


def batches(arguments: Namespace, model: TrainedModel) -> Iterator[Batch]:
    return read_inputs(arguments.input, model.shape)


def answer(method: Callable[[NDArray[Any]], NDArray[Any]], batch: Batch) -> NDArray[Any]:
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


def _refusal(method: Callable[[NDArray[Any]], NDArray[Any]], x: NDArray[Any]) -> str | None:
    try:
        method(x)
    except BeliefnetsError as error:
        return str(error)
    return None
