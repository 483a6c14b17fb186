"""Networks that each see a window of a table's columns, with a mixture for each class on what they see."""

__all__ = ["BITS", "Windows", "class_bounds", "powers_of"]

import math
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from beliefnets.models.base import Storable
from beliefnets.projection.backend import has_kernels
from beliefnets.projection.frame import row_blocks

# A window's evidence against a class is at most about this many nats, so no one window decides.
_LEAST_SHARE = 0.02
_LARGEST_GAP = 60.0
BITS = 1 / math.log(2)
"""In a nat. A power of 2 is quicker to take than one of e."""
# Rows times windows times components. Less work than this would not win back the time to load the kernel.
_LEAST_COMPILED_WORK, _EXPONENTIAL_WORK = 2**20, 20


class Windows(Storable):
    """``count`` windows of at most ``width`` inputs, each with ``components`` components shared out among the classes.

    A component is a product: a Gaussian for each number, and frequencies for each category. So a missing value only
    leaves its factor out. Its log-density is linear in the window's statistics (1, z, z²), which makes every
    component of every window one matrix product.
    """

    kind = "windows"
    inputs: Tensor
    """(count, width): the inputs that each window sees. It is padded with an input that is always missing."""
    natural: Tensor
    """(count, 3 × width, components): the weights on the statistics."""
    log_weights: Tensor
    labels: Tensor
    """(components,): the class of each."""

    def __init__(self, count: int, width: int, components: int, classes: int) -> None:
        super().__init__(count=count, width=width, components=components, classes=classes)
        self.classes, self.row_values = classes, 3 * count * width
        self.register_buffer("inputs", torch.zeros(count, width, dtype=torch.long))
        self.register_buffer("natural", torch.zeros(count, 3 * width, components))
        self.register_buffer("log_weights", torch.zeros(count, 1, components))
        self.register_buffer("labels", torch.zeros(components, dtype=torch.long))

    def log_ratios(self, z: Tensor) -> Tensor:
        """log p(window | class) − log p(window), where all classes count alike: (B, count, classes).

        Many rows on a CPU go through a kernel in float32, the precision in which the windows were fitted.
        """
        if self.compiles(z):
            return self._compiled_log_ratios(z).to(self.natural.dtype).permute(2, 0, 1)
        statistics, count = self._statistics(z), len(self.natural)
        shares = statistics.new_zeros(count, self.classes, len(z))
        for some in row_blocks(count, 16 * len(self.labels) * len(z), z.device):
            joint = torch.baddbmm(self.log_weights[some], statistics[some], self.natural[some], beta=BITS, alpha=BITS)
            joint.sub_(joint.amax(2, keepdim=True)).clamp_(min=-_LARGEST_GAP * BITS).exp2_()
            shares[some].index_add_(1, self.labels, joint.mT.contiguous())
        return shares.div_(shares.mean(1, keepdim=True)).add_(_LEAST_SHARE).log_().permute(2, 0, 1)

    def compiles(self, z: Tensor) -> bool:
        return len(z) * self.log_weights.numel() >= _LEAST_COMPILED_WORK and has_kernels(z.device)

    def gathered(self, z: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The inputs that any window sees, in float32, and the places of each window's statistics among their powers.

        If all rows have the same cells, the first third of the statistics are constants, which come last, as
        (count, 1, width). Otherwise that is empty.
        """
        used, places = self.inputs.unique(return_inverse=True)
        gaps = (z := F.pad(z.float(), (0, 1), value=math.nan).index_select(1, used)).isnan()
        constants = (~gaps[0]).float()[places[:, None]]
        constants = constants if torch.equal(gaps, gaps[:1].expand_as(gaps)) else constants[..., :0]
        return z, torch.cat([places + power * len(used) for power in range(3)], 1), constants

    def without_constants(self, places: Tensor, constants: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The other statistics' places and weights, and log-weights that have taken in what the constants add."""
        of_constants, natural = self.natural.tensor_split([constants.shape[2]], 1)
        return places[:, constants.shape[2] :], natural, self.log_weights + constants.to(natural) @ of_constants

    def _compiled_log_ratios(self, z: Tensor) -> Tensor:
        """(count, classes, B)."""
        from beliefnets.projection.compiled import jit, lanes, table_windows

        z, places, constants = self.gathered(z)
        places, natural, log_weights = self.without_constants(places, constants)
        powers = powers_of(F.pad(z.T, (0, -len(z) % lanes.LANES)), 0)
        ratios = powers.new_empty(len(places), self.classes, powers.shape[1])
        natural, log_weights = natural.mT.flatten(0, 1).float() * BITS, log_weights[:, 0].float() * BITS
        parts = powers, places, natural, log_weights, class_bounds(self.labels), ratios.flatten(0, 1)
        arguments: list[Any] = [*(part.contiguous().numpy() for part in parts), _LARGEST_GAP * BITS, _LEAST_SHARE]
        work = len(z) * len(self.labels) * (places.shape[1] + _EXPONENTIAL_WORK)
        jit.in_threads(lambda begin, end: table_windows.log_ratios(begin, end, *arguments), len(places), work)
        return ratios[..., : len(z)]

    def _statistics(self, z: Tensor) -> Tensor:
        """(B, inputs) -> (count, B, 3 × width)."""
        return powers_of(F.pad(z.to(self.natural.dtype), (0, 1), value=math.nan)[:, self.inputs].transpose(0, 1))


def powers_of(z: Tensor, axis: int = -1) -> Tensor:
    """Whether each value is present, the value, and its square."""
    values = z.nan_to_num()
    return torch.cat([(z * 0 + 1).nan_to_num_(), values, values.square()], axis)


def class_bounds(labels: Tensor, classes: int = 0) -> Tensor:
    """Where each class begins once they are in order, and where the last one ends."""
    return F.pad(labels.bincount(minlength=classes).cumsum(0), (1, 0))
