"""The arguments that the commands which use a model have in common."""

__all__ = ["add_input", "add_model", "add_output"]

from argparse import ArgumentParser
from pathlib import Path


def add_model(parser: ArgumentParser) -> None:
    parser.add_argument("model", type=_path, metavar="MODEL", help="a model file, or a job's folder")


def add_input(parser: ArgumentParser) -> None:
    parser.add_argument("input", type=_path, nargs="+", metavar="INPUT", help="an array")


def add_output(parser: ArgumentParser, help: str) -> None:
    parser.add_argument("-o", "--output", type=_path, metavar="FILE", help=help)


def _path(text: str) -> Path:
    return Path(text).expanduser()
