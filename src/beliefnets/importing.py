"""Importing the heavy libraries quickly, in a process that is ours alone."""

__all__ = ["import_and_freeze"]

import atexit
import gc
import importlib
import sys


def import_and_freeze(name: str) -> None:
    """Import a module, and keep Python's garbage collector away from all that exists by then.

    torch and Lightning make a million lasting objects. Walking them again and again takes a fifth of the import's time,
    and as much again when the process ends. If torch is there already, the process may be a user's, and is left alone.
    """
    if "torch" in sys.modules or not gc.isenabled():
        importlib.import_module(name)
        return
    gc.disable()
    try:
        importlib.import_module(name)
    finally:
        gc.freeze()
        gc.enable()
    atexit.register(gc.freeze)
