"""Figures 13 and 14 of the duality paper: test error and log-likelihood against the optimiser's step."""

__all__ = ["draw"]

from collections.abc import Sequence

import pandas as pd
from matplotlib.figure import Figure

from beliefnets.reporting.figures import literal
from beliefnets.reporting.summary import Setting
from beliefnets.storage.results import read_curves

_PANELS = (
    ("trace/test_error_fraction", 100, "test error (%)"),
    ("trace/test_log_likelihood_nats", 1, "test log-likelihood, equation (21) (nats)"),
)


def draw(settings: Sequence[Setting]) -> dict[str, Figure]:
    """One row of panels for each setting that has ``model.trace``."""
    rows = [(setting, [read_curves(folder) for folder in setting.finished]) for setting in settings]
    rows = [(setting, trials) for setting, trials in rows if _PANELS[0][0] in trials[0]]
    if not rows:
        return {}
    figure = Figure((10, 3.6 * len(rows)), layout="constrained")
    for panels, (setting, trials) in zip(figure.subplots(len(rows), 2, squeeze=False), rows, strict=True):
        for axes, (curve, scale, label) in zip(panels, _PANELS, strict=True):
            table = scale * pd.DataFrame([dict(curves[curve]) for curves in trials]).T.sort_index()
            axes.plot(table, ":", color="grey", linewidth=1)[0].set_label("each trial")
            axes.plot(table.mean(axis=1, skipna=False), "o-", color="C0", label=f"mean of {len(trials)}")
            axes.set(title=literal(setting.label), xlabel="optimiser step", ylabel=label)
            axes.grid(alpha=0.3)
        if paper := setting.statistics()["test/error"].published:
            panels[0].axhline(100 * paper.mean, color="C3", linestyle="--", linewidth=1, label="the paper's result")
        panels[0].legend()
    return {"traces": figure}
