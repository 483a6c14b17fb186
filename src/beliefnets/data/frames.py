"""A model's rows back in a frame's form."""

__all__ = ["by_parts", "like_frame", "like_given", "scores_like_frame"]

import dataclasses
from collections.abc import Callable
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
from numpy.typing import NDArray

from beliefnets.data.schema import Schema
from beliefnets.data.tables.cells import cell_text, looks_numeric
from beliefnets.data.tables.dates import times_of
from beliefnets.data.tables.frame import frame_table, is_frame
from beliefnets.data.tables.names import Finder

_PART_VALUES = 2**22
_TRUTHS = ["False", "True"]


def like_frame(
    rows: NDArray[Any], schema: Schema, frame: pd.DataFrame, *, gaps: NDArray[Any] | None = None, blank: bool = False
) -> pd.DataFrame:
    """``frame`` with the model's columns replaced by those of ``rows``, in the dtypes that it has where they fit.

    With ``gaps``, a mask like ``rows``, only those cells are replaced.
    A ``blank`` frame has no rows, and gives only its columns. Those that the model does not have stay empty.
    """
    kinds, frame = frame, frame.reindex(range(len(rows))) if blank else frame
    result = frame.copy()
    masks = None if gaps is None else {place: mask[:, 0] for place, _, mask in _by_column(gaps, schema, frame)}
    for place, name, values in _by_column(rows, schema, frame):
        if masks is not None and not masks[place].any():
            continue
        given = kinds.iloc[:, place]
        if name in schema.categories:
            column = _categories(values, schema.categories[name], given).set_axis(frame.index)
        elif name in schema.dates:
            times = pd.Series(times_of(values[:, 0]), frame.index)
            zone = getattr(given.dtype, "tz", None)
            column = times.dt.tz_localize("UTC").dt.tz_convert(zone) if zone else times
            column = column.astype(given.dtype) if given.dtype.kind == "M" else column
        elif given.dtype.kind == "m":
            column = pd.Series(pd.to_timedelta(values[:, 0], "D").round("ms"), frame.index).astype(given.dtype)
        elif given.dtype.kind in "iu":
            bounds = np.iinfo(f"{given.dtype.kind}{getattr(given.dtype, 'itemsize', 8) or 8}")
            column = pd.Series(values[:, 0].round().clip(bounds.min, bounds.max), frame.index)
            column = column.astype(_nullable(given.dtype) if column.hasnans else given.dtype)
        else:
            column = pd.Series(values[:, 0], frame.index, given.dtype if given.dtype.kind == "f" else None)
        if masks is not None:
            merged = np.where(masks[place], column.to_numpy(object), given.to_numpy(object))
            column = pd.Series(merged, frame.index, column.dtype if _holds(column.dtype, given.dtype) else object)
        result.isetitem(place, column)
    return result


def scores_like_frame(rows: NDArray[Any], schema: Schema, frame: pd.DataFrame) -> pd.DataFrame:
    """From a number for each of the model's columns, one for each cell of the frame. The others' cells have 0."""
    scores = np.zeros(frame.shape)
    merged = dataclasses.replace(schema, columns=[*schema.columns, *schema.categories], categories={})
    if schema.categories and not all(map(Finder(frame_table(frame, "X")).alike, merged.columns)):
        rows = rows.repeat([1] * len(schema.columns) + schema.sizes, 1)  # the frame holds the one-hot groups itself
    for place, _, values in _by_column(rows, merged, frame):
        scores[:, place] = values[:, 0]
    return pd.DataFrame(scores, frame.index, frame.columns, copy=False)


