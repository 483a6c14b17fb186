"""Keeps users' text from being run as a formula when a CSV file is opened in a spreadsheet."""

__all__ = ["as_text"]

import re
from typing import Any

# East Asian editions of Excel take the full-width signs too.
_STARTS = ("=", "+", "-", "@", "＝", "＋", "－", "＠")
_HARMLESS = re.compile(r"[+-]|[+-]?(\d+([.,]\d*)?|\.\d+)([eE][+-]?\d+)?")


def as_text(value: Any) -> Any:
    """The value, with a leading apostrophe if a spreadsheet would run it. It would not run -1, or a lone sign."""
    if isinstance(value, str) and value.lstrip().startswith(_STARTS) and not _HARMLESS.fullmatch(value):
        return f"'{value}"
    return value
