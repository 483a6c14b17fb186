"""The classifying deep belief network of Hinton, Osindero and Teh (2006)."""

__all__ = ["DBN", "label_scores"]

import math
import zlib
from collections.abc import Sequence
from typing import Any

import torch
from torch import Generator, Tensor

from beliefnets.models.base import Assessment, Samples
from beliefnets.models.basis import Basis
from beliefnets.models.boltzmann import rbm as rbm_module
from beliefnets.models.boltzmann.rbm import RBM, choose_method
from beliefnets.models.boltzmann.stack import DirectedLayer, Stack
from beliefnets.models.boltzmann.unit_groups import basis_of
from beliefnets.units.softmax import Softmax

BOUND_DRAWS = 10
"""From q(h | x), for each row's variational bound."""
_DRAWS_AT_ONCE = 640
# In sweeps: between two checks of a guarded chain, and from the data to the states that are kept.
_STRETCH, _BURN_IN = 10, 50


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
    starts: Tensor | None
    """States of the top RBM's visible layer near the data, from which chains start. A model whose training has not
    ended has none."""
    importance_samples: Tensor | None
    """If it is set, ``log_density`` is the importance-weighted bound with so many draws."""

    def __init__(self, layers: Sequence[DirectedLayer], top: RBM, classes: int) -> None:
        super().__init__(layers, top, classes=classes)
        self.classes, self.width = classes, top.visible.size - classes
        self.register_buffer("priors", torch.ones(classes) / classes)
        self.register_buffer("starts", None)
        self.register_buffer("importance_samples", None)

    def _load_from_state_dict(self, state_dict: dict[str, Tensor], prefix: str, *arguments: Any) -> None:
        for name in ("starts", "importance_samples"):
            saved = state_dict.get(prefix + name)
            setattr(self, name, None if saved is None else torch.empty_like(saved, device=self.priors.device))
        super()._load_from_state_dict(state_dict, prefix, *arguments)

    def class_scores(self, x: Tensor) -> Tensor:
        """log p(y | the last directed layer's means). The label of least free energy wins."""
        if not self.classes:
            self._refuse("classify, because it was trained without labels")
        self.check_pretrained()
        return label_scores(self.top, self.ascend(x)).log_softmax(1)

    def log_density(self, x: Tensor) -> Tensor:
        """A lower bound on log p(x), with the label summed out, from weights w = p(x, h)/q(h | x).

        The variational bound is the mean of log w over draws of the directed layers h. The importance-weighted one
        (Burda, Grosse and Salakhutdinov, 2016) is the logarithm of the mean of w, which nears log p(x) as draws are
        added. The draws are seeded by the row itself, so that a row gets the same answer in any batch, and the errors
        of different rows cancel in a mean.
        """
        self.check_pretrained()
        log_partition, samples = self.top.measured_log_partition(), int(self.importance_samples or 1)
        parts = x.split(math.ceil(_DRAWS_AT_ONCE / max(samples, BOUND_DRAWS)))
        return (torch.cat([self._unnormalised_bound(part, samples) for part in parts]) - log_partition).to(x.dtype)

    def _unnormalised_bound(self, x: Tensor, samples: int) -> Tensor:
        if not (self.layers and len(x)):
            return self._top_log_mass(self.ascend(x))
        seeds = (zlib.crc32(row.tobytes()) for row in x.detach().float().cpu().numpy())
        generators = [Generator().manual_seed(seed) for seed in seeds]
        if samples == 1:
            return self.weighted_draws(x, BOUND_DRAWS, generators)[1].mean(1)
        return self.weighted_draws(x, samples, generators)[1].logsumexp(1) - math.log(samples)

    def weighted_draws(self, x: Tensor, draws: int, generators: Sequence[Generator]) -> tuple[list[Tensor], Tensor]:
        """Each directed layer's states under q(h | x), (B, draws, units), and their log w + log Z, (B, draws).

        There is one generator for all the rows, or one for each.
        """
        v, states, terms = x[:, None], [], []
        for layer in self.layers:
            a = layer.up(v.flatten(0, 1)).unflatten(0, v.shape[:2]).expand(-1, draws, -1)
            h = torch.cat(
                [layer.hidden.sample(*pair) for pair in zip(a.chunk(len(generators)), generators, strict=True)]
            )
            below = layer.down(h.flatten(0, 1)).unflatten(0, h.shape[:2])
            terms.append(layer.visible.log_prob(v, below) - layer.hidden.log_prob(h, a))
            states.append(v := h)
        return states, sum(terms, self._top_log_mass(v.flatten(0, 1)).view(len(x), -1))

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
        return Assessment.of_density(bound, self.class_scores(x) if self.classes > 1 else None)

    def basis(self) -> Basis:
        if self.layers:
            return basis_of(self.layers[0].visible.groups).but(is_bound=True)
        return basis_of(self.top.visible.groups[: -1 if self.classes else None])

    def encode(self, x: Tensor) -> Tensor:
        """The top layer's means, with the label's probabilities in the label's place."""
        self.check_pretrained()
        v = self.ascend(x)
        return self.top.encode(torch.cat([v, label_scores(self.top, v).softmax(1)], 1) if self.classes else v)

    def reconstruct(self, x: Tensor) -> Tensor:
        return self.descend(self.top.visible.mean(self.top.down(self.encode(x)))[:, : self.width])

    @torch.no_grad()
    def sample(self, count: int, label: int | None, generator: Generator, method: str | None = None) -> Samples:
        """Gibbs sampling in the top RBM with the label held, then one pass down. "mean" gives the data's means.

        The chains are guarded, from ``starts``. With "unguarded", or without those, they start from independent units.
        """
        method = choose_method(method, "gibbs", "mean", "unguarded")
        self.check_pretrained()
        labels = None
        if self.classes:
            one_hot = torch.ones_like(self.priors).diag()
            odds = (self.priors if label is None else one_hot[label]).to(generator.device)
            labels = one_hot[torch.multinomial(odds, count, replacement=True, generator=generator)]
        if self.starts is None or method == "unguarded":
            a = self.top.settle(count, generator, labels)
        else:
            starts = self.starts.to(self.top.weight.dtype)
            v = self._guarded(
                self._pick(starts, count, labels, generator), starts, rbm_module.SAMPLING_SWEEPS, generator
            )
            a = self.top.down(self.top.hidden.sample(self.top.up(v), generator))
        side = self.top.visible
        for layer in reversed(self.layers):
            side, a = layer.visible, layer.down(side.sample(a, generator)[:, : layer.hidden.size])
        x = side.mean(a) if method == "mean" else side.sample(a, generator)
        return Samples(x if self.layers else x[:, : self.width])

    @torch.no_grad()
    def keep_starts(self, v: Tensor, generator: Generator) -> None:
        """From the top RBM's visible states under the data. Chains move them first, so that no sample is stored."""
        self.starts = self._guarded(v, v, _BURN_IN, generator).half()

    def _pick(self, starts: Tensor, count: int, labels: Tensor | None, generator: Generator) -> Tensor:
        """For each chain, a start of its class, or of any class if that has none."""
        v = starts[torch.randint(len(starts), (count,), generator=generator, device=generator.device).to(starts.device)]
        if labels is not None:
            for label in range(self.classes):
                own, wanted = starts[starts[:, self.width + label] > 0], labels[:, label] > 0
                if len(own):
                    rows = torch.randint(len(own), (int(wanted.sum()),), generator=generator, device=generator.device)
                    v[wanted] = own[rows.to(own.device)]
            v[:, self.width :] = labels
        return v

    def _guarded(self, v: Tensor, references: Tensor, sweeps: int, generator: Generator) -> Tensor:
        """Chains, with their labels held, that undo any stretch of sweeps that takes them out of the data's region.

        Contrastive divergence shapes the energy only near the data. Elsewhere it leaves deep modes, such as a blank
        image, which a chain never leaves. A state is within the region if its free energy is no lower than the least
        among the references of its class, and if the network takes its image for its class. Undoing a stretch is a
        Metropolis rejection, so the chains sample the model restricted to the region.
        """
        gibbs, labels = self.top.sampler(), v[:, self.width :] if self.classes else None
        energies = self.top.free_energy(references)
        floor = energies.min()
        if labels is not None:
            least = energies[:, None].where(references[:, self.width :] > 0, torch.inf).amin(0)
            floor = least.where(least.isfinite(), floor)[labels.argmax(1)]

        def within(v: Tensor) -> Tensor:
            shallow = self.top.free_energy(v) >= floor
            if labels is None:
                return shallow
            seen = label_scores(self.top, self.ascend(self.descend(v[:, : self.width])))
            return shallow & (seen.argmax(1) == labels.argmax(1))

        inside = within(v)
        for done in range(0, sweeps, _STRETCH):
            moved = gibbs.run(v, min(_STRETCH, sweeps - done), generator, labels)
            arrived = within(moved)
            v, inside = moved.where((arrived | ~inside)[:, None], v), inside | arrived
        return v

    def filters(self) -> dict[str, Tensor]:
        weights = super().filters()["weights"]
        return {"weights": weights[:, :-1] if self.classes and not self.layers else weights}
