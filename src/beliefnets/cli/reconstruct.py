"""Rebuild each input from its code.

A grid shows each row of inputs above its row of reconstructions.

examples:
  beliefnets reconstruct outputs/JOB cells.csv -o rebuilt.csv
  beliefnets reconstruct outputs/JOB photos/ -o rebuilt.png
"""

__all__ = ["add_arguments", "run"]

from argparse import ArgumentParser, Namespace

from beliefnets.cli.options import add_input, add_model, add_output


def add_arguments(parser: ArgumentParser) -> None:
    add_model(parser)
    add_input(parser)
    add_output(parser, "a .csv, .tsv, .npy or .npz file, or .png for a grid of images (default: CSV on stdout)")


def run(arguments: Namespace) -> None:
    from beliefnets.cli.inference import write_like_inputs
    from beliefnets.inference.trained import load

    model = load(arguments.model)
    write_like_inputs(arguments, model, model.reconstruct)
