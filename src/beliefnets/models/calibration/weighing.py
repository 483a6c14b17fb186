"""Weighing several members' evidence into probabilities, with weights learnt from held-out rows."""

__all__ = ["HeldOutScores", "Member", "Weighing"]

import math
from collections.abc import Iterable
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from torch import Generator, Tensor
from torch.nn import functional as F

from beliefnets.models.base import Storable
from beliefnets.models.calibration.calibrated import credence

_KNEE = 10.0
_FAMILY_RIDGE, _BIAS_RIDGE = 10.0, 1.0
# Tried in turn, for as long as cross-validation gains a nat by the next.
_MEMBER_RIDGES = 1000.0, 200.0, 40.0, 8.0
_CONVINCED, _FACTORS = 0.95, 21
_NEGLIGIBLE = 0.003
"""A loss of so many nats for each row."""
_NEAR_CLASSES, _FAR_CLASSES = 8, 3
_CURVATURE_ROWS, _TOLERANCE, _FOLD_TOLERANCE = 200, 1e-6, 1e-5


class Member(Storable):
    """One more model of the classes for a table's PBN to weigh. ``model.extra_members`` names it by its ``kind``.

    It is fitted again for each fold, and gets the weight that its held-out answers earn. Its rows are float64, in the
    table's own units, with categories one-hot and gaps filled in. It is stored as a ``Model`` is.

    Examples:
        >>> import torch
        >>> class Centroids(Member):
        ...     kind = "examples.centroids"
        ...     def __init__(self, means):
        ...         super().__init__(means=means)
        ...     @classmethod
        ...     def fit(cls, x, y, generator):
        ...         return cls([x[y == label].mean(0).tolist() for label in y.unique()])
        ...     def log_likelihoods(self, x):
        ...         return -torch.cdist(x, x.new_tensor(self.arguments["means"])).square() / 2
        >>> Centroids.fit(torch.eye(2), torch.arange(2), None).log_likelihoods(torch.eye(2)).argmax(1)
        tensor([0, 1])
    """

    @property
    def name(self) -> str:
        """Among an ensemble's families."""
        return self.arguments.get("title", self.kind)

    @classmethod
    def fit(cls, x: Tensor, y: Tensor, generator: Generator) -> Self:
        """From (n, inputs) rows and their class indices, among which every class occurs."""
        raise NotImplementedError

    def log_likelihoods(self, x: Tensor) -> Tensor:
        """log p(x | class), (B, classes), up to a constant in each row."""
        raise NotImplementedError


