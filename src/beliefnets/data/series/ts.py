"""The .ts format of the UCR and UEA archives: settings, and then one line for each case."""

__all__ = ["read_ts"]

from pathlib import Path

import numpy as np

from beliefnets.data.series.recordings import Recordings, check_series
from beliefnets.data.tables.base import Form
from beliefnets.data.tables.text import open_lines
from beliefnets.errors import BeliefnetsError
from beliefnets.settings import limits


def read_ts(path: Path, form: Form) -> Recordings:
    """Commas part a channel's values, colons part the channels, and any label comes last."""
    found, settings, labels, values = Recordings(str(path)), dict[str, str](), list[str](), 0
    with open_lines(path, form) as lines:
        for number, line in enumerate(map(str.strip, lines), 1):
            if line.startswith("@"):
                key, value = [*line.lower().split(), ""][:2]
                settings[key] = value
            if not line or line[0] in "#%@":
                continue
            place, channels = f"{path}, line {number}", line.split(":")
            if "@data" not in settings:
                raise BeliefnetsError(
                    f"{place} comes before @data, and is neither a setting nor a comment. Correct it."
                )
            if settings.get("@timestamps") == "true":
                raise BeliefnetsError(f"{path} has timestamps. Save it without, or as a table of id, time and values.")
            if "true" in (settings.get("@classlabel"), settings.get("@targetlabel")):
                labels.append(channels.pop().strip().removeprefix("?"))
            try:
                parts = [
                    np.array(text.replace("?", "nan").split(",") if text.strip() else [], float) for text in channels
                ]
            except ValueError as error:
                raise BeliefnetsError(f"{place} has a value that is no number ({error}). Correct it.") from None
            series = np.full((len(parts), max(map(len, parts), default=0)), np.nan)
            for own, part in zip(series, parts, strict=True):
                own[: len(part)] = part
            found.add(check_series(series, place), place)
            limits.check_values(1, values := values + series.size, path)
    found.labels, found.task = (
        labels or None,
        "regression" if settings.get("@targetlabel") == "true" else "classification",
    )
    return found
