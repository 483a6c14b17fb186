"""The tables of results: the main ones, every metric, and every job."""

__all__ = ["appendix_tables", "result_tables"]

from collections.abc import Sequence

from beliefnets.metrics import METRICS, family
from beliefnets.reporting.ranking import missing_metric
from beliefnets.reporting.report.blocks import Block, Cell, Column, Note, TableBlock, slug
from beliefnets.reporting.report.entries import Entry, comparable, grouped, main_metrics_of
from beliefnets.reporting.report.footnotes import Footnotes
from beliefnets.reporting.report.reading import Sweep
from beliefnets.reporting.scale import Scale
from beliefnets.reporting.summary import fold_of, trial_name, untested_folds
from beliefnets.storage.reliability import is_unreliable

_ALWAYS = "test/log_loss", "test/novelty_auroc", "test/log_density", "test/bits_per_dim"
_RANK = (
    "A rank is among the settings with the same data{}. To choose a setting, use its validation figure: the best of "
    "many test figures is biased."
)
_FOLDS = "Each fold of each seed is a trial. The mean pools the folds, so that every tested row counts alike."
_TIME = "Times are means of wall-clock time. Jobs that share a cached stage, or the machine, affect each other's."


def result_tables(entries: Sequence[Entry]) -> list[Block]:
    """One for each metric by which some model is shown, and one for the studies."""
    finished = [entry for entry in entries if entry.statistics]
    if not finished:
        return [Note("No job has finished, so there are no results.")]
    by_metric = grouped(finished, lambda entry: entry.main_metric)
    # A setting without a trial goes where its model's other settings are, so that its gap shows.
    homes = {entry.names["model"]: entry.main_metric for entry in finished}
    mains = main_metrics_of(entries)
    first = next(main for main in (*mains, None) if main in by_metric)
    rows = grouped(
        entries, lambda entry: entry.main_metric if entry.statistics else homes.get(entry.names["model"], first)
    )
    tables: list[Block] = [_main_table(main, rows[main]) for main in mains if main in rows]
    missing = missing_metric([result for entry in entries for result in entry.setting.jobs.values()])
    tables[:0] = map(Note, filter(None, [missing, untested_folds([entry.setting for entry in entries])]))
    if None in rows:
        tables.append(_long_table("results_studies", "What the studies and the other jobs measured", rows[None]))
    return tables


def appendix_tables(sweep: Sweep, entries: Sequence[Entry]) -> list[Block]:
    if not sweep.finished:
        return []
    everything = _long_table("all_metrics", "Every metric of every setting", entries)
    everything.folded = True
    return [everything, _job_table(sweep, entries)]


def _main_table(main: str, entries: Sequence[Entry]) -> TableBlock:
    kind, ranks = family(main), _ranks(main, entries) if main == entries[0].wanted else {}
    entries = [*ranks, *(entry for entry in entries if entry not in ranks)]
    shown = [main, f"validation/{kind}", *_ALWAYS]
    if kind == "sse":
        shown.insert(2, "train/sse")
    elif all("test/sse" in entry.statistics for entry in entries if entry.statistics):
        shown.insert(2, "test/sse")
    measured = {name: [e.statistics[name] for e in entries if name in e.statistics] for name in shown}
    scales = {name: Scale.fitting(all_[0].unit, (s.mean for s in all_)) for name, all_ in measured.items() if all_}
    papers = [name for name in scales if any(statistic.published for statistic in measured[name])]
    columns = [Column(key, "name") for key in entries[0].keys]
    columns += [Column("rank"), Column("trials")] if ranks else [Column("trials")]
    for name, scale in scales.items():
        columns.append(Column(scale.heading(name)))
        if name == main:
            columns += [Column("deviation"), Column("95% interval")]
        if name in papers:
            columns.append(Column(scale.heading(f"paper's {name}")))
    footnotes, rows = Footnotes(), []
    for entry in entries:
        row = footnotes.names(entry)
        if ranks:
            row.append(Cell(ranks.get(entry, "")))
        row.append(footnotes.trials(entry, main))
        for name, scale in scales.items():
            if (value := entry.statistics.get(name)) is None:
                row += [Cell("")] * (3 if name == main else 1)
            elif name == main:
                row.append(Cell(footnotes.figure(scale.number(value.mean), value)))
                row.append(footnotes.deviation(value.deviation, scale))
                row.append(footnotes.interval(entry, name, scale))
            else:
                row.append(Cell(footnotes.figure(footnotes.spread(value.mean, value.deviation, scale), value)))
            if name in papers:
                row.append(footnotes.paper(entry, name, scale))
        seconds = entry.statistics.get("seconds")
        rows.append([*row, Cell(Scale("seconds", 1).number(seconds.mean) if seconds else "")])
    data = "" if "data" in entries[0].keys else f" on {entries[0].names['data']}"
    direction = f"{'higher' if entries[0].higher_is_better(main) else 'lower'} is taken to be better"
    caption = f"Mean {main}{data}: {METRICS[kind].meaning if kind in METRICS else direction}"
    lettered = any(entry.statistics[main].basis for entry in ranks)
    notes = [_RANK.format(" and the same letter" if lettered else "")] if ranks else []
    if any(fold_of(result) is not None for entry in entries for result in entry.setting.jobs.values()):
        notes.append(_FOLDS)
    notes += [*footnotes.notes(), _TIME]
    return TableBlock(slug("results", main), caption, [*columns, Column("seconds per trial")], rows, notes)


