"""Draw new samples from a model.

A table's samples hold only values that its columns can hold, keep the rules that held in every training row, and
come with their label. How near such samples came to the training rows is printed at the end, and so is the
sampler's efficiency, the fraction of its draws that gave a sample.

examples:
  beliefnets sample outputs/JOB --count 64 -o samples.png
  beliefnets sample outputs/JOB --label 3 --label 8 --count 10 --method mean -o means.png
  beliefnets sample outputs/JOB --count 1000 --seed 1 --gaps -o samples.csv
"""

__all__ = ["add_arguments", "run"]

import dataclasses
import math
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator

from beliefnets.cli.options import add_model, add_output
from beliefnets.errors import BeliefnetsError
from beliefnets.settings.limits import SAMPLES

_BLOCK_VALUES = 2**20


def add_arguments(parser: ArgumentParser) -> None:
    add_model(parser)
    add_output(parser, "a .csv, .tsv, .npy or .npz file, or .png for a grid of images (default: CSV on stdout)")
    parser.add_argument("-n", "--count", type=int, default=16, help="samples to draw, for each --label (default: 16)")
    parser.add_argument(
        "--label", action="append", help="a class to draw from; may be repeated (default: all, in their proportions)"
    )
    parser.add_argument("--gaps", action="store_true", help="leave cells empty, as those of the training table were")
    parser.add_argument("--seed", type=int, default=0, help="the same seed gives the same samples (default: 0)")
    parser.add_argument(
        "--method", help="for a PBN: exact, asymptotic or mean; for a DBN: gibbs (default), mean or unguarded"
    )


def run(arguments: Namespace) -> None:
    import numpy as np

    from beliefnets.cli.writing import (
        GRID_ENDING,
        GRID_LIMIT,
        by_time,
        channel_names,
        check_target,
        input_layout,
        write,
        write_grid,
    )
    from beliefnets.data.splits import seeded_generator
    from beliefnets.inference.trained import load
    from beliefnets.models.tabular.table import table_of
    from beliefnets.storage.answers import ARRAY_ENDINGS, TEXT_ENDINGS, Answers, Layout

    count, labels = arguments.count, list(dict.fromkeys(arguments.label or [None]))
    if not 1 <= count <= SAMPLES:
        raise BeliefnetsError(f"--count is {count}. Ask for at least 1 and at most {SAMPLES:,}.")
    model = load(arguments.model)
    target = check_target(arguments, (*TEXT_ENDINGS, *ARRAY_ENDINGS, GRID_ENDING), model)
    size, draws = max(1, _BLOCK_VALUES // math.prod(model.shape)), []

    table, layout = table_of(model.module), input_layout(model)
    labels_all = model.schema.modality == "table" and model.draws_labels
    if table is not None and table.profile.rules is not None:
        layout = dataclasses.replace(layout, whole=table.profile.rules.support.whole_steps().nonzero()[:, 0].tolist())

    def blocks() -> Iterator[Answers]:
        for label in labels:
            for first in range(0, count, size):
                seed = seeded_generator(arguments.seed, "sample", label, first).initial_seed()
                asked = {"method": arguments.method, "gaps": arguments.gaps, "return_y": labels_all}
                drawn = model.sample(min(size, count - first), label, seed=seed, **asked)
                draws.append(len(drawn.x) / drawn.efficiency)
                own = [*map(str, drawn.y.tolist())] if labels_all else [label] * len(drawn.x)
                text = {model.schema.label or "label": own} if labels_all or label is not None else {}
                yield Answers(drawn.x.reshape(-1, *model.shape), {**text})

    total = count * len(labels)
    if model.schema.modality == "series" and (target is None or target.suffix.lower() in TEXT_ENDINGS):
        each = (
            (own, {name: cells[row] for name, cells in text.items()})
            for x, text, _ in blocks()
            for row, own in enumerate(x)
        )
        rows = (by_time(series, {"series": str(number), **names}) for number, (series, names) in enumerate(each, 1))
        write(target, rows, Layout("x", channel_names(model)))
    elif target is None or target.suffix.lower() != GRID_ENDING:
        write(target, blocks(), layout)
    elif total > GRID_LIMIT:
        raise BeliefnetsError(
            f"A grid holds {GRID_LIMIT:,} images, not {total:,}. Lower --count, or write a .npy file."
        )
    else:
        images = np.concatenate([block.values for block in blocks()])
        write_grid(target, images, model, count if len(labels) > 1 else None)
    if near := model.nearness:
        print(
            f"Nearness: in training, a sample lay nearer to a training row than those do to each other "
            f"{near['nearer']:.0%} of the time, where new rows give 50% and copies 100%. {near['equal']:.1%} of the "
            f"samples were equal to a training row, as {near['equal_in_training']:.1%} of those rows are to another.",
            file=sys.stderr,
        )
    print(f"Efficiency: {total / sum(draws):.1%} of the sampler's draws gave a sample.", file=sys.stderr)
