"""The discriminative baselines of the duality paper: a dense network (DNN), and a convolutional one (CNN)."""

__all__ = ["CNN", "DNN", "Weights"]

import math
from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Generator, Tensor, nn

from beliefnets.errors import BeliefnetsError
from beliefnets.models.base import Assessment, Model
from beliefnets.models.images import as_images, image_sizes
from beliefnets.projection.precision import exact_convolutions

_ACTIVATIONS = {"sigmoid": torch.sigmoid, "relu": torch.relu}


class Weights(nn.Module):
    """One layer's parameters, (outputs, inputs, ...). torch's own layers would draw from the global generator."""

    def __init__(self, *shape: int) -> None:
        super().__init__()
        self.weight, self.bias = nn.Parameter(torch.zeros(shape)), nn.Parameter(torch.zeros(shape[0]))

    @torch.no_grad()
    def initialise(self, generator: Generator) -> None:
        self.weight.copy_(torch.randn(self.weight.shape, generator=generator) / self.weight[0].numel() ** 0.5)


class DNN(Model):
    """``sizes`` runs from the inputs, through the hidden layers, to the classes."""

    kind = "dnn"

    def __init__(self, sizes: Sequence[int], activation: str) -> None:
        super().__init__(sizes=list(sizes), activation=activation)
        self.layers = tuple(Weights(outputs, inputs) for inputs, outputs in pairwise(sizes))
        self.stack, self.activation = nn.ModuleList(self.layers), _ACTIVATIONS[activation]

    def encode(self, x: Tensor) -> Tensor:
        """The top hidden layer."""
        for layer in self.layers[:-1]:
            x = self.activation(nn.functional.linear(x, layer.weight, layer.bias))
        return x

    def class_scores(self, x: Tensor) -> Tensor:
        return nn.functional.linear(self.encode(x), self.layers[-1].weight, self.layers[-1].bias).log_softmax(1)

    def assess(self, x: Tensor, y: Tensor | None) -> Assessment:
        return Assessment(self.class_scores(x))

    def filters(self) -> dict[str, Tensor]:
        return {"weights": self.layers[0].weight.detach()}


class CNN(Model):
    """Each convolution has no padding, and is followed by 2:1 max-pooling and a ReLU.

    ``shape`` is (height, width), with any channels before or after.
    """

    kind = "cnn"

    def __init__(self, shape: Sequence[int], kernels: Sequence[int], size: int, hidden: int, classes: int) -> None:
        super().__init__(shape=list(shape), kernels=list(kernels), size=size, hidden=hidden, classes=classes)
        self.shape, (colours, *sides) = tuple(shape), image_sizes(shape)
        for depth in range(len(kernels)):
            if min(sides) < size:
                raise BeliefnetsError(
                    f"Convolution {depth + 1} has kernels of {size}×{size}, but its input is only {sides[0]}×{sides[1]}"
                    ". Lower model.kernel_size, shorten model.layers, or use larger images."
                )
            sides = [math.ceil((side - size + 1) / 2) for side in sides]
        channels = [colours, *kernels]
        self.row_values = math.prod(shape) // colours * max(kernels, default=0)
        self.layers = tuple(Weights(outputs, inputs, size, size) for inputs, outputs in pairwise(channels))
        self.stack = nn.ModuleList(self.layers)
        self.head = DNN([channels[-1] * math.prod(sides), hidden, classes], "relu")

    def encode(self, x: Tensor) -> Tensor:
        return self.head.encode(self._convolve(x))

    def class_scores(self, x: Tensor) -> Tensor:
        return self.head.class_scores(self._convolve(x))

    def assess(self, x: Tensor, y: Tensor | None) -> Assessment:
        return Assessment(self.class_scores(x))

    def _convolve(self, x: Tensor) -> Tensor:
        x = as_images(x, self.shape)
        for layer in self.layers:
            with exact_convolutions(x.device):
                x = nn.functional.conv2d(x, layer.weight, layer.bias)
            # On a CPU, pooling is several times faster with the channels last in memory.
            x = nn.functional.max_pool2d(x.contiguous(memory_format=torch.channels_last), 2, ceil_mode=True).relu()
        return x.flatten(1)
