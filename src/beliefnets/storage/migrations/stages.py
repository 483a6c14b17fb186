"""The checkpoints of release 0.2.0, which wrote one for each stage of a job."""

__all__ = ["progress_of"]

from typing import Any


def progress_of(old: dict[str, Any]) -> dict[str, Any]:
    """What such a checkpoint knew of its stage's progress, under the names that ``Stage.load_progress`` reads."""
    progress = {"epoch": old.get("epoch", 0)}
    if "early_stopping" in old:
        progress["best"] = old["early_stopping"]
    if old.get("callbacks"):
        progress["snapshots"] = old["callbacks"][0]["states"]
    return progress
