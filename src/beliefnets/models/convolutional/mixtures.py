"""A mixture for each position of a window and each class.

A squared Mahalanobis distance is linear in the products zᵢzⱼ of the features. So once those products are formed, all
components of all classes are one matrix product.
"""

__all__ = ["WindowMixtures"]

import math
from collections.abc import Callable
from functools import cache

import torch
from torch import Generator, Tensor, nn

from beliefnets.errors import BeliefnetsError
from beliefnets.models.base import Storable
from beliefnets.models.memo import memoised
from beliefnets.models.mixtures.em import few_steps
from beliefnets.projection.frame import row_blocks

_EM_STEPS = 2
# Smaller shares would turn into denormal numbers, which are slow.
_LEAST_LOG_SHARE = -30.0


class WindowMixtures(Storable):
    """Each has d components on D features. A component is a Student's t with ``tails`` degrees of freedom.

    Features come as (positions, D, B), with the images side by side.

    Attributes:
        logits: (positions, classes, d), whose softmax is the components' weights.
        means: (positions, classes, d, D).
        precisions: the inverse scale matrices, as coefficients of the products that ``_products`` forms.
        log_scales: (positions, classes, d), half the log-determinant of each scale matrix.
    """

    kind = "window_mixtures"
    precisions: Tensor
    log_scales: Tensor

    def __init__(self, positions: int, classes: int, components: int, features: int, tails: int) -> None:
        super().__init__(positions=positions, classes=classes, components=components, features=features, tails=tails)
        self.tails, self.features, sizes = tails, features, (positions, classes, components)
        self.logits, self.means = nn.Parameter(torch.zeros(sizes)), nn.Parameter(torch.zeros(*sizes, features))
        self.register_buffer("precisions", torch.zeros(*sizes, (features // 2 + 1) * features))
        self.register_buffer("log_scales", torch.zeros(sizes))

    def log_prob(self, z: Tensor) -> Tensor:
        """log g of each window's features, under each class: (B, positions, classes)."""
        power, constants = (self.tails + self.features) / 2, self._log_weights()

        def mix(squares: Tensor, block: slice) -> Tensor:
            joint = torch.add(constants[block, ..., None], squares.log_(), alpha=-power)
            top = joint.detach().amax(2, keepdim=True)
            return joint.sub_(top).clamp_(min=_LEAST_LOG_SHARE).exp_().sum(2).log() + top[:, :, 0]

        return self._reduce(z, mix)

    def coefficients(self) -> tuple[Tensor, Tensor, Tensor]:
        """As the compiled kernel takes them: of the features' products, of the features and 1, and the log-weights."""
        linear = torch.cat(self._completion(), 2).flatten(0, 1)
        return self.precisions.flatten(0, 2), linear, self._log_weights().flatten(1)

    def nearest(self, z: Tensor) -> Tensor:
        """The squared Mahalanobis distance to each class's nearest component: (B, positions, classes)."""
        return (self._reduce(z, lambda squares, _: squares.amin(2)) - self.tails).clamp(min=0)

    @torch.no_grad()
    def fit(self, label: int, z: Tensor, floor: float, generator: Generator, *, rough: bool = False) -> None:
        """Fit one class's mixtures by a few steps of Gaussian EM, which adds ``floor`` to every variance.

        The components start from random samples, the same ones at every position. More steps classify no better.
        If ``rough``, each sample only goes to its nearest start.
        """
        components, count = self.logits.shape[2], z.shape[2]
        chosen = torch.randperm(count, generator=generator)[torch.arange(components) % count].to(z.device)
        elements, _, counts = _layout(self.features, z.device)
        for block in row_blocks(len(z), (self.features + components) * count, z.device):
            own, starts = z[block], z[block].index_select(2, chosen).mT
            shares = torch.baddbmm(starts.square().sum(2, keepdim=True) / -2, starts, own).div_(floor).softmax(1)
            shares = nn.functional.threshold(shares, math.exp(_LEAST_LOG_SHARE), 0)
            try:
                logits, means, whiteners = few_steps(own, shares, floor, 0 if rough else _EM_STEPS)
            except torch.linalg.LinAlgError:
                raise BeliefnetsError("A window's covariance is singular. Raise model.noise_floor.") from None
            self.logits[block, label], self.means[block, label] = logits, means
            self.precisions[block, label] = (whiteners @ whiteners.mT).flatten(2).index_select(2, elements) * counts
            self.log_scales[block, label] = -whiteners.diagonal(0, 2, 3).log().sum(2)

    def _log_weights(self) -> Tensor:
        """With each component's normaliser."""
        size, tails = self.features, self.tails
        volume = math.lgamma((tails + size) / 2) - math.lgamma(tails / 2) - size / 2 * math.log(math.pi)
        return self.logits.log_softmax(2) - self.log_scales + (volume + tails / 2 * math.log(tails))

    def _reduce(self, z: Tensor, reduce: Callable[[Tensor, slice], Tensor]) -> Tensor:
        """``reduce`` takes a block of positions, and ``tails`` plus its squared distances, (·, classes, d, B)."""
        components, size, parts = self.logits[0].numel(), self.precisions.shape[3], []
        linear, constant = memoised(self, (self.means, self.precisions), self._completion)
        for block in row_blocks(len(z), 4 * (size + components) * z.shape[2], z.device):
            own, precisions = z[block], self.precisions[block].flatten(1, 2)
            squares = torch.baddbmm(constant[block], precisions, _products(own)).baddbmm_(linear[block], own)
            parts.append(reduce(squares.unflatten(1, self.logits.shape[1:]), block))
        return torch.cat(parts).permute(2, 0, 1)

    def _completion(self) -> tuple[Tensor, Tensor]:
        means, precisions = self.means.flatten(1, 2), self.precisions.flatten(1, 2)
        blocks = row_blocks(len(means), means.shape[1] * self.features**2, means.device)
        linear, constant = map(
            torch.cat, zip(*(_linear_terms(means[own], precisions[own]) for own in blocks), strict=True)
        )
        return linear, constant + self.tails


def _products(z: Tensor) -> Tensor:
    """zᵢzᵢ₊ₛ for each i and each s up to D/2, with the index wrapping round: (P, D, B) -> (P, (D//2 + 1) D, B)."""
    size = z.shape[1]
    rolled = torch.cat([z, z[:, : size // 2]], 1).unfold(1, size, 1).mT
    # Left to itself, the product would take a layout that flattening must copy.
    return torch.mul(z[:, None], rolled, out=None if z.requires_grad else z.new_empty(rolled.shape)).flatten(1, 2)


def _layout(size: int, device: torch.device) -> tuple[Tensor, ...]:
    return tuple(part.to(device) for part in _layout_on_cpu(size))


@cache
@torch.inference_mode(False)
def _layout_on_cpu(size: int) -> tuple[Tensor, Tensor, Tensor]:
    """Each product's place in a flat matrix, each element's product, and how many elements a product stands for."""
    steps, rows = torch.arange(size // 2 + 1), torch.arange(size)
    rows, columns = rows.repeat(len(steps)), (rows + steps[:, None]).flatten() % size
    order = torch.arange(len(rows))
    places = torch.full((size * size,), len(order))
    for flat in (rows * size + columns, columns * size + rows):
        places = places.scatter_reduce(0, flat, order, "amin")
    counts = torch.zeros_like(order).index_add_(0, places, torch.ones_like(places))
    return rows * size + columns, places, counts


def _linear_terms(means: Tensor, precisions: Tensor) -> tuple[Tensor, Tensor]:
    """−2Pμ, (P, d, D), and μ′Pμ, (P, d, 1), which complete z′Pz to the squared distance."""
    size = means.shape[2]
    _, places, counts = _layout(size, means.device)
    matrices = (precisions / counts.clamp(min=1)).flatten(0, 1).index_select(1, places).view(*means.shape, size)
    pulled = (matrices * means[:, :, None]).sum(3)
    return -2 * pulled, (pulled * means).sum(2, keepdim=True)
