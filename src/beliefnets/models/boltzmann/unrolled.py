"""The reducing deep belief network: RBMs unrolled into an auto-encoder (§2.4 of the dimensionality paper)."""

__all__ = ["UnrolledDBN"]

from collections.abc import Sequence

import torch
from torch import Generator, Tensor

from beliefnets.models.base import Samples
from beliefnets.models.boltzmann.rbm import RBM, choose_method
from beliefnets.models.boltzmann.stack import DirectedLayer, Stack
from beliefnets.units.base import normal_like


class UnrolledDBN(Stack):
    """``code`` is the top harmonium unrolled. The harmonium itself is kept as it was, for Gibbs sampling."""

    kind = "unrolled_dbn"
    code_mean: Tensor
    code_root: Tensor
    """R, such that R′R is the covariance of the training set's codes."""

    def __init__(self, layers: Sequence[DirectedLayer], top: RBM) -> None:
        super().__init__(layers, top)
        self.code = DirectedLayer(top.visible.groups, top.hidden.groups)
        self.bottom = (layers[0] if layers else top).visible
        self.register_buffer("code_mean", torch.zeros(top.hidden.size))
        self.register_buffer("code_root", torch.eye(top.hidden.size))

    def encode(self, x: Tensor) -> Tensor:
        self.check_pretrained()
        return self._code_of(x)

    def _code_of(self, x: Tensor) -> Tensor:
        return self.code.hidden.mean(self.code.up(self.ascend(x)))

    def forward(self, x: Tensor) -> Tensor:
        """``decode(encode(x))`` for training, without the check that would make a GPU wait at every step."""
        return self.decode(self._code_of(x))

    def decode(self, code: Tensor) -> Tensor:
        """The natural parameters of the data's units: (B, hidden) -> (B, N)."""
        a = self.code.down(code)
        for layer in reversed(self.layers):
            a = layer.down(layer.hidden.mean(a))
        return a

    def reconstruct(self, x: Tensor) -> Tensor:
        return self.bottom.mean(self.decode(self.encode(x)))

    @torch.no_grad()
    def fit_codes(self, codes: Tensor, share: float = 1.0) -> None:
        """Fit the Gaussian from which the default sampler draws. Below a ``share`` of 1, the old one has the rest."""
        old = torch.cat([self.code_root, self.code_mean[None]]).double()
        self.code_mean.lerp_(codes.mean(0), share)
        centred, old[-1] = (codes - self.code_mean).double(), old[-1] - self.code_mean
        variances, directions = torch.linalg.eigh((old.T @ old).lerp(centred.T @ centred / len(codes), share))
        self.code_root.copy_(directions * variances.clamp(min=0).sqrt() @ directions.T)

    @torch.no_grad()
    def sample(self, count: int, label: int | None, generator: Generator, method: str | None = None) -> Samples:
        """The data's means under codes from a Gaussian ("gaussian"), or under the top harmonium's chains ("gibbs").

        Fine-tuning moves the decoder away from the harmonium, so the Gaussian, which is fitted afterwards, comes first.
        """
        if label is not None:
            self._refuse("sample a chosen class")
        self.check_pretrained()
        if choose_method(method, "gaussian", "gibbs") == "gibbs":
            return Samples(self.descend(self.top.visible.mean(self.top.settle(count, generator))))
        codes = torch.addmm(self.code_mean, normal_like(self.code_mean.expand(count, -1), generator), self.code_root)
        return Samples(self.bottom.mean(self.decode(codes)))
