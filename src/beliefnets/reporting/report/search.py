"""A search's sections: its best trial, all its trials, and which keys mattered."""

__all__ = ["adjusted_means", "best_blocks", "importance", "importance_blocks", "trial_blocks"]

from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter, StrMethodFormatter

from beliefnets.reporting.ranking import Marks
from beliefnets.reporting.report.blocks import Block, Cell, Chart, Code, Column, Note, TableBlock, counted, slug
from beliefnets.reporting.report.drawing import add_legend, line_style, new_axes, to_chart, words
from beliefnets.reporting.scale import Scale
from beliefnets.reporting.search import best_command, count_states, selection_bias_warning
from beliefnets.storage.search import BEST_FILE, Search, Trial

_MOST_CHARTS = 12
_LEAST_EXPLAINED = 0.2
_OUTLYING = 10
"""A trial is off the chart if it is so many times further from the best than the upper quartile is."""
_FEWEST_TRIALS = 10
_TREES = 100


def best_blocks(search: Search, folder: Path) -> list[Block]:
    """``folder`` is the search's, as a command would give it."""
    counts = f"Of {counted(search.n_trials, 'trial')}: {count_states(search)}."
    if not (ranked := search.ranked()):
        return [Note(f"{counts} No trial is complete, so none is the best.")]
    best, scale = ranked[0], _scale(search)
    over = f", as the mean over {' '.join(search.repeated)}" if search.repeated else ""
    ties = sum(trial.mean == best.mean for trial in ranked)
    tie = f" It is the earliest of {ties} that tie." if ties > 1 else ""
    sentence = (
        f"{counts} Trial {best.number} has the {'highest' if search.maximize else 'lowest'} {search.metric}, "
        f"{scale.with_unit(best.mean)}{over}.{tie} Its config is in {BEST_FILE}."
    )
    rows = [[Cell(key), Cell(search.space[key]), Cell(text, True)] for key, text in best.params.items()]
    columns = [Column("key", "name"), Column("searched", "name"), Column("best")]
    table = TableBlock("best_trial", f"The settings of trial {best.number}", columns, rows)
    return [Note(sentence), table, Note(selection_bias_warning(search), alert=True), Code(best_command(search, folder))]


def trial_blocks(search: Search, cut_short: Collection[int] = ()) -> list[Block]:
    """``cut_short`` has the numbers of the trials that ``max_steps`` ended early."""
    ranked, scale, marks = search.ranked(), _scale(search), Marks()
    columns = [Column("trial"), Column("state", "name"), *map(Column, search.space)]
    columns.append(Column(scale.heading(search.metric or "objective")))
    if search.repeats > 1:
        columns.append(Column("repeats"))
    if failed := search.in_state("failed"):
        columns.append(Column("cause", "prose"))
    rows = []
    for trial in [*ranked, *search.in_state("pruned"), *failed, *search.in_state("running")]:
        number = marks.name(str(trial.number), trial.number in cut_short)
        texts = [number, trial.state.replace("running", "unfinished"), *trial.params.values()]
        texts.append(scale.spread(trial.mean, trial.deviation) if trial.values else "")
        if search.repeats > 1:
            texts.append(f"{len(trial.values)} of {search.repeats}")
        if failed:
            texts.append(trial.error or "")
        rows.append([Cell(text, trial in ranked[:1]) for text in texts])
    notes = [
        f"The sampler is {search.options.get('sampler')}. Trials whose figures are close may differ only by chance."
    ]
    if ranked:
        notes.append("Bold marks the best trial.")
    if search.repeats > 1:
        notes.append("A repeat is one seed or fold.")
    if any(len(trial.values) > 1 for trial in search.trials):
        notes.append("The sample deviation over the repeats follows ±.")
    if search.in_state("pruned"):
        notes.append(
            "A pruned trial was stopped because its first repeats were worse than most complete trials', so its mean "
            "is over fewer."
        )
    notes += marks.notes()
    table = TableBlock("trials", "Every trial, with the complete ones first and best first", columns, rows, notes)
    if not rows:
        return []
    return [_history(search), table] if len(ranked) > 1 else [table]


def importance_blocks(search: Search) -> list[Block]:
    trials = search.in_state("complete", "pruned")
    if len(trials) < 2 or not search.ranked():
        return []
    found, blocks = importance(search), list[Block]()
    if found is None:
        blocks.append(Note(f"Judging the keys takes {_FEWEST_TRIALS} trials with figures that are not all the same."))
    elif found.explained < _LEAST_EXPLAINED:
        blocks.append(
            Note(
                f"No key is seen to matter: the settings predict only {max(0, found.explained):.0%} of the variance "
                "in the trials' ranks. The rest may be chance, so the best trial may be no better than the others."
            )
        )
    else:
        rows = [[Cell(key), Cell(f"{100 * share:.0f}", shade=share)] for key, share in found.shares.items()]
        note = (
            f"A random forest predicts {found.explained:.0%} of the variance in the ranks of trials that it has not "
            "seen. A key's share is how much worse the forest fits when that key's values are shuffled. It holds only "
            f"within the searched values, and from {len(trials)} trials it is rough."
        )
        columns = [Column("key", "name"), Column("share (%)")]
        blocks.append(TableBlock("importance", f"Each key's share in deciding {search.metric}", columns, rows, [note]))
    keys = list(found.shares if found else search.space)
    return blocks + [_against_key(search, trials, key) for key in keys[:_MOST_CHARTS]]


