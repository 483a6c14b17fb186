"""The PBN of a user's own network, as an ordinary torch module."""

__all__ = ["PBN"]

import math
import numbers
import warnings
from collections.abc import Sequence
from contextlib import suppress

import torch
from torch import Generator, Tensor, nn

from beliefnets.errors import BeliefnetsError, BeliefnetsWarning
from beliefnets.models.dual.ancestral import Ancestral, Logistic
from beliefnets.models.dual.sequential import Layer, ShapeError, checked_output, keeping_buffers, layers_of, probe
from beliefnets.models.dual.shapes import Shape, assumed_shape, shapes_through
from beliefnets.models.dual.steps import Elementwise, Projecting, Steps, naming, read_steps
from beliefnets.projection.checks import check_range
from beliefnets.projection.frame import Frame
from beliefnets.projection.likelihood import project_in
from beliefnets.projection.manifold import check_method
from beliefnets.projection.maps import WithSum
from beliefnets.projection.precision import full_precision
from beliefnets.projection.ranges import range_named
from beliefnets.projection.saddle import conditional_mean

_MOST_AXES = 8


class PBN(nn.Module):
    """A feed-forward network as a density over its input: equations (20) and (21) of the duality paper.

    The network's output follows the reference of its range: uniform after a sigmoid, and standard normal after a
    linear layer. The network is held, not copied, and is read afresh and checked against its own output at each call.
    Calling the module is ``log_prob``. It can be moved, copied, pickled and saved by its ``state_dict``.

    A hook or a ``forward`` of your own that changes the output is an error, since the density would be another
    network's. Weights that are computed from other parameters, as by ``spectral_norm``, are taken as computed.

    ``log_prob`` and ``reconstruct`` can be differentiated any number of times, also by ``torch.func``. These can raise
    an error: ``vmap``, ``vectorize=True`` in ``torch.autograd.functional``, and forward mode applied twice. A gradient
    that will be differentiated again is computed in float64, and its memory grows with the batch. Autocast and TF32 are
    suspended while the PBN works, since they would keep only three digits.

    Args:
        network: a ``torch.nn.Sequential`` of narrowing Linear, Conv1d and Conv2d layers, invertible activations,
            Flatten and Unflatten. Dropout and BatchNorm must be in eval mode when the PBN is used.
        data_range: of the input: "unit" for [0, 1], "positive" or "truncated_gaussian" for [0, ∞), or "real".

    Attributes:
        side_location: a layer whose input is real or positive has one more feature, log r or Σx, with a logistic
            density. This parameter holds the location for each such layer, and is None if there is none.
        side_log_scale: the logarithms of those densities' scales.
        efficiency: the share of draws that the last call of ``sample`` could use. The density integrates to that.

    Examples:
        >>> import torch
        >>> from torch import nn
        >>> network = nn.Sequential(nn.Conv2d(1, 2, 4, stride=2), nn.LeakyReLU(0.5), nn.Flatten(), nn.Linear(18, 4))
        >>> pbn, x = PBN(network, "real"), torch.randn(5, 1, 8, 8)
        >>> (-pbn.log_prob(x).mean()).backward()
        >>> network[0].weight.grad.shape, pbn.sample(3).shape, pbn.reconstruct(x).shape
        (torch.Size([2, 1, 4, 4]), torch.Size([3, 1, 8, 8]), torch.Size([5, 1, 8, 8]))


    """

    side_location: nn.Parameter | None
    side_log_scale: nn.Parameter | None

    def __init__(self, network: nn.Module, data_range: str = "unit") -> None:
        super().__init__()
        layers = layers_of(network, data_range)
        self.network, self.data_range = network, data_range
        self.efficiency: float | None = None
        self._seen: Shape = ()
        like, sides = self._like(), _count_sides(layers)
        for name in ("side_location", "side_log_scale"):
            self.register_parameter(name, nn.Parameter(like.new_zeros(sides)) if sides else None)
        # Every call checks the network. Where that can be done now, a mistake shows at the line that made it.
        if (shape := assumed_shape(layers)) and not (like.is_meta or any(layer.is_training for layer in layers)):
            with suppress(ShapeError), torch.no_grad(), full_precision(like.device), keeping_buffers(network):
                shapes_through(layers, shape)
                checked_output(network, layers, probe(layers[0].data_range, shape, like))

    def forward(self, x: Tensor) -> Tensor:
        return self.log_prob(x)

    def log_prob(self, x: Tensor) -> Tensor:
        """log G(x) in nats.

        Args:
            x: (B, ...), in the shape, dtype and device that the network takes.

        Returns:
            (B,), differentiable in x and every parameter, any number of times.
        """
        self._check(x)
        with full_precision(x.device):
            steps, top, _ = read = self._read(x)
            sides, rows, total = self._sides(read), x.flatten(1), x.new_zeros(len(x))
            for place, step in enumerate(steps):
                if isinstance(step, Elementwise):
                    total = total + step.log_jacobian(rows)
                else:
                    with naming(step):
                        check_range(rows, step.data_range.unit.support, "Its input")
                        projection = project_in(Frame(whole := step.whole(), x.dtype), rows, step.data_range)
                    statistic = rows.sum(1) if isinstance(whole, WithSum) else projection.log_energy
                    total = (
                        total + projection.log_ratio + (0 if statistic is None else sides[place].log_prob(statistic))
                    )
                rows = step.forward(rows)
            total = total + top.unit.log_base(rows).sum(1)
        if not total.isfinite().all():
            raise BeliefnetsError(
                f"The log-density of row {int((~total.isfinite()).byte().argmax())} is not finite: a parameter is not, "
                "or the network's values overflow. Rescale the input, or lower the learning rate."
            )
        return total

    def reconstruct(self, x: Tensor) -> Tensor:
        """The mean of the inputs that give the same output as x, layer by layer (§IV-C). It has no weights of its own.

        Args:
            x: (B, ...), as for ``log_prob``.

        Returns:
            A tensor like x, differentiable in x and the network's parameters, any number of times.
        """
        self._check(x)
        with full_precision(x.device):
            steps, rows, moved = self._read(x).steps, x.flatten(1), 0
            # The last activations are left out, since inverting them would only lose digits.
            while isinstance(steps[-1], Elementwise):
                steps.pop()
            sums = []
            for step in steps:
                sums.append(rows.sum(1, keepdim=True))
                rows = step.forward(rows)
            for step, total in zip(reversed(steps), reversed(sums), strict=True):
                if isinstance(step, Elementwise):
                    rows = step.inverse(rows)
                    continue
                with naming(step):
                    whole, z = step.whole(), rows - step.offset
                    centre = step.data_range.unit.mean(z.new_zeros(whole.inputs))
                    z = torch.cat([z, total], 1) if isinstance(whole, WithSum) else z
                    rows, _, count = conditional_mean(z, whole, step.data_range, centre)
                moved += count
        if moved:
            warnings.warn(
                "Some codes had no manifold in a lower layer, and were moved toward the middle of its range until they "
                "had one. Their reconstructions do not give the same output.",
                BeliefnetsWarning,
                stacklevel=2,
            )
        return rows.reshape(x.shape)

    @torch.no_grad()
    def sample(
        self,
        count: int,
        *,
        shape: Sequence[int] | None = None,
        method: str = "exact",
        generator: Generator | None = None,
    ) -> Tensor:
        """Draws from the density. A draw whose features no input can give is replaced; see ``efficiency``.

        Args:
            count: the number of samples.
            shape: of one sample. By default it is that of the last input, or else what the first layers imply.
            method: "exact", "asymptotic" or "mean", as for ``sample_manifold``.
            generator: the source of randomness; torch's global one by default.

        Returns:
            (count, *shape), not differentiable.
        """
        check_method(method)
        if not isinstance(count, numbers.Integral) or count < 0:
            raise BeliefnetsError(f"count is {count!r}. Give the number of samples, as a whole number.")
        example = probe(range_named(self.data_range), self._shape(shape), self._like())
        self._check(example)
        with full_precision(example.device), keeping_buffers(self.network):
            read = read_steps(self.network, self._layers(), example, example.dtype)
            if count == 0:
                return example[:0]
            rows, self.efficiency = Ancestral(read, self._sides(read), method, generator).sample(int(count))
        return rows.unflatten(1, example.shape[1:])

    def get_extra_state(self) -> Tensor:
        """The last input's shape, so that a loaded PBN can sample. Zeros pad it, so that its own shape is fixed."""
        return torch.tensor([*self._seen, *[0] * (_MOST_AXES - len(self._seen))], dtype=torch.long, device="cpu")

    def set_extra_state(self, state: Tensor) -> None:
        self._seen = tuple(int(size) for size in state.tolist() if size)

    def extra_repr(self) -> str:
        return f"data_range={self.data_range!r}"

    def _like(self) -> Tensor:
        return next(self.network.parameters())

    def _check(self, x: Tensor) -> None:
        like = self._like()
        if not isinstance(x, Tensor):
            raise BeliefnetsError(f"x is a {type(x).__name__}. Pass a tensor: torch.as_tensor(x).")
        if like.dtype not in (torch.float32, torch.float64):
            raise BeliefnetsError(f"The network has dtype {like.dtype}. Convert it with .float() or .double().")
        if (x.dtype, x.device) != (like.dtype, like.device):
            raise BeliefnetsError(
                f"x is {x.dtype} on {x.device}, and the network is {like.dtype} on {like.device}. Convert one of them "
                "with .to()."
            )
        if x.ndim < 2:
            raise BeliefnetsError(f"x has shape {tuple(x.shape)}. Give it a batch's axis first: x[None].")
        remedy = f"Rescale it, or choose another data range than {self.data_range!r}."
        check_range(x.flatten(1), range_named(self.data_range).unit.support, "x", remedy)

    def _layers(self) -> list[Layer]:
        layers = layers_of(self.network, self.data_range)
        if _count_sides(layers) != (0 if self.side_location is None else len(self.side_location)):
            raise BeliefnetsError(
                "The network's layers have changed since this PBN was built, and it has parameters for each layer "
                "whose input is real or positive. Build a new PBN."
            )
        return layers

    def _read(self, x: Tensor) -> Steps:
        read = read_steps(self.network, self._layers(), x, x.dtype)
        self._seen = tuple(x.shape[1:])
        return read

    def _shape(self, shape: Sequence[int] | None) -> Shape:
        if shape is None:
            if (known := self._seen or assumed_shape(self._layers())) is None:
                raise BeliefnetsError(
                    "A convolution takes inputs of any size, and this PBN has seen none. Give the shape of one sample, "
                    "as in sample(count, shape=(1, 28, 28)), or call log_prob first."
                )
            return known
        if not (
            isinstance(shape, Sequence) and shape and all(isinstance(n, numbers.Integral) and n > 0 for n in shape)
        ):
            raise BeliefnetsError(f"shape is {shape!r}. Give the sizes of one sample, such as (1, 28, 28).")
        return tuple(map(int, shape))

    def _sides(self, read: Steps) -> dict[int, Logistic]:
        """By the step's place. The parameters are in units that let one learning rate serve them and the weights."""
        sides: dict[int, Logistic] = {}
        if self.side_location is None or self.side_log_scale is None:
            return sides
        for place, step in enumerate(read.steps):
            if isinstance(step, Projecting) and step.data_range.has_side:
                location, log_scale = (
                    part[len(sides)].to(step.offset) for part in (self.side_location, self.side_log_scale)
                )
                inputs = step.weight.inputs
                location = inputs * (1 + location) if step.data_range.needs_sum else math.log(inputs) * location
                sides[place] = Logistic(location, math.log(inputs) * log_scale)
        return sides


def _count_sides(layers: Sequence[Layer]) -> int:
    return sum(layer.is_linear and layer.data_range.has_side for layer in layers)
