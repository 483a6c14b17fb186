"""The sections as one HTML page that needs no other file."""

__all__ = ["render_page"]

import base64
import itertools
import re
from collections.abc import Sequence
from importlib import resources

from jinja2 import Environment, StrictUndefined

from beliefnets.reporting.report.blocks import Block, Chart, Section, Table, plain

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
        blocks, lambda block: isinstance(block, Chart) or (isinstance(block, Table) and block.small)
    )
    return [(abreast, list(run)) for abreast, run in runs]
