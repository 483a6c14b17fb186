"""Weighing an ensemble's members by what they say of rows that they have not seen."""

__all__ = ["Novelty", "weigh"]

from collections.abc import Callable
from typing import Any

import torch
from torch import Generator, Tensor

from beliefnets.data.splits import Splits
from beliefnets.models.blocks import rows_at_once
from beliefnets.models.calibration.coverage import MOST_REFERENCES
from beliefnets.models.calibration.weighing import HeldOutScores
from beliefnets.models.ensemble import Ensemble
from beliefnets.training.collectives import Strategy
from beliefnets.training.cross_fit import Answers, HeldOut, cross_fit, distinct_fraction, even_sample

Novelty = Callable[[Any, Tensor, Tensor | None], Answers]
"""From a fold's model, rows, and their evidence if that is at hand, to what the test of novelty is fitted to."""

_MOST_WEIGHED, _MOST_EVIDENCE = 20_000, 12_000_000


@torch.no_grad()
def weigh(
    model: Ensemble,
    refit: Callable[[Tensor], Ensemble | None],
    closed: Tensor | None,
    novelty: Novelty | None,
    splits: Splits,
    count: int,
    strategy: Strategy,
    generator: Callable[[str], Generator],
) -> HeldOut:
    """Fits the model's weighing, if it has one, by cross-fitting in ``count`` folds.

    The last members need no refit: ``closed`` has their held-out evidence for every row, (n, members, classes).
    ``refit`` gives the ensemble of all the others from the rows of a mask, or None if there are none.
    The result has the answers of ``novelty`` with their classes ``y``, and the weighed ``answers``.
    """
    x, y, real, weighing = splits.train.x, splits.train.labels, len(splits.train) - splits.copies, model.weighing
    is_referred, is_scored = torch.zeros(2, len(y), dtype=torch.bool)
    is_referred[:real] = even_sample(y[:real], MOST_REFERENCES, generator("references"))
    if weighing is not None:
        most = min(_MOST_WEIGHED, _MOST_EVIDENCE // (sum(weighing.families) * weighing.classes_per_row))
        is_scored[:real] = torch.randperm(real, generator=generator("scored")) < most

    def answer(fold: Ensemble | None, held: Tensor) -> Answers:
        scores, terms, size = [], [], rows_at_once(model, x.shape[1])
        # A block at a time, since the evidence for every class may be very large.
        for rows in (held & is_scored).nonzero()[:, 0].split(size) if weighing is not None else ():
            evidence = None if fold is None else fold.evidence(x[rows].to(_device_of(fold)))
            parts = [*([] if evidence is None else [evidence.cpu()]), *([] if closed is None else [closed[rows]])]
            scores.append(weighing.held_out_scores(torch.cat(parts, 1), y[rows]))  # type: ignore[union-attr]
            if novelty is not None and (kept := is_referred[rows]).any():
                terms.append(
                    novelty(fold, rows[kept], None if evidence is None else evidence[kept]) | {"y": y[rows[kept]]}
                )
        for rows in (held & is_referred & ~is_scored).nonzero()[:, 0].split(size):
            terms += [] if novelty is None else [novelty(fold, rows, None) | {"y": y[rows]}]
        joined = {name: torch.cat([own[name].cpu() for own in terms]) for name in (terms[0] if terms else ())}
        return joined | ({"scores": HeldOutScores.joined(scores)} if scores else {})

    held = cross_fit(refit, answer, splits, count, generator("folds"), strategy)
    held.warn_if_failed(classifies=weighing is not None)
    if weighing is not None and held.folds:
        parts = [fold["scores"] for fold in held.folds]
        scores, folds = (
            HeldOutScores.joined(parts),
            torch.cat([torch.full_like(own.y, n) for n, own in enumerate(parts)]),
        )
        held.answers = weighing.fit(scores, folds, distinct_fraction(splits), model.stiffness), scores.y
        model.arguments["weighed"] = True
    return held


def _device_of(model: Ensemble) -> torch.device:
    return next(model.buffers()).device
