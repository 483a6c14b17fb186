"""The ``beliefnets`` command."""

__all__ = ["main"]

import argparse
import importlib
import io
import os
import signal
import sys
import warnings
from collections.abc import Callable, Sequence

from beliefnets.errors import BeliefnetsError, describe_error, is_out_of_memory, printable
from beliefnets.importing import import_and_freeze
from beliefnets.version import __version__

_ANSWERING = "predict", "explain", "score", "impute", "encode", "evaluate", "reconstruct", "sample", "diagnose"
_COMMANDS = "check", "outliers", "train", "resume", "report", *_ANSWERING, "data"


def main(argv: Sequence[str] | None = None) -> None:
    commands = {name: importlib.import_module(f"beliefnets.cli.{name}") for name in _COMMANDS}
    parser = argparse.ArgumentParser(
        prog="beliefnets",
        description="Projected belief networks, RBMs and deep belief networks.",
        epilog="commands:\n" + "".join(f"  {name:<13}{_summary(module)}\n" for name, module in commands.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=f"beliefnets {__version__}")
    parser.add_argument("command", choices=commands, metavar="COMMAND", help="one of those below")
    parser.add_argument("rest", nargs=argparse.REMAINDER, metavar="...", help="see beliefnets COMMAND --help")
    words = list(argv) if argv is not None else sys.argv[1:] or ["--help"]
    # Hydra's script for tab completion calls the command with no subcommand.
    if words[:1] in (["-sc"], ["--shell-completion"]):
        typed = os.environ.get("COMP_LINE", "").split(" ")[1:]
        if words[-1].startswith("query=") and (len(typed) < 2 or typed[0] != "train"):
            print(*(name for name in _COMMANDS if len(typed) < 2 and name.startswith("".join(typed))), sep="\n")
            return
        words.insert(0, "train")
    chosen = parser.parse_args(words)

    # A parser of its own, because subparsers cannot take options between positional arguments.
    command = commands[chosen.command]
    parser = argparse.ArgumentParser(
        prog=f"beliefnets {chosen.command}",
        description=command.__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    command.add_arguments(parser)
    arguments = parser.parse_intermixed_args(chosen.rest)
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A user's label may have letters that the terminal's encoding lacks.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with warnings.catch_warnings():
            warnings.showwarning = _warning_printer()
            if chosen.command in _ANSWERING:
                import_and_freeze("beliefnets.cli.inference")
            command.run(arguments)
    except BrokenPipeError:
        # The reader has gone, as `| head` does. Keep Python from complaining when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(141)
    except Exception as error:
        if not (isinstance(error, BeliefnetsError | OSError) or is_out_of_memory(error)):
            raise
        print(f"Error: {printable(describe_error(error))}", file=sys.stderr)
        sys.exit(1)
    except KeyboardInterrupt:
        print("Interrupted.", file=sys.stderr)
        sys.exit(128 + signal.SIGINT)


def _warning_printer() -> Callable[..., None]:
    """Prints each message once. Python forgets what it has shown whenever a library changes the filters."""
    shown = set()

    def show(message: object, *_: object, **__: object) -> None:
        if str(message) not in shown:
            shown.add(str(message))
            print(f"Warning: {printable(message)}", file=sys.stderr)

    return show


def _summary(module: object) -> str:
    return str(module.__doc__).splitlines()[0]