def _scale(search: Search) -> Scale:
    return Scale.fitting(search.unit, [trial.mean for trial in search.trials if trial.values] or [0.0])


def _history(search: Search) -> Chart:
    trials, complete = search.in_state("complete", "pruned"), search.in_state("complete")
    figure, axes = new_axes()
    so_far = (np.maximum if search.maximize else np.minimum).accumulate([trial.mean for trial in complete])
    steps = [*(trial.number for trial in complete), trials[-1].number]
    heights = _scale(search).factor * np.append(so_far, so_far[-1])
    axes.step(steps, heights, where="post", color="#888888", linewidth=1, label="best so far")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.set_xlabel("trial")
    remarks = _scatter(figure, axes, search, trials, [trial.number for trial in trials])
    return to_chart("search_history", f"Each trial's {search.metric}, in the order of the search.{remarks}", figure)


def _against_key(search: Search, trials: Sequence[Trial], key: str) -> Chart:
    figure, axes = new_axes()
    places, labels = _positions(search, trials, key)
    if labels:
        slanted: dict[str, Any] = {"rotation": 30, "ha": "right"} if len(labels) * max(map(len, labels)) > 45 else {}
        axes.set_xticks(range(len(labels)), [words(label, 24) for label in labels], **slanted)
        axes.set_xlim(-0.5, len(labels) - 0.5)
    elif search.scales[key] == "log":
        axes.set_xscale("log")
        if 4 < max(places) / min(places) < 300:
            axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
            axes.xaxis.set_major_formatter(StrMethodFormatter("{x:g}"))
            axes.xaxis.set_minor_formatter(NullFormatter())
    elif all(float(place).is_integer() for place in places):
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.set_xlabel(words(key))
    remarks = _scatter(figure, axes, search, trials, places)
    caption = f"Each trial's {search.metric} against its {key}."
    if len(search.space) > 1:
        caption += " The other keys vary too."
    return to_chart(slug("search", key), caption + remarks, figure)


def _scatter(figure: Figure, axes: Axes, search: Search, trials: Sequence[Trial], places: Sequence[float]) -> str:
    """Draw the trials at these places along the horizontal axis. Returns what the caption must add."""
    scale, best = _scale(search), search.ranked()[0]
    x, y = np.array(places), scale.factor * np.array(adjusted_means(search, trials))
    gaps = np.abs(y - scale.factor * best.mean)
    shown = gaps <= (_OUTLYING * np.quantile(gaps, 0.75) or np.inf)
    kinds = np.array(["best" if trial is best else trial.state for trial in trials])
    styles: dict[str, dict[str, Any]] = {
        "complete": line_style(0) | {"s": 22, "alpha": 0.8},
        "pruned": {"color": "#888888", "marker": "x", "s": 22},
        "best": line_style(1) | {"marker": "*", "s": 130, "zorder": 3},
    }
    for kind, style in styles.items():
        if (chosen := shown & (kinds == kind)).any():
            axes.scatter(x[chosen], y[chosen], label=kind, **style)
    axes.set_ylabel(words(scale.heading(str(search.metric)), 36))
    add_legend(figure, *axes.get_legend_handles_labels())
    remarks = " A pruned trial's figure is corrected for how hard its repeats were." if "pruned" in kinds else ""
    if not shown.all():
        remarks += f" Left out as far worse than the rest: {counted(int((~shown).sum()), 'trial')}."
    return remarks


class Importance(NamedTuple):
    shares: dict[str, float]
    """By key, largest first. They add up to 1, unless all are 0."""
    explained: float
    """The R² of the forest on trials that its trees have not seen. Near 0, the shares are those of noise."""


def adjusted_means(search: Search, trials: Sequence[Trial]) -> list[float]:
    """Each trial's mean. A pruned trial's is corrected for how hard the complete ones found its repeats."""
    usual = np.mean([trial.values for trial in search.ranked()], 0)
    return [trial.mean + float(usual.mean() - usual[: len(trial.values)].mean()) for trial in trials]


def _positions(search: Search, trials: Sequence[Trial], key: str) -> tuple[list[float], list[str]]:
    """Each trial's value of the key as a number. For a choice that is its place among the labels, which follow."""
    texts = [trial.params[key] for trial in trials]
    if search.scales[key] != "choice":
        return [*map(float, texts)], []
    try:
        labels = sorted(set(texts), key=float)
    except ValueError:
        labels = sorted(set(texts))
    return [*map(labels.index, texts)], labels


def importance(search: Search) -> Importance | None:
    """How much worse a random forest predicts the trials' ranks when one key's values are shuffled.

    Ranks keep one diverged trial from deciding everything. None if there are too few trials, or all are equal.
    """
    trials = search.in_state("complete", "pruned")
    if len(trials) < _FEWEST_TRIALS or not search.ranked() or len(set(scores := adjusted_means(search, trials))) < 2:
        return None
    # These take a second to import.
    from scipy.stats import rankdata
    from sklearn.ensemble import RandomForestRegressor
    from sklearn.inspection import permutation_importance

    x, y = np.column_stack([rankdata(_positions(search, trials, key)[0]) for key in search.space]), rankdata(scores)
    forest = RandomForestRegressor(_TREES, min_samples_leaf=2, oob_score=True, random_state=0).fit(x, y)
    losses = permutation_importance(forest, x, y, random_state=0).importances_mean.clip(0)
    shares = zip(search.space, map(float, losses / (losses.sum() or 1)), strict=True)
    return Importance(dict(sorted(shares, key=lambda item: -item[1])), float(forest.oob_score_))
