"""Transforms that make a table's columns, in any units, fit for a model."""

__all__ = ["Confine", "Independent", "Leading", "Squash", "Standardise", "Unskew", "redundant_columns"]

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from beliefnets.models.basis import Basis
from beliefnets.models.preprocessing.pipeline import apply_transforms, basis_through, invert_transforms
from beliefnets.models.preprocessing.transforms import Transform

# A column is constant if its deviation is below this fraction of its size, which is what float64 sums can blur.
_CONSTANT = 1e-12
# A column is collinear if the earlier ones leave less than this fraction of its deviation, as when it was computed
# from them and then rounded in a file.
_COLLINEAR = 1e-4
# With fewer spare rows than this, columns are dependent for want of rows, and none is dropped for it.
_SPARE_ROWS = 10
_MOST_COMPARED, _BLOCK = 8192, 128


def redundant_columns(x: Tensor) -> tuple[list[int], list[int]]:
    """The constant columns, and those that are affine functions of earlier ones."""
    x = x.double()
    deviation = x.std(0, correction=0)
    varies = deviation > _CONSTANT * x.abs().amax(0)
    constant, rest = (~varies).nonzero()[:, 0].tolist(), varies.nonzero()[:, 0].tolist()
    if len(rest) > min(len(x) - _SPARE_ROWS, _MOST_COMPARED):
        return constant, []
    standard = (x[:, rest] - x[:, rest].mean(0)) / deviation[rest]
    # A Cholesky factorisation that passes over each column whose pivot has vanished.
    left, collinear = standard.T @ standard / len(x), []
    for first in range(0, len(rest), _BLOCK):
        panel = left[:, :_BLOCK].clone()
        for place, column in enumerate(panel.T):
            column -= panel[:, :place] @ panel[place, :place]
            if column[place] < _COLLINEAR**2:
                collinear.append(rest[first + place])
                column.zero_()
            else:
                column /= column[place].sqrt()
        left = left[_BLOCK:, _BLOCK:] - panel[_BLOCK:] @ panel[_BLOCK:].T
    return constant, collinear


class Independent(Transform):
    """Leaves out columns that the others determine, so a density is one of the others. The inverse fills them in."""

    kind = "independent"
    slopes: Tensor
    intercepts: Tensor

    def __init__(self, inputs: int, dropped: list[int]) -> None:
        super().__init__(inputs=inputs, dropped=dropped)
        self.inputs, self.dropped = inputs, dropped
        self.kept = sorted(set(range(inputs)) - set(dropped))
        self.register_buffer("slopes", torch.zeros(len(self.kept), len(dropped), dtype=torch.float64))
        self.register_buffer("intercepts", torch.zeros(len(dropped), dtype=torch.float64))

    def fit(self, x: Tensor, collinear: list[int]) -> "Independent":
        kept, dropped = x[:, self.kept].double(), x[:, self.dropped].double()
        if collinear:
            places, scale = [self.dropped.index(column) for column in collinear], kept.std(0)
            targets = (dropped - dropped.mean(0))[:, places]
            # The last digits of the default driver's solution differ from run to run.
            solved = torch.linalg.lstsq((kept - kept.mean(0)) / scale, targets, driver="gelsd")
            self.slopes[:, places] = solved.solution / scale[:, None]
        self.intercepts.copy_((dropped - kept @ self.slopes).median(0).values)
        return self

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        return x[:, self.kept], x.new_zeros(len(x))

    def inverse(self, y: Tensor) -> Tensor:
        x = y.new_empty(len(y), self.inputs, dtype=torch.float64)
        x[:, self.kept], x[:, self.dropped] = y.double(), y.double() @ self.slopes + self.intercepts
        return x

    def basis(self, inner: Basis) -> Basis:
        return inner.but(dropped=tuple(self.dropped))


