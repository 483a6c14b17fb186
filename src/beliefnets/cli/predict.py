"""Classify new data.

Writes one row for each input, in order: its id, the prediction, and the probability of each class.

examples:
  beliefnets predict outputs/JOB new_cells.csv -o predictions.csv
  beliefnets predict outputs/JOB photos/ extra.jpg
  beliefnets predict outputs/JOB new_cells.csv --false-alarm-rate 0.05
"""

__all__ = ["add_arguments", "run"]

from argparse import ArgumentParser, Namespace

from beliefnets.cli.options import add_input, add_model, add_novelty, add_output
from beliefnets.errors import BeliefnetsError


def add_arguments(parser: ArgumentParser) -> None:
    add_model(parser)
    add_input(parser)
    add_novelty(parser)
    add_output(parser, "a .csv or .tsv file (default: CSV on stdout)")


def run(arguments: Namespace) -> None:
    from beliefnets.cli.inference import answer, write_flagged
    from beliefnets.cli.writing import check_target
    from beliefnets.data.matching import Batch
    from beliefnets.inference.trained import load
    from beliefnets.storage.answers import TEXT_ENDINGS, Answers, Layout

    model = load(arguments.model)
    if not len(model.classes_):
        raise BeliefnetsError(
            "This model has no classes, so it cannot classify. `beliefnets score` gives each row's log-density, and "
            "with --false-alarm-rate flags the odd ones. To classify, train with data.label."
        )
    target = check_target(arguments, TEXT_ENDINGS, model)
    if (rate := arguments.false_alarm_rate) is not None:
        model.check_false_alarm_rate(rate)
    labels = [str(label) for label in model.classes_.tolist()]

    def answers(batch: Batch) -> Answers:
        probabilities = answer(model.predict_proba, batch)
        return Answers(probabilities, {"prediction": [labels[best] for best in probabilities.argmax(1)]})

    write_flagged(
        arguments, model, target, Layout("probability", [f"probability_{label}" for label in labels]), answers
    )
