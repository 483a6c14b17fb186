"""Find the rows of a table that are unlike the rest of it.

Writes one row for each row of the table, in order: its id or else its line, a score that is higher for a stranger row,
whether it is an outlier, and for an outlier the column that fits it least. It needs no model and no labels.

examples:
  beliefnets outliers orders.csv -o flagged.csv
  beliefnets outliers patients.xlsx --false-alarm-rate 0.01 --ignore diagnosis
"""

__all__ = ["add_arguments", "run"]

import sys
import warnings
from argparse import ArgumentParser, Namespace
from pathlib import Path

from beliefnets.cli.check import add_table, naming_options, table_settings
from beliefnets.cli.options import add_output


def add_arguments(parser: ArgumentParser) -> None:
    add_table(parser, labelled=False)
    parser.add_argument(
        "--false-alarm-rate",
        type=float,
        default=0.05,
        metavar="RATE",
        help="about this fraction of the ordinary rows is flagged too (default: 0.05)",
    )
    parser.add_argument("--seed", type=int, default=0, help="decides the folds (default: 0)")
    add_output(parser, "a .csv or .tsv file (default: CSV on stdout)")


def run(arguments: Namespace) -> None:
    from beliefnets.cli.writing import check_output, write
    from beliefnets.data.table import read_whole_table
    from beliefnets.data.tables.base import numbered_names
    from beliefnets.models.calibration.novelty import check_rate
    from beliefnets.storage.answers import TEXT_ENDINGS, Answers, Layout
    from beliefnets.training.outliers import outliers_of

    check_rate(arguments.false_alarm_rate)
    target = check_output(arguments.output, [Path(arguments.path).expanduser()], TEXT_ENDINGS)
    with naming_options(), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Training takes .* as missing")  # here they count
        intake = read_whole_table(table_settings(arguments, on_disk=False))
    schema = intake.splits.schema
    scores, flags, reasons = outliers_of(intake.splits, arguments.false_alarm_rate, arguments.seed)
    names = [*schema.columns, *schema.categories] or numbered_names(intake.splits.train.x.shape[1])
    last = {
        "outlier": [str(flag).lower() for flag in flags.tolist()],
        "reason": [names[reason] * flag for reason, flag in zip(reasons.tolist(), flags.tolist(), strict=True)],
    }
    heading = "row" if schema.id is None else f"input_{schema.id}" if schema.id in last else schema.id
    first = {heading: intake.names or [*map(str, intake.rows)]}
    write(target, [Answers(scores.numpy(), {**first}, {**last})], Layout("outlier_score", ["outlier_score"]))
    print(f"Flagged {int(flags.sum()):,} of {len(flags):,} rows.", file=sys.stderr)
