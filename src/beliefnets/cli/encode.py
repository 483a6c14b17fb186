"""Reduce new data to its code.

Writes one row for each input, in order: its id, and the model's features.

example:
  beliefnets encode outputs/JOB new_cells.csv -o codes.csv
"""

__all__ = ["add_arguments", "run"]

from argparse import ArgumentParser, Namespace

from beliefnets.cli.options import add_device, add_input, add_model, add_output


def add_arguments(parser: ArgumentParser) -> None:
    add_model(parser)
    add_device(parser)
    add_input(parser)
    add_output(parser)


def run(arguments: Namespace) -> None:
    from beliefnets.cli.inference import write_each
    from beliefnets.inference.trained import load
    from beliefnets.storage.answers import Layout

    model = load(arguments.model, device=arguments.device)
    write_each(arguments, model, model.transform, Layout("code", prefix="code_"))