def _ranks(metric: str, entries: Sequence[Entry]) -> dict[Entry, str]:
    """Group by group, and the best first. Settings that tie share a rank."""
    ranks, sign = dict[Entry, str](), -1 if entries[0].higher_is_better(metric) else 1
    for group in comparable(entries, metric):
        costs = {entry: sign * entry.statistics[metric].mean for entry in group}
        order = sorted(costs.values())
        ranks |= {e: f"{order.index(costs[e]) + 1} of {len(group)}" for e in sorted(group, key=costs.__getitem__)}
    return ranks


def _long_table(name: str, caption: str, entries: Sequence[Entry]) -> TableBlock:
    has_paper = any(value.published for entry in entries for value in entry.statistics.values())
    columns = [Column(heading, "name") for heading in (*entries[0].keys, "metric")]
    columns += map(Column, ("mean", "deviation", "95% interval"))
    if has_paper:
        columns.append(Column("paper's"))
    columns += [Column("unit", "name"), Column("trials")]
    footnotes, rows = Footnotes(), []
    for entry in entries:
        names = footnotes.names(entry)
        if not entry.statistics:
            rows.append([*names, *[Cell("")] * (len(columns) - len(names) - 1), footnotes.trials(entry, "")])
        for metric, value in entry.statistics.items():
            scale = Scale.fitting(value.unit, [value.mean])
            mean = footnotes.figure(scale.number(value.mean), value)
            row = [*names, Cell(metric), Cell(mean), footnotes.deviation(value.deviation, scale)]
            row.append(footnotes.interval(entry, metric, scale))
            if has_paper:
                row.append(footnotes.paper(entry, metric, scale))
            rows.append([*row, Cell(scale.words), footnotes.trials(entry, metric)])
    return TableBlock(name, caption, columns, rows, footnotes.notes())


def _job_table(sweep: Sweep, entries: Sequence[Entry]) -> TableBlock:
    measured = grouped((entry for entry in entries if entry.main_metric), lambda entry: str(entry.main_metric))
    measured.pop("seconds", None)
    scales = {
        main: Scale.fitting(some[0].statistics[main].unit, (entry.statistics[main].mean for entry in some))
        for main, some in measured.items()
    }
    columns = [Column(heading, "name") for heading in ("job", *entries[0].keys)]
    columns += map(Column, ("seed", *(scale.heading(name) for name, scale in scales.items()), "seconds", "attempts"))
    columns += [Column(f"{split} digest", "name") for split in ("train", "test")]
    footnotes, rows = Footnotes(), []
    for entry in entries:
        for job, result in entry.setting.finished.items():
            texts = [trial_name(result.seed, fold_of(result))]
            for name, scale in scales.items():
                marks = is_unreliable(result, name), name in result.bounds, result.bases.get(name, "")
                value = result.metrics.get(name)
                texts.append("" if value is None else footnotes.marked(scale.number(value), *marks))
            texts += [Scale("seconds", 1).number(result.seconds), str(result.attempts or "")]
            texts += [result.data_digests.get(split, "") for split in ("train", "test")]
            names = footnotes.names(entry, cut_short=len(result.cut_short))
            rows.append([Cell(sweep.job_name(job)), *names, *map(Cell, texts)])
    return TableBlock("jobs", "Every finished job", columns, rows, footnotes.notes(), folded=True)
