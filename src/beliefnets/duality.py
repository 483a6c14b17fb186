"""Crossing the duality with a network that the user already has, in either direction."""

__all__ = ["dual", "recover_hidden"]

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn

from beliefnets.data.rows import as_rows
from beliefnets.data.schema import Schema
from beliefnets.errors import BeliefnetsError
from beliefnets.inference.trained import TrainedModel
from beliefnets.models.dual.copying import pbn_from_sequential
from beliefnets.models.dual.sequential import layers_of, probe
from beliefnets.models.dual.shapes import assumed_shape
from beliefnets.models.pbn.csfm import CSFM
from beliefnets.projection.checks import check_range, check_rows, reference_unit
from beliefnets.projection.frame import widen
from beliefnets.projection.manifold import Manifolds

_CHECKED_ROWS = 1000


def dual(
    network: nn.Module,
    data_range: str = "unit",
    data: ArrayLike | None = None,
    *,
    components: int = 1,
    variance_floor: float = 0.0,
) -> TrainedModel:
    """The PBN of a feed-forward network: a model that scores, samples and reconstructs. The network is not changed.

    It holds dense copies of the weights, works on arrays and can be saved. ``beliefnets.PBN`` is the module that can be
    trained. Sampling through several layers needs each to reach most of the next one's range, which a network that was
    trained for something else may not.

    Args:
        network: a ``torch.nn.Sequential`` of the layers that ``beliefnets.PBN`` takes, with at most one activation
            after each linear one. A convolution's matrix may have 2²¹ elements, a PReLU must have one slope, and the
            output must not change from call to call.
        data_range: of the network's input: "unit", "positive", "truncated_gaussian" or "real".
        data: (rows, ...) inputs, to whose features a Gaussian mixture is fitted. Without them the features get the
            fixed density of equation (21), which suits only a network that was trained for it. A last Tanh is then read
            as a sigmoid, a last LogSigmoid as a Softplus, and a last Softplus or CELU with its default settings.
        components: the number of that mixture's components.
        variance_floor: how much that mixture raises each feature's variance.

    Returns:
        A model whose ``transform`` gives the input of the top activation. One more column follows for each layer whose
        own input is real or positive, from the lowest up: log r, or Σx less its mean over the data.

    Examples:
        >>> import torch
        >>> network = torch.nn.Sequential(torch.nn.Linear(20, 8), torch.nn.ELU(), torch.nn.Linear(8, 3))
        >>> x = torch.randn(100, 20)
        >>> dual(network, "real", x).transform(x).shape  # 3 outputs, log r of the first layer, Σx of the second
        (100, 5)
    """
    layers, like, origin = layers_of(network, data_range), next(network.parameters()), {"model": "dual"}
    shape = tuple(np.shape(data)[1:]) if getattr(data, "ndim", 0) > 2 else assumed_shape(layers)  # type: ignore[arg-type]
    if shape is None:
        name = next(layer.name for layer in layers if layer.is_linear)
        raise BeliefnetsError(
            f"{name} takes inputs of any size. Give dual an array of data in the shape that the network takes, or use "
            "beliefnets.PBN."
        )
    examples = probe(layers[0].data_range, shape, like)
    schema = Schema(modality="array" if len(shape) > 1 else "table")
    if data is None:
        return TrainedModel(pbn_from_sequential(network, layers, examples), [], shape, origin, schema)

    if components < 1 or not variance_floor >= 0:
        raise BeliefnetsError("Give components of at least 1, and a variance_floor of at least 0.")
    x = as_rows(data, shape, torch.float64 if like.dtype == torch.float64 else torch.float32)
    check_range(x, layers[0].data_range.unit.support, "data")
    examples = torch.cat([examples, x[:: 1 + len(x) // _CHECKED_ROWS].unflatten(1, shape).to(like)])
    pbn = pbn_from_sequential(network, layers, examples)
    if len(x) <= pbn.features * components and not variance_floor:
        raise BeliefnetsError(
            f"{len(x)} rows are too few to fit {components} Gaussians to {pbn.features} features. Give more data, or "
            "a variance_floor such as 0.3."
        )
    pbn.recentre(x)
    model = CSFM([pbn], components, temperature=1.0, preference=0.0, classifier="csfm").to(x.dtype)
    model.fit_mixtures(x, torch.zeros(len(x), dtype=torch.long), variance_floor)
    return TrainedModel(model, [], shape, origin, schema)


def recover_hidden(x: Tensor, weight: Tensor, bias: Tensor | None, data_range: str) -> tuple[Tensor, Tensor]:
    """The hidden variables of a linear belief network, from its visible data (§III-G).

    The network draws each xᵢ from the range's unit with the natural parameter α = Ah + b h₀, where h₀ = 1. On the
    positive range that is the density −α e^{αx}, with α < 0. The answer is the maximum-likelihood (h, h₀). It is exact
    when x is the network's mean, and otherwise its error falls as N grows.

    Args:
        x: (B, N).
        weight: A, (N, M).
        bias: b, (N,), outside the span of A; or None for a network without one.
        data_range: "unit", "positive", "truncated_gaussian" or "real".

    Returns:
        h, (B, M), and h₀, (B,), not differentiable. An h₀ far from 1 says that x did not come from this network.

    Examples:
        >>> import torch
        >>> weight, bias = torch.tensor([[1.0], [2.0], [0.0]]), torch.tensor([0.0, 1.0, 1.0])
        >>> recover_hidden(3 * weight.T + bias, weight, bias, "real")
        (tensor([[3.]]), tensor([1.]))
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
