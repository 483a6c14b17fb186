"""Confusion matrices, summed over a setting's trials: a table for few classes, and a figure for many."""

__all__ = ["confusion_blocks"]

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from beliefnets.metrics import class_errors
from beliefnets.reporting.report.blocks import Block, Cell, Chart, Column, TableBlock, counted, left_out, slug
from beliefnets.reporting.report.drawing import new_axes, to_chart, words
from beliefnets.reporting.report.entries import Entry, some_entries
from beliefnets.reporting.report.reading import Sweep
from beliefnets.reporting.scale import NOTHING, Scale
from beliefnets.storage.results import RESULT_FILE

_MOST_SETTINGS, _MOST_TABULATED, _MOST_TICKS = 12, 12, 40


class _Matrix(NamedTuple):
    labels: list[str]
    counts: NDArray[np.int64]
    caption: str


def confusion_blocks(sweep: Sweep, entries: Sequence[Entry]) -> list[Block]:
    classifiers = [entry for entry in entries if any(result.confusion for result in entry.setting.finished.values())]
    blocks: list[Block] = []
    for entry in some_entries(classifiers, _MOST_SETTINGS):
        if matrix := _summed(sweep, entry):
            show = _table if len(matrix.labels) <= _MOST_TABULATED else _chart
            blocks.append(show(slug("confusion", entry.label()), matrix))
    return blocks + left_out({"setting": len(classifiers) - _MOST_SETTINGS}, f"See each job's {RESULT_FILE}.")


def _summed(sweep: Sweep, entry: Entry) -> _Matrix | None:
    """By label and not by place, since a rare class may be missing from some trials."""
    results = entry.setting.finished
    split = "test" if any("test" in result.confusion for result in results.values()) else "validation"
    trials = []
    for job, result in results.items():
        if split in result.confusion:
            try:
                counts = np.array(result.confusion[split], np.int64)
            except (ValueError, TypeError, OverflowError):
                counts = np.zeros(0, np.int64)
            if counts.shape == (len(result.classes),) * 2 and counts.min() >= 0:
                trials.append(([str(label) for label in result.classes], counts))
            else:
                sweep.damage.append(f"The confusion matrix of job {sweep.job_name(job)} is damaged, and is left out.")
    if not trials:
        return None
    places = {label: place for place, label in enumerate(dict.fromkeys(x for labels, _ in trials for x in labels))}
    total = np.zeros((len(places), len(places)), np.int64)
    for labels, counts in trials:
        own = [places[label] for label in labels]
        np.add.at(total, np.ix_(own, own), counts)
    summed = f", summed over {len(trials)} trials" if len(trials) > 1 else ""
    return _Matrix(list(places), total, f"{entry.caption()}: {split} samples{summed}")


def _table(name: str, matrix: _Matrix) -> TableBlock:
    rows, errors = [], class_errors(matrix.counts.tolist())
    for place, (label, counts) in enumerate(zip(matrix.labels, matrix.counts.tolist(), strict=True)):
        size = sum(counts)
        cells = [Cell(str(count), other == place, (count / (size or 1)) ** 0.5) for other, count in enumerate(counts)]
        rows.append([Cell(label), *cells, Cell(Scale("fraction").number(errors.get(place)))])
    columns = [Column("true \\ predicted", "name"), *map(Column, matrix.labels), Column("error (%)")]
    notes = ["Bold marks the right answers."]
    if len(errors) < len(rows):
        notes.append(f"{NOTHING} The class has no samples.")
    return TableBlock(name, matrix.caption, columns, rows, notes, small=True)


def _chart(name: str, matrix: _Matrix) -> Chart:
    figure, axes = new_axes(4.6)
    shares = 100 * matrix.counts / np.maximum(matrix.counts.sum(1, keepdims=True), 1)
    image = axes.imshow(shares, cmap="Blues", vmin=0, vmax=100, interpolation="none")
    figure.colorbar(image, label="share of the true class (%)", shrink=0.7)
    places = range(0, len(shares), -(-len(shares) // _MOST_TICKS))
    labels = [matrix.labels[place] for place in places]
    labels = [words(label if len(label) <= 16 else f"{label[:7]}…{label[-8:]}") for label in labels]
    axes.set_xticks(places, labels, rotation=90, fontsize=6)
    axes.set_yticks(places, labels, fontsize=6)
    axes.set(xlabel="predicted class", ylabel="true class")
    axes.set_title(words(matrix.caption, 48), fontsize=10)
    axes.grid(False)
    wrong = matrix.counts - np.diag(matrix.counts.diagonal())
    true, predicted = np.unravel_index(wrong.argmax(), wrong.shape)
    worst = f"{matrix.labels[true]} taken for {matrix.labels[predicted]}, {counted(int(wrong.max()), 'time')}"
    caption = f"{matrix.caption}. No mistake is more common than {worst}." if wrong.any() else f"{matrix.caption}."
    return to_chart(name, caption, figure)
