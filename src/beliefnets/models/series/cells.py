"""How odd a cell of a series is, wherever it lies: its distance under one Gaussian for all cells."""

__all__ = ["CellGaussian"]

import torch
from torch import Tensor

from beliefnets.models.base import Storable

_MOST_CELLS, _FLOOR = 8000, 0.05


class CellGaussian(Storable):
    kind = "cell_gaussian"
    mean: Tensor
    whitener: Tensor

    def __init__(self, width: int) -> None:
        super().__init__(width=width)
        self.register_buffer("mean", torch.zeros(width))
        self.register_buffer("whitener", torch.eye(width))

    def fit(self, cells: Tensor) -> "CellGaussian":
        """From their descriptions, (count, width). The fewer there are, the higher is the floor of each variance."""
        cells = cells[:: 1 + len(cells) // _MOST_CELLS].float()
        centred, identity = cells - cells.mean(0), torch.eye(cells.shape[1], dtype=torch.float64)
        covariance = (centred.T @ centred).double() / len(cells)
        floor = (_FLOOR + cells.shape[1] / len(cells)) * covariance.diagonal().mean() + 1e-9
        factor = torch.linalg.cholesky(covariance + floor * identity)
        whitener = torch.linalg.solve_triangular(factor, identity, upper=False).T
        usual = (covariance @ whitener * whitener).sum().clamp(min=1).sqrt()
        self.mean, self.whitener = cells.mean(0), (whitener / usual).float().contiguous()
        return self

    def forward(self, cells: Tensor) -> Tensor:
        """(..., width) -> (...). The training cells have a mean square of 1."""
        return ((cells.to(self.mean) - self.mean) @ self.whitener).norm(dim=-1)
