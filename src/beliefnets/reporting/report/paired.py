"""Paired comparisons: of trials with the same seed, whose data has the same digests."""

__all__ = ["paired_tables"]

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from beliefnets.reporting.intervals import Paired, holm, paired_test
from beliefnets.reporting.report.blocks import Block, Cell, Column, Note, TableBlock, counted, slug
from beliefnets.reporting.report.entries import Entry, grouped, main_metrics_of, swept_keys
from beliefnets.reporting.report.footnotes import Footnotes
from beliefnets.reporting.scale import NOTHING, Scale

_ALSO = ("test/log_loss", "test/novelty_auroc")
# A key with more values than this has each compared only with the next.
_FEW_VALUES = 4
_LEVEL = 0.05


class _Comparison(NamedTuple):
    key: str
    """The one in which the two settings differ."""
    first: Entry
    second: Entry
    metric: str
    test: Paired
    one_split: bool


def paired_tables(entries: Sequence[Entry]) -> list[Block]:
    """Of models at equal values of the other keys. In a sweep of one model, of settings that differ in one key."""
    models = [entry for entry in entries if entry.main_metric]
    if len(models) < 2:
        return []
    keys = swept_keys(models)
    comparisons: list[_Comparison] = []
    apart, unlike, unmeasurable, mains = 0, 0, 0, main_metrics_of(models)
    for key, first, second in _pairs(models, ["model"] if "model" in keys else keys):
        # Not by a metric that is the main one of neither, such as a classifier's and a reducer's likelihoods.
        both = first.statistics.keys() & second.statistics.keys() & {first.main_metric, second.main_metric}
        shared = [metric for metric in mains if metric in both][:1]
        found = [_compare(key, first, second, metric) for metric in dict.fromkeys([*shared, *_ALSO])]
        comparisons += filter(None, found)
        unlike += not shared
        if shared and not found[0]:
            same = first.statistics[shared[0]].basis == second.statistics[shared[0]].basis
            apart, unmeasurable = apart + same, unmeasurable + (not same)
    by_metric = grouped(comparisons, lambda comparison: comparison.metric)
    blocks: list[Block] = [
        _table(name, by_metric[name]) for name in dict.fromkeys([*mains, *_ALSO]) if name in by_metric
    ]
    if unmeasurable:
        blocks.append(
            Note(
                f"Not compared: {counted(unmeasurable, 'pair')} of settings whose likelihoods are of different things, "
                "because their preprocessing, columns or base measure differ. The results say what each is of."
            )
        )
    if apart:
        blocks.append(
            Note(
                f"Not compared: {counted(apart, 'pair')} of settings with no seed at which both finished on data "
                "with the same digests."
            )
        )
    if unlike:
        blocks.append(Note(f"Not compared: {counted(unlike, 'pair')} of models with no main metric in common."))
    return blocks


def _pairs(entries: Sequence[Entry], keys: Sequence[str]) -> Iterator[tuple[str, Entry, Entry]]:
    for key in keys:
        others = {entry: tuple(value for name, value in entry.names.items() if name != key) for entry in entries}
        for group in grouped(entries, others.__getitem__).values():
            every = key == "model" or len(group) <= _FEW_VALUES
            for first, second in itertools.combinations(group, 2) if every else itertools.pairwise(group):
                yield key, first, second


def _compare(key: str, first: Entry, second: Entry, metric: str) -> _Comparison | None:
    ours, theirs = _trials(first, metric), _trials(second, metric)
    shared = [trial for trial in ours if trial in theirs]
    if not shared:
        return None
    test = paired_test([ours[trial] for trial in shared], [theirs[trial] for trial in shared])
    return _Comparison(key, first, second, metric, test, len(shared) > 1 and len({one[1] for one in shared}) == 1)


def _trials(entry: Entry, metric: str) -> dict[tuple[int, frozenset[tuple[str, str]], str], float]:
    """By seed, digests and basis. A job that recorded no digests cannot be shown to share its data."""
    results = (result for result in entry.setting.finished.values() if result.data_digests)
    values = ((r, r.seconds if metric == "seconds" else r.metrics.get(metric)) for r in results)
    return {(r.seed, frozenset(r.data_digests.items()), r.bases.get(metric, "")): v for r, v in values if v is not None}


def _table(metric: str, comparisons: Sequence[_Comparison]) -> TableBlock:
    measured = [entry.statistics[metric] for one in comparisons for entry in (one.first, one.second)]
    scale = Scale.fitting(measured[0].unit, (statistic.mean for statistic in measured))
    keys = [key for key in comparisons[0].first.keys if any(key != one.key for one in comparisons)]
    corrected = holm([one.test.p for one in comparisons])
    footnotes, rows, rising = Footnotes(), [], comparisons[0].first.higher_is_better(metric)
    for (key, first, second, _, test, _), p in zip(comparisons, corrected, strict=True):
        wins, losses = (test.higher, test.lower) if rising else (test.lower, test.higher)
        sides = []
        for entry in (first, second):
            side = entry.names[key] if key == "model" else f"{key}={entry.names[key]}"
            sides.append(footnotes.figure(footnotes.name(side, entry.setting.cut_short), entry.statistics[metric]))
        row = [Cell(text) for text in (*("" if name == key else first.names[name] for name in keys), *sides)]
        clear = p is not None and p < _LEVEL
        row += [Cell(str(wins + test.equal + losses)), Cell(scale.number(test.difference, "+"), clear)]
        row += [Cell(scale.interval(test.interval, "+")), Cell(f"{wins} / {test.equal} / {losses}")]
        rows.append([*row, Cell(_p_value(test.p)), Cell(_p_value(p), clear)])
    columns = [Column(heading, "name") for heading in (*keys, "A", "B")]
    columns += map(Column, ("pairs", "A − B", "95% interval", "A wins / ties / loses", "p", "p (Holm)"))
    unit = "percentage points" if scale.unit == "fraction" else scale.unit
    better = "positive" if rising else "negative"
    caption = f"Mean paired difference in {metric} ({unit}), where a {better} one favours A"
    notes = _notes(comparisons, [p for p in corrected if p is not None]) + footnotes.notes()
    folded = metric in _ALSO and metric != comparisons[0].first.wanted
    return TableBlock(slug("paired", metric), caption, columns, rows, notes, folded=folded)


def _notes(comparisons: Sequence[_Comparison], corrected: Sequence[float]) -> list[str]:
    notes = ["A pair is two trials with the same seed, whose splits have the same digests."]
    if tests := len(corrected):
        notes.append(
            f"p is from the two-sided paired t-test. Holm's correction is over this table's {counted(tests, 'test')}. "
            "The intervals are not corrected."
        )
        if min(corrected) < _LEVEL:
            notes.append(f"Bold marks a corrected p below {_LEVEL}.")
        notes.append("Trials share test data, so the intervals and p-values are optimistic.")
    if tests < len(comparisons):
        notes.append(f"{NOTHING} One pair, or pairs that all differ by the same amount, give no interval and no test.")
    if any(one.one_split for one in comparisons):
        notes.append("Some comparisons have the same split at every seed, so only training varies between their pairs.")
    return notes


def _p_value(p: float | None) -> str:
    return NOTHING if p is None else f"{p:.4f}" if p >= 1e-4 else "< 0.0001"
