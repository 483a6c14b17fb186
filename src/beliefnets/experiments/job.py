"""A job: one config, trained once, in a folder of its own."""

__all__ = ["CONFIG_FILE", "TRACEBACK_FILE", "Job", "config_differences", "explain", "is_finished"]

import json
import sys
import traceback
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from beliefnets.errors import BeliefnetsError, describe_error, is_out_of_memory
from beliefnets.settings.job import JobSettings
from beliefnets.settings.trainer import FREE_TRAINER_KEYS
from beliefnets.storage.atomic import WriteError, write_text
from beliefnets.storage.formats import NewerFormatError
from beliefnets.storage.migrations.jobs import upgrade_config
from beliefnets.storage.results import Result

CONFIG_FILE, TRACEBACK_FILE = "config.yaml", "traceback.txt"


@dataclass(frozen=True)
class Job:
    """All that a process needs to run a job. It has no Hydra in it, so it can be sent to one that never composed it."""

    settings: JobSettings
    config: dict[str, Any]
    overrides: list[str]
    folder: Path
    sweep: str
    """The name of the sweep's folder."""
    working_dir: Path
    """Where the command was given, and so where the config's relative paths start."""
    first_gpu: int = 0
    is_tested: bool = True
    """False in a search, so that there is no test figure to choose by."""


def is_finished(folder: Path) -> bool:
    try:
        return Result.read(folder).status == "ok"
    except NewerFormatError:
        raise
    except (FileNotFoundError, NotADirectoryError, BeliefnetsError):
        return False


def explain(error: Exception, folder: Path) -> str:
    """The message for the exception that is being handled. A bug also leaves its traceback in the folder."""
    torch = sys.modules.get("torch")
    if isinstance(error, BeliefnetsError | OSError) or is_out_of_memory(error):
        return describe_error(error)
    if isinstance(error, getattr(torch, "OutOfMemoryError", ())):
        return "The GPU ran out of memory. Use less data, a smaller model or batch, or fewer jobs on each GPU."
    if type(error).__module__.startswith("submitit."):
        # Raised by its signal handler, when the job may not be requeued again.
        return f"{error} Raise hydra.launcher.timeout_min, and go on with `beliefnets resume`."
    if type(error).__name__ == "MisconfigurationException" or str(error).startswith("Early stopping conditioned"):
        return f"Lightning refuses the trainer or the callbacks: {error}"
    with suppress(WriteError):
        write_text(folder / TRACEBACK_FILE, traceback.format_exc())
    return (
        f"{type(error).__name__}: {error}. This is a bug, in beliefnets or in code of your own: see {TRACEBACK_FILE}."
    )


def config_differences(before: dict[str, Any], now: dict[str, Any], release: str | None) -> list[str]:
    """One phrase for each key that decides what is trained, and whose value differs. ``release`` wrote ``before``."""
    before, now = _decisive(upgrade_config(before, now, release)), _decisive(now)
    return [change for key in before | now for change in _changes(key, before.get(key), now.get(key))]


def _decisive(config: dict[str, Any]) -> dict[str, Any]:
    trainer = {key: value for key, value in config.get("trainer", {}).items() if key not in FREE_TRAINER_KEYS}
    return {"callbacks": {}} | config | {"trainer": trainer, "logger": None, "report": None}


def _changes(key: str, before: Any, now: Any) -> Iterator[str]:
    if not (isinstance(before, dict) and isinstance(now, dict)):
        if before != now:
            yield f"{key} was {json.dumps(before, ensure_ascii=False)} and is {json.dumps(now, ensure_ascii=False)}"
    elif before.get("name") != now.get("name"):
        # Another option of a group differs in most of its keys.
        yield from _changes(key, before.get("name"), now.get("name"))
    else:
        for name in before | now:
            yield from _changes(f"{key}.{name}", before.get(name), now.get(name))
