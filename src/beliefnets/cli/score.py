"""Give the log-density of new data.

Writes one row for each input, in order: its id, and its log-density in nats, in the units of the training data.
To find inputs that are unlike that data, give --false-alarm-rate: the density itself is highest for plain inputs.

examples:
  beliefnets score outputs/JOB new_cells.csv -o scores.csv
  beliefnets score outputs/JOB new_cells.csv --false-alarm-rate 0.01
"""

__all__ = ["add_arguments", "run"]

from argparse import ArgumentParser, Namespace

from beliefnets.cli.options import add_input, add_model, add_novelty, add_output


def add_arguments(parser: ArgumentParser) -> None:
    add_model(parser)
    add_input(parser)
    add_novelty(parser)
    add_output(parser)


def run(arguments: Namespace) -> None:
    from beliefnets.cli.answering import answer, batches, beside, novelty_columns, write_each
    from beliefnets.cli.writing import check_target, write
    from beliefnets.storage.answers import TEXT_ENDINGS, Answers, Layout
    from beliefnets.storage.trained import load

    model, layout = load(arguments.model), Layout("log_density", ["log_density"])
    if (rate := arguments.false_alarm_rate) is None:
        write_each(arguments, model, model.score_samples, layout)
        return
    model.check_false_alarm_rate(rate)
    target = check_target(arguments, TEXT_ENDINGS, model)
    blocks = (
        Answers(answer(model.score_samples, batch), beside(batch, novelty_columns(model, batch, rate)))
        for batch in batches(arguments, model)
    )
    write(target, blocks, layout)
