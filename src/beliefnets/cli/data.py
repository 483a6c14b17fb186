"""List, fetch or verify the built-in data sets.

fetch downloads what is missing, into BELIEFNETS_CACHE or else your cache folder. verify downloads nothing: it reads
the files that are here, and checks them as training would. Both look first in the folder BELIEFNETS_DATA, if it is set.

examples:
  beliefnets data list
  beliefnets data fetch mnist
  beliefnets data verify
"""

__all__ = ["add_arguments", "run"]

import os
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

from beliefnets.errors import BeliefnetsError, describe_error
from beliefnets.settings.job import DataSettings


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("action", choices=("list", "fetch", "verify"))
    parser.add_argument("names", nargs="*", metavar="NAME", help="data sets (default: all)")


def run(arguments: Namespace) -> None:
    from beliefnets.data.builtin import builtin_data

    known = builtin_data()
    if unknown := [name for name in arguments.names if name not in known]:
        raise BeliefnetsError(f"There is no built-in data set {unknown[0]!r}. Choose among: {', '.join(known)}.")
    names = list(dict.fromkeys(arguments.names or known))
    width, failed = max(map(len, names)) + 2, []
    for name in names:
        if arguments.action == "list":
            print(f"{name:<{width}}{(known[name].__doc__ or name).splitlines()[0]}")
            continue
        try:
            with _offline() if arguments.action == "verify" else nullcontext():
                print(f"{name:<{width}}ok: {_describe(known[name]())}", flush=True)
        except (BeliefnetsError, OSError) as error:
            print(f"{name:<{width}}failed: {describe_error(error)}", flush=True)
            failed.append(name)
    if failed:
        raise BeliefnetsError(f"Could not {arguments.action} {', '.join(failed)}. The cause is given above.")


def _describe(settings: DataSettings) -> str:
    """A reader downloads what it lacks and checks what it reads, so reading a set is both fetching and verifying it."""
    from beliefnets.data.reading import read_data

    splits = read_data(settings, 0)
    sizes = f"{len(splits.train):,} training and {len(splits.test or ()):,} test samples"
    labels = f"in {len(splits.classes)} classes" if splits.classes else "without labels"
    return f"{sizes} of {'×'.join(map(str, splits.shape))}, {labels}"


@contextmanager
def _offline() -> Iterator[None]:
    before = os.environ.get("BELIEFNETS_OFFLINE")
    os.environ["BELIEFNETS_OFFLINE"] = "1"
    try:
        yield
    finally:
        if before is None:
            del os.environ["BELIEFNETS_OFFLINE"]
        else:
            os.environ["BELIEFNETS_OFFLINE"] = before
