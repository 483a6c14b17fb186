"""The three ways to train a PBN. Each stage trains all classes' networks at once."""

__all__ = ["TRAINING_TOLERANCE", "AutoencoderStage", "DeterministicStage", "GenerativeStage", "NetworksStage"]

import copy
from collections.abc import Sequence
from typing import ClassVar

import torch
from torch import Generator, Tensor, nn

from beliefnets.data.splits import Split
from beliefnets.models.pbn.network import PBN, WarmStarts
from beliefnets.settings.pbn import PbnStage
from beliefnets.training.batches import Batch
from beliefnets.training.collectives import all_sum
from beliefnets.training.descent import DescentStage

# In nats. The gradient is taken after one more Newton step, so its error is far below that of a mini-batch.
TRAINING_TOLERANCE = 0.5
_DECODER_DEVIATION = 0.01


class NetworksStage(DescentStage):
    """Each network sees only its own classes. The loss is the mean over networks of each one's mean loss."""

    method: ClassVar[str]
    progress_keys = (*DescentStage.progress_keys, "snapshots")
    shares: Tensor
    owners: Tensor

    def __init__(
        self, networks: Sequence[PBN], data: Split, settings: PbnStage, key: str, owners: Tensor | None = None
    ) -> None:
        """``data`` is the training set after the model's preprocessing, and ``owners`` has each class's network."""
        super().__init__(self.method, settings, settings.batch_size * len(networks), steps=settings.steps or 0, key=key)
        self.stack, self.networks, self.data = nn.ModuleList(networks), tuple(networks), data
        owners = torch.arange(len(networks)) if owners is None else owners.cpu()
        self.register_buffer("owners", owners, persistent=False)
        self.register_buffer("shares", torch.bincount(owners[data.labels], minlength=len(networks)) / len(data))
        self.traced: Sequence[int] = ()
        self.snapshots: dict[int, dict[str, Tensor]] = {}
        """The networks' weights after each of the ``traced`` numbers of steps."""

    def setup(self, train: Split) -> None:
        if self.before is not None:
            self.before(self.data)

    def training_step(self, batch: Batch) -> Tensor:
        self._take_snapshot()
        return super().training_step(batch)

    def finish(self) -> None:
        self._take_snapshot()
        super().finish()

    def _take_snapshot(self) -> None:
        if self.step in self.traced and self.step not in self.snapshots:
            self.snapshots[self.step] = copy.deepcopy(self.stack.state_dict())

    def losses(self, label: int, x: Tensor, rows: Tensor | None) -> Tensor:
        """The loss of each sample of one network. ``rows`` are their places in ``data``, if they were cut from it."""
        raise NotImplementedError

    def loss(self, batch: Batch) -> Tensor:
        total = batch.x.new_zeros(())
        owners = torch.zeros_like(batch.x[:, 0], dtype=torch.long) if batch.y is None else self.owners[batch.y]
        for label, share in enumerate(self.shares):
            if (members := owners == label).any():
                rows = None if batch.rows is None else batch.rows[members]
                total = total + self.losses(label, batch.x[members], rows).sum() / share
        return total / (len(batch.x) * len(self.shares))


class AutoencoderStage(NetworksStage):
    """§V-B: back-propagation through a mirrored decoder with weights of its own, which is then thrown away."""

    method, loss_name = "autoencoder", "squared_error_per_sample"

    def __init__(
        self,
        networks: Sequence[PBN],
        data: Split,
        settings: PbnStage,
        key: str,
        generator: Generator,
        owners: Tensor | None = None,
    ) -> None:
        super().__init__(networks, data, settings, key, owners)
        self.decoders = nn.ModuleList(_Decoder(network, generator) for network in networks)

    def losses(self, label: int, x: Tensor, rows: Tensor | None) -> Tensor:
        code = x
        for layer in self.networks[label].layers:
            code = layer.activate(layer(code))
        return (self.decoders[label](code) - x).square().sum(1)


class _Decoder(nn.Module):
    def __init__(self, network: PBN, generator: Generator) -> None:
        super().__init__()
        layers = network.layers[::-1]
        self.weights = nn.ParameterList(
            (_DECODER_DEVIATION if layer is layers[-1] else layer.hidden**-0.5)
            * torch.randn(layer.hidden, layer.inputs, generator=generator)
            for layer in layers
        )
        self.biases = nn.ParameterList(torch.zeros(layer.inputs) for layer in layers)
        self.outputs = [layer.range.onto for layer in layers]

    def forward(self, code: Tensor) -> Tensor:
        for weight, bias, output in zip(self.weights, self.biases, self.outputs, strict=True):
            code = output(torch.addmm(bias, code, weight))
        return code


class _SolvingStage(NetworksStage):
    """Keeps every training sample's saddle points, from which its next solve starts."""

    takes_mixed_precision = False

    def __init__(
        self, networks: Sequence[PBN], data: Split, settings: PbnStage, key: str, owners: Tensor | None = None
    ) -> None:
        super().__init__(networks, data, settings, key, owners)
        self._widths = [layer.columns for layer in networks[0].layers]
        self.saddle_points: Tensor
        self.register_buffer("saddle_points", torch.zeros(len(data), sum(self._widths)))
        self.solved: Tensor
        """With several processes: 1 for the samples that this process has solved in this epoch."""
        self.register_buffer("solved", torch.zeros(len(data), 1), persistent=False)

    def solve_losses(self, network: PBN, x: Tensor, starts: WarmStarts | None) -> Tensor:
        raise NotImplementedError

    def losses(self, label: int, x: Tensor, rows: Tensor | None) -> Tensor:
        if rows is None:
            return self.solve_losses(self.networks[label], x, None)
        starts = list(self.saddle_points[rows].split(self._widths, 1))
        losses = self.solve_losses(self.networks[label], x, starts)
        self.saddle_points[rows] = torch.cat(starts, 1)
        if self.strategy.world_size > 1:
            self.solved.index_fill_(0, rows, 1)
        return losses

    def end_epoch(self, means: dict[str, float]) -> None:
        super().end_epoch(means)
        if self.strategy.world_size > 1:
            # In the next epoch a sample may fall to another process.
            found = self.saddle_points * self.solved
            all_sum(self.strategy, found, self.solved)
            self.saddle_points.copy_(torch.where(self.solved > 0, found / self.solved, self.saddle_points))
            self.solved.zero_()


class GenerativeStage(_SolvingStage):
    """§V-C: maximum likelihood under equation (21)."""

    method, loss_name = "generative", "negative_log_likelihood_nats"

    def solve_losses(self, network: PBN, x: Tensor, starts: WarmStarts | None) -> Tensor:
        return -network.log_density(x, starts, TRAINING_TOLERANCE if self.training else None)


class DeterministicStage(_SolvingStage):
    """§IV-C as a cost: the error of the tied-weight reconstruction, differentiated through the saddle point."""

    method, loss_name = "deterministic", "squared_error_per_sample"

    def solve_losses(self, network: PBN, x: Tensor, starts: WarmStarts | None) -> Tensor:
        return (network.descend(x, starts)[0] - x).square().sum(1)
