"""Give the log-density of new data.

Writes one row for each input, in order: its id, and its log-density in nats, in the units of the training data.
To find inputs that are unlike that data, give --false-alarm-rate: the density itself is highest for plain inputs.
A DBN gives a lower bound. If a model's log Z is unreliable, a warning says so.

examples:
  beliefnets score outputs/JOB new_cells.csv -o scores.csv
  beliefnets score outputs/JOB new_cells.csv --false-alarm-rate 0.01
"""

__all__ = ["add_arguments", "run"]

from argparse import ArgumentParser, Namespace

from beliefnets.cli.options import add_device, add_input, add_model, add_novelty, add_output


def add_arguments(parser: ArgumentParser) -> None:
    add_model(parser)
    add_device(parser)
    add_input(parser)
    add_novelty(parser)
    add_output(parser)


def run(arguments: Namespace) -> None:
    from beliefnets.cli.inference import answer, write_flagged
    from beliefnets.cli.writing import check_target
    from beliefnets.inference.trained import load
    from beliefnets.storage.answers import ARRAY_ENDINGS, TEXT_ENDINGS, Answers, Layout

    model, layout = load(arguments.model, device=arguments.device), Layout("log_density", ["log_density"])
    if (rate := arguments.false_alarm_rate) is not None:
        model.check_false_alarm_rate(rate)
    target = check_target(arguments, TEXT_ENDINGS + (ARRAY_ENDINGS if rate is None else ()), model)
    write_flagged(arguments, model, target, layout, lambda batch: Answers(answer(model.score_samples, batch), {}))
