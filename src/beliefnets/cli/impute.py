"""Fill in a table's missing values, or the missing pixels of images.

Writes the table again. A missing number gets about its expected value, given the rest of its row, and a
missing category its likeliest one. Gaps in the label, and in columns that the model does not use, stay as they are.

An image's missing pixels are the transparent ones of an image file, or the NaNs of an array.

examples:
  beliefnets impute outputs/JOB patients.csv -o filled.csv
  beliefnets impute outputs/JOB erased/ -o filled.png
"""

__all__ = ["add_arguments", "run"]

import math
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator, Sequence
from contextlib import suppress

from beliefnets.cli.options import add_input, add_model, add_output


def add_arguments(parser: ArgumentParser) -> None:
    add_model(parser)
    add_input(parser)
    add_output(
        parser,
        "a .csv or .tsv file, .npy or .npz for the model's inputs alone, or .png for a grid of images "
        "(default: CSV on stdout)",
    )


def run(arguments: Namespace) -> None:
    import numpy as np

    from beliefnets.cli.answering import answer, batches, write_each, write_like_inputs
    from beliefnets.cli.writing import check_target, input_layout, write_table
    from beliefnets.data.matching import Wanted
    from beliefnets.data.tables.cells import read_texts
    from beliefnets.data.tables.dates import times_of
    from beliefnets.storage.answers import ARRAY_ENDINGS, TEXT_ENDINGS
    from beliefnets.storage.trained import load

    model = load(arguments.model)
    model.impute(np.empty((0, *model.shape)))
    if model.schema.modality != "table":
        write_like_inputs(arguments, model, model.impute, Wanted(id=arguments.id, ignore=arguments.ignore, gaps=True))
        return
    target, counts = check_target(arguments, TEXT_ENDINGS + ARRAY_ENDINGS, model), []
    if target is not None and target.suffix.lower() in ARRAY_ENDINGS:
        write_each(arguments, model, model.impute, input_layout(model))
        return

    def blocks() -> Iterator[Iterator[Sequence[str]]]:
        wanted = Wanted(id=arguments.id, ignore=arguments.ignore, carry=False, everything=True)
        for number, batch in enumerate(batches(arguments, model, wanted)):
            assert batch.source is not None
            (table, block, own), filled, first = batch.source, answer(model.impute, batch), 0
            cells = {column: read_texts(table, block, column, required=False) for column in sorted(block.columns)}
            names = [*model.schema.columns, *model.schema.categories]
            for column, name in zip(own, names if len(names) == len(own) else [""] * len(own), strict=True):
                texts, gaps, values = cells[column], np.isnan(batch.x[:, first]), filled[:, first]
                if known := model.schema.categories.get(name):
                    guesses = np.array(known, object)[filled[:, first : first + len(known)].argmax(1)]
                    cells[column] = np.where(gaps, guesses, np.array(texts, object)).tolist()
                elif name in model.schema.dates:
                    timed = any(":" in text for text in texts)
                    times = times_of(values) if timed else times_of(values.round()).astype("datetime64[D]")
                    cells[column] = np.where(gaps, times.astype(str), texts).tolist()
                elif (truths := {text.lower() for text in np.array(texts)[~gaps]}) and truths <= {"true", "false"}:
                    cells[column] = np.where(gaps, (values > 0.5).astype(str), texts).tolist()
                else:
                    cells[column] = list(map(_spelt, values.tolist(), texts))
                first += len(known or [name])
                counts.append(int(gaps.sum()))
            if not number:
                yield iter([[table.names[column] for column in cells]])
            yield zip(*cells.values(), strict=True)

    write_table(target, blocks())
    print(f"Filled in {sum(counts):,} missing value(s).", file=sys.stderr)


def _spelt(value: float, text: str) -> str:
    """As it was written, unless that was a gap or had a decimal comma."""
    with suppress(ValueError):
        if float(text) == value:
            return text
    return text if text.lower() in ("true", "false") or math.isnan(value) else repr(value)
