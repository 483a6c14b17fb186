"""A trained support vector machine, as tensors."""

__all__ = ["SVM", "kernel_matrix"]

from collections.abc import Sequence

import torch
from torch import Tensor

from beliefnets.models.base import Assessment, Model

_VALUES_AT_ONCE = 2**22


def kernel_matrix(x: Tensor, y: Tensor, kernel: str, gamma: float, degree: int) -> Tensor:
    """(1 + γ x′y)^degree for "polynomial", or exp(−γ‖x − y‖²) for "rbf": (B, N), (S, N) -> (B, S)."""
    products = x @ y.T
    if kernel == "polynomial":
        return (1 + gamma * products) ** degree
    return (gamma * (2 * products - x.square().sum(1, keepdim=True) - y.square().sum(1))).exp()


class SVM(Model):
    """One machine for each pair of classes. A class's score is its least margin over any other.

    So a class that wins all its pairs is predicted, as by a vote. Unlike a vote's, the scores can be calibrated.

    Attributes:
        vectors: (S, N), the support vectors less ``centre``, class by class. ``counts`` has the number of each class.
        coefficients: (S, classes): in the machine of its own class against each other one, a vector's weight.
        intercepts: (classes, classes), antisymmetric.
    """

    kind = "svm"
    centre: Tensor
    vectors: Tensor
    coefficients: Tensor
    intercepts: Tensor

    def __init__(self, inputs: int, counts: Sequence[int], kernel: str, gamma: float, degree: int) -> None:
        super().__init__(inputs=inputs, counts=list(counts), kernel=kernel, gamma=gamma, degree=degree)
        self.counts, self.kernel = list(counts), (kernel, gamma, degree)
        self.row_values = len(counts)
        self.register_buffer("centre", torch.zeros(inputs))
        self.register_buffer("vectors", torch.zeros(sum(counts), inputs))
        self.register_buffer("coefficients", torch.zeros(sum(counts), len(counts), dtype=torch.float64))
        self.register_buffer("intercepts", torch.zeros(len(counts), len(counts), dtype=torch.float64))

    def class_scores(self, x: Tensor) -> Tensor:
        # In float64: the terms of a margin nearly cancel, and a polynomial of an outlier would overflow float32.
        vectors, itself = self.vectors.double(), torch.full_like(self.intercepts[0], torch.inf).diag()
        parts = (x - self.centre).double().split(max(1, min(256, _VALUES_AT_ONCE // (len(vectors) + itself.numel()))))
        return torch.cat([(self._margins(part, vectors) + itself).amin(2) for part in parts]).to(x.dtype)

    def assess(self, x: Tensor, y: Tensor | None) -> Assessment:
        return Assessment(self.class_scores(x))

    def _margins(self, x: Tensor, vectors: Tensor) -> Tensor:
        """(B, classes, classes): of each class over each other."""
        by_class = kernel_matrix(x, vectors, *self.kernel).split(self.counts, 1)
        pulls = torch.stack([k @ c for k, c in zip(by_class, self.coefficients.split(self.counts), strict=True)], 1)
        return pulls - pulls.mT + self.intercepts