class Standardise(Transform):
    """x -> (x − origin)/scale for each column, in float64, so that a large offset costs no precision.

    Args:
        inputs: the number of columns, N. ``set`` gives them their origins and scales, each (N,).

    Examples:
        >>> scaling = Standardise(1).set(torch.tensor([10.0]), torch.tensor([5.0]))
        >>> y, log_jacobian = scaling(torch.tensor([[20.0]]))
        >>> y.item(), round(log_jacobian.exp().item(), 3)
        (2.0, 0.2)
    """

    kind = "standardise"
    takes_float64 = True
    origin: Tensor
    scale: Tensor
    precision: Tensor
    """Its dtype is that of the result. It follows the model's weights when they are converted."""

    def __init__(self, inputs: int) -> None:
        super().__init__(inputs=inputs)
        self.register_buffer("origin", torch.zeros(inputs, dtype=torch.float64))
        self.register_buffer("precision", torch.zeros(()))
        self.register_buffer("scale", torch.ones(inputs, dtype=torch.float64))

    def set(self, origin: Tensor, scale: Tensor) -> "Standardise":
        """A scale of zero, which a constant column has, counts as 1."""
        self.origin.copy_(origin)
        self.scale.copy_(torch.where(scale > _CONSTANT * origin.abs(), scale, 1.0))
        return self

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        # Two copies of a whole training set in float64 would be the peak of a job's memory.
        y = x.to(self.origin.dtype, copy=True).sub_(self.origin).div_(self.scale)
        return y.to(self.precision.dtype), -self.scale.log().sum().expand(len(x))

    def inverse(self, y: Tensor) -> Tensor:
        return self.origin + self.scale * y


class Unskew(Transform):
    """x -> asinh(x): linear near 0 and logarithmic far out, so that a long tail or an outlier does not rule a fit."""

    kind = "unskew"

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        return x.asinh(), -x.hypot(torch.ones_like(x)).log().sum(1)

    def inverse(self, y: Tensor) -> Tensor:
        return y.double().sinh()


class Squash(Transform):
    """x -> 1/(1 + e⁻ˣ), which spreads a bell-shaped column about evenly over [0, 1]."""

    kind = "squash"

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        return x.sigmoid(), (nn.functional.logsigmoid(x) + nn.functional.logsigmoid(-x)).sum(1)

    def inverse(self, y: Tensor) -> Tensor:
        return y.logit(torch.finfo(y.dtype).eps)


class Confine(Transform):
    """Leaves values above ``margin`` alone, and bends lower ones toward 0 by an exponential tail. With ``upper`` it
    does the same toward 1. So data outside the training range still lies in a bounded model's range."""

    kind = "confine"

    def __init__(self, margin: float, upper: bool) -> None:
        super().__init__(margin=margin, upper=upper)
        self.margin, self.top = margin, 1 - margin if upper else torch.inf

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        inside = x.clamp(self.margin, self.top)
        beyond = (x - inside) / self.margin
        # A sliver of the margin is kept free, or float32 would round a far value on to the edge.
        bent = -(-beyond.abs()).expm1().clamp(min=1e-4 - 1)
        return inside + self.margin * beyond.sign() * bent, -beyond.abs().sum(1)

    def inverse(self, y: Tensor) -> Tensor:
        inside = y.clamp(self.margin, self.top)
        bent = (y - inside) / self.margin
        return inside - self.margin * bent.sign() * (-bent.abs().clamp(max=1 - 1e-4)).log1p()


class Leading(Transform):
    """Applies transforms to all columns but the last ``skipped``, which are the one-hot categorical ones."""

    kind = "leading"

    def __init__(self, transforms: Sequence[Transform], skipped: int) -> None:
        super().__init__(transforms=list(transforms), skipped=skipped)
        self.stack = nn.ModuleList(transforms)
        self.transforms, self.skipped = tuple(transforms), skipped

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        y, log_det = apply_transforms(self.transforms, x[:, : -self.skipped])
        return torch.cat([y, x[:, -self.skipped :].to(y.dtype)], 1), log_det

    def inverse(self, y: Tensor) -> Tensor:
        return torch.cat([invert_transforms(self.transforms, y[:, : -self.skipped]), y[:, -self.skipped :]], 1)

    def basis(self, inner: Basis) -> Basis:
        return basis_through(self.transforms, inner)
