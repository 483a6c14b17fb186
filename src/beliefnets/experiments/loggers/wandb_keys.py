"""The keys under which W&B gets a job's figures. It draws all runs' values of a key in one panel, so they must compare.

W&B makes a section of what stands before the slash, and can sort and filter only by letters, digits and underscores.
"""

__all__ = ["curve_key", "metric_key", "plain_key", "stage_section"]

import hashlib
import re
from collections.abc import Sequence

from beliefnets.metrics import Metric

_LONGEST = 96
# These are of the labels, whatever the inputs are.
_OF_LABELS = re.compile(r"_fraction$|_cross_entropy_nats$|_model_(error|log_loss)")


def metric_key(name: str, metric: Metric, model: str) -> str:
    """A likelihood's key says what it is of. A figure of no split, such as log Z, compares only within its model."""
    if metric.basis:
        basis = re.sub(r"\bthe |\blog-", "", metric.basis)
        name += f"{'_bound' if metric.is_bound else ''}_as_{plain_key(basis)}"
    return name if "/" in name else f"{plain_key(model)}/{name}"


def stage_section(model: str, stage: str) -> str:
    """Two models' stages may share a name and nothing else."""
    return plain_key(model if f"_{model}".endswith(f"_{stage}") else f"{model} {stage}")


def curve_key(section: str, name: str, inputs: int, preprocessing: Sequence[str], is_discrete: bool) -> str:
    """A stage's loss is summed over its own inputs, as the model's preprocessing has left them."""
    if _OF_LABELS.search(name):
        return f"{section}/{name}"
    words = ["of", str(inputs or "")]
    words.append("discrete inputs" if is_discrete and "squared_error" not in name else "inputs")
    if preprocessing:
        words += ["after", *preprocessing]
    return f"{section}/{name}_{plain_key(' '.join(words))}"


def plain_key(text: str) -> str:
    """With a digest where letters are lost, so that different texts keep different keys."""
    key = re.sub(r"[^A-Za-z0-9]+", "_", text).strip("_")
    if len(key) <= _LONGEST and text.isascii():
        return key
    return f"{key[: _LONGEST - 9]}_{hashlib.sha256(text.encode(errors='backslashreplace')).hexdigest()[:8]}"
