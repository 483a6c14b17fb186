"""The sections of a classifier's page."""

__all__ = ["class_sections"]

import shlex
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.metrics import confusion_matrix, precision_recall_curve, roc_curve

from beliefnets.evaluation import Outcomes, areas_under_roc
from beliefnets.inference.sampling import CLASS_SHARES
from beliefnets.inference.trained import TrainedModel
from beliefnets.metrics import wilson_interval
from beliefnets.reporting.model_page.parts import Chart, Line, Section, Table, percent

_MOST_LINES, _MOST_IN_MATRIX, _MOST_LISTED, _ROWS_PER_BIN = 6, 12, 20, 20
_THRESHOLDS = 0.02, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95
_DIAGONAL = np.array([0.0, 1.0])


def class_sections(model: TrainedModel, outcomes: Outcomes, source: str) -> list[Section]:
    """``source`` says which rows these are."""
    names, p, y = [*map(str, model.classes_.tolist())], outcomes.answers.double().exp().numpy(), outcomes.y.numpy()
    counts, areas = confusion_matrix(y, p.argmax(1), labels=range(len(names))), areas_under_roc(outcomes)
    shares = np.array(model.origin.get(CLASS_SHARES, counts.sum(1)))
    # Of two classes, people look for the rarer one. Of many, those that are hardest to tell are shown.
    shown = [int(shares[1] <= shares[0])] if len(names) == 2 else sorted(areas, key=areas.__getitem__)[:_MOST_LINES]
    shown = [label for label in shown if label in areas]
    sections = [_quality(names, counts, areas, int(shares.argmax()), source), _confusion(names, counts)]
    if shown:
        sections.append(_curves(names, p, y, shown))
    if not model.module.is_calibrated:
        return [
            *sections,
            Section("Probabilities", ["This model's probabilities are not calibrated. Do not rely on them."]),
        ]
    return [*sections, _calibration(names, p, y, shown), *([_thresholds(names, p, y, shown)] if shown else [])]


def _quality(names: list[str], counts: NDArray[Any], areas: dict[int, float], usual: int, source: str) -> Section:
    total, right, plain = int(counts.sum()), int(counts.trace()), int(counts[usual].sum())
    low, high = wilson_interval(right / total, total)
    verdict = "better than that" if low > plain / total else "not clearly better than that"
    paragraphs = [
        f"The model was right for {percent(right, total)} of {total:,} {source}. On many more like them, that share "
        f"would likely lie between {low:.0%} and {high:.0%}.",
        f"Always answering “{names[usual]}”, the commonest class in training, would be right for "
        f"{percent(plain, total)}. The model is {verdict}.",
    ]
    if areas:
        paragraphs.append(
            f"Its AUC is {np.mean([*areas.values()]):.3f}. That is the chance that a case of a class gets a higher "
            f"probability for it than another case does{', averaged over the classes' * (len(names) > 2)}. Guessing "
            "gives 0.5, and a perfect model 1."
        )
    rows = [
        [name, f"{own:,}", percent(found, own), percent(found, said), f"{areas[label]:.3f}" if label in areas else "–"]
        for label, (name, own, said, found) in enumerate(
            zip(names, counts.sum(1), counts.sum(0), counts.diagonal(), strict=True)
        )
    ]
    headings = ["Class", "Cases", "Found (recall)", "Right when it says so (precision)", "AUC"]
    fold = f"Each of the {len(names):,} classes" * (len(names) > _MOST_LISTED)
    return Section("How good it is", paragraphs, [Table(headings, rows, fold=fold)])


def _confusion(names: list[str], counts: NDArray[Any]) -> Section:
    title = "What it takes for what"
    if len(names) <= _MOST_IN_MATRIX:
        rows = [[f"{n + 1}. {name}", *(f"{count:,}" for count in counts[n])] for n, name in enumerate(names)]
        headings = ["True class", *(f"Said {n + 1}" for n in range(len(names)))]
        words = "Each row counts the cases of one class by the model's answer. The right answers lie on the diagonal."
        return Section(title, [words], [Table(headings, rows, shades=counts / counts.sum(1, keepdims=True).clip(1))])
    wrong = counts - np.diag(counts.diagonal())
    pairs = zip(*np.unravel_index(np.argsort(-wrong, None, "stable")[:_MOST_LISTED], wrong.shape), strict=True)
    rows = [[names[true], names[said], f"{wrong[true, said]:,}"] for true, said in pairs if wrong[true, said]]
    if not rows:
        return Section(title, ["It made no mistake on these cases."])
    return Section(title, ["These are its commonest mistakes."], [Table(["True class", "Said", "Cases"], rows, 2)])


