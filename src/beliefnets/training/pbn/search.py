"""Choosing a CSFM's settings by cross-validation. Each fold's networks and projections serve every candidate."""

__all__ = ["SEARCHED", "Fold", "search"]

import dataclasses
import warnings
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple, TypeVar

import torch
from torch import Tensor

from beliefnets.errors import BeliefnetsWarning
from beliefnets.models.pbn.csfm import CSFM
from beliefnets.settings.pbn import Pbn
from beliefnets.training.pbn.building import build_csfm, fitting_of

P = TypeVar("P", bound=Pbn)

# In the order of the search, which takes one setting at a time. Only the first three need new mixtures.
SEARCHED: dict[str, tuple[float, ...]] = {
    "components": (1, 2, 4, 8, 16, 32),
    "noise_floor": (0.0, 0.2, 0.4, 0.8),
    "variance_floor": (0.1, 0.25, 0.5),
    "temperature": (1.0, 10.0, 100.0, 1000.0),
    "preference": (0.0, 0.3, 3.0),
}
_OF_MIXTURES = list(SEARCHED)[:3]
_LEAST_PER_COMPONENT = 10
_SLOPES = torch.logspace(-1, 2, 25, dtype=torch.float64)


class Fold(NamedTuple):
    csfm: CSFM
    """Only its networks serve."""
    features: Sequence[Tensor]
    """Each network's, of the rows to train on."""
    y: Tensor
    projections: Sequence[tuple[Tensor, Tensor]]
    """Each network's, of the held-out rows."""
    held_y: Tensor


@torch.no_grad()
def search(settings: P, keys: Collection[str], folds: Sequence[Fold], most_components: int) -> P:
    """The settings with those keys chosen. One changes only for a gain of more than its standard error."""
    y = torch.cat([fold.held_y for fold in folds])
    most = min(most_components, *(int(fold.y.bincount().min()) // _LEAST_PER_COMPONENT for fold in folds))
    fitted: dict[tuple[Any, ...], tuple[CSFM, Tensor]] = {}

    def losses(candidate: P) -> Tensor:
        key = tuple(getattr(candidate, name) for name in _OF_MIXTURES)
        if key not in fitted:
            fitted[key] = _tables(candidate, folds)
        csfm, table = fitted[key]
        if csfm.classes == 1:
            return -table[:, 0, 0]
        csfm.temperature, csfm.preference = candidate.temperature or 1.0, candidate.preference or 0.0
        return _log_losses(csfm.scores(table)[csfm.classifier], y, csfm.log_priors)

    for key in (key for key in SEARCHED if key in keys):
        values = [value for value in SEARCHED[key] if key != "components" or value <= max(1, most)]
        present, candidates = losses(settings), [_with(settings, key, value) for value in values]
        gains = torch.stack([present - losses(candidate) for candidate in candidates])
        sure = gains.mean(1) > gains.std(1) / len(y) ** 0.5
        if sure.any():
            settings = candidates[int(gains.mean(1).where(sure, 0).argmax())]
    return settings


def _with(settings: P, key: str, value: Any) -> P:
    return dataclasses.replace(settings, **{key: value})


def _tables(settings: Pbn, folds: Sequence[Fold]) -> tuple[CSFM, Tensor]:
    """The last fold's model, and log G_lm of every held-out row. One start of EM is enough to compare by."""
    tables = []
    for fold in folds:
        csfm = build_csfm(_with(settings, "starts", 1), fold.csfm.networks, fold.csfm.arguments["owners"])
        with warnings.catch_warnings(action="ignore", category=BeliefnetsWarning):
            csfm.fit_features(fold.features, fold.y, fitting_of(settings))
        tables.append(torch.add(*csfm.terms(fold.projections)))
    return csfm, torch.cat(tables).double()


def _log_losses(scores: Tensor, y: Tensor, log_priors: Tensor) -> Tensor:
    """Each row's, after a calibration like the model's own: the error rate is too coarse to choose by."""
    likelihoods = scores - log_priors
    gaps = likelihoods.amax(1, keepdim=True) - likelihoods
    gaps = (gaps / gaps.topk(2, largest=False).values[:, 1].median().clamp(min=1e-6)).log1p()
    losses = (torch.nn.functional.cross_entropy(log_priors - slope * gaps, y, reduction="none") for slope in _SLOPES)
    return min(losses, key=lambda loss: float(loss.sum()))
