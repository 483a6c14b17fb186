"""Keeps users' text from being run as a formula when a CSV file is opened in a spreadsheet."""

__all__ = ["as_text"]

import re
from typing import Any

_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")


def as_text(value: Any) -> Any:
    """The value, with a leading apostrophe if a spreadsheet would run it. Plain numbers such as -1 are left alone."""
    if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")) and not _NUMBER.fullmatch(value):
        return f"'{value}"
    return value