def like_given(answer: pd.DataFrame, given: Any, *, keeps_types: bool = True) -> Any:
    """The answer as a frame of the library of ``given``, or as an array if that is no frame."""
    if isinstance(given, pd.DataFrame):
        return answer
    if not is_frame(given):
        return answer.to_numpy(float, na_value=np.nan)
    import pyarrow as pa

    own = nw.from_native(given)
    result = nw.from_arrow(pa.Table.from_pandas(answer), backend=nw.get_native_namespace(own))
    # The way through pandas widens integers that have gaps, and makes times of dates.
    kinds = {name: kind for name, kind in own.collect_schema().items() if kind not in (nw.Unknown, nw.Categorical)}
    changed = (name for name, kind in kinds.items() if keeps_types and result.schema.get(name, kind) != kind)
    return result.with_columns(*(nw.col(name).cast(kinds[name]) for name in changed)).to_native()


def by_parts(answer: Callable[[pd.DataFrame], pd.DataFrame], frame: pd.DataFrame, inputs: int) -> pd.DataFrame:
    """A frame that answers a frame, made in parts since the one-hot groups can be far larger than either."""
    size = max(1, _PART_VALUES // inputs)
    parts = [answer(frame.iloc[first : first + size]) for first in range(0, max(len(frame), 1), size)]
    for place in range(frame.shape[1] if len(parts) > 1 else 0):
        # pandas would make objects of a categorical column that gained a category in only some parts.
        if isinstance((columns := [part.iloc[:, place] for part in parts])[0].dtype, pd.CategoricalDtype):
            widest = max((column.dtype for column in columns), key=lambda kind: len(kind.categories))
            for part, column in zip(parts, columns, strict=True):
                part.isetitem(place, column.astype(widest))
    return pd.concat(parts) if len(parts) > 1 else parts[0]


def _by_column(rows: NDArray[Any], schema: Schema, frame: pd.DataFrame) -> list[tuple[int, str, NDArray[Any]]]:
    """For each of the model's columns: its place in the frame, its name, and its part of the rows."""
    names, finder = [*schema.columns, *schema.categories], Finder(frame_table(frame, "X"))
    if not names or not all(map(finder.alike, names)):
        return [(place, "", rows[:, [place]]) for place in range(rows.shape[1])]
    ends = np.cumsum([1] * len(schema.columns) + schema.sizes)
    return list(zip(finder.require(names, "the training data had"), names, np.split(rows, ends[:-1], 1), strict=True))


def _categories(scores: NDArray[Any], texts: list[str], given: pd.Series) -> pd.Series:
    """The best category of each row, as the value that the frame has for it."""
    own = given.cat.categories if isinstance(given.dtype, pd.CategoricalDtype) else given.dropna()
    values: dict[str, Any] = dict(zip(_TRUTHS, (False, True), strict=True)) if texts == _TRUTHS else {}
    values |= {cell_text(value): value for value in own}
    if given.dtype.kind in "iuf" and all(map(looks_numeric, texts)):
        values = {text: float(text) for text in texts}
    cells = np.array([values.get(text, text) for text in texts], object)[scores.argmax(1)]
    column = pd.Series(np.where(np.isnan(scores[:, 0]), None, cells), dtype=object)
    if isinstance(given.dtype, pd.CategoricalDtype):
        return column.astype(given.cat.add_categories([text for text in texts if text not in values]).dtype)
    kind = _nullable(given.dtype) if column.hasnans else given.dtype
    if given.dtype.kind in "iuf" and all(map(looks_numeric, texts)):
        return column.astype(kind if given.dtype.kind == "f" or not any(v % 1 for v in values.values()) else float)
    return column.astype(kind) if given.dtype.kind in "bOU" else column.infer_objects()


def _nullable(kind: Any) -> Any:
    """The dtype, or its twin that can hold a gap."""
    return pd.array(np.empty(0, kind)).dtype if isinstance(kind, np.dtype) and kind.kind in "biu" else kind


def _holds(kind: Any, given: Any) -> bool:
    """Whether a column of that dtype can hold the given one's cells just as they are."""
    return kind == given or isinstance(kind, pd.CategoricalDtype) or (kind.kind == "f" and given.kind in "iuf")
