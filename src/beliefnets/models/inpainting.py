"""Filling in an image's missing pixels, which are NaN, with about their mean given the others."""

__all__ = ["Component", "conditional_mean", "refill"]

import math
from collections.abc import Callable, Iterable
from typing import NamedTuple

import torch
from torch import Tensor

from beliefnets.errors import BeliefnetsError
from beliefnets.projection.frame import row_blocks

_ROUNDS = 10
# Neighbouring pixels' errors are far from independent, so the evidence for a component counts for a third.
_TEMPERATURE = 3.0
_LEAST_NOISE = 1e-4


class Component(NamedTuple):
    """A component of a mixture, as the images that lie one deviation to each side of its mean along D axes."""

    log_weight: Tensor
    points: Tensor
    """(2 D, N): those on one side, and then those on the other."""


def refill(reconstruct: Callable[[Tensor], Tensor], x: Tensor, start: Tensor) -> Tensor:
    """Put ``start`` in the gaps, and then again and again what the model makes of the whole."""
    gaps, whole = x.isnan(), start
    for _ in range(_ROUNDS):
        whole = reconstruct(whole.where(gaps, x))
    return whole


def conditional_mean(components: Iterable[Component], x: Tensor) -> Tensor:
    """E[x | the pixels that are there], where a component is x = μ + U′s + noise and s is standard normal.

    μ is the mean of the component's points, and each row of U is half the difference of an opposite pair. The noise
    has the variance of the image's own pixels, which allows for all that D directions leave out.
    """
    seen, values = (~x.isnan()).to(x.dtype), x.nan_to_num(0)
    counts = seen.sum(1, keepdim=True).clamp(min=1)
    noise = (values - values.sum(1, keepdim=True) / counts).mul(seen).square().sum(1, keepdim=True) / counts
    noise, (masks, kinds) = noise + _LEAST_NOISE, seen.unique(dim=0, return_inverse=True)
    mean, total = torch.zeros_like(x), x.new_full((len(x), 1), -math.inf)
    for log_weight, points in components:
        centre, (above, below) = points.mean(0).to(x.dtype), points.to(x.dtype).chunk(2)
        axes, residuals = (above - below) / 2, (values - centre) * seen
        grams = torch.cat(
            [axes * masks[part, None] @ axes.T for part in row_blocks(len(masks), axes.numel(), x.device)]
        )
        factors = torch.linalg.cholesky(grams[kinds] / noise[..., None] + torch.ones_like(axes[:, 0]).diag())
        pulls = residuals @ axes.T / noise
        codes = torch.cholesky_solve(pulls[..., None], factors)[..., 0]
        squares = residuals.square().sum(1) / noise[:, 0] - (codes * pulls).sum(1)
        evidence = -squares / 2 - factors.diagonal(dim1=1, dim2=2).log().sum(1)
        log_share = log_weight + evidence[:, None] / _TEMPERATURE
        total = torch.logaddexp(total, log_share)
        mean.lerp_(torch.addmm(centre, codes, axes).clamp_(0, 1), (log_share - total).exp())
    if not total.isfinite().all():
        raise BeliefnetsError("No component of the model has images of its own to fill in from. Use fewer layers.")
    return mean
