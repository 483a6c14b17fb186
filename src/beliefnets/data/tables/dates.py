"""Dates and times in a table. As a feature, one is the number of days since 1970."""

__all__ = ["are_numbered_dates", "days_of", "looks_like_date", "times_of"]

import datetime
import re
from typing import Any

import numpy as np
from numpy.typing import NDArray

_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_IN_WORDS = rf"(\d\d?[a-z]{{0,2}}[- ./]+)?{_MONTH}[- ./]+(\d\d?[a-z]{{0,2}},?[- ./]+)?\d{{2,4}}"
_DAY = rf"\d{{1,4}}([-/.])\d\d?\1\d{{1,4}}|{_IN_WORDS}|(19|20)\d\d-(0\d|1[012])"
_TIME = r"\d\d?:\d\d(:\d\d([.,]\d+)?)?\s*([ap]m)?\s*(z|utc|gmt|[+-]\d\d:?\d\d)?"
_DATE = re.compile(rf"(?:[a-z]{{3,9}},\s*)?(?:{_DAY})(?:[t ,]+{_TIME})?|{_TIME}", re.IGNORECASE)
_EPOCH, _DAY_LENGTH = datetime.datetime(1970, 1, 1, tzinfo=datetime.UTC), datetime.timedelta(1)
_TIME_NAME = re.compile(r"date|time|day|stamp|epoch|(\b|_)(ts|at|on|dt)$", re.IGNORECASE)
# Unix time from 1990 to 2050.
_FIRST_SECOND, _LAST_SECOND = 6.3e8, 2.5e9
# A spreadsheet's days from 1910 to 2050.
_FIRST_DAY, _LAST_DAY, _DATE_NAME = 3650, 54_800, re.compile(r"(\b|_)date|Date|DATE|^dob$")


def are_numbered_dates(name: str, values: NDArray[np.float64]) -> bool:
    """Whether whole numbers are dates like 20241231, or a computer's days or seconds in a column named for them."""
    least, most = np.nanmin(values), np.nanmax(values)
    if 19_000_101 <= least < most <= 21_001_231:
        months, days = np.divmod(values[~np.isnan(values)] % 10_000, 100)
        return bool(((months >= 1) & (months <= 12) & (days >= 1) & (days <= 31)).all())
    if least >= _FIRST_DAY and most <= _LAST_DAY:
        return _DATE_NAME.search(name) is not None
    is_unix = any(least / unit >= _FIRST_SECOND and most / unit <= _LAST_SECOND for unit in (1, 1e3, 1e6, 1e9))
    return is_unix and _TIME_NAME.search(name) is not None


def looks_like_date(text: str) -> bool:
    """In any of the usual spellings."""
    return _DATE.fullmatch(text) is not None


def days_of(cell: Any) -> float | None:
    """Of a date, or of text in ISO's spelling, the only one in which day and month cannot be confused."""
    try:
        time = cell if isinstance(cell, datetime.datetime) else datetime.datetime.fromisoformat(str(cell).strip())
    except ValueError:
        return None
    return (time.replace(tzinfo=time.tzinfo or datetime.UTC) - _EPOCH) / _DAY_LENGTH


def times_of(days: NDArray[Any]) -> NDArray[np.datetime64]:
    """To the second, in UTC."""
    return (days.astype(np.float64) * _DAY_LENGTH.total_seconds()).round().astype("datetime64[s]")
