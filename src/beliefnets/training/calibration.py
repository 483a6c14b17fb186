"""Calibrating a model's probabilities and its test of novelty, by cross-validation within the training data."""

__all__ = ["calibrate", "even_sample", "folds_of", "gathered", "held_out", "held_out_rivals", "numbered", "worth_of"]

import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

import torch
from torch import Generator, Tensor

from beliefnets.data.splits import Split, Splits
from beliefnets.errors import BeliefnetsError, BeliefnetsWarning, warn
from beliefnets.evaluation import in_blocks, offers
from beliefnets.models.base import Model
from beliefnets.models.blocks import class_by_class, rows_at_once
from beliefnets.models.calibrated import Calibrated
from beliefnets.models.novelty import fit_novelty_test
from beliefnets.models.weighing import Rivals, Weighing
from beliefnets.storage.atomic import WriteError
from beliefnets.storage.trained import input_dtype
from beliefnets.training.collectives import Strategy, all_gather

T = TypeVar("T")


def folds_of(y: Tensor, groups: Tensor | None, count: int, generator: Generator) -> Tensor:
    """Each sample's fold. Every class is spread as evenly as keeping each group whole allows."""
    groups = torch.arange(len(y)) if groups is None else groups.unique(return_inverse=True)[1]
    # Each group's commonest class, and the first of those that tie.
    classes = int(y.max()) + 1
    pairs, counts = (groups * classes + y).unique(return_counts=True)
    merits = torch.zeros(int(groups.max()) + 1, dtype=torch.long)
    usual = -merits.scatter_reduce(0, pairs // classes, counts * classes - pairs % classes, "amax") % classes
    order = torch.randperm(len(usual), generator=generator)
    order = order[usual[order].argsort(stable=True)]
    return torch.empty_like(order).scatter_(0, order, torch.arange(len(order)) % count)[groups]


def worth_of(splits: Splits) -> float:
    """How much one training sample counts as evidence: 1/(1 + (m − 1)ρ), for groups of m samples on average.

    ρ is the labels' correlation within a group. So a patient whose rows all have one label counts as one row, and
    each patient of a hospital counts in full. Distorted copies of images are left out, since they are never tested.
    """
    if splits.groups is None:
        return 1.0
    y = splits.train.labels[: len(splits.train) - splits.copies]
    _, groups, sizes = splits.groups[: len(y)].unique(return_inverse=True, return_counts=True)
    alike = (groups * (int(y.max()) + 1) + y).unique(return_counts=True)[1]
    chance = float((y.bincount() / len(y)).square().sum())
    if len(sizes) == len(y) or chance == 1:
        return 1.0
    agreement = int((alike * (alike - 1)).sum()) / int((sizes * (sizes - 1)).sum())
    return 1 / (1 + (len(y) / len(sizes) - 1) * max(0.0, (agreement - chance) / (1 - chance)))


def even_sample(y: Tensor, count: int, generator: Generator) -> Tensor:
    """A mask of at most ``count`` samples, in which a rare class keeps all of its own."""
    return torch.zeros(len(y), dtype=torch.bool).index_fill_(0, class_by_class(y, generator)[:count], True)


def held_out(
    splits: Splits, count: int, generator: Generator, strategy: Strategy, answer: Callable[[Tensor, Tensor], T]
) -> tuple[list[T], str]:
    """What ``answer`` makes of each fold's masks of the rows to train on and to test; and why it failed, if it did.

    A fold that cannot be trained, as when a class has too few samples outside it, is passed over. The processes
    take the folds in turn. Distorted copies of images are never tested.
    """
    y = splits.train.labels
    folds, real = folds_of(y, splits.groups, count, generator), torch.arange(len(y)) < len(y) - splits.copies
    own: dict[int, T | str] = {}
    for fold in folds.unique().tolist()[strategy.global_rank :: strategy.world_size]:
        held = folds == fold
        if (torch.bincount(y[~held], minlength=int(y.max()) + 1) < 2).any():
            continue
        try:
            with warnings.catch_warnings(action="ignore", category=BeliefnetsWarning):
                own[fold] = answer(~held, held & real)
        except WriteError:
            raise
        except BeliefnetsError as error:
            own[fold] = str(error).rstrip(".")
    outcomes = [outcome for _, outcome in sorted(item for part in all_gather(strategy, own) for item in part.items())]
    causes = ["some class has too few samples or groups", *(cause for cause in outcomes if isinstance(cause, str))]
    return [outcome for outcome in outcomes if not isinstance(outcome, str)], causes[-1]


def gathered(folds: Sequence[Mapping[str, Tensor]]) -> dict[str, Tensor]:
    """Each answer, for the rows of all the folds."""
    return {name: torch.cat([fold[name] for fold in folds]) for name in (folds[0] if folds else ())}


@torch.no_grad()
def held_out_rivals(weighing: Weighing, fold: Any, held: Split, device: torch.device) -> Rivals:
    """From the ``evidence`` of a fold's model, a block at a time, since that of every class may be very large."""
    size = rows_at_once(fold, held.x.shape[1])
    blocks = zip(held.x.split(size), held.labels.split(size), strict=True)
    return Rivals.joined(weighing.rivals(fold.evidence(x.to(device)).cpu(), y) for x, y in blocks)


def numbered(folds: Sequence[Rivals]) -> tuple[Rivals, Tensor]:
    """All the folds' rows, and the fold of each."""
    return Rivals.joined(folds), torch.cat([torch.full_like(fold.y, number) for number, fold in enumerate(folds)])


def calibrate(
    model: Model,
    splits: Splits,
    count: int,
    refit: Callable[[Tensor], Model],
    strategy: Strategy,
    generator: Generator,
    *,
    blind: bool,
    holds_priors: bool,
) -> Model:
    """The model with calibrated scores if it classifies, and with a test of novelty if it can have one.

    ``refit`` gives the model of a mask's rows. ``blind`` says that it knows nothing of the other rows.
    """
    x, y, device = splits.train.x.to(input_dtype(model)), splits.train.labels, strategy.root_device
    if not count and splits.validation is None:
        return model
    typical = offers(model.typicality, x)
    wanted = {
        "class_scores": len(splits.classes) > 1 and splits.train.y is not None and offers(model.class_scores, x),
        "typicality": typical and blind,
    }

    def answer(rows: Tensor, held: Tensor) -> dict[str, Tensor]:
        fitted = refit(rows).to(device)
        answers = {name: in_blocks(getattr(fitted, name), x[held], device) for name in wanted if wanted[name]}
        fitted.cpu()
        return answers | {"y": y[held]}

    found: dict[str, Tensor] = {}
    if count and any(wanted.values()):
        folds, cause = held_out(splits, count, generator, strategy, answer)
        found = gathered(folds)
        if not folds:
            what = "probabilities" if wanted["class_scores"] else "test of novelty"
            warn(f"The {what} could not be calibrated: {cause}.")
    sizes = torch.bincount(y) if holds_priors else torch.ones(len(splits.classes))
    priors = sizes / sizes.sum() if wanted["class_scores"] else torch.ones(1)
    if "class_scores" in found:
        model = Calibrated(model, len(priors)).fit(found["class_scores"], found["y"], priors, worth_of(splits))
    if typical and "typicality" not in found and (validation := splits.validation) is not None:
        found["typicality"] = in_blocks(model.to(device).typicality, validation.x.to(x.dtype), device)
        found["y"], priors = validation.labels, priors if validation.y is not None else torch.ones(1)
        model.cpu()
    if "typicality" in found:
        model = fit_novelty_test(model, found["typicality"], found["y"], priors, graded=False)
    return model
