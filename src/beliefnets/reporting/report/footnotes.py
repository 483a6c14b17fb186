"""The cells that need a note under their table: intervals, deviations, published figures, and missing trials."""

__all__ = ["Footnotes"]

from beliefnets.reporting.ranking import Marks
from beliefnets.reporting.report.blocks import Cell
from beliefnets.reporting.report.entries import Entry
from beliefnets.reporting.scale import NOTHING, Scale

_STUDENT = (
    "The interval is Student's t, of the mean over the trials. They draw on the same data, so they are not "
    "independent, and it is optimistic about new data."
)
_WILSON = (
    "† One trial: Wilson's binomial interval, from the number of samples in the split. It leaves out how training "
    "varies with the seed."
)
_DEVIATION = "The deviation is the sample standard deviation over the trials."
_SPREAD = "The sample standard deviation over the trials follows ±."
_NONE = (
    f"{NOTHING} One trial has no deviation, and neither it nor trials that all gave the same value have a t interval."
)
_OUTSIDE = "An interval that reaches beyond the possible values has too few trials to say much."
_MISSING = "Trials that did not finish are left out, which may flatter a setting."


class Footnotes(Marks):
    """Makes one table's cells, and keeps the notes that those call for."""

    def __init__(self) -> None:
        super().__init__()
        self._papers: dict[str, int] = {}

    def names(self, entry: Entry, strong: bool = False, cut_short: int | None = None) -> list[Cell]:
        """``cut_short`` is for a row of fewer than all the setting's trials."""
        model = self.name(entry.names["model"], entry.setting.cut_short if cut_short is None else cut_short)
        return [Cell(text, strong) for text in (model, *(entry.names[key] for key in entry.keys[1:]))]

    def deviation(self, deviation: float | None, scale: Scale) -> Cell:
        self._note(_NONE if deviation is None else _DEVIATION)
        return Cell(scale.number(deviation))

    def spread(self, mean: float, deviation: float | None, scale: Scale) -> str:
        self._note(_SPREAD, deviation is not None)
        return scale.spread(mean, deviation)

    def interval(self, entry: Entry, metric: str, scale: Scale) -> Cell:
        interval = entry.interval(metric)
        if entry.binomial_count(metric):
            self._note(_WILSON)
            return Cell(f"{scale.interval(interval)}†")
        self._note(_NONE if interval is None else _STUDENT)
        bounded = scale.unit in ("fraction", "area")
        if interval and (
            ((bounded or metric.endswith(("/sse", "/rmse", "/mae"))) and interval[0] < 0)
            or (bounded and interval[1] > 1)
        ):
            self._note(_OUTSIDE)
        return Cell(scale.interval(interval))

    def paper(self, entry: Entry, metric: str, scale: Scale) -> Cell:
        paper = entry.statistics[metric].published if metric in entry.statistics else None
        if paper is None:
            return Cell("")
        mark = self._papers.setdefault(f"{paper.source}. {paper.note}", len(self._papers) + 1)
        return Cell(f"{self.spread(paper.mean, paper.deviation, scale)} ({mark})")

    def trials(self, entry: Entry, metric: str) -> Cell:
        count, planned = entry.statistics[metric].trials if metric in entry.statistics else 0, len(entry.setting.jobs)
        if count == planned:
            return Cell(str(count))
        self._note(_MISSING)
        return Cell(f"{count} of {planned}")

    def notes(self) -> list[str]:
        papers = [f"({mark}) The paper's figure, not measured here: {text}" for text, mark in self._papers.items()]
        usual = _DEVIATION, _SPREAD, _STUDENT, _WILSON, _NONE, _OUTSIDE, _MISSING
        return [*super().notes(), *(note for note in usual if note in self._used), *papers]
