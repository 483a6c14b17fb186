"""Figure 8 of the duality paper: train a 4×2 PBN, and compare a slice of its density with its samples there."""

__all__ = ["run"]

import torch
from matplotlib.figure import Figure
from torch import Tensor

from beliefnets.data.splits import Split, Splits
from beliefnets.errors import BeliefnetsError
from beliefnets.experiments.studies import Findings
from beliefnets.models.layer import ProjectedLayer
from beliefnets.models.pbn import PBN
from beliefnets.settings.job import JobSettings
from beliefnets.settings.studies import ToyDensity
from beliefnets.training.evaluation import Metric
from beliefnets.training.pbn.stages import GenerativeStage
from beliefnets.training.runner import Runner

_MEAN, _DEVIATION = (0.6, 0.4, 0.5, 0.5), 0.025
_SLICE_HALF_WIDTH = 0.02
_GRID, _DEPTHS, _DOTS = 100, 4, 300


def run(job: JobSettings, runner: Runner) -> Findings:
    assert isinstance(job.study, ToyDensity)
    settings = job.study
    noise = torch.randn(settings.training_samples, 4, generator=runner.generator("data"))
    data = torch.tensor(_MEAN) + _DEVIATION * noise
    network = _train(data, settings, runner)

    samples = network.sample(settings.samples, None, runner.generator("samples"))
    inside = samples.x[((samples.x[:, 2:] - 0.5).abs() <= _SLICE_HALF_WIDTH).all(1), :2]
    if len(inside) < 2:
        raise BeliefnetsError("Too few samples fell in the slice to measure. Raise study.samples.")
    axis = (torch.arange(_GRID) + 0.5) / _GRID
    plane = torch.cartesian_prod(axis, axis)
    # The samples come from a slab, so the numbers compare them with the density averaged through its thickness.
    depths = 0.5 + _SLICE_HALF_WIDTH * ((2 * torch.arange(_DEPTHS) + 1) / _DEPTHS - 1)
    slab = torch.stack([_density(network, plane, depth) for depth in torch.cartesian_prod(depths, depths)]).mean(0)
    mean = slab @ plane / slab.sum()
    deviation = (slab @ (plane - mean).square() / slab.sum()).sqrt()

    metrics = {
        "log_likelihood": Metric(float(network.log_density(data).mean()), "nats per sample"),
        "efficiency": Metric(samples.efficiency, "fraction"),
        "slice_samples": Metric(len(inside), "count"),
        "slice_mean_gap": Metric(float(((inside.mean(0) - mean) / deviation).abs().max()), "deviations"),
        "slice_deviation_ratio": Metric(float((inside.std(0) / deviation).mean()), "sampled over computed"),
    }
    density = _density(network, plane, torch.full((2,), 0.5)).view(_GRID, _GRID).T
    return Findings(metrics, {"figure_8": _draw(axis, density, data, inside)})


def _train(data: Tensor, settings: ToyDensity, runner: Runner) -> PBN:
    layer = ProjectedLayer(4, 2, "unit", "sigmoid")
    network = PBN([layer])
    with torch.no_grad():
        layer.centre.copy_(data.mean(0))
        layer.weight.copy_(torch.randn(4, 2, generator=runner.generator("init")))
    stage = GenerativeStage([network], torch.zeros(len(data), dtype=torch.long), settings.training, "study.training")
    runner.fit(
        "generative",
        stage,
        Splits(Split(data), None, None, [], (4,)),
        batch_size=settings.training.batch_size,
        steps=settings.training.steps or 0,
        validate_every=settings.training.early_stopping.every,
    )
    return network.requires_grad_(False)


def _density(network: PBN, plane: Tensor, depth: Tensor) -> Tensor:
    return network.log_density(torch.cat([plane, depth.expand(len(plane), 2)], 1)).exp()


def _draw(axis: Tensor, density: Tensor, data: Tensor, samples: Tensor) -> Figure:
    figure = Figure((10, 4.6), layout="constrained")
    left, right = figure.subplots(1, 2, sharey=True)
    figure.colorbar(left.pcolormesh(axis, axis, density, cmap="Blues"), ax=left, label="density")
    left.plot(*data[:_DOTS, :2].T, ".", color="C1", markersize=2)
    right.contour(axis, axis, density, levels=density.max() * torch.tensor([0.02, 0.1, 0.3, 0.6, 0.9]), colors="C0")
    right.plot(*samples[:_DOTS].T, ".", color="C3", markersize=3)
    left.set(title="Density at x₃ = x₄ = 0.5, and training data", ylabel="x₂")
    right.set(title="Its contours, and exact samples near the slice")
    for axes in (left, right):
        axes.set(xlabel="x₁", xlim=(0.3, 0.9), ylim=(0.1, 0.7), aspect="equal")
    return figure
