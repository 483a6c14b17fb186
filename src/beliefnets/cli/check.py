"""Say what training would make of a table, without training.

Prints what each column is taken for, and the table's gaps, repeated rows, constant columns, wild values and classes.
Each option is the key of the same name under `data`.

examples:
  beliefnets check patients.csv --label diagnosis
  beliefnets check survey.xlsx --label answer --missing=-99 --categorical postcode
"""

__all__ = ["add_arguments", "run"]

import dataclasses
import re
import warnings
from argparse import ArgumentParser, Namespace

from beliefnets.cli.options import add_form
from beliefnets.errors import BeliefnetsError, BeliefnetsWarning, printable


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("path", metavar="FILE", help="a table")
    columns = parser.add_argument_group("a table's columns")
    for key, meaning in {"label": "the classes", "id": "the rows' ids", "group": "what must not be split"}.items():
        columns.add_argument(f"--{key}", metavar="COLUMN", help=meaning)
    for key, meaning in {"ignore": "to leave out", "categorical": "of categories", "numeric": "of numbers"}.items():
        columns.add_argument(f"--{key}", metavar="COLUMN", action="append", default=[], help=f"one {meaning}")
    columns.add_argument("--not-missing", metavar="TEXT", action="append", default=[], help="a value, such as NA")
    add_form(parser)


def run(arguments: Namespace) -> None:
    from beliefnets.data.table import read_whole_table
    from beliefnets.reporting.findings import findings
    from beliefnets.settings.files import TableData

    keys = {field.name for field in dataclasses.fields(TableData)} & vars(arguments).keys()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", BeliefnetsWarning)
        try:
            intake = read_whole_table(TableData(**{key: getattr(arguments, key) for key in keys}))
        except BeliefnetsError as error:
            hint = " (Here a key data.NAME is the option --NAME, with - for _.)" * bool(
                re.search(r"\bdata\.[a-z]", str(error))
            )
            raise BeliefnetsError(f"{error}{hint}") from None
    for line in (*findings(intake), *dict.fromkeys(f"Warning: {warning.message}" for warning in caught)):
        print(printable(line))
