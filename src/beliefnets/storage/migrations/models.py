"""What model files of earlier releases lack, filled in as they are opened."""

__all__ = ["can_answer", "schema_of", "state_of", "with_later_tensors"]

from typing import Any

import torch

from beliefnets.data.schema import Schema
from beliefnets.models.base import Model
from beliefnets.models.tabular.table import table_of


def with_later_tensors(module: Model, state: dict[str, Any], version: int) -> dict[str, Any]:
    """Before version 3, a GMM kept no ``floors`` and ``Normalise`` no ``length_line``. Zeros stand for unknown."""
    if version >= 3:
        return state
    later = (name for name in module.state_dict() if name.rpartition(".")[2] in ("floors", "length_line"))
    return {name: torch.zeros_like(module.get_buffer(name)) for name in later} | state


def state_of(module: Model, state: dict[str, Any], version: int) -> dict[str, Any]:
    """In version 3, the model file beside a table's checkpoint also held a profile that is no part of that model."""
    if version > 3 or table_of(module) is not None:
        return state
    return {name: tensor for name, tensor in state.items() if not name.startswith("profile.")}


def can_answer(saved: dict[str, Any]) -> bool:
    """Whether a checkpoint's model is whole. One of version 1 does not say, but then only a CSFM could be otherwise."""
    is_csfm = saved["option"].startswith("pbn_") and saved["option"] != "pbn_convolutional"
    return saved.get("can_answer", saved["status"] > 0 or not is_csfm)


def schema_of(module: Model, about: dict[str, Any]) -> Schema:
    """Up to version 3 a model file recorded neither its data's modality nor the sizes of its columns' values."""
    stored = dict(about["schema"])
    if "modality" not in stored:
        table = table_of(module)
        is_flat = table is not None or len(about["shape"]) == 1
        stored["modality"] = "table" if is_flat else "array" if about["origin"].get("model") == "dual" else "image"
        stored["target"] = "class" if about["classes"] else "none"
        if table is not None:
            ends = zip(table.profile.watch.low.tolist(), table.profile.watch.high.tolist(), strict=True)
            stored["magnitudes"] = [[max(0.0, low, -high), max(-low, high)] for low, high in ends]
    # A checkpoint holds it as JSON, whose keys are text.
    stored["gap_codes"] = {float(code): places for code, places in stored.get("gap_codes", {}).items()}
    stored["wild"] = {int(place): bounds for place, bounds in stored.get("wild", {}).items()}
    return Schema(**stored)
