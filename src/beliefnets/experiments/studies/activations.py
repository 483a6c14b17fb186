"""Figure 3 of the duality paper: the sigmoid beside the TED non-linearity."""

__all__ = ["run"]

import torch
from matplotlib.figure import Figure

from beliefnets.experiments.studies import Findings, Fit
from beliefnets.metrics import Metric
from beliefnets.models.activations import activation_named
from beliefnets.settings.job import JobSettings
from beliefnets.settings.studies import Activations


def run(job: JobSettings, fit: Fit) -> Findings:
    assert isinstance(job.study, Activations)
    stretch = job.study.stretch
    sigmoid, ted = activation_named("sigmoid"), activation_named("ted")
    x = torch.linspace(-10, 10, 2001, dtype=torch.float64)
    curves = {
        "function": (sigmoid.forward(x), ted.forward(stretch * x)),
        "derivative": (sigmoid.log_slope(x).exp(), stretch * ted.log_slope(stretch * x).exp()),
    }

    figure, metrics = Figure((6, 5), layout="constrained"), {}
    for axes, (name, (first, second)) in zip(figure.subplots(2, sharex=True), curves.items(), strict=True):
        axes.plot(x, first, label="sigmoid f(x)")
        axes.plot(x, second, ":", linewidth=2, label=f"TED λ({stretch:g}x)")
        axes.set(ylabel=name)
        axes.grid(alpha=0.3)
        metrics[f"largest_{name}_gap"] = Metric(float((first - second).abs().max()), "absolute difference")
    figure.axes[0].legend()
    figure.axes[1].set(xlabel="x")
    return Findings(metrics, {"figure_3": figure})
