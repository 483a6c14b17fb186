"""Figures 12 and 15 of the duality paper: held-out images of one class, through tied-weight auto-encoders."""

__all__ = ["run"]

import dataclasses
import pkgutil

import torch
from matplotlib.figure import Figure
from torch import Tensor

from beliefnets.data.reading import read_data
from beliefnets.data.splits import Split, Splits
from beliefnets.errors import BeliefnetsError
from beliefnets.experiments.studies import Findings, Fit
from beliefnets.metrics import Metric
from beliefnets.settings.job import JobSettings
from beliefnets.settings.studies import Reconstruction
from beliefnets.training.datamodule import DataModule

_TITLES = {
    "pca": "PCA",
    "pbn_from_pca": "PBN, PCA weights",
    "pbn_generative": "PBN, generative",
    "pbn_deterministic": "PBN, deterministic",
}


def run(job: JobSettings, fit: Fit) -> Findings:
    assert isinstance(job.study, Reconstruction)
    settings = job.study
    splits, held_out = _one_class(read_data(job.data, job.seed), settings.label)
    models = {
        "pbn_from_pca": dataclasses.replace(settings.generative, init="pca", steps=0),
        "pbn_generative": settings.generative,
        "pbn_deterministic": settings.deterministic,
    }
    metrics, rows = {}, {"original": held_out[: settings.shown]}
    for method in settings.methods:
        if method == "pca":
            images = _through_pca(splits.train.x, held_out, settings.hidden)
        else:
            chosen = models[method]
            module = pkgutil.resolve_name(chosen._target_)(calibration_folds=0, **dataclasses.asdict(chosen))
            fit(module, DataModule.from_splits(splits, seed=job.seed), method)
            images = module.model.requires_grad_(False).reconstruct(held_out)
        error = float((images - held_out).square().sum(1).mean())
        metrics[f"test/sse_{method}"] = Metric(error, "squared error per sample")
        rows[f"{_TITLES[method]}\nerror {error:.2f}"] = images[: settings.shown]
    return Findings(metrics, {settings.figure: _draw(rows, splits.shape)})


def _one_class(splits: Splits, label: str) -> tuple[Splits, Tensor]:
    labels = [str(known) for known in splits.classes]
    if len(splits.shape) != 2 or splits.test is None or label not in labels:
        raise BeliefnetsError(
            f"This study needs images with a test set, and a study.label among their classes: {', '.join(labels)}."
        )

    def members(split: Split) -> Split:
        assert split.y is not None
        return Split(split.x[split.y == labels.index(label)])

    validation = splits.validation and members(splits.validation)
    own = dataclasses.replace(splits, train=members(splits.train), validation=validation, test=None, classes=[])
    return own, members(splits.test).x


def _through_pca(train: Tensor, x: Tensor, hidden: int) -> Tensor:
    """Clipped to [0, 1], as the PBNs' reconstructions are."""
    mean = train.mean(0)
    directions = torch.linalg.svd(train - mean, full_matrices=False).Vh[:hidden]
    return (mean + (x - mean) @ directions.T @ directions).clamp(0, 1)


def _draw(rows: dict[str, Tensor], shape: tuple[int, ...]) -> Figure:
    columns = len(rows["original"])
    figure = Figure((1.7 + 0.9 * columns, 0.1 + 0.9 * len(rows)), layout="constrained")
    for panels, (title, images) in zip(figure.subplots(len(rows), columns, squeeze=False), rows.items(), strict=True):
        for axes, image in zip(panels, images, strict=True):
            axes.imshow(image.view(shape), cmap="gray", vmin=0, vmax=1)
            axes.set(xticks=[], yticks=[])
        panels[0].set_ylabel(title, rotation=0, horizontalalignment="right", verticalalignment="center")
    return figure
