"""Say what training would make of a table, without training.

Prints what each column is taken for, and the table's gaps, repeated rows, constant columns, wild values and classes.
Each option is the key of the same name under `data`.

examples:
  beliefnets check patients.csv --label diagnosis
  beliefnets check survey.xlsx --label answer --missing=-99 --categorical postcode
"""

__all__ = ["add_arguments", "add_table", "naming_options", "run", "table_settings"]

import dataclasses
import re
import warnings
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from beliefnets.cli.options import add_form
from beliefnets.errors import BeliefnetsError, BeliefnetsWarning, printable
from beliefnets.settings.files import TableData


def add_arguments(parser: ArgumentParser) -> None:
    add_table(parser, labelled=True)


def add_table(parser: ArgumentParser, *, labelled: bool) -> None:
    """A file, and the keys of ``data=table`` as options."""
    parser.add_argument("path", metavar="FILE", help="a table")
    columns = parser.add_argument_group("a table's columns")
    if labelled:
        columns.add_argument("--label", metavar="COLUMN", help="the classes, or the quantity")
        columns.add_argument("--task", choices=("classification", "regression"), help="which of those it is")
        columns.add_argument("--unlabelled", metavar="TEXT", help="a label that marks a row as having none")
    for key, meaning in {"id": "the rows' ids", "group": "what must not be split"}.items():
        columns.add_argument(f"--{key}", metavar="COLUMN", help=meaning)
    for key, meaning in {"ignore": "to leave out", "categorical": "of categories", "numeric": "of numbers"}.items():
        columns.add_argument(f"--{key}", metavar="COLUMN", action="append", default=[], help=f"one {meaning}")
    columns.add_argument("--not-missing", metavar="TEXT", action="append", default=[], help="a value, such as NA")
    add_form(parser)


def table_settings(arguments: Namespace, **more: Any) -> TableData:
    keys = {field.name for field in dataclasses.fields(TableData)} & vars(arguments).keys()
    return TableData(**{key: getattr(arguments, key) for key in keys}, **more)


@contextmanager
def naming_options() -> Iterator[None]:
    """The intake's errors speak of config keys."""
    try:
        yield
    except BeliefnetsError as error:
        if not re.search(r"\bdata\.[a-z]", str(error)):
            raise
        raise BeliefnetsError(f"{error} (Here a key data.NAME is the option --NAME, with - for _.)") from None


def run(arguments: Namespace) -> None:
    from beliefnets.data.table import read_whole_table
    from beliefnets.reporting.findings import findings

    with naming_options(), warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", BeliefnetsWarning)
        intake = read_whole_table(table_settings(arguments))
    for line in (*findings(intake), *dict.fromkeys(f"Warning: {warning.message}" for warning in caught)):
        print(printable(line))
