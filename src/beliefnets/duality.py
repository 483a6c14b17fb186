"""Crossing the duality with a network that the user already has, in either direction."""

__all__ = ["dual", "recover_hidden"]

import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn

from beliefnets.errors import BeliefnetsError
from beliefnets.models.csfm import CSFM
from beliefnets.models.dual import pbn_from_sequential
from beliefnets.projection.checks import check_range, check_rows, reference_unit
from beliefnets.projection.frame import widen
from beliefnets.projection.manifold import Manifolds
from beliefnets.storage.trained import TrainedModel, as_rows


def dual(
    network: nn.Module,
    data_range: str = "unit",
    data: ArrayLike | None = None,
    *,
    components: int = 1,
    variance_floor: float = 0.0,
) -> TrainedModel:
    """The PBN of a feed-forward network: a model that scores, samples and reconstructs. The network is not changed.

    Args:
        network: a ``torch.nn.Sequential`` of narrowing Linear layers, each followed by at most one of Sigmoid, Tanh,
            Softplus, LeakyReLU and ``beliefnets.TED``.
        data_range: of the network's input: "unit", "positive" or "real".
        data: (rows, N) inputs, to whose features a Gaussian mixture is fitted. Without them the features get the fixed
            density of equation (21), which suits only a network that was trained for it.
        components, variance_floor: of that mixture.
    """
    pbn = pbn_from_sequential(network, data_range)
    shape, origin = (pbn.layers[0].inputs,), {"model": "dual"}
    if data is None:
        return TrainedModel(pbn, [], shape, origin)

    if components < 1 or not variance_floor >= 0:
        raise BeliefnetsError("Give components of at least 1, and a variance_floor of at least 0.")
    x = as_rows(data, shape, pbn.side_centre.dtype)
    check_range(x, pbn.layers[0].unit.support, "data")
    if len(x) <= pbn.features * components and not variance_floor:
        raise BeliefnetsError(
            f"{len(x)} rows are too few to fit {components} Gaussians to {pbn.features} features. Give more data, or "
            "a variance_floor such as 0.3."
        )
    pbn.recentre(x)
    model = CSFM([pbn], components, temperature=1.0, preference=0.0, classifier="csfm").to(x.dtype)
    model.fit_mixtures(x, torch.zeros(len(x), dtype=torch.long), variance_floor)
    return TrainedModel(model, [], shape, origin)


def recover_hidden(x: Tensor, weight: Tensor, bias: Tensor | None, data_range: str) -> tuple[Tensor, Tensor]:
    """The hidden variables of a linear belief network, from its visible data (§III-G).

    The network draws each xᵢ from the range's unit with the natural parameter α = Ah + b h₀, where h₀ = 1. On the
    positive range that is the density −α e^{αx}, with α < 0. The answer is the maximum-likelihood (h, h₀). It is exact
    when x is the network's mean, and otherwise its error falls as N grows.

    Args:
        x: (B, N).
        weight: A, (N, M).
        bias: b, (N,), outside the span of A; or None for a network without one.
        data_range: "unit", "positive" or "real".

    Returns:
        h, (B, M), and h₀, (B,), not differentiable. An h₀ far from 1 says that x did not come from this network.
    """
    check_rows(x, "x", weight, 0)
    check_range(x, reference_unit(data_range).support, "x")
    if bias is not None and not (isinstance(bias, Tensor) and bias.shape == weight.shape[:1]):
        raise BeliefnetsError(f"The bias must be a tensor of shape ({len(weight)},), or None.")
    has_bias = bias is not None and bool(bias.any())
    matrix = torch.cat([weight, bias[:, None]], 1) if bias is not None and has_bias else weight
    manifolds = Manifolds(widen(x) @ widen(matrix), matrix, data_range)
    manifolds.check_found()
    h = manifolds.hidden().to(torch.promote_types(x.dtype, matrix.dtype)).to(x.device)
    return (h[:, :-1], h[:, -1]) if has_bias else (h, torch.ones_like(h[:, 0]))
