"""Give the log-density of new data.

Writes one row for each input, in order: its id, and its log-density in nats, in the units of the training data.
A low value marks an input that is unlike that data.

example:
  beliefnets score outputs/JOB new_cells.csv -o scores.csv
"""

__all__ = ["add_arguments", "run"]

from argparse import ArgumentParser, Namespace

from beliefnets.cli.options import add_input, add_model, add_output


def add_arguments(parser: ArgumentParser) -> None:
    add_model(parser)
    add_input(parser)
    add_output(parser)


def run(arguments: Namespace) -> None:
    from beliefnets.cli.answering import write_each
    from beliefnets.storage.answers import Layout
    from beliefnets.storage.trained import load

    model = load(arguments.model)
    write_each(arguments, model, model.score_samples, Layout("log_density", ["log_density"]))
