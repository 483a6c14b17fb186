"""Which metric ranks a sweep's jobs, which way is better, and which of their figures compare."""

__all__ = ["Bases", "higher_is_better", "marked", "missing_metric", "wanted_metric"]

from collections.abc import Iterable, Sequence

from beliefnets.metrics import METRICS, family
from beliefnets.storage.results import Result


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


def marked(figure: str, unreliable: int, is_bound: bool = False) -> str:
    if is_bound:
        figure += " (bound)"
    return f"{figure} (unreliable)" if unreliable else figure


class Bases:
    """Gives each basis in one table a letter, and says under the table what the letters stand for."""

    def __init__(self) -> None:
        self._letters: dict[str, str] = {}

    def mark(self, basis: str) -> str:
        rounds, place = divmod(len(self._letters), 26)
        return basis and f" [{self._letters.setdefault(basis, chr(ord('a') + place) * (rounds + 1))}]"

    def notes(self) -> list[str]:
        notes = [f"[{letter}] The {basis}." for basis, letter in self._letters.items()]
        return [*notes, "Figures with different letters do not compare."] if len(notes) > 1 else notes
