"""Figure 8 of the duality paper: train a 4×2 PBN, and compare a slice of its density with its samples there."""

__all__ = ["run"]

import torch
from matplotlib.figure import Figure
from torch import Tensor

from beliefnets.data.splits import Split, Splits, seeded_generator
from beliefnets.errors import BeliefnetsError
from beliefnets.experiments.studies import Findings, Fit
from beliefnets.metrics import Metric
from beliefnets.models.base import Model
from beliefnets.models.pbn.layer import ProjectedLayer
from beliefnets.models.pbn.network import PBN
from beliefnets.settings.job import JobSettings, ModelSettings
from beliefnets.settings.pbn import PbnStage
from beliefnets.settings.studies import ToyDensity
from beliefnets.training.datamodule import DataModule
from beliefnets.training.module import ModelModule
from beliefnets.training.pbn.stages import GenerativeStage
from beliefnets.training.stage import Stage
from beliefnets.training.starting import inner_model

_MEAN, _DEVIATION = (0.6, 0.4, 0.5, 0.5), 0.025
_SLICE_HALF_WIDTH = 0.02
_GRID, _DEPTHS, _DOTS = 100, 4, 300


def run(job: JobSettings, fit: Fit) -> Findings:
    assert isinstance(job.study, ToyDensity)
    settings = job.study
    noise = torch.randn(settings.training_samples, 4, generator=seeded_generator(job.seed, "data"))
    data = torch.tensor(_MEAN) + _DEVIATION * noise
    module = _ToyModule(calibration_folds=0)
    module.training_settings = settings.training
    fit(module, DataModule.from_splits(Splits(Split(data), None, None, [], (4,)), seed=job.seed), "last")
    network = inner_model(module.model, PBN).requires_grad_(False)

    samples = network.sample(settings.samples, None, seeded_generator(job.seed, "samples"))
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


class _ToyModule(ModelModule[ModelSettings]):
    """One bare network, with no preprocessing and no mixture."""

    settings_class = ModelSettings
    training_settings: PbnStage

    def build_model(self, splits: Splits, start: Model | None) -> Model:
        layer = ProjectedLayer(4, 2, "unit", "sigmoid")
        with torch.no_grad():
            layer.centre.copy_(splits.train.x.mean(0))
            layer.weight.copy_(torch.randn(4, 2, generator=self.generator("init")))
        return PBN([layer])

    def configure_stages(self) -> list[Stage]:
        return [
            GenerativeStage([inner_model(self.model, PBN)], self.splits.train, self.training_settings, "study.training")
        ]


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
