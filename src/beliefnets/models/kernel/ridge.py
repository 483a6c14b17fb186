"""Ridge regression whose penalty is chosen, and whose answers are tested, by leaving rows out in closed form."""

__all__ = ["Features", "Ridge", "Slice", "fit_ridge"]

import math
from collections.abc import Callable, Sequence

import torch
from torch import Tensor
from torch.nn import functional as F

from beliefnets.models.base import Storable
from beliefnets.models.blocks import Folds
from beliefnets.models.calibration.weighing import Member

PENALTIES = tuple(10 ** (power / 2) for power in range(-10, 5))
"""As multiples of the features' total variance."""
_MOST_ORDER, _MOST_WIDE_ROWS, _MOST_VALUES = 2048, 1024, 2**25
_SHARPNESSES = tuple(2 ** (power / 4) for power in range(25))


class Features(Storable):
    """What a ridge regression is linear in: ``forward`` takes (B, inputs) to (B, ``width``)."""

    width: int

    def times(self, x: Tensor, weights: Tensor) -> Tensor:
        """The features times (width, outputs) weights."""
        return self(x).double() @ weights

    def whitener(self) -> Tensor | None:
        """(width, width): if given, the penalty is the same in every direction only after this map."""
        return None


class Slice(Features):
    """The inputs from ``start`` up to ``stop``."""

    kind = "slice"

    def __init__(self, start: int, stop: int) -> None:
        super().__init__(start=start, stop=stop)
        self.start, self.stop, self.width = start, stop, stop - start

    def forward(self, x: Tensor) -> Tensor:
        return x[:, self.start : self.stop]


