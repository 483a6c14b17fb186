"""Which metric ranks a sweep's jobs, which way is better, and the marks on figures that do not compare."""

__all__ = ["Marks", "higher_is_better", "marked", "missing_metric", "wanted_metric"]

from collections.abc import Iterable, Sequence

from beliefnets.metrics import METRICS, family
from beliefnets.reporting.summary import Statistic
from beliefnets.storage.results import Result

_UNRELIABLE = (
    "A figure marked unreliable rests on an estimate of log Z that failed its checks in at least one trial. A "
    "log-likelihood may then be too high by more than its standard error."
)
_BOUND = "A figure marked bound is a variational bound. The model's true figure is at least as good."
_CUT_SHORT = "‡ Cut short: max_steps ended training early in at least one trial."


def wanted_metric(results: Iterable[Result]) -> str | None:
    """The sweep's ``report.metric``."""
    return next(filter(None, (result.config.get("report", {}).get("metric") for result in results)), None)


def missing_metric(results: Sequence[Result]) -> str | None:
    """A warning, if jobs have finished and none has ``report.metric``."""
    wanted, present = wanted_metric(results), sorted({name for result in results for name in result.metrics})
    if wanted is None or not present or wanted in [*present, "seconds"]:
        return None
    return (
        f"No job has the metric {wanted}, so nothing is ranked by it. Run `beliefnets report --metric NAME` on this "
        f"folder with one of: {', '.join(present)}."
    )


def higher_is_better(metric: str, results: Iterable[Result] = ()) -> bool:
    """``report.higher_is_better`` decides for ``report.metric``, on every split."""
    for report in (result.config.get("report", {}) for result in results):
        if report.get("higher_is_better") is not None and family(report.get("metric") or "") == family(metric):
            return bool(report["higher_is_better"])
    return family(metric) in METRICS and METRICS[family(metric)].higher_is_better


def marked(text: str, unreliable: int = 0, is_bound: bool = False, cut_short: int = 0) -> str:
    """In words, for where there is no footnote."""
    marks = {"bound": is_bound, "unreliable": unreliable, "cut short": cut_short}
    return text + "".join(f" ({mark})" for mark, applies in marks.items() if applies)


class Marks:
    """Marks the cells of one table, and gives a note for each mark that it has made. Each basis gets a letter."""

    def __init__(self) -> None:
        self._letters: dict[str, str] = {}
        self._used: set[str] = set()

    def name(self, text: str, cut_short: int) -> str:
        """Of a model, of which ``max_steps`` ended so many trials."""
        self._note(_CUT_SHORT, cut_short)
        return f"{text} ‡" if cut_short else text

    def marked(self, text: str, unreliable: int, is_bound: bool = False, basis: str = "") -> str:
        """A figure, of which so many trials are unreliable."""
        self._note(_UNRELIABLE, unreliable)
        self._note(_BOUND, is_bound)
        rounds, place = divmod(len(self._letters), 26)
        letter = basis and f" [{self._letters.setdefault(basis, chr(ord('a') + place) * (rounds + 1))}]"
        return marked(text, unreliable, is_bound) + letter

    def figure(self, text: str, value: Statistic) -> str:
        return self.marked(text, value.unreliable, value.is_bound, value.basis)

    def notes(self) -> list[str]:
        notes = [f"[{letter}] The {basis}." for basis, letter in self._letters.items()]
        if len(notes) > 1:
            notes.append("Figures with different letters do not compare.")
        return notes + [note for note in (_CUT_SHORT, _UNRELIABLE, _BOUND) if note in self._used]

    def _note(self, note: str, applies: object = True) -> None:
        if applies:
            self._used.add(note)
