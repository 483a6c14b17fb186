"""Fill in a table's missing values, the gaps of series, or the missing pixels of images.

Writes the table again with its gaps filled in, and changes nothing else. A gap gets the best guess that its column can
hold, given the rest of its row. Gaps in the label, and in columns that the model does not use, stay as they are.

With --draws it writes several completed copies one after another, numbered in a last column `draw`. They differ as much
as the filled values are uncertain, so an analysis can be run on each and pooled.

An image's missing pixels are the transparent ones of an image file, or the NaNs of an array.
Series come back as a table with a row for each series and time.

examples:
  beliefnets impute outputs/JOB patients.xlsx -o filled.xlsx
  beliefnets impute outputs/JOB patients.csv --draws 5 -o draws.csv
  beliefnets impute outputs/JOB erased/ -o filled.png
"""

__all__ = ["add_arguments", "run"]

from argparse import ArgumentParser, Namespace

from beliefnets.cli.options import add_input, add_model, add_output
from beliefnets.errors import BeliefnetsError
from beliefnets.settings.limits import DRAWS


def add_arguments(parser: ArgumentParser) -> None:
    add_model(parser)
    add_input(parser)
    add_output(
        parser,
        "a file of the input's format, a .csv or .tsv file, .npy or .npz for the model's inputs alone, or .png for a "
        "grid of images (default: text on stdout)",
    )
    parser.add_argument("--draws", type=int, metavar="N", help="write N random completions, and not one best guess")
    parser.add_argument("--seed", type=int, default=0, help="the same seed gives the same draws (default: 0)")


def run(arguments: Namespace) -> None:
    import numpy as np

    from beliefnets.cli.filling import write_filled
    from beliefnets.cli.inference import write_each, write_filled_series, write_like_inputs
    from beliefnets.cli.writing import input_layout
    from beliefnets.data.matching import Wanted
    from beliefnets.inference.trained import load
    from beliefnets.storage.answers import ARRAY_ENDINGS

    model, draws = load(arguments.model), arguments.draws
    is_array = arguments.output is not None and arguments.output.suffix.lower() in ARRAY_ENDINGS
    if draws is not None and not 1 <= draws <= DRAWS:
        raise BeliefnetsError(f"--draws is {draws}. Ask for at least 1 and at most {DRAWS:,}.")
    if draws is not None and (is_array or model.schema.modality != "table"):
        raise BeliefnetsError("--draws writes a table with a column `draw`. Give a table, and write a .csv file.")
    model.impute(np.empty((0, *model.shape)))
    if model.schema.modality == "series":
        write_filled_series(arguments, model)
    elif model.schema.modality != "table":
        write_like_inputs(arguments, model, model.impute, Wanted(id=arguments.id, ignore=arguments.ignore, gaps=True))
    elif is_array:
        write_each(arguments, model, model.impute, input_layout(model))
    else:
        write_filled(arguments, model)
