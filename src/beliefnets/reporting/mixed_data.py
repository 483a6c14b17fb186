"""Whether jobs that should have read the same data did."""

__all__ = ["mixed_data"]

import json
import os
from collections import defaultdict
from collections.abc import Iterable, Mapping
from pathlib import Path

from beliefnets.storage.results import Result

_JOBS_NAMED = 5


def mixed_data(results: Mapping[Path, Result], folder: Path) -> list[str]:
    """One warning for each file that changed between two of the jobs."""
    by_file: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    by_keys: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for job, result in results.items():
        name = os.path.relpath(job, folder)
        for path, digest in result.file_digests.items():
            by_file[path][digest].append(name)
        if result.data_digests:
            keys = json.dumps([result.seed, result.config["data"]], sort_keys=True)
            by_keys[keys][json.dumps(result.data_digests, sort_keys=True)].append(name)
    changes = [(f"{path} changed between them", jobs) for path, jobs in by_file.items() if len(jobs) > 1]
    # Some results have no file's digest.
    others = [("the same seed and data keys gave other samples", jobs) for jobs in by_keys.values() if len(jobs) > 1]
    return [
        f"The jobs ran on different data: {cause} ({' against '.join(map(_listed, jobs.values()))}). Their figures "
        "should not be averaged or compared. Train them again in a new folder."
        for cause, jobs in changes or others[:1]
    ]


def _listed(jobs: Iterable[str]) -> str:
    names = list(jobs)
    more = f" and {len(names) - _JOBS_NAMED} more" * (len(names) > _JOBS_NAMED)
    return f"job{'s' * (len(names) > 1)} {', '.join(names[:_JOBS_NAMED])}{more}"