class HeldOutScores(NamedTuple):
    """Held-out rows, each with R of its classes."""

    terms: Tensor
    """(B, R, weights): what w and v multiply."""
    classes: Tensor
    counts: Tensor
    """(B, R): how many classes each of them stands for."""
    y: Tensor

    def rows(self, mask: Tensor | slice) -> "HeldOutScores":
        if isinstance(mask, slice):
            return HeldOutScores(*(part[mask] for part in self))
        return HeldOutScores(*(part.index_select(0, mask.nonzero()[:, 0]) for part in self))

    @classmethod
    def joined(cls, parts: Iterable["HeldOutScores"]) -> "HeldOutScores":
        return cls(*map(torch.cat, zip(*parts, strict=True)))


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
        self._averaging = torch.block_diag(*(torch.full((1, size), 1 / size, dtype=torch.float64) for size in families))
        # As in naive Bayes, but with the columns' overlap discounted.
        self._averaging[0] *= families[0] ** 0.5 if adds_first else 1
        self._has_own = torch.tensor([size > 1 for size in families for _ in range(size)])

    @property
    def biases(self) -> Tensor:
        return self.point[-self.classes :]

    @property
    def family_weights(self) -> Tensor:
        return self.point[: len(self.families)]

    @property
    def classes_per_row(self) -> int:
        return min(self.classes, 1 + _NEAR_CLASSES + _FAR_CLASSES)

    def counting(self) -> list[bool]:
        """Whether each family has any weight."""
        of_members = iter(self.point.split(self.parts)[1].split([size for size in self.families if size > 1]))
        own = [size > 1 and bool(next(of_members).any()) for size in self.families]
        return [weight != 0 or counts for weight, counts in zip(self.family_weights.tolist(), own, strict=True)]

    def forward(self, evidence: Tensor) -> Tensor:
        """(B, members, classes) -> (B, classes) log-probabilities."""
        by_member = evidence.double().permute(1, 2, 0).contiguous()
        of_families, of_members, biases = self.point.split(self.parts)
        own = self.point.new_zeros(len(by_member)).masked_scatter(self._has_own.to(evidence.device), of_members)
        scores = torch.tensordot(of_families, self._gaps(by_member), 1) + torch.tensordot(own, by_member, 1)
        return (scores + biases[:, None]).log_softmax(0).T.contiguous()

    def held_out_scores(self, evidence: Tensor, y: Tensor) -> HeldOutScores:
        """What ``fit`` needs of held-out rows. Its size does not grow with the classes.

        Of many classes, a row keeps its own, the likeliest others, and a few that stand for all the rest.
        """
        evidence, ranks, counts = evidence.double(), torch.arange(self.classes), torch.ones(self.classes)
        classes = ranks.expand(len(y), -1)
        if self.classes > self.classes_per_row:
            near, each = 1 + _NEAR_CLASSES, (self.classes - 1 - _NEAR_CLASSES) / _FAR_CLASSES
            ranks = torch.cat([ranks[:near], near + ((torch.arange(_FAR_CLASSES) + 0.5) * each).long()])
            classes = self(evidence).scatter(1, y[:, None], torch.inf).argsort(1, descending=True)[:, ranks]
            counts = torch.where(ranks < near, 1, each)
        own = (by_member := evidence.permute(1, 2, 0))[self._has_own]
        terms = torch.cat([self._gaps(by_member), own - own.mean(1, keepdim=True)]).permute(2, 0, 1)
        kept = terms.gather(2, classes[:, None].expand(-1, terms.shape[1], -1)).mT.contiguous()
        return HeldOutScores(kept, classes.contiguous(), counts.double().repeat(len(y), 1), y)

    def fit(self, scores: HeldOutScores, folds: Tensor, distinct_fraction: float, stiffness: float = 0.0) -> Tensor:
        """For the least log-loss, with a ridge toward the present weights and biases.

        ``folds`` numbers each row's fold, and ``distinct_fraction`` is how much a row counts: less than 1 if rows are
        grouped. ``stiffness`` over the number of rows is added to that ridge, since a few rows teach worse weights than
        those that they start from. The weights stay near none where their cross-validated gain could be chance. Stiff
        ones, which cannot shrink by themselves, are scaled by the posterior mean of a factor that is 0 with even odds.

        Returns the rows' log-probabilities, (B, classes), each under weights that were fitted without its fold.
        """
        masks, priors = folds == folds.unique()[:, None], scores.counts * self.biases.softmax(0)[scores.classes]
        # Platt's targets: n rows cannot show an error rate below about 1/(n + 2), even when none is wrong.
        truth, smoothing = (scores.classes == scores.y[:, None]).double(), 1 / (distinct_fraction * len(folds) + 2)
        targets = truth.lerp(priors / priors.sum(1, keepdim=True), smoothing)
        blank, points = F.pad(self.biases, (sum(self.parts[:2]), 0)), [self.point] * len(masks)

        def loss(rows: Tensor | slice, point: Tensor) -> float:
            return -distinct_fraction * float((targets[rows] * self._log_probabilities(scores.rows(rows), point)).sum())

        def minimise(rows: Tensor | slice, member_ridge: float, start: Tensor) -> Tensor:
            ridges = _FAMILY_RIDGE + stiffness / len(folds), member_ridge, _BIAS_RIDGE + stiffness / len(folds) / 10
            tolerance = _TOLERANCE if isinstance(rows, slice) else _FOLD_TOLERANCE
            given = scores.rows(rows), targets[rows], torch.tensor(ridges) / distinct_fraction
            return self._minimise(*given, start, tolerance)

        def held_out_loss(ridge: float) -> float:
            for fold, held in enumerate(masks):
                points[fold] = minimise(~held if len(masks) > 1 else held, ridge, points[fold])
            return sum(map(loss, masks, points))

        best, least = _MEMBER_RIDGES[0], held_out_loss(_MEMBER_RIDGES[0])
        belief, tested = credence(loss(slice(None), blank) - least), [*points]
        # On noise, some of many members are wrong in every fold, and a weight of their own would seem to gain by it.
        for ridge in _MEMBER_RIDGES[1:] if belief > _CONVINCED and len(masks) > 1 and self.parts[1] else ():
            if (found := held_out_loss(ridge)) > least - 1:
                break
            best, least, tested = ridge, found, [*points]
        if stiffness:
            factors, log_posterior = torch.linspace(0, 1, _FACTORS, dtype=torch.float64), torch.zeros(_FACTORS)
            for held, point in zip(masks, tested, strict=True):
                plain, own = (self._log_probabilities(scores.rows(held), end) for end in (blank, point))
                scaled = plain.lerp(own, factors[:, None, None]).log_softmax(2)
                log_posterior = log_posterior + distinct_fraction * (targets[held] * scaled).sum((1, 2))
            belief = float((log_posterior + (factors == 0) * math.log(_FACTORS - 1)).softmax(0) @ factors)
        point = minimise(slice(None), best, points[0])
        # A family whose members count for next to nothing need not be asked.
        sizes, most = (
            torch.tensor(self.families),
            loss(slice(None), point) + _NEGLIGIBLE * distinct_fraction * len(folds),
        )
        owners = F.pad(torch.arange(len(sizes)).repeat_interleave(sizes * (sizes > 1)), self.parts[::2], value=-1)
        for family in ((point[: len(sizes)] == 0) & (sizes > 1)).nonzero()[:, 0]:
            if loss(slice(None), without := point * (owners != family)) < most:
                point = without
        self.point = blank.lerp(point, belief)
        answers = torch.full((len(folds), self.classes), -torch.inf)
        for held, point in zip(masks, tested, strict=True):
            rows = scores.rows(held)
            own = self._log_probabilities(rows, blank.lerp(point, belief)) - rows.counts.log()
            answers[held] = answers[held].scatter(1, rows.classes, own.float())
        return answers

    def _gaps(self, by_member: Tensor) -> Tensor:
        """What w multiplies: (members, classes, B) -> (families, classes, B)."""
        means = torch.tensordot(self._averaging.to(by_member.device), by_member, 1)
        return -_KNEE * ((means.amax(1, keepdim=True) - means) / _KNEE).log1p()

    def _log_probabilities(self, scores: HeldOutScores, point: Tensor) -> Tensor:
        biases = point[-self.classes :][scores.classes] + scores.counts.log()
        return (scores.terms @ point[: -self.classes] + biases).log_softmax(1)

    def _minimise(
        self, scores: HeldOutScores, targets: Tensor, ridges: Tensor, start: Tensor, tolerance: float
    ) -> Tensor:
        """``ridges`` are those of w, of v and of b."""
        from scipy.optimize import Bounds, minimize  # using a model does not need it

        ridge, terms = ridges.repeat_interleave(torch.tensor(self.parts)), scores.terms
        # The solver works in units in which the loss curves about equally in every direction.
        some = terms[:: 1 + len(terms) // _CURVATURE_ROWS]
        spreads = (some - some.mean(1, keepdim=True)).square_().mean(0).sum(0) * len(terms) / (terms.shape[1] - 1)
        unit = (ridge + 0.1 * F.pad(spreads, (0, self.classes), value=terms.shape[:2].numel() / self.classes)).rsqrt()

        # The solver asks some hundred times for a few small sums, which NumPy is quicker to begin. The two products are
        # left to torch, since NumPy's would take every core, and round by their number.
        design = terms.transpose(0, 1).flatten(0, 1)
        classes, offsets, wanted = (
            own.T.contiguous().numpy() for own in (scores.classes, scores.counts.log(), targets)
        )
        units, pulls, first = unit.numpy(), ridge.numpy(), self.point.numpy()

        def loss(values: Any) -> tuple[float, Any]:
            point = values * units
            log_p = design.mv(torch.from_numpy(point[: -self.classes])).numpy().reshape(classes.shape)
            log_p += point[-self.classes :][classes] + offsets
            log_p -= log_p.max(0)
            log_p -= np.log(np.exp(log_p).sum(0))
            errors, pull = (np.exp(log_p) - wanted).ravel(), pulls * (point - first)
            of_weights = design.T.mv(torch.from_numpy(errors)).numpy()
            slope = np.concatenate([of_weights, np.bincount(classes.ravel(), errors, self.classes)]) + pull
            return pull @ (point - first) / 2 - (wanted * log_p).sum(), slope * units

        bounds = Bounds(F.pad(torch.zeros(self.parts[0]), (0, sum(self.parts[1:])), value=-math.inf).numpy())
        found = minimize(loss, (start / unit).numpy(), jac=True, method="L-BFGS-B", bounds=bounds, tol=tolerance)
        return torch.from_numpy(found.x) * unit
