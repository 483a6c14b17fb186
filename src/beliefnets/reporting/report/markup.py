"""The sections as one HTML page that needs no other file, and a table as Markdown and as LaTeX."""

__all__ = ["render_page", "to_latex", "to_markdown"]

import base64
import itertools
import re
from collections.abc import Sequence
from importlib import resources

from jinja2 import Environment, StrictUndefined

from beliefnets.reporting.report.blocks import Block, Cell, Chart, Column, Section, TableBlock, plain

# An underscore between two letters is no emphasis, and most metrics' names have one.
_MARKDOWN = re.compile(r"[\\`*\[\]<>|&~$@#]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.")
_LATEX = {
    **{letter: f"\\{letter}" for letter in "&%$#_{}"},
    # After the end of a row, these would be read as its options.
    **{letter: f"{{{letter}}}" for letter in "[]*"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "`": r"\textasciigrave{}",
    '"': r"{\ttfamily\char34}",
    "±": r"$\pm$",
    "−": "$-$",
    "–": "--",
    "†": r"\dag{}",
    "‡": r"\ddag{}",
}
_ROWS_ON_A_PAGE = 40
_MOST_ROWS = 500
_HEADING_BREAKS = re.compile(r"(?<=[a-z][./])(?=[a-z_]{7})")


def render_page(title: str, facts: Sequence[str], alerts: Sequence[str], sections: Sequence[Section]) -> str:
    environment = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)
    environment.filters |= {"plain": plain, "base64": lambda data: base64.b64encode(data).decode(), "runs": _runs}
    environment.filters["pieces"] = _HEADING_BREAKS.split
    template = environment.from_string((resources.files(__package__) / "page.html.jinja").read_text("utf-8"))
    return template.render(title=title, facts=facts, alerts=alerts, sections=sections, most_rows=_MOST_ROWS)


def _runs(blocks: Sequence[Block]) -> list[tuple[bool, list[Block]]]:
    """The blocks in order, grouped by whether they may stand side by side."""
    runs = itertools.groupby(
        blocks, lambda block: isinstance(block, Chart) or (isinstance(block, TableBlock) and block.small)
    )
    return [(abreast, list(run)) for abreast, run in runs]


def to_markdown(table: TableBlock) -> str:
    """GitHub's dialect."""
    lines = [[_markdown(column.heading) for column in table.columns]]
    lines.append(["--:" if column.style == "number" else "---" for column in table.columns])
    for row in table.rows:
        lines.append(
            [f"**{text}**" if (text := _markdown(cell.text).strip()) and cell.strong else text for cell in row]
        )
    body = "\n".join(f"| {' | '.join(line)} |" for line in lines)
    return "\n\n".join([f"Table: {_markdown(table.caption)}.", body, *map(_markdown, table.notes)]) + "\n"


def to_latex(table: TableBlock) -> str:
    """A float that shrinks to the line's width, or a ``longtable`` if it has more rows than a page holds."""
    prose = sum(column.style == "prose" for column in table.columns)
    width = (0.9 if prose == len(table.columns) else 0.55) / max(prose, 1)
    styles = {"name": "l", "number": "r", "prose": rf"p{{{width:.2f}\linewidth}}"}
    layout = "".join(styles[column.style] for column in table.columns)
    head = [r"\toprule", " & ".join(_latex(column.heading) for column in table.columns) + r" \\", r"\midrule"]
    rows = [" & ".join(map(_latex_cell, row, table.columns)) + r" \\" for row in table.rows]
    caption = rf"\caption{{{_latex(table.caption)}.}}\label{{tab:{table.name}}}"
    notes = [rf"\par\noindent{{\footnotesize {_latex(note)}\par}}" for note in table.notes]
    if len(rows) > _ROWS_ON_A_PAGE:
        lines = [r"% Needs \usepackage{booktabs,longtable}", r"\begingroup\scriptsize\setlength{\tabcolsep}{3pt}"]
        # A table that is too wide reaches into both margins alike.
        lines.append(r"\setlength{\LTleft}{0pt plus 1fill minus 1fill}\setlength{\LTright}{\LTleft}")
        lines += [rf"\begin{{longtable}}{{{layout}}}", caption + r" \\", *head, r"\endfirsthead", *head, r"\endhead"]
        lines += [*rows, r"\bottomrule", r"\end{longtable}", *notes, r"\endgroup"]
    else:
        lines = [r"% Needs \usepackage{booktabs,graphicx}", r"\begin{table}[htbp]", caption, r"\smallskip\centerline{%"]
        lines += [
            r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
            rf"\begin{{tabular}}{{{layout}}}",
        ]
        lines += [*head, *rows, r"\bottomrule", r"\end{tabular}}}\smallskip", *notes, r"\end{table}"]
    return "\n".join(lines) + "\n"


def _markdown(text: str) -> str:
    return _MARKDOWN.sub(r"\\\g<0>", plain(text))


def _latex(text: str) -> str:
    # Braces part the pairs that TeX would join into a dash or a quotation mark.
    parts = re.split(r"(?<=-)(?=-)|(?<=')(?=')|(?<=,)(?=,)", plain(text))
    return "{}".join("".join(_LATEX.get(letter, letter) for letter in part) for part in parts)


def _latex_cell(cell: Cell, column: Column) -> str:
    text = _latex(re.sub(r"(?<!e)-", "−", cell.text) if column.style == "number" else cell.text)
    return rf"\textbf{{{text}}}" if cell.strong else text
