"""What a fit has logged. It goes into checkpoints, so that a resumed job has its curves from the first step."""

__all__ = ["History", "stage_of"]

import math
from collections.abc import Iterable, Mapping
from typing import Any

from beliefnets.storage.results import Curves
from beliefnets.training.stage import Stage


class History:
    """``rows`` are pairs of the steps taken by all stages so far, and the values that were logged then."""

    def __init__(self, rows: Iterable[Any] = (), sizes: Mapping[str, dict[str, float]] | None = None) -> None:
        self.rows: list[Any] = list(rows)
        self.unsent = list(self.rows)
        """The rows that came from a file and not through ``self.log``, and that the loggers have yet to get."""
        self.sizes = dict(sizes or {})
        """By stage: its ``steps_per_epoch``, and the number of ``inputs`` of a sample that it trains on."""

    def measure(self, stage: Stage) -> None:
        """Call it between two epochs."""
        # Lightning may see a sampling stage's whole epoch as one batch, so there the steps are counted.
        counted = stage.epoch and not stage.takes_gradients and stage.steps == math.inf
        self.sizes[stage.title] = {
            "steps_per_epoch": stage.step / stage.epoch if counted else stage.steps_per_epoch,
            "inputs": stage.data.x.shape[1:].numel(),
        }

    def epoch(self, title: str, step: int) -> float:
        """The stage's passes over its data after so many steps, with any part of one."""
        if title in self.sizes:
            return step / self.sizes[title]["steps_per_epoch"]
        # A checkpoint need not hold the sizes. A training curve has its first point at the end of the first epoch.
        ends = (points[0][0] for name, points in self.curves(title).items() if name.startswith("train_"))
        return step / next(ends, 1)

    def add(self, stage: Stage, split: str, means: Mapping[str, float]) -> dict[str, float]:
        row = {f"{stage.title}/{split}_{name}": value for name, value in means.items()}
        row |= {f"{stage.title}/step": stage.step, f"{split}/loss": means[stage.loss_name]}
        self.rows.append([stage.origin["updates"] + stage.step, row])
        return row

    def add_curves(self, title: str, curves: Curves, first_step: int = 0) -> None:
        """Curves that were not logged as they were made, by their names within one stage."""
        if self.sizes:
            # A trace has a title of its own, and the steps of the stage that has just ended.
            self.sizes.setdefault(title, [*self.sizes.values()][-1])
        rows: dict[tuple[int, bool], dict[str, float]] = {}
        for name, points in curves.items():
            for step, value in points:
                rows.setdefault((step, name.startswith("validation")), {f"{title}/step": step})[f"{title}/{name}"] = (
                    value
                )
        new = [[first_step + step, rows[step, kind]] for step, kind in sorted(rows)]
        self.rows += new
        self.unsent += new

    def curves(self, title: str | None = None) -> Curves:
        """As in ``curves.json``: by "STAGE/NAME", against the stage's own steps. Given a stage, by NAME alone."""
        curves: Curves = {}
        for _, row in self.rows:
            stage, step, values = stage_of(row)
            for name, value in values.items() if title in (None, stage) else ():
                curves.setdefault(name.removeprefix(f"{title}/"), []).append((step, value))
        return curves


def stage_of(row: Mapping[str, float]) -> tuple[str, int, dict[str, float]]:
    """The stage that logged a row, its step, and its own curves. The last is empty for any other row."""
    stage = next((name.removesuffix("/step") for name in row if name.endswith("/step")), "")
    values = {name: value for name, value in row.items() if name.startswith(f"{stage}/") and name != "train/loss"}
    return stage, int(values.pop(f"{stage}/step", 0)), values
