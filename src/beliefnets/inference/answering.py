"""How a user's rows reach a model: in any of their forms, a block at a time, and back in the same form."""

__all__ = ["Answerer", "frames", "input_dtype"]

import importlib
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor

from beliefnets.data.pixels import PixelScale, is_eight_bit
from beliefnets.data.rows import as_frame, collect, counting_from, input_blocks
from beliefnets.data.schema import Schema
from beliefnets.errors import BeliefnetsError, NotOfferedError, warn
from beliefnets.models.base import Model
from beliefnets.models.blocks import rows_at_once
from beliefnets.models.tabular.table import TableModel, table_of
from beliefnets.projection.checks import check_range
from beliefnets.units.gaussian import Gaussian

_ONLY_TABLES = "Only a model of a table can, and an old one must be trained again first."


class Answerer:
    """A model with what it knows of its inputs. ``TrainedModel`` puts its questions through this."""

    def __init__(
        self,
        module: Model,
        classes: Sequence[Any],
        shape: Sequence[int],
        origin: dict[str, Any] | None = None,
        schema: Schema | None = None,
    ) -> None:
        self.module = module
        self.classes_ = np.array(classes)
        self.shape = tuple(shape)
        self.origin = origin or {}
        self.schema = schema or Schema()

    def _apply(
        self,
        function: Callable[[Tensor], Tensor],
        x: ArrayLike,
        dtype: torch.dtype | None = None,
        *,
        then: Callable[[Tensor, Tensor], Tensor] = lambda answer, given: answer,
        sums_out: bool = True,
        quiet: bool = False,
        like_input: bool = False,
    ) -> NDArray[Any]:
        """The model's answers, a block at a time. ``then`` makes the result from an answer and the rows as given.

        ``sums_out`` is false for an answer that needs every value, and ``quiet`` for one that is about gaps.
        An answer that is ``like_input`` comes back in the units of x.
        """
        table, size = table_of(self.module), rows_at_once(self.module, math.prod(self.shape))
        count, blocks = input_blocks(x, self.schema, self.shape, size, dtype or input_dtype(self.module))
        scale = PixelScale(self.schema, eight_bit=is_eight_bit(x))

        @torch.no_grad()
        def answers() -> Iterator[NDArray[Any]]:
            first, filled = 0, False
            for given in blocks:
                if not quiet and (gaps := given.isnan().any(1)).any():
                    if table is None:
                        raise self._refusal_of_gap(first + int(gaps.int().argmax()))
                    filled = not (sums_out and table.sums_out)
                with counting_from(first):
                    answer = function(scale(given))
                    check_range(answer.unsqueeze(-1).flatten(1), Gaussian.support, "The model's answer")
                yield then(scale.given.from_fractions(answer) if like_input else answer, given).numpy()
                first += len(given)
            scale.warn_if_clipped()
            if filled:
                warn("The model cannot sum out missing values for this answer, so they were filled in as impute does.")

        return collect(answers(), count)

    def _refusal_of_gap(self, row: int) -> BeliefnetsError:
        remedy = (
            f"{_ONLY_TABLES} Fill it in, or train again."
            if self.schema.modality == "table"
            else "Fill it in with impute."
        )
        return BeliefnetsError(
            f"The input is not finite: row {row} has a missing value, which this model cannot take. {remedy}"
        )

    def _by_input(self, function: Callable[[Tensor], Tensor], x: ArrayLike) -> Any:
        """For an answer with a number for each input: in the shape of x, and for a frame as a frame."""
        if self.schema.modality != "table":
            return self._apply(function, x).reshape(np.shape(x))
        if (frame := as_frame(x, self.schema)) is None:
            return self._apply(function, x, torch.float64, quiet=True).reshape(np.shape(x))
        firsts = self._table("answer for each cell").profile.cells.firsts
        scores = self._apply(lambda rows: function(rows)[:, firsts], frame, torch.float64, quiet=True)
        return frames().like_given(frames().scores_like_frame(scores, self.schema, frame), x, keeps_types=False)

    def _table(self, action: str, remedy: str = "") -> TableModel:
        if (table := table_of(self.module)) is None:
            raise NotOfferedError(f"This model cannot {action}. {_ONLY_TABLES}{remedy}")
        return table


def input_dtype(model: Model) -> torch.dtype:
    """A table's preprocessing takes float64, and so does a network whose weights are."""
    wide = any(getattr(part, "takes_float64", False) for part in model.modules())
    return torch.float64 if wide or any(part.dtype == torch.float64 for part in model.parameters()) else torch.float32


def frames() -> Any:
    return importlib.import_module("beliefnets.data.frames")  # only data frames need pandas
