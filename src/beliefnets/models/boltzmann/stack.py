"""What the deep belief networks share: directed layers under a top RBM, equation (8) of the dimensionality paper."""

__all__ = ["DirectedLayer", "Stack"]

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from beliefnets.errors import BeliefnetsError
from beliefnets.models.base import Model, Storable
from beliefnets.models.boltzmann.rbm import RBM
from beliefnets.models.boltzmann.unit_groups import Side, UnitGroup
from beliefnets.models.inpainting import refill


class DirectedLayer(Storable):
    """An RBM whose two directions have been untied. Each weight is (inputs, outputs) of its own direction."""

    kind = "directed_layer"

    def __init__(self, visible: Sequence[UnitGroup], hidden: Sequence[UnitGroup]) -> None:
        super().__init__(visible=list(visible), hidden=list(hidden))
        self.visible, self.hidden = Side(visible), Side(hidden)
        self.recognition_weight = nn.Parameter(torch.zeros(self.visible.size, self.hidden.size))
        self.recognition_bias = nn.Parameter(torch.zeros(self.hidden.size))
        self.generative_weight = nn.Parameter(torch.zeros(self.hidden.size, self.visible.size))
        self.generative_bias = nn.Parameter(torch.zeros(self.visible.size))

    @torch.no_grad()
    def untie(self, rbm: RBM) -> None:
        """Start both directions from an RBM's weights."""
        self.recognition_weight.copy_(rbm.weight)
        self.recognition_bias.copy_(rbm.hidden_bias)
        self.generative_weight.copy_(rbm.weight.T)
        self.generative_bias.copy_(rbm.visible_bias)

    def up(self, v: Tensor) -> Tensor:
        """The natural parameter of the approximate posterior q(h | v)."""
        return torch.addmm(self.recognition_bias, v, self.recognition_weight)

    def down(self, h: Tensor) -> Tensor:
        """The natural parameter of p(v | h)."""
        return torch.addmm(self.generative_bias, h, self.generative_weight)


class Stack(Model):
    """``layers``, from the data upward, and the RBM ``top`` over the last of them."""

    pending: Tensor
    """How many RBMs, counted from the top, have yet to be pre-trained. It is above 0 only in a checkpoint."""

    def __init__(self, layers: Sequence[DirectedLayer], top: RBM, **arguments: Any) -> None:
        super().__init__(layers=list(layers), top=top, **arguments)
        self.stack = nn.ModuleList(layers)
        self.layers, self.top = tuple(layers), top
        self.register_buffer("pending", torch.zeros((), dtype=torch.long))

    def ascend(self, x: Tensor) -> Tensor:
        """The means of the last directed layer, each layer taking the means of the one below."""
        for layer in self.layers:
            x = layer.hidden.mean(layer.up(x))
        return x

    def descend(self, h: Tensor) -> Tensor:
        """The way back, from the last directed layer to the data's means."""
        for layer in reversed(self.layers):
            h = layer.visible.mean(layer.down(h))
        return h

    def impute(self, x: Tensor) -> Tensor:
        width = self.layers[-1].hidden.size if self.layers else x.shape[1]
        return refill(self.reconstruct, x, self.descend(self.top.visible_mean[None, :width]))

    def filters(self) -> dict[str, Tensor]:
        if not self.layers:
            return self.top.filters()
        return {"weights": self.layers[0].visible.per_unit(self.layers[0].recognition_weight.detach().T)}

    def check_pretrained(self) -> None:
        if self.pending:
            raise BeliefnetsError(
                "This network was saved before all its layers were pre-trained. Finish it by training with start_from."
            )
