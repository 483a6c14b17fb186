"""How a table's row is laid out: its numbers, and then each categorical column one-hot.

A missing number is NaN, and a missing category is NaN throughout its group. A category that the training data did not
have is 0 throughout its group.
"""

__all__ = ["Cells"]

from collections.abc import Sequence

import torch
from torch import Tensor


class Cells:
    """A row of ``numeric`` numbers and of categorical columns with ``sizes`` values each."""

    def __init__(self, numeric: int, sizes: Sequence[int]) -> None:
        self.numeric, self.sizes = numeric, list(sizes)
        self.columns, self.inputs = numeric + len(sizes), numeric + sum(sizes)
        self.firsts = torch.tensor([0, *[1] * numeric, *self.sizes]).cumsum(0)[:-1]
        """The place of each column's first input."""
        self._owners = torch.arange(self.columns).repeat_interleave(
            torch.tensor([1] * numeric + self.sizes, dtype=torch.long)
        )

    def by_column(self, values: Tensor) -> Tensor:
        """The sum within each categorical group: (..., inputs) -> (..., columns)."""
        return values.new_zeros(*values.shape[:-1], self.columns).index_add_(-1, self.owners(values), values)

    def by_input(self, values: Tensor) -> Tensor:
        """Each column's value in all its places: (..., columns) -> (..., inputs)."""
        return values[..., self.owners(values)]

    def owners(self, like: Tensor) -> Tensor:
        """The column of each input."""
        return self._owners.to(like.device)

    def unseen(self, x: Tensor) -> Tensor:
        """Whether each cell holds a category that the training data did not have: (B, inputs) -> (B, columns)."""
        found = self.by_column(x) == 0
        found[:, : self.numeric] = False
        return found

    def known(self, x: Tensor) -> Tensor:
        """x with each unseen category missing, since nothing is known of what goes with it."""
        return x.masked_fill(self.by_input(self.unseen(x)), torch.nan) if self.sizes else x

    def normalised(self, counts: Tensor) -> Tensor:
        """Counts of the categories, (..., inputs − numeric), as shares of their columns."""
        padded = torch.nn.functional.pad(counts, (self.numeric, 0))
        return counts / self.by_input(self.by_column(padded))[..., self.numeric :]

    def likeliest(self, x: Tensor) -> Tensor:
        """x with each group of scores replaced by its best category, one-hot."""
        groups = x[:, self.numeric :].split(self.sizes, 1) if self.sizes else ()
        hot = (torch.zeros_like(group).scatter_(1, group.argmax(1, keepdim=True), 1.0) for group in groups)
        return torch.cat([x[:, : self.numeric], *hot], 1)
