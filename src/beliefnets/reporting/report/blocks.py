"""What a report is made of. All strings in these are plain text, which each format escapes in its own way."""

__all__ = [
    "Block",
    "Cell",
    "Chart",
    "Code",
    "Column",
    "Note",
    "Section",
    "TableBlock",
    "counted",
    "left_out",
    "plain",
    "slug",
]

import re
from dataclasses import dataclass, field
from typing import ClassVar, Literal, NamedTuple


class Column(NamedTuple):
    heading: str
    style: Literal["name", "number", "prose"] = "number"


class Cell(NamedTuple):
    text: str
    strong: bool = False
    shade: float = 0.0
    """From 0 to 1, on the page only."""


@dataclass
class TableBlock:
    kind: ClassVar[str] = "table"
    name: str
    """The stem of its files."""
    caption: str
    columns: list[Column]
    rows: list[list[Cell]]
    notes: list[str] = field(default_factory=list)
    folded: bool = False
    small: bool = False
    """Whether it may stand beside others."""


@dataclass
class Chart:
    kind: ClassVar[str] = "chart"
    name: str
    caption: str
    png: bytes
    pdf: bytes
    width: int
    """On the page, in CSS pixels."""


@dataclass
class Note:
    kind: ClassVar[str] = "note"
    text: str
    alert: bool = False


@dataclass
class Code:
    kind: ClassVar[str] = "code"
    text: str


Block = TableBlock | Chart | Note | Code


class Section(NamedTuple):
    anchor: str
    title: str
    blocks: list[Block]


def plain(text: object) -> str:
    """One line, in which a character that cannot be shown is spelled out."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in str(text))


def slug(*parts: str) -> str:
    """A stem that is safe as a file's name, and in LaTeX's commands."""
    return re.sub(r"[^a-z0-9]+", "_", " ".join(parts).lower())[:90].strip("_") or "unnamed"


def left_out(counts: dict[str, int], see: str) -> list[Block]:
    """A note of how many more things of each kind there are, unless there are none."""
    parts = [counted(count, f"more {noun}") for noun, count in counts.items() if count > 0]
    return [Note(f"Left out to keep the page small: {' and '.join(parts)}. {see}")] if parts else []


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"
