"""The best setting, which only the validation split decides."""

__all__ = ["best_settings"]

import math
from collections.abc import Sequence

from beliefnets.metrics import family
from beliefnets.reporting.ranking import marked
from beliefnets.reporting.report.blocks import Block, Cell, Column, Note, TableBlock, counted, slug
from beliefnets.reporting.report.entries import Entry, comparable, grouped, swept_keys
from beliefnets.reporting.report.footnotes import Footnotes
from beliefnets.reporting.scale import Scale
from beliefnets.settings.search import USUAL_OBJECTIVES


def best_settings(entries: Sequence[Entry]) -> list[Block]:
    models = [entry for entry in entries if entry.main_metric]
    if len(models) < 2:
        return []
    wanted = models[0].wanted
    criteria = [*dict.fromkeys([f"validation/{family(wanted)}", *USUAL_OBJECTIVES] if wanted else USUAL_OBJECTIVES)]
    by_criterion = grouped(models, lambda entry: next((name for name in criteria if name in entry.statistics), None))
    if list(by_criterion) == [None]:
        return [
            Note(
                "No setting is named the best, because this sweep has no validation split, and choosing by the test "
                "set would bias its figure. To hold one out, add data.validation=0.2 to the command."
            )
        ]
    blocks = [block for name in criteria if name in by_criterion for block in _choose(name, by_criterion[name])]
    if None in by_criterion:
        blocks.append(Note(f"Left out for want of a validation split: {counted(len(by_criterion[None]), 'setting')}."))
    return blocks


def _choose(criterion: str, entries: Sequence[Entry]) -> list[Block]:
    data_keys = [key for key in swept_keys(entries) if key.partition(".")[0] == "data"]
    groups = comparable(entries, criterion)
    contests = [group for group in groups if len(group) > 1]
    bases = len({entry.statistics[criterion].basis for entry in entries}) > 1
    alike = " on the same data" if data_keys or not bases else ""
    if bases:
        alike += " with the same basis"
    if not contests:
        return [Note(f"No two settings have a {criterion}{alike}, so there is nothing to choose by it.")]
    tested = criterion.replace("validation", "test")
    scale = Scale.fitting(entries[0].statistics[criterion].unit, (e.statistics[criterion].mean for e in entries))
    has_test = any(tested in entry.statistics for entry in entries)
    footnotes, rows, sentences, ties = Footnotes(), [], [], False
    for group in contests:
        winners = _winners(criterion, group)
        sentences.append(_sentence(criterion, winners, len(group), scale))
        for own in grouped(group, lambda entry: entry.names["model"]).values():
            best, *tied = _winners(criterion, own)
            score = best.statistics[criterion]
            row, ties = footnotes.names(best, best in winners), ties or bool(tied)
            row += [Cell(f"{len(own)} ({len(tied) + 1} tie)" if tied else str(len(own)))]
            figure = footnotes.figure(footnotes.spread(score.mean, score.deviation, scale), score)
            row += [footnotes.trials(best, criterion), Cell(figure, best in winners)]
            if test := best.statistics.get(tested):
                figure = footnotes.figure(footnotes.spread(test.mean, test.deviation, scale), test)
                row += [Cell(figure), footnotes.interval(best, tested, scale)]
            elif has_test:
                row += [Cell(""), Cell("")]
            rows.append(row)
    columns = [*(Column(key, "name") for key in entries[0].keys), Column("settings tried"), Column("trials")]
    columns.append(Column(scale.heading(criterion)))
    if has_test:
        columns += [Column(scale.heading(tested)), Column("95% interval")]
    notes = [
        f"Bold marks the best of all models{alike if len(groups) > 1 else ''}."
        + (" Of settings that tie, the first in the sweep is shown." if ties else ""),
        "The test set has no part in the choice. The chosen setting's validation figure is biased in its favour, so "
        "cite the test figure.",
        *footnotes.notes(),
    ]
    if alone := len(groups) - len(contests):
        notes.append(f"Left out, since no other setting compares: {counted(alone, 'setting')}.")
    if any(len({frozenset(r.seed for r in e.setting.finished.values()) for e in group}) > 1 for group in contests):
        notes.append("The settings did not all finish the same seeds, so their means are over different splits.")
    table = TableBlock(slug("best", criterion), f"Each model's best setting by mean {criterion}", columns, rows, notes)
    return [Note(sentences[0]), table] if len(sentences) == 1 else [table]


def _winners(criterion: str, entries: Sequence[Entry]) -> list[Entry]:
    means = [entry.statistics[criterion].mean for entry in entries]
    best = max(means) if entries[0].higher_is_better(criterion) else min(means)
    return [entry for entry, mean in zip(entries, means, strict=True) if math.isclose(mean, best, rel_tol=1e-12)]


def _sentence(criterion: str, winners: Sequence[Entry], tried: int, scale: Scale) -> str:
    best = winners[0].statistics[criterion]
    value = marked(scale.with_unit(best.mean), best.unreliable, best.is_bound, winners[0].setting.cut_short)
    tie = f" It ties with {counted(len(winners) - 1, 'other setting')}." if len(winners) > 1 else ""
    return f"The best of {tried} settings by {criterion} is {winners[0].label()}, with {value}.{tie}"
