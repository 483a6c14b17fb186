"""The arguments that the commands which use a model have in common."""

__all__ = ["add_device", "add_form", "add_input", "add_model", "add_novelty", "add_output"]

from argparse import ArgumentParser, ArgumentTypeError
from pathlib import Path


def add_model(parser: ArgumentParser) -> None:
    parser.add_argument("model", type=_path, metavar="MODEL", help="a model file, a job's folder, or a checkpoint")


def add_device(parser: ArgumentParser) -> None:
    parser.add_argument("--device", default="cpu", help="where the model runs: cpu (default), cuda, or cuda:NUMBER")


def add_input(parser: ArgumentParser, *, labelled: bool = False) -> None:
    parser.add_argument(
        "input",
        type=_path,
        nargs="+",
        metavar="INPUT",
        help="a table or a file of series, or images, sounds and folders of them",
    )
    columns = parser.add_argument_group("a table's columns")
    if labelled:
        columns.add_argument("--label", metavar="COLUMN", help="the true labels (default: as in training)")
    else:
        columns.add_argument("--id", metavar="COLUMN", help="a column to copy to the output (default: as in training)")
    columns.add_argument(
        "--ignore", metavar="COLUMN", action="append", default=[], help="one to skip, where they go by position"
    )
    add_form(parser)


def add_form(parser: ArgumentParser) -> None:
    form = parser.add_argument_group("a table's form, where the file leaves it open")
    form.add_argument("--delimiter", help="comma, semicolon, tab, pipe, space, or one character")
    form.add_argument("--decimal", choices=("point", "comma"), help="the decimal mark")
    form.add_argument("--encoding", help="such as cp1250 or gbk")
    form.add_argument("--header", type=_line, metavar="LINE", help="the header's line, from 1; 0 if there is none")
    form.add_argument(
        "--missing", metavar="TEXT", action="append", default=[], help="one more spelling of a missing value"
    )
    form.add_argument("--sheet", help="the sheet of a workbook")
    form.add_argument("--array", help="the matrix in an npz or mat file")
    form.add_argument("--transpose", action="store_true", help="the matrix has one sample in each column")


def add_output(parser: ArgumentParser, help: str = "a .csv, .tsv, .npy or .npz file (default: CSV on stdout)") -> None:
    parser.add_argument("-o", "--output", type=_path, metavar="FILE", help=help)


def add_novelty(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--false-alarm-rate",
        type=float,
        metavar="RATE",
        help="flag inputs that are unlike every class, and about this fraction of ordinary ones, such as 0.05",
    )


def _line(text: str) -> int:
    if not text.isdecimal():
        raise ArgumentTypeError(f"{text!r} is not a line's number")
    return int(text)


def _path(text: str) -> Path:
    return Path(text).expanduser()