def _curves(names: list[str], p: NDArray[Any], y: NDArray[Any], shown: list[int]) -> Section:
    roc, precision = [Line("Guessing", _DIAGONAL, _DIAGONAL, "guide")], []
    for label in shown:
        roc.append(Line(names[label], *roc_curve(y == label, p[:, label])[:2]))
        right, found, _ = precision_recall_curve(y == label, p[:, label])
        precision.append(Line(names[label], found[:-1], right[:-1], "line" if len(found) > 2 else "dots"))
    if len(shown) == 1:
        precision.insert(0, Line("Guessing", _DIAGONAL, np.full(2, np.mean(y == shown[0])), "guide"))
    words = "A case is flagged for a class if its probability reaches some threshold. A lower one finds more of the "
    words += "class, and flags more of the others by mistake. Each curve runs through all the thresholds."
    if len(names) > _MOST_LINES:
        words += f" The curves are of the {len(shown)} classes that are hardest to tell."
    charts = [
        Chart("ROC curve", "Nearer to the top left is better.", "Other cases flagged", "Found", roc),
        Chart("Precision and recall", "Nearer to the top right is better.", "Found", "Right when flagged", precision),
    ]
    return Section("Finding more, or being surer", [words], charts=charts)


def _calibration(names: list[str], p: NDArray[Any], y: NDArray[Any], shown: list[int]) -> Section:
    if len(names) == 2 and shown:
        said, came_true, what = p[:, shown[0]], y == shown[0], f"“{names[shown[0]]}”"
    else:
        said, came_true, what = p.max(1), y == p.argmax(1), "its answer"
    bins = np.array_split(said.argsort(), max(1, min(10, len(y) // _ROWS_PER_BIN)))
    stated, observed = (np.array([own[rows].mean() for rows in bins]) for own in (said, came_true))
    lines = [Line("Exactly right", _DIAGONAL, _DIAGONAL, "guide"), Line("The model", stated, observed, "both")]
    words = (
        f"The cases are sorted by the probability that the model gave {what}, and each point stands for about "
        f"{len(bins[0]):,} of them. Of the cases to which it gives 80%, about 80% should come true. With this many, "
        f"chance alone moves a point up or down by as much as {len(bins[0]) ** -0.5:.0%}."
    )
    chart = Chart("Calibration", "Nearer to the dashed line is better.", "Probability given", "Came true", lines)
    return Section("Whether its probabilities hold", [words], charts=[chart])


def _thresholds(names: list[str], p: NDArray[Any], y: NDArray[Any], shown: list[int]) -> Section:
    tables, headings = [], ["Threshold", "Cases flagged", "Found", "Right when flagged", "Other cases flagged"]
    for label in shown:
        rows, own = [], y == label
        for threshold in _THRESHOLDS:
            flagged, right = int((p[:, label] >= threshold).sum()), int((p[own, label] >= threshold).sum())
            shares = percent(right, own.sum()), percent(right, flagged), percent(flagged - right, (~own).sum())
            rows.append([f"{threshold:g}", f"{flagged:,}", *shares])
        tables.append(Table(headings, rows, 0, fold=f"For “{names[label]}”" * (len(shown) > 1)))
    option = f"--threshold={shlex.quote(f'{names[shown[0]]}=0.3')}"
    words = (
        f"By default the model answers with the likeliest class. If missing “{names[shown[0]]}” costs more than a "
        f"false alarm does, choose a lower threshold, and give it to beliefnets predict as shown below. A threshold "
        "that you pick from this table will do a little worse on new cases than it does here."
    )
    return Section("Choosing a threshold", [words, option], tables)
