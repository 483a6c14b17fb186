"""How a user's rows reach a model: in any of their forms, a block at a time, and back in the same form."""

__all__ = ["Answerer", "checked_device", "frames", "input_dtype"]

import copy
import importlib
import math
import os
import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor
from torch.cuda import current_device, device_count

from beliefnets.data.pixels import PixelScale, is_eight_bit
from beliefnets.data.rows import as_frame, collect, counting_from, input_blocks
from beliefnets.data.schema import Schema
from beliefnets.errors import BeliefnetsError, NotOfferedError, warn
from beliefnets.models.base import Model
from beliefnets.models.blocks import rows_at_once
from beliefnets.models.memo import memoised
from beliefnets.models.tabular.table import TableModel, table_of
from beliefnets.projection.checks import check_range
from beliefnets.settings import limits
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
        self.device: str | torch.device = "cpu"
        self._block = 0, 1

    def _on_device(self, question: Callable[[Model, Tensor], Tensor]) -> Callable[[Tensor], Tensor]:
        """From rows to answers, both on the CPU. The model stays there too, and a GPU gets a copy of it."""
        if (device := checked_device(self.device)).type == "cpu":
            return partial(question, self.module)
        with torch.no_grad():
            copies: dict[torch.device, Model] = memoised(self.module, [*self.module.state_dict().values()], dict)
        if device not in copies:
            copies[device] = copy.deepcopy(self.module).to(device)
        return lambda rows: question(copies[device], rows.to(device)).cpu()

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
        x, is_series = self._read(x)[0], self.schema.modality == "series"
        shape = np.shape(x)[1:] if is_series else self.shape
        table, size = table_of(self.module), self._rows_at_once(math.prod(shape))
        count, blocks = input_blocks(x, self.schema, shape, size, dtype or input_dtype(self.module))
        scale = PixelScale(self.schema, eight_bit=is_eight_bit(x))

        @torch.no_grad()
        def answers() -> Iterator[NDArray[Any]]:
            first, filled = 0, False
            for given in blocks:
                if not (quiet or is_series) and (gaps := given.isnan().any(1)).any():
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

    def _rows_at_once(self, inputs: int) -> int:
        # Finding it would take a fifth of the time of one row's answer.
        if self._block[0] != inputs:
            self._block = inputs, rows_at_once(self.module, inputs)
        return self._block[1]

    def _read(self, x: Any) -> tuple[Any, Callable[[NDArray[Any]], Any]]:
        """Series and the paths of images as one array, and what gives an answer the form that they had."""
        if self.schema.modality == "series":
            from beliefnets.data.series.reading import of_any  # only series need their readers

            found = of_any(x, self.schema)
            padded = found.padded(self.shape[0])

            def like_given(answer: NDArray[Any]) -> Any:
                if hasattr(x, "shape") and getattr(x, "ndim", 2) > 1:
                    return answer.reshape(x.shape)
                rows = zip(answer.reshape(padded.shape), found.series, strict=True)
                return [own[0 if found.is_flat else slice(None), : given.shape[1]] for own, given in rows]

            return padded, like_given
        paths = [x] if isinstance(x, str | os.PathLike) else x
        if (
            self.schema.modality == "image"
            and isinstance(paths, list | tuple)
            and isinstance([*paths[:1], 0][0], str | os.PathLike)
        ):
            from beliefnets.data.images import find_images, read_image

            given = (Path(path).expanduser() for path in paths)
            files = [file for path in given for file in (find_images(path) if path.is_dir() else [path])]
            limits.check_values(len(files), math.prod(self.shape), "The input")
            images = np.stack([read_image(file, self.shape, self.schema) for file in files])
            x = self.schema.from_fractions(images).reshape(-1, *self.shape)
        return x, lambda answer: answer.reshape(np.shape(x))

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
            rows, like_given = self._read(x)
            return like_given(self._apply(function, rows))
        if (frame := as_frame(x, self.schema)) is None:
            return self._apply(function, x, torch.float64, quiet=True).reshape(np.shape(x))
        firsts = self._table("answer for each cell").profile.cells.firsts
        scores = self._apply(lambda rows: function(rows)[:, firsts], frame, torch.float64, quiet=True)
        return frames().like_given(frames().scores_like_frame(scores, self.schema, frame), x, keeps_types=False)

    def _table(self, action: str, remedy: str = "") -> TableModel:
        if (table := table_of(self.module)) is None:
            raise NotOfferedError(f"This model cannot {action}. {_ONLY_TABLES}{remedy}")
        return table


def checked_device(name: Any) -> torch.device:
    """The CPU, or a CUDA GPU that is there, with its number."""
    if not re.fullmatch(r"cpu|cuda(:(0|[1-9]\d?))?", str(name)):
        raise BeliefnetsError(f"The device is {name!r}. Give cpu, cuda, or a GPU with its number, such as cuda:1.")
    if (device := torch.device(name)).type == "cpu":
        return device
    if (device.index or 0) >= (count := device_count()):
        raise BeliefnetsError(
            f"The device is {name}, but torch finds {count} CUDA GPUs. Use cpu, or check the driver, "
            "CUDA_VISIBLE_DEVICES and torch's build."
        )
    return torch.device("cuda", current_device() if device.index is None else device.index)


def input_dtype(model: Model) -> torch.dtype:
    """A table's preprocessing takes float64, and so does a network whose weights are."""
    wide = any(getattr(part, "takes_float64", False) for part in model.modules())
    return torch.float64 if wide or any(part.dtype == torch.float64 for part in model.parameters()) else torch.float32


def frames() -> Any:
    return importlib.import_module("beliefnets.data.frames")  # only data frames need pandas
