"""A workbook with some cells replaced. openpyxl would drop the values of its formulas, and its charts."""

__all__ = ["fill_workbook"]

import shutil
import zipfile
from numbers import Real
from pathlib import Path
from typing import IO, Any
from xml.dom import minidom

from openpyxl.utils.cell import coordinate_to_tuple, get_column_letter

from beliefnets.data.filling.gaps import Fills, spelt


def fill_workbook(path: Path, sheet: str, fills: Fills, target: IO[bytes]) -> None:
    """``sheet`` is the archive's member that holds the table."""
    with zipfile.ZipFile(path) as given, zipfile.ZipFile(target, "w", zipfile.ZIP_DEFLATED) as made:
        for member in given.namelist():
            with given.open(member) as content, made.open(member, "w") as copy:
                if member == sheet:
                    copy.write(_filled(minidom.parse(content), fills))
                else:
                    shutil.copyfileobj(content, copy)


def _filled(document: Any, fills: Fills) -> bytes:
    number = 0
    for row in _children(_children(document.documentElement, "sheetData")[0], "row"):
        number, column, cells = int(float(row.getAttribute("r") or number + 1)), -1, {}
        for cell in _children(row, "c") if number in fills else ():
            column = coordinate_to_tuple(cell.getAttribute("r"))[1] - 1 if cell.hasAttribute("r") else column + 1
            cells[column] = cell
        for column, value in fills.get(number, {}).items():
            if column not in cells:
                after = min((later for later in cells if later > column), default=None)
                cells[column] = row.insertBefore(_element(row, "c"), cells.get(after))
            _set(cells[column], value)
        for column, cell in cells.items():
            cell.setAttribute("r", f"{get_column_letter(column + 1)}{number}")
    return document.toxml("utf-8")


def _set(cell: Any, value: Any) -> None:
    """A formula that gave the gap stays, since other parts of the workbook refer to it. Its saved value is replaced."""
    for old in (*_children(cell, "v"), *_children(cell, "is")):
        cell.removeChild(old)
    text, holder = spelt(int(value) if isinstance(value, bool) else value, "."), _element(cell, "v")
    kind = "b" if isinstance(value, bool) else "n" if isinstance(value, Real) else "str"
    if kind == "str" and not _children(cell, "f"):
        kind, holder = "inlineStr", cell.appendChild(_element(cell, "is")).appendChild(_element(cell, "t"))
    else:
        cell.appendChild(holder)
    holder.appendChild(cell.ownerDocument.createTextNode(text))
    cell.setAttribute("t", kind)


def _children(node: Any, name: str) -> list[Any]:
    return [child for child in node.childNodes if child.localName == name]


def _element(beside: Any, name: str) -> Any:
    return beside.ownerDocument.createElementNS(
        beside.namespaceURI, f"{beside.prefix}:{name}" if beside.prefix else name
    )
