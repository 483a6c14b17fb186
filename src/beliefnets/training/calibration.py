"""Calibrating a model's probabilities and its test of novelty, by cross-validation within the training data."""

__all__ = ["calibrate", "classify_codes"]

from collections.abc import Callable

import torch
from torch import Generator, Tensor

from beliefnets.data.splits import Splits
from beliefnets.evaluation import in_blocks, offers
from beliefnets.inference.answering import input_dtype
from beliefnets.models.base import Model
from beliefnets.models.calibration.calibrated import Calibrated
from beliefnets.models.calibration.novelty import fit_novelty_test
from beliefnets.models.ensemble import Ensemble
from beliefnets.models.tabular.members import ClassGaussians
from beliefnets.training.collectives import Strategy
from beliefnets.training.cross_fit import Answers, HeldOut, cross_fit, distinct_fraction
from beliefnets.training.weighing import weigh

_CODE_WEIGHTS = 0.05, 0.05, 0.5, 0.15
"""Of the four Gaussians, before held-out rows move them. The third is the quadratic discriminant."""


def calibrate(
    model: Model,
    splits: Splits,
    count: int,
    refit: Callable[[Tensor], Model],
    strategy: Strategy,
    generator: Generator,
    *,
    is_independent: bool,
    holds_priors: bool,
) -> tuple[Model, HeldOut]:
    """The model with calibrated scores if it classifies, and with a test of novelty if it can have one.

    ``refit`` gives the model of a mask's rows. ``is_independent`` says that it knows nothing of the other rows.
    """
    x, y, device = splits.train.x.to(input_dtype(model)), splits.train.labels, strategy.root_device
    if not count and splits.validation is None:
        return model, HeldOut([])
    typical = offers(model.typicality, x)
    wanted = {
        "class_scores": len(splits.classes) > 1 and splits.train.y is not None and offers(model.class_scores, x),
        "typicality": typical and is_independent,
    }

    def answer(fold: Model, held: Tensor) -> Answers:
        answers = {name: in_blocks(getattr(fold.to(device), name), x[held], device) for name in wanted if wanted[name]}
        fold.cpu()
        return answers | {"y": y[held]}

    held = cross_fit(refit, answer, splits, count if any(wanted.values()) else 0, generator, strategy)
    held.warn_if_failed(classifies=wanted["class_scores"])
    sizes = torch.bincount(y) if holds_priors else torch.ones(len(splits.classes))
    priors = sizes / sizes.sum() if wanted["class_scores"] else torch.ones(1)
    if "class_scores" in held:
        model = Calibrated(model, len(priors)).fit(held["class_scores"], held["y"], priors, distinct_fraction(splits))
        held.answers = model.calibrate(held["class_scores"]), held["y"]
    if typical and "typicality" not in held and (validation := splits.validation) is not None:
        typicality = in_blocks(model.to(device).typicality, validation.x.to(x.dtype), device)
        held.folds = [{"typicality": typicality, "y": validation.labels}]
        model, priors = model.cpu(), priors if validation.y is not None else torch.ones(1)
    if "typicality" in held:
        model = fit_novelty_test(model, held["typicality"], held["y"], priors, graded=False)
    return model, held


@torch.no_grad()
def classify_codes(
    reducer: Model, splits: Splits, count: int, strategy: Strategy, generator: Callable[[str], Generator]
) -> tuple[Model, HeldOut]:
    """A reducer with Gaussians for each class on its code. It has seen no label, so a fold refits only those."""
    codes, y = in_blocks(reducer.encode, splits.train.x, torch.device("cpu")).double(), splits.train.labels

    def fit(rows: Tensor | slice) -> Ensemble:
        ensemble = Ensemble(reducer, None)
        ensemble.join(ClassGaussians.of_codes(codes[rows], y[rows]), y.bincount() / len(y), _CODE_WEIGHTS)
        return ensemble

    model = fit(slice(None))
    return model, weigh(model, fit, None, None, splits, count, strategy, generator)
