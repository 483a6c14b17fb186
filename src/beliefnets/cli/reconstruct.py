"""Rebuild each input from its code.

A grid shows each row of inputs above its row of reconstructions.

examples:
  beliefnets reconstruct outputs/JOB cells.csv -o rebuilt.csv
  beliefnets reconstruct outputs/JOB photos/ -o rebuilt.png
"""

__all__ = ["add_arguments", "run"]

import math
import warnings
from argparse import ArgumentParser, Namespace
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from beliefnets.cli.options import add_input, add_model, add_output
from beliefnets.errors import BeliefnetsWarning

if TYPE_CHECKING:
    from numpy.typing import NDArray


def add_arguments(parser: ArgumentParser) -> None:
    add_model(parser)
    add_input(parser)
    add_output(parser, "a .csv, .tsv, .npy or .npz file, or .png for a grid of images (default: CSV on stdout)")


def run(arguments: Namespace) -> None:
    from beliefnets.cli.answering import answer, batches
    from beliefnets.cli.writing import GRID_ENDING, GRID_LIMIT, check_target, input_layout, write, write_grid
    from beliefnets.storage.answers import ARRAY_ENDINGS, TEXT_ENDINGS, Answers
    from beliefnets.storage.trained import load

    model = load(arguments.model)
    target = check_target(arguments, (*TEXT_ENDINGS, *ARRAY_ENDINGS, GRID_ENDING), model)
    pairs = ((batch, answer(model.reconstruct, batch)) for batch in batches(arguments, model))
    if target is not None and target.suffix.lower() == GRID_ENDING:
        tiles, columns = _interleave(((batch.x, rebuilt) for batch, rebuilt in pairs), GRID_LIMIT // 2)
        write_grid(target, tiles, model.shape, columns)
    else:
        blocks = (Answers(rebuilt.reshape(-1, *model.shape), batch.carried) for batch, rebuilt in pairs)
        write(target, blocks, input_layout(model))


def _interleave(pairs: Iterable[tuple["NDArray[Any]", "NDArray[Any]"]], most: int) -> tuple["NDArray[Any]", int]:
    """Rows of inputs and rows of reconstructions in turn, and the length of a row."""
    import numpy as np

    parts = []
    for pair in pairs:
        parts.append(np.stack(pair))
        if sum(part.shape[1] for part in parts) > most:
            message = f"The grid shows the first {most} inputs only. Write a .npy file to get them all."
            warnings.warn(message, BeliefnetsWarning, stacklevel=2)
            break
    both = np.concatenate(parts, 1)[:, :most]
    count = both.shape[1]
    columns = min(count, max(8, math.ceil(math.sqrt(2 * count))))
    both = np.pad(both, ((0, 0), (0, -count % columns), (0, 0)), constant_values=1)
    return both.reshape(2, -1, columns, both.shape[2]).swapaxes(0, 1).reshape(-1, both.shape[2]), columns
