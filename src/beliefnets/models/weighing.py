"""Weighing several members' evidence into probabilities, with weights learnt from held-out rows."""

__all__ = ["Weighing"]

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from beliefnets.models.base import Storable

_KNEE = 10.0
_FAMILY_RIDGE, _BIAS_RIDGE = 10.0, 1.0
# Tried in turn, for as long as cross-validation gains a nat by the next.
_MEMBER_RIDGES = 1000.0, 200.0, 40.0, 8.0


class Weighing(Storable):
    """log p(m | x) = b_m − Σ_f w_f · κ log(1 + gap_fm / κ) + Σ_k v_k e_km + constant, with w ≥ 0 and κ = 10.

    e_km is member k's log-likelihood of class m. A family f is the windows of one size, or one other member, and
    gap_fm is how far class m lies below the best in the family's mean. Compressing it keeps any one family's
    confident mistake from deciding. v lets a window count for more or less than its family.
    """

    kind = "weighing"
    point: Tensor
    """w, v and b, end to end."""

    def __init__(self, families: list[int], classes: int, adds_first: bool = True) -> None:
        """``adds_first`` says that the first family is a table's single columns, whose evidence adds up."""
        super().__init__(families=families, classes=classes, adds_first=adds_first)
        self.families, self.classes, self.adds_first = families, classes, adds_first
        self.parts = [len(families), sum(size for size in families if size > 1), classes]
        self.register_buffer("point", torch.zeros(sum(self.parts), dtype=torch.float64))
        self.point[: len(families)] = 1 / len(families)

    @property
    def biases(self) -> Tensor:
        return self.point[-self.classes :]

    def forward(self, evidence: Tensor) -> Tensor:
        """(B, members, classes) -> (B, classes) log-probabilities."""
        return self._log_probabilities(self._terms(evidence), self.point)

    def fit(self, evidence: Tensor, y: Tensor, folds: Tensor, worth: float) -> "Weighing":
        """For the least log-loss, with a ridge toward the present weights and biases.

        ``folds`` numbers each row's fold, and ``worth`` is how much a row counts: less than 1 if rows are repeated.
        """
        terms, masks = self._terms(evidence), folds == folds.unique()[:, None]
        # Platt's targets: n rows cannot show an error rate below about 1/(n + 2), even when none is wrong.
        targets = F.one_hot(y, self.classes).double().lerp(self.biases.softmax(0), 1 / (worth * len(y) + 2))
        best, least, points = _MEMBER_RIDGES[0], torch.inf, [self.point] * len(masks)
        for ridge in _MEMBER_RIDGES if len(masks) > 1 else ():
            loss = 0.0
            for fold, held in enumerate(masks):
                points[fold] = self._minimise(terms[~held], targets[~held], ridge, worth, points[fold])
                loss -= worth * float((targets[held] * self._log_probabilities(terms[held], points[fold])).sum())
            if loss > least - 1:
                break
            best, least = ridge, loss
        self.point = self._minimise(terms, targets, best, worth, points[0])
        return self

    def _terms(self, evidence: Tensor) -> Tensor:
        """What w and v multiply: (B, classes, weights)."""
        families = evidence.double().split(self.families, 1)
        means = torch.stack([family.mean(1) for family in families], 1)
        if self.adds_first:
            # As in naive Bayes, but with the columns' overlap discounted.
            means[:, 0] *= self.families[0] ** 0.5
        gaps = -_KNEE * ((means.amax(2, keepdim=True) - means) / _KNEE).log1p()
        own = (family - family.mean(2, keepdim=True) for family in families if family.shape[1] > 1)
        return torch.cat([gaps, *own], 1).mT.contiguous()

    def _log_probabilities(self, terms: Tensor, point: Tensor) -> Tensor:
        return (terms @ point[: -self.classes] + point[-self.classes :]).log_softmax(1)

    def _minimise(self, terms: Tensor, targets: Tensor, member_ridge: float, worth: float, start: Tensor) -> Tensor:
        from scipy.optimize import minimize  # using a model does not need it

        ridge = torch.tensor([_FAMILY_RIDGE, member_ridge, _BIAS_RIDGE]).repeat_interleave(torch.tensor(self.parts))
        ridge = ridge / worth
        # The solver works in units in which the loss curves about equally in every direction.
        unit = (ridge + 0.1 * F.pad(terms.var(1).sum(0), (0, self.classes), value=len(terms))).rsqrt()

        def loss(values: Any) -> tuple[float, Any]:
            point = torch.from_numpy(values) * unit
            log_p, pull = self._log_probabilities(terms, point), ridge * (point - self.point)
            errors = log_p.exp() - targets
            slope = torch.cat([errors.flatten() @ terms.flatten(0, 1), errors.sum(0)]) + pull
            return float(pull @ (point - self.point) / 2 - (targets * log_p).sum()), (slope * unit).numpy()

        bounds = [(0 if place < self.parts[0] else None, None) for place in range(len(start))]
        found = minimize(loss, (start / unit).numpy(), jac=True, method="L-BFGS-B", bounds=bounds, tol=1e-6)
        return torch.from_numpy(found.x) * unit
