"""The look of the report's figures, and their PNG and PDF."""

__all__ = ["MOST_LINES", "add_legend", "drawing_style", "image_chart", "line_style", "new_axes", "to_chart", "words"]

import io
import math
import textwrap
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import matplotlib
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from PIL import Image

from beliefnets.reporting.figures import literal
from beliefnets.reporting.pictures import DPI
from beliefnets.reporting.report.blocks import Chart, plain

# Okabe and Ito's colours without the yellow, and five of Tol's. The markers tell lines apart in grey print too.
_COLOURS = (
    *("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000"),
    *("#882255", "#999933", "#332288", "#888888", "#44aa99"),
)
_MARKERS = "os^DvP<X>phd"
MOST_LINES = len(_COLOURS)
_WIDTH, _FINE_DPI, _CSS_DPI = 5.2, 150, 100
_HALF_PAGE, _WIDE_IMAGE = 560, 900
_LINE_HEIGHT = 0.2


@contextmanager
def drawing_style() -> Iterator[None]:
    # Publishers refuse matplotlib's usual Type 3 fonts, and TeX would read users' labels as commands.
    with matplotlib.rc_context({"pdf.fonttype": 42, "text.usetex": False}), warnings.catch_warnings():
        # A letter that the font lacks is drawn as a box. The caption and the tables have it.
        warnings.filterwarnings("ignore", r"Glyph \d+|Matplotlib currently does not support")
        yield


def new_axes(height: float = 3.2) -> tuple[Figure, Axes]:
    figure = Figure((_WIDTH, height), layout="constrained")
    axes = figure.add_subplot()
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(color="#e4e4e4")
    axes.set_axisbelow(True)
    return figure, axes


def line_style(number: int) -> dict[str, Any]:
    return {"color": _COLOURS[number % MOST_LINES], "marker": _MARKERS[number % MOST_LINES]}


def words(text: object, width: int = 56) -> str:
    """A user's text for a figure, in at most three lines."""
    return literal("\n".join(textwrap.wrap(plain(text), width, max_lines=3, placeholder="…")))


def add_legend(figure: Figure, handles: Sequence[Artist], labels: Sequence[str], title: str = "") -> None:
    """Below the axes, where it hides no data. The figure grows to hold it."""
    texts = [words(label) for label in labels]
    columns = max(1, min(3, 62 // (max(map(len, texts)) + 7)))
    # As many rows, but evenly filled.
    columns = math.ceil(len(texts) / math.ceil(len(texts) / columns))
    lines = math.ceil(sum(text.count("\n") + 1 for text in texts) / columns) + bool(title)
    figure.set_figheight(figure.get_figheight() + _LINE_HEIGHT * lines)
    legend = figure.legend(handles, ["-"] * len(texts), loc="outside lower center", ncols=columns, frameon=False)
    legend.set_title(title)
    legend.get_title().set(color="#555555", fontsize=8)
    # Set afterwards, because some versions drop a label that begins with an underscore.
    for artist, text in zip(legend.get_texts(), texts, strict=True):
        artist.set(text=text, fontsize=9)


def to_chart(name: str, caption: str, figure: Figure, dpi: int = _FINE_DPI) -> Chart:
    png = io.BytesIO()
    figure.savefig(png, format="png", dpi=dpi)
    # The layout takes as long as the drawing, and the PDF can keep the PNG's.
    figure.set_layout_engine(None)
    return Chart(name, caption, png.getvalue(), _pdf(figure), round(figure.get_figwidth() * _CSS_DPI))


def image_chart(name: str, caption: str, image: Image.Image) -> Chart:
    """Pillow's own PDF would hold the pixels as a JPEG."""
    png = io.BytesIO()
    image.save(png, "png")
    figure = Figure((image.width / DPI, image.height / DPI), dpi=DPI)
    figure.figimage(np.asarray(image.convert("RGB")), origin="upper")
    width = min(image.width, _HALF_PAGE) if image.width < _WIDE_IMAGE else round(image.width * _CSS_DPI / DPI)
    return Chart(name, caption, png.getvalue(), _pdf(figure, dpi=DPI), width)


def _pdf(figure: Figure, **options: Any) -> bytes:
    pdf = io.BytesIO()
    figure.savefig(pdf, format="pdf", metadata={"CreationDate": None}, **options)
    return pdf.getvalue()
