"""A job's ``result.json`` and ``curves.json``. Every summary and figure of a sweep is made from these."""

__all__ = [
    "CURVES_FILE",
    "RESULT_FILE",
    "Curves",
    "Result",
    "find_results",
    "is_job_config",
    "read_curves",
    "write_curves",
]

import dataclasses
import json
import math
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from beliefnets.errors import BeliefnetsError
from beliefnets.storage.atomic import write_text
from beliefnets.storage.formats import Format, is_list_of
from beliefnets.storage.migrations.jobs import upgrade_result

RESULT_FILE, CURVES_FILE = "result.json", "curves.json"
_RESULT, _CURVES = Format("result", 2), Format("curves", 1)

Curves = dict[str, list[tuple[int, float]]]
"""(optimiser step, value) pairs, by "stage/name"."""


@dataclass
class Result:
    status: str
    """"ok" or "failed"."""
    seed: int
    overrides: list[str]
    seconds: float = 0.0
    metrics: dict[str, float] = field(default_factory=dict)
    units: dict[str, str] = field(default_factory=dict)
    """Of each metric."""
    error: str | None = None
    warnings: list[str] = field(default_factory=list)
    classes: list[Any] = field(default_factory=list)
    confusion: dict[str, list[list[int]]] = field(default_factory=dict)
    """By split: counts with the true class in rows and the predicted one in columns."""
    samples: dict[str, int] = field(default_factory=dict)
    """The size of each split."""
    chosen: dict[str, Any] = field(default_factory=dict)
    """What was decided from the data."""
    config: dict[str, Any] = field(default_factory=dict)
    versions: dict[str, str] = field(default_factory=dict)
    """Of this package, Python and the libraries."""
    device: dict[str, Any] = field(default_factory=dict)
    """Its ``type`` and ``name``, and the numbers of ``processes`` and of ``threads`` in each."""
    data_digests: dict[str, str] = field(default_factory=dict)
    """A fingerprint of each split's samples and labels."""
    attempts: int = 0
    """How often the job was started: above 1 if it was resumed."""
    bases: dict[str, str] = field(default_factory=dict)
    """What each likelihood among the metrics is of. Only figures with the same basis compare."""
    bounds: list[str] = field(default_factory=list)
    """The metrics that are variational bounds, and so understate the model."""
    file_digests: dict[str, str] = field(default_factory=dict)
    """A fingerprint of each of the user's files or folders that the job read, by its path in the config."""
    cut_short: list[str] = field(default_factory=list)
    """The stages that ``max_steps`` ended early."""

    @property
    def is_tested(self) -> bool:
        """False for a search's job, and for one without a test set."""
        return any(name.startswith("test/") for name in self.metrics)

    def write(self, folder: Path) -> None:
        content = _RESULT.stamp(dataclasses.asdict(self))
        write_text(folder / RESULT_FILE, json.dumps(content, indent=2, allow_nan=False) + "\n")

    @classmethod
    def read(cls, folder: Path) -> "Result":
        content = _read_json(folder / RESULT_FILE, _RESULT)
        with suppress(AttributeError, LookupError, TypeError):
            content = upgrade_result(content)
            if _is_sound(result := cls(**{item.name: content[item.name] for item in dataclasses.fields(cls)})):
                return result
        raise _damaged(folder / RESULT_FILE)


def is_job_config(config: Any) -> bool:
    """Whether it has the keys that a summary needs."""
    try:
        names = [(config["study"] or config["model"])["name"], config["data"]["name"], *config["report"]["figures"]]
        return is_list_of(names, str) and isinstance(config["seed"], int)
    except (KeyError, TypeError):
        return False


def find_results(folder: Path) -> list[Path]:
    """The job folders at or below this one, in the order of their numbers."""
    return sorted((path.parent for path in folder.rglob(RESULT_FILE)), key=lambda job: (len(str(job)), job))


def write_curves(folder: Path, curves: Curves) -> None:
    write_text(folder / CURVES_FILE, json.dumps(_CURVES.stamp({"curves": curves})) + "\n")


def read_curves(folder: Path) -> Curves:
    content = _read_json(folder / CURVES_FILE, _CURVES)
    try:
        return {name: [(step, value) for step, value in points] for name, points in content["curves"].items()}
    except (AttributeError, KeyError, TypeError, ValueError):
        raise _damaged(folder / CURVES_FILE) from None


def _is_sound(result: Result) -> bool:
    """Valid JSON can still hold anything."""
    blank = Result("ok", 0, [])
    for item in dataclasses.fields(result):
        usual = getattr(blank, item.name)
        if isinstance(usual, dict | list) and not isinstance(getattr(result, item.name), type(usual)):
            return False
    numbers = [result.seconds, *result.metrics.values()]
    digests = [*result.data_digests.values(), *result.file_digests.values()]
    return (
        result.status in ("ok", "failed")
        and is_list_of([result.seed, result.attempts, *result.samples.values()], int)
        and all(isinstance(value, int | float) and math.isfinite(value) for value in numbers)
        and is_list_of([*result.overrides, *result.warnings, *result.cut_short, *result.units.values(), *digests], str)
        and result.units.keys() == result.metrics.keys()
        and is_job_config(result.config)
    )


def _damaged(path: Path, cause: str = "") -> BeliefnetsError:
    return BeliefnetsError(f"{path} is damaged{cause}. Run the job again with `beliefnets resume`.")


def _read_json(path: Path, expected: Format) -> dict[str, Any]:
    try:
        stored = json.loads(path.read_text(encoding="utf-8"))
    except (json.JSONDecodeError, UnicodeDecodeError) as error:
        raise _damaged(path, f" ({error})") from None
    return expected.open(stored, path)
