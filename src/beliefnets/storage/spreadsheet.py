"""Keeps users' text in its cell of a CSV file, and from being run as a formula when a spreadsheet opens that."""

__all__ = ["as_text", "csv_text"]

import csv
import re
from collections.abc import Iterable
from types import SimpleNamespace
from typing import Any

# East Asian editions of Excel take the full-width signs too.
_STARTS = ("=", "+", "-", "@", "＝", "＋", "－", "＠")
_HARMLESS = re.compile(r"[+-]|\+\d[\d ()/-]{6,}|[+-]?(\d+([.,]\d*)?|\.\d+)([eE][+-]?\d+)?")


def as_text(value: Any) -> Any:
    """The value, with a leading apostrophe if a spreadsheet would run it. -1 and a phone number call nothing."""
    if isinstance(value, str) and value.lstrip().startswith(_STARTS) and not _HARMLESS.fullmatch(value):
        return f"'{value}"
    return value


def csv_text(rows: Iterable[Iterable[Any]], delimiter: str = ",") -> str:
    """Lines that end in a line feed. The writer quotes a carriage return only if its lines end in one too."""
    lines: list[str] = []
    csv.writer(SimpleNamespace(write=lines.append), delimiter=delimiter, lineterminator="\r\n").writerows(rows)
    return "".join(line[:-2] + "\n" for line in lines)
