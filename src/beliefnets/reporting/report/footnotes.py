"""The cells that need a note under their table: intervals, published or unreliable figures, and missing trials."""

__all__ = ["Footnotes"]

from beliefnets.reporting.ranking import Bases, marked
from beliefnets.reporting.report.blocks import Cell
from beliefnets.reporting.report.entries import Entry
from beliefnets.reporting.report.scale import NOTHING, Scale
from beliefnets.reporting.summary import Statistic

_STUDENT = (
    "The interval is Student's t, of the mean over the trials. They draw on the same data, so they are not "
    "independent, and it is optimistic about new data."
)
_WILSON = (
    "† One trial: Wilson's binomial interval, from the number of samples in the split. It leaves out how training "
    "varies with the seed."
)
_NONE = f"{NOTHING} One trial, or trials that all gave the same value, give no t interval."
_OUTSIDE = "An interval that reaches beyond the possible values has too few trials to say much."
_MISSING = "Trials that did not finish are left out, which may flatter a setting."
_UNRELIABLE = (
    "A figure marked unreliable rests on an estimate of log Z that failed its checks in at least one trial. A "
    "log-likelihood may then be too high by more than its standard error."
)
_BOUND = "A figure marked bound is a variational bound. The model's true figure is at least as good."


class Footnotes:
    """Makes one table's cells, and keeps the notes that those call for."""

    def __init__(self) -> None:
        self._used: set[str] = set()
        self._papers: dict[str, int] = {}
        self._bases = Bases()

    def marked(self, text: str, unreliable: int, is_bound: bool = False, basis: str = "") -> str:
        """A figure, of which so many trials are unreliable."""
        if unreliable:
            self._used.add(_UNRELIABLE)
        if is_bound:
            self._used.add(_BOUND)
        return marked(text, unreliable, is_bound) + self._bases.mark(basis)

    def figure(self, text: str, value: Statistic) -> str:
        return self.marked(text, value.unreliable, value.is_bound, value.basis)

    def interval(self, entry: Entry, metric: str, scale: Scale) -> Cell:
        interval = entry.interval(metric)
        if entry.binomial_count(metric):
            self._used.add(_WILSON)
            return Cell(f"{scale.interval(interval)}†")
        self._used.add(_NONE if interval is None else _STUDENT)
        bounded = scale.unit in ("fraction", "area")
        if interval and (((bounded or metric.endswith("/sse")) and interval[0] < 0) or (bounded and interval[1] > 1)):
            self._used.add(_OUTSIDE)
        return Cell(scale.interval(interval))

    def paper(self, entry: Entry, metric: str, scale: Scale) -> Cell:
        paper = entry.statistics[metric].published if metric in entry.statistics else None
        if paper is None:
            return Cell("")
        mark = self._papers.setdefault(f"{paper.source}. {paper.note}", len(self._papers) + 1)
        return Cell(f"{scale.spread(paper.mean, paper.deviation)} ({mark})")

    def trials(self, entry: Entry, metric: str) -> Cell:
        count, planned = entry.statistics[metric].trials if metric in entry.statistics else 0, len(entry.setting.jobs)
        if count == planned:
            return Cell(str(count))
        self._used.add(_MISSING)
        return Cell(f"{count} of {planned}")

    def notes(self) -> list[str]:
        papers = [f"({mark}) The paper's figure, not measured here: {text}" for text, mark in self._papers.items()]
        usual = _STUDENT, _WILSON, _NONE, _OUTSIDE, _MISSING, _UNRELIABLE, _BOUND
        return [*self._bases.notes(), *(note for note in usual if note in self._used), *papers]
