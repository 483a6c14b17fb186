"""Figures 9, 10 and 11 of the duality paper: exact manifold samples against the belief network that they tend to."""

__all__ = ["run"]

import math
import time

import torch
from matplotlib.figure import Figure
from scipy.stats import ks_2samp
from torch import Tensor

from beliefnets.data.splits import seeded_generator
from beliefnets.experiments.studies import Findings, Fit
from beliefnets.metrics import Metric
from beliefnets.projection.likelihood import project
from beliefnets.projection.manifold import sample_manifold
from beliefnets.settings.job import JobSettings
from beliefnets.settings.studies import Asymptotics
from beliefnets.units.truncated_exponential import TruncatedExponential

_TED = TruncatedExponential()
# The deviation of each element of Au in the paper's footnote 2, which does not give one.
_INPUT_DEVIATION = 1.0


def run(job: JobSettings, fit: Fit) -> Findings:
    assert isinstance(job.study, Asymptotics)
    settings, generator = job.study, seeded_generator(job.seed, "asymptotics")
    weight = _cosines(settings.inputs, settings.hidden)
    u = torch.randn(settings.trials, settings.hidden, dtype=torch.float64, generator=generator)
    x = (u @ weight.T * _INPUT_DEVIATION * math.sqrt(settings.inputs / settings.hidden)).sigmoid()
    projection = project(x, weight, "unit")
    naturals = projection.h @ weight.T

    z = (x[0] @ weight).expand(settings.samples, -1)
    began = time.perf_counter()
    exact = sample_manifold(z, weight, "unit", generator=generator)
    seconds = time.perf_counter() - began
    asymptotic = sample_manifold(z, weight, "unit", method="asymptotic", generator=generator)
    mean, variance = _TED.mean(naturals[0]), _TED.variance(naturals[0])
    pair = torch.randperm(settings.inputs, generator=generator)[:2].tolist()
    distance = max(ks_2samp(exact[:, element], asymptotic[:, element]).statistic for element in pair)
    both_sides = torch.stack([projection.log_ratio, _TED.log_prob(x, naturals)])

    metrics = {
        "largest_mean_gap": Metric(float((exact.mean(0) - mean).abs().max()), "absolute difference"),
        "variance_ratio": Metric(float(exact.var(0).mean() / variance.mean()), "sampled over TED"),
        "largest_feature_error": Metric(float((exact @ weight - z).abs().max()), "absolute difference"),
        "sampling_time": Metric(seconds, "seconds"),
        "pair_distance": Metric(float(distance), "Kolmogorov-Smirnov"),
        "likelihood_correlation": Metric(float(both_sides.corrcoef()[0, 1]), "Pearson"),
        "likelihood_gap": Metric(float(both_sides.diff(dim=0).mean()), "nats, TED less projected"),
    }
    pictures = {
        "figure_9": _draw_means(exact, mean),
        "figure_10": _draw_pairs(exact, asymptotic, pair),
        "figure_11": _draw_likelihoods(both_sides),
    }
    return Findings(metrics, dict(pictures))


def _cosines(inputs: int, count: int) -> Tensor:
    """The first orthonormal DCT-II basis functions."""
    angles = torch.outer(torch.arange(inputs, dtype=torch.float64) + 0.5, torch.arange(count)) * math.pi / inputs
    return torch.nn.functional.normalize(angles.cos(), dim=0)


def _draw_means(exact: Tensor, mean: Tensor) -> Figure:
    figure = Figure((8, 4.2), layout="constrained")
    axes = figure.subplots()
    axes.plot(exact[0], "--", color="silver", linewidth=0.8, label="one exact sample")
    axes.plot(exact.mean(0), "o", color="C0", markersize=4, fillstyle="none", label=f"mean of {len(exact)} samples")
    axes.plot(mean, color="C3", label="TED mean λ(Ah)")
    axes.set(xlabel="element i", ylabel="xᵢ", ylim=(0, 1))
    figure.legend(loc="outside upper center", ncols=3)
    return figure


def _draw_pairs(exact: Tensor, asymptotic: Tensor, pair: list[int]) -> Figure:
    figure = Figure((8.6, 4.4), layout="constrained")
    panels = zip(figure.subplots(1, 2), (exact, asymptotic), ("Exact samples", "TED samples"), strict=True)
    for axes, samples, title in panels:
        axes.plot(*samples[:, pair].T, ".", markersize=2)
        axes.set(title=title, xlabel=f"element {pair[0]}", ylabel=f"element {pair[1]}")
        axes.set(xlim=(0, 1), ylim=(0, 1), aspect="equal")
    return figure


def _draw_likelihoods(both_sides: Tensor) -> Figure:
    figure = Figure((5.2, 5), layout="constrained")
    axes = figure.subplots()
    axes.plot(*both_sides, "o", fillstyle="none", label="one input")
    axes.axline((0, 0), slope=1, color="black", linewidth=1, label="equality")
    axes.set(
        xlabel="−log p(z; H₀) (nats)", ylabel="TED log-density of x (nats)", title="The two sides of equation (22)"
    )
    axes.legend()
    return figure
