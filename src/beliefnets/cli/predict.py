"""Predict the class or the quantity of new data.

Writes one row for each input, in order: its id, the prediction, and for a classifier the probability of each class.

examples:
  beliefnets predict outputs/JOB new_cells.csv -o predictions.csv
  beliefnets predict outputs/JOB photos/ extra.jpg
  beliefnets predict outputs/JOB new_cells.csv --why --coverage 0.9
  beliefnets predict outputs/JOB new_cells.csv --threshold malignant=0.2 --false-alarm-rate 0.05
"""

__all__ = ["add_arguments", "run"]

import math
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from beliefnets.cli.options import add_device, add_input, add_model, add_novelty, add_output
from beliefnets.errors import BeliefnetsError, printable

if TYPE_CHECKING:
    from beliefnets.data.matching import Batch
    from beliefnets.inference.trained import TrainedModel

_REASONS = 3


def add_arguments(parser: ArgumentParser) -> None:
    add_model(parser)
    add_device(parser)
    add_input(parser)
    add_novelty(parser)
    add = parser.add_argument
    add("--why", action="store_true", help="add the three cells of a table's row that spoke most for its answer")
    add(
        "--coverage", type=float, metavar="SHARE", help="add a set or an interval that is right this often, such as 0.9"
    )
    add(
        "--threshold",
        metavar="[CLASS=]P",
        help="answer CLASS whenever its probability reaches P (of two classes, by default the rarer one)",
    )
    add_output(parser, "a .csv or .tsv file (default: CSV on stdout)")


def run(arguments: Namespace) -> None:
    import numpy as np

    from beliefnets.cli.inference import answer, write_flagged
    from beliefnets.cli.writing import check_target
    from beliefnets.inference.trained import load
    from beliefnets.storage.answers import TEXT_ENDINGS, Answers, Layout

    model, coverage = load(arguments.model, device=arguments.device), arguments.coverage
    if model.schema.target == "none":
        raise BeliefnetsError(
            "This model has no classes, so it cannot classify. `beliefnets score` gives each row's log-density, and "
            "with --false-alarm-rate flags the odd ones. To predict, train with data.label."
        )
    if arguments.why and model.schema.modality != "table":
        raise BeliefnetsError("--why names a table's columns. For this model, `beliefnets explain` draws the reasons.")
    target, labels = check_target(arguments, TEXT_ENDINGS, model), [str(label) for label in model.classes_.tolist()]
    chosen = None if arguments.threshold is None else _threshold(arguments.threshold, labels, model)
    if (rate := arguments.false_alarm_rate) is not None:
        model.check_false_alarm_rate(rate)
    if coverage is not None:
        (model.predict_set if labels else model.predict_interval)(np.empty((0, *model.shape)), coverage)

    def quantities(batch: "Batch") -> Answers:
        bounds = [] if coverage is None else [model.predict_interval(batch.x, coverage)]
        return Answers(np.column_stack([answer(model.predict, batch), *bounds]), {}, reasons(batch, None))

    def classes(batch: "Batch") -> Answers:
        best = (probabilities := answer(model.predict_proba, batch)).argmax(1)
        if chosen is not None:
            others = np.where(np.arange(len(labels)) == chosen[0], -1, probabilities).argmax(1)
            best = np.where(probabilities[:, chosen[0]] >= chosen[1], chosen[0], others)
        columns: dict[str, Sequence[str]] = {"prediction": [labels[own] for own in best]}
        if coverage is not None:
            sets = model.predict_set(batch.x, coverage) | (np.arange(len(labels)) == best[:, None])
            columns["prediction_set"] = [" | ".join(labels[own] for own in np.flatnonzero(row)) for row in sets]
        return Answers(probabilities, columns, reasons(batch, model.classes_[best]))

    def reasons(batch: "Batch", answers: Any) -> dict[str, Sequence[str]]:
        return _reasons(model, batch, answers) if arguments.why else {}

    names = [f"probability_{label}" for label in labels] or ["prediction", *["lower", "upper"] * (coverage is not None)]
    write_flagged(arguments, model, target, Layout("probability", names), classes if labels else quantities)


def _threshold(given: str, labels: list[str], model: "TrainedModel") -> tuple[int, float]:
    """The index of the class, and the probability from which it is the answer."""
    from beliefnets.data.labels import indices_of
    from beliefnets.inference.sampling import CLASS_SHARES

    name, _, text = given.rpartition("=")
    if not labels:
        raise BeliefnetsError("--threshold chooses between classes, and this model predicts a quantity. Leave it out.")
    try:
        threshold = float(text)
    except ValueError:
        threshold = math.nan
    if not 0 <= threshold <= 1:
        raise BeliefnetsError(f"--threshold is {given!r}. Give a probability from 0 to 1, as in {labels[-1]}=0.3.")
    if name:
        return int(indices_of([name], labels, lambda _: "--threshold", "class")[0]), threshold
    if len(labels) != 2:
        raise BeliefnetsError(f"The model has {len(labels)} classes. Name one, as in --threshold {labels[-1]}={text}.")
    first, second = model.origin.get(CLASS_SHARES, (1, 1))
    print(
        printable(f"The answer is {labels[second <= first]!r} from a probability of {threshold:g} up."), file=sys.stderr
    )
    return int(second <= first), threshold


def _reasons(model: "TrainedModel", batch: "Batch", answers: Any) -> dict[str, Sequence[str]]:
    """Each as the user's own column and cell, with how much it added to the log-odds or to the quantity."""
    import numpy as np

    from beliefnets.data.tables.cells import cell_text

    assert batch.source is not None
    names, (block, columns, _) = model.feature_names_, batch.source
    firsts = np.cumsum([0, *[1] * (len(names) - len(model.schema.sizes)), *model.schema.sizes])[:-1]
    parts = model.contributions(batch.x, of=answers)[:, firsts]
    strengths = np.abs(parts) if answers is None else parts
    if len(columns) != len(names):
        raise BeliefnetsError("--why needs the training table's own columns, and these are one-hot. Give those.")
    return {
        f"why_{rank + 1}": [
            f"{names[at]} = {cell_text(block.columns[columns[at]][row])} ({parts[row, at]:+.3g})"
            * bool(strengths[row, at] > 0)
            for row, at in enumerate(places)
        ]
        for rank, places in enumerate(np.argsort(-strengths, 1, "stable")[:, :_REASONS].T)
    }
