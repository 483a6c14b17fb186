"""Principal component analysis, the linear baseline of the dimensionality paper."""

__all__ = ["PCA"]

import torch
from torch import Tensor

from beliefnets.models.base import Model
from beliefnets.models.inpainting import refill

# Float32 data cannot resolve a direction whose variance is a smaller part of the first's than this.
_LEAST_VARIANCE = 1e-12


class PCA(Model):
    """The code is (x − mean) V, and the reconstruction is mean + code V′, with V of N×M."""

    kind = "pca"
    mean: Tensor
    directions: Tensor

    def __init__(self, inputs: int, hidden: int) -> None:
        super().__init__(inputs=inputs, hidden=hidden)
        self.register_buffer("mean", torch.zeros(inputs))
        self.register_buffer("directions", torch.zeros(inputs, hidden))

    def fit(self, x: Tensor) -> int:
        """Find the leading directions, and return how many the data has. Any beyond those stay zero."""
        mean = x.double().mean(0)
        centred = x.double() - mean
        # Through the smaller of the two Gram matrices.
        few = len(x) < x.shape[1]
        variances, vectors = torch.linalg.eigh(centred @ centred.T if few else centred.T @ centred)
        count = min(self.directions.shape[1], int((variances > _LEAST_VARIANCE * variances[-1]).sum()))
        vectors = vectors.flip(1)[:, :count]
        if few:
            vectors = torch.nn.functional.normalize(centred.T @ vectors, dim=0, eps=0)
        # An eigenvector's sign is arbitrary, and differs between linear algebra libraries.
        largest = vectors.gather(0, vectors.abs().argmax(0, keepdim=True))
        self.mean.copy_(mean)
        self.directions.zero_()[:, :count] = vectors * largest.sign()
        return count

    def encode(self, x: Tensor) -> Tensor:
        return (x - self.mean) @ self.directions

    def reconstruct(self, x: Tensor) -> Tensor:
        return torch.addmm(self.mean, self.encode(x), self.directions.T)

    def impute(self, x: Tensor) -> Tensor:
        return refill(self.reconstruct, x, self.mean)

    def filters(self) -> dict[str, Tensor]:
        return {"weights": self.directions.T}