class Ridge(Member):
    """features(x) W + b. It keeps these primal weights, and no training row."""

    kind = "ridge"
    weights: Tensor
    bias: Tensor

    def __init__(self, title: str, features: Features, outputs: int) -> None:
        super().__init__(title=title, features=features, outputs=outputs)
        self.features, self.row_values = features, features.width
        self.register_buffer("weights", torch.zeros(features.width, outputs, dtype=torch.float64))
        self.register_buffer("bias", torch.zeros(outputs, dtype=torch.float64))

    def forward(self, x: Tensor) -> Tensor:
        return self.features.times(x, self.weights) + self.bias

    def log_likelihoods(self, x: Tensor) -> Tensor:
        return self(x)

    @classmethod
    def of_numbers(
        cls,
        title: str,
        features: Features,
        x: Tensor,
        y: Tensor,
        folds: Folds | None,
        penalties: Sequence[float] = PENALTIES,
    ) -> tuple["Ridge", Tensor]:
        """For (n, outputs) targets. Also gives the answer to each row, as it is without the row or its fold.

        More rows than one solution can take are dealt into bags, whose solutions are averaged. So the time is linear.
        """
        member, whitener, held_out = cls(title, features, y.shape[1]), features.whitener(), torch.empty_like(y)
        most = _MOST_WIDE_ROWS if features.width > _MOST_ORDER else _MOST_VALUES // features.width
        bags = math.ceil(len(x) / most)
        for bag in (slice(first, None, bags) for first in range(bags)):
            blocks = (features(part).double() for part in x[bag].split(max(1, 2**19 // features.width)))
            design = torch.cat([block if whitener is None else block @ whitener for block in blocks])
            weights, bias, held_out[bag] = fit_ridge(
                design, y[bag], None if folds is None else folds.rows(bag), penalties
            )
            member.weights += (weights if whitener is None else whitener @ weights) / bags
            member.bias += bias / bags
        return member, held_out

    @classmethod
    def of_classes(
        cls,
        title: str,
        features: Features,
        x: Tensor,
        y: Tensor,
        folds: Folds | None,
        penalties: Sequence[float] = PENALTIES,
    ) -> tuple["Ridge", Tensor]:
        """The same for one-hot labels. The answers are scaled to be logits, and the priors are taken out of those."""
        hot = F.one_hot(y).double()
        member, held_out = cls.of_numbers(title, features, x, hot, folds, penalties)
        # Platt's targets: n rows cannot show an error rate below about 1/(n + 2), even when none is wrong.
        tested, priors = torch.arange(len(y)) if folds is None else folds.tested.any(0).nonzero()[:, 0], hot.mean(0)
        some = tested[:: 1 + len(tested) * len(priors) // 200_000]
        targets = hot[some].lerp(priors, 1 / (len(tested) + 2))
        sharpness = max(_SHARPNESSES, key=lambda own: float((targets * (own * held_out[some]).log_softmax(1)).sum()))
        member.weights, member.bias = sharpness * member.weights, sharpness * member.bias - priors.log()
        return member, sharpness * held_out - priors.log()


def fit_ridge(x: Tensor, y: Tensor, folds: Folds | None, penalties: Sequence[float]) -> tuple[Tensor, Tensor, Tensor]:
    """The weights, (p, k), the free bias, and the held-out answers, (n, k), for the penalty that makes those best.

    With the hat matrix H, the residual of a row that is left out is its own divided by 1 − Hᵢᵢ. That of a fold f is
    (I − H_ff)⁻¹ times its own. A row that no fold tests is answered with its own target. x is changed.
    """
    centre = x.mean(0)
    spectrum, scores, to_weights = _principal_components(x.sub_(centre))
    # The bias is one more component, which has no penalty.
    scores, spectrum = F.pad(scores, (0, 1), value=len(x) ** -0.5), F.pad(spectrum, (0, 1), value=1.0)
    unit = F.pad(spectrum[:-1].sum().expand(len(spectrum) - 1) / len(x), (0, 1))
    gains, projected = 1 / (spectrum + unit * unit.new_tensor(penalties)[:, None]), scores.T @ y
    residuals = (y - scores @ (gain[:, None] * projected) for gain in gains)
    if folds is None:
        free = (1 - torch.cat([part.square() @ gains.T for part in scores.split(_MOST_ORDER)])).clamp(min=1e-9)
        left_out = (own / share[:, None] for own, share in zip(residuals, free.T, strict=True))
    else:
        solvers = [(rows, tested, _fold_solver(scores[rows])) for rows, tested in zip(*folds, strict=True)]

        def without_folds(own: Tensor, gain: Tensor) -> Tensor:
            found = torch.zeros_like(own)
            for rows, tested, solve in solvers:
                found[tested] = solve(gain, own[rows])[tested[rows]]
            return found

        left_out = (without_folds(own, gain) for own, gain in zip(residuals, gains, strict=True))
    best, errors = min(enumerate(left_out), key=lambda pair: float(pair[1].square().sum()))
    weights = to_weights(gains[best, :-1, None] * projected[:-1])
    return weights, y.mean(0) - centre @ weights, y - errors


def _principal_components(x: Tensor) -> tuple[Tensor, Tensor, Callable[[Tensor], Tensor]]:
    """Of centred rows: each component's sum of squares, its scores, and the map from its weights to the columns'."""
    is_wide = len(x) < x.shape[1]
    spectrum, vectors = torch.linalg.eigh(x @ x.T if is_wide else x.T @ x)
    kept = spectrum > 1e-11 * spectrum[-1].clamp(min=1e-200)
    spectrum, vectors = spectrum[kept], vectors[:, len(kept) - int(kept.sum()) :]
    if is_wide:
        return spectrum, vectors * spectrum.sqrt(), lambda weights: x.T @ (vectors * spectrum.rsqrt() @ weights)
    return spectrum, x @ vectors, lambda weights: vectors @ weights


def _fold_solver(scores: Tensor) -> Callable[[Tensor, Tensor], Tensor]:
    """(gain, r) ↦ (I − P diag(gain) P′)⁻¹ r for a fold's scores P, in the smaller of its two dimensions."""
    basis, factor = torch.linalg.qr(scores)
    identity = torch.eye(len(factor), dtype=factor.dtype)

    def solve(gain: Tensor, residuals: Tensor) -> Tensor:
        within = basis.T @ residuals
        return residuals + basis @ (
            torch.linalg.solve((1 + 1e-9) * identity - factor * gain @ factor.T, within) - within
        )

    return solve
