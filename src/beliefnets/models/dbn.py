"""The classifying deep belief network of Hinton, Osindero and Teh (2006)."""

__all__ = ["DBN", "label_scores"]

import zlib
from collections.abc import Sequence

import torch
from torch import Generator, Tensor

from beliefnets.models.base import Assessment, Samples
from beliefnets.models.rbm import RBM, choose_method
from beliefnets.models.stack import DirectedLayer, Stack
from beliefnets.units.softmax import Softmax

BOUND_DRAWS = 10
"""From q(h | x), for each row's bound."""
_BOUND_ROWS = 64


def label_scores(rbm: RBM, features: Tensor) -> Tensor:
    """log p(y | features) up to a term in the features, for an RBM whose last columns are a label: (B, classes).

    It is −F(features, y) = b_y + Σ K(c + W′features + W_y), less what all labels share.
    """
    width = features.shape[1]
    shared = torch.addmm(rbm.hidden_bias, features, rbm.weight[:width])
    return rbm.visible_bias[width:] + torch.stack([rbm.hidden.log_partition(shared + w) for w in rbm.weight[width:]], 1)


class DBN(Stack):
    """The top RBM's last visible group is a softmax over the labels, unless ``classes`` is 0."""

    kind = "dbn"
    priors: Tensor
    """The classes' shares of the training set, by which samples are drawn."""

    def __init__(self, layers: Sequence[DirectedLayer], top: RBM, classes: int) -> None:
        super().__init__(layers, top, classes=classes)
        self.classes, self.width = classes, top.visible.size - classes
        self.register_buffer("priors", torch.ones(classes) / classes)

    def class_scores(self, x: Tensor) -> Tensor:
        """log p(y | the last directed layer's means). The label of least free energy wins."""
        if not self.classes:
            self._refuse("classify, because it was trained without labels")
        self.check_pretrained()
        return label_scores(self.top, self.ascend(x)).log_softmax(1)

    def log_density(self, x: Tensor) -> Tensor:
        """The variational bound E_q[log p(x, h) − log q(h | x)] on log p(x), with the label summed out.

        The mean is over a few draws of the directed layers h. They are seeded by the row itself, so that a row gets the
        same answer in any batch, and the errors of different rows cancel in a mean.
        """
        self.check_pretrained()
        log_partition = self.top.measured_log_partition()
        return (torch.cat([self._unnormalised_bound(part) for part in x.split(_BOUND_ROWS)]) - log_partition).to(
            x.dtype
        )

    def _unnormalised_bound(self, x: Tensor) -> Tensor:
        if not (self.layers and len(x)):
            return self._top_log_mass(self.ascend(x))
        seeds = (zlib.crc32(row.tobytes()) for row in x.detach().float().cpu().numpy())
        generators = [Generator().manual_seed(seed) for seed in seeds]
        v, terms = x[:, None], []
        for layer in self.layers:
            a = layer.up(v.flatten(0, 1)).unflatten(0, v.shape[:2]).expand(-1, BOUND_DRAWS, -1)
            h = torch.stack([layer.hidden.sample(*pair) for pair in zip(a, generators, strict=True)])
            below = layer.down(h.flatten(0, 1)).unflatten(0, h.shape[:2])
            terms.append(layer.visible.log_prob(v, below) - layer.hidden.log_prob(h, a))
            v = h
        return sum(terms, self._top_log_mass(v.flatten(0, 1)).view(len(x), -1)).mean(1)

    def _top_log_mass(self, features: Tensor) -> Tensor:
        """log Σ exp(−F(features, y)) over the labels y."""
        if not self.classes:
            return -self.top.free_energy(features)
        shared = self.top.visible.log_base(torch.nn.functional.pad(features, (0, self.classes)))
        return shared + features @ self.top.visible_bias[: self.width] + label_scores(self.top, features).logsumexp(1)

    def with_drawn_label(self, features: Tensor, generator: Generator) -> Tensor:
        """The top RBM's whole visible layer, with a label from p(y | features) if it has one."""
        if not self.classes:
            return features
        return torch.cat([features, Softmax(self.classes).sample(label_scores(self.top, features), generator)], 1)

    def assess(self, x: Tensor, y: Tensor | None) -> Assessment:
        bound = self.log_density(x) if self.top.log_partition_error.isfinite() else None
        return Assessment(self.class_scores(x) if self.classes > 1 else None, log_likelihood=bound)

    def encode(self, x: Tensor) -> Tensor:
        """The top layer's means, with the label's probabilities in the label's place."""
        self.check_pretrained()
        v = self.ascend(x)
        return self.top.encode(torch.cat([v, label_scores(self.top, v).softmax(1)], 1) if self.classes else v)

    def reconstruct(self, x: Tensor) -> Tensor:
        return self.descend(self.top.visible.mean(self.top.down(self.encode(x)))[:, : self.width])

    @torch.no_grad()
    def sample(self, count: int, label: int | None, generator: Generator, method: str | None = None) -> Samples:
        """Gibbs sampling in the top RBM with the label held, then one pass down. "mean" gives the data's means."""
        method = choose_method(method, "gibbs", "mean")
        self.check_pretrained()
        labels = None
        if self.classes:
            one_hot = torch.ones_like(self.priors).diag()
            odds = (self.priors if label is None else one_hot[label]).to(generator.device)
            labels = one_hot[torch.multinomial(odds, count, replacement=True, generator=generator)]
        side, a = self.top.visible, self.top.settle(count, generator, labels)
        for layer in reversed(self.layers):
            side, a = layer.visible, layer.down(side.sample(a, generator)[:, : layer.hidden.size])
        x = side.mean(a) if method == "mean" else side.sample(a, generator)
        return Samples(x if self.layers else x[:, : self.width])

    def filters(self) -> dict[str, Tensor]:
        weights = super().filters()["weights"]
        return {"weights": weights[:, :-1] if self.classes and not self.layers else weights}
