"""Series as a reader finds them, and as one array in which the shorter ones end in NaN."""

__all__ = ["Recordings", "check_series", "of_arrays"]

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from beliefnets.data.tables.frame import as_pandas, is_frame
from beliefnets.errors import BeliefnetsError
from beliefnets.settings import limits


@dataclass
class Recordings:
    source: str
    series: list[NDArray[np.float64]] = field(default_factory=list)
    """Each is (channels, length)."""
    places: list[str] = field(default_factory=list)
    """Where each came from, for messages."""
    names: list[str] | None = None
    """Each one's id or file, for outputs."""
    labels: list[str] | None = None
    groups: list[str] | None = None
    task: str | None = None
    """If the format says which it is."""
    times: list[NDArray[np.float64]] = field(default_factory=list)
    """Of each one's points. It is empty if they are just counted."""
    is_flat: bool = False
    """Whether they were given without an axis of channels."""
    layout: dict[str, Any] = field(default_factory=dict)
    """The fields of a ``Schema`` by which later inputs are read."""

    def add(self, series: NDArray[np.float64], place: str) -> None:
        self.series.append(series)
        self.places.append(place)

    def some(self, rows: Sequence[int] | NDArray[np.intp]) -> "Recordings":
        parts = ("series", "places", "names", "labels", "groups", "times")
        chosen: dict[str, Any] = {name: [own[at] for at in rows] for name in parts if (own := getattr(self, name))}
        return replace(self, **chosen)

    def padded(self, channels: int | None = None) -> NDArray[np.float64]:
        """(count, channels, length). ``channels`` are a model's, and by default those of the first series."""
        if channels is None and not self.series:
            raise BeliefnetsError(f"{self.source} holds no series. Give some.")
        series, expected = self.series, channels or len(self.series[0])
        for own, place in zip(series, self.places, strict=True):
            if len(own) != expected:
                other = "the model takes" if channels else f"{self.places[0]} has"
                raise BeliefnetsError(
                    f"{place} has {len(own):,} channel(s), and {other} {expected:,}. Give each series the shape "
                    "(channels, length)."
                )
        length = max((own.shape[1] for own in series), default=1)
        limits.check_values(len(series), expected * length, f"{self.source}, padded to its longest series,")
        whole = np.full((len(series), expected, length), np.nan)
        for row, own in zip(whole, series, strict=True):
            row[:, : own.shape[1]] = own
        return whole


def check_series(series: NDArray[np.float64], place: str) -> NDArray[np.float64]:
    limits.check_series(len(series), series.shape[1], place)
    if np.isnan(series).all():
        raise BeliefnetsError(f"{place} is an empty series. Give it values, or leave it out.")
    if np.isinf(series).any():
        raise BeliefnetsError(f"{place} has an infinite value. Correct it, or make it a gap.")
    return series


def of_arrays(x: Any, names: list[str] | None = None) -> Recordings:
    """From (n, length), (n, channels, length), or a list of such series. In a list, a frame has a row for each time.

    Its columns are matched to any ``names``.
    """
    found, x = Recordings("X"), as_pandas(x)
    x = x.to_numpy(float, na_value=np.nan) if is_frame(x) and all(kind.kind in "biuf" for kind in x.dtypes) else x
    if is_frame(x) or not hasattr(x, "__len__") or getattr(x, "ndim", 1) == 0:
        raise BeliefnetsError("X is no array of series. Give one of (n, length) or (n, channels, length), or a list.")
    for row, own in enumerate(map(as_pandas, x)):
        if is_frame(own):
            columns = found.layout.setdefault("channels", names or [*map(str, own.columns)])
            if sorted(columns) != sorted(map(str, own.columns)):
                raise BeliefnetsError(f"X[{row}] has other columns than {', '.join(columns)}. Give just those.")
            own = own.rename(columns=str)[columns].T
        try:
            own = own.to_numpy(float, na_value=np.nan) if hasattr(own, "isna") else own
            series = np.asarray(own.detach().cpu() if isinstance(own, torch.Tensor) else own, np.float64)
        except (TypeError, ValueError) as error:
            raise BeliefnetsError(f"X[{row}] is not a series of numbers ({error}). Convert it first.") from None
        if series.ndim not in (1, 2):
            raise BeliefnetsError(
                f"X[{row}] has the shape {series.shape}. Give a series of (length,) or (channels, length)."
            )
        found.is_flat = series.ndim == 1
        found.add(check_series(np.atleast_2d(series), f"X[{row}]"), f"X[{row}]")
    return found
