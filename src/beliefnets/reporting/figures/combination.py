"""Figure 16 of the duality paper: the error of two combined classifiers against the weight of the second."""

__all__ = ["draw"]

from collections.abc import Sequence

from matplotlib.figure import Figure
from matplotlib.ticker import FormatStrFormatter

from beliefnets.reporting.figures import literal
from beliefnets.reporting.summary import Setting

_PREFIX = "test/error_factor_"


def draw(settings: Sequence[Setting]) -> dict[str, Figure]:
    """One panel for each setting that has ``model.factors``."""
    chosen = [setting for setting in settings if any(name.startswith(_PREFIX) for name in setting.statistics())]
    if not chosen:
        return {}
    figure = Figure((7, 4 * len(chosen)), layout="constrained")
    for axes, setting in zip(figure.subplots(len(chosen), squeeze=False)[:, 0], chosen, strict=True):
        values = setting.statistics()
        curve = {float(name.removeprefix(_PREFIX)): v.mean for name, v in values.items() if name.startswith(_PREFIX)}
        axes.plot(sorted(curve), [100 * curve[factor] for factor in sorted(curve)], "o-", label="combined")
        members = list(next(iter(setting.finished.values())).config["model"]["members"])
        for place, member in enumerate(members, 1):
            alone = 100 * values[f"test/error_{member}"].mean
            axes.axhline(alone, color=f"C{place}", linestyle=":", label=literal(f"model {member} alone"))
        if paper := values["test/error"].published:
            axes.plot(1, 100 * paper.mean, "k*", markersize=11, label="the paper's result")
        axes.set(xscale="log", title=literal(setting.label), ylabel="test error (%)")
        axes.set_xlabel(literal(f"factor on the weight of model {members[-1]}"))
        axes.xaxis.set_major_formatter(FormatStrFormatter("%g"))
        axes.grid(alpha=0.3)
        axes.legend()
    return {"combination": figure}
