"""The band's linear algebra against the dense one."""

import pytest
import torch
from torch.nn.functional import conv2d

from beliefnets.projection.banded import Banded, Tridiagonal
from beliefnets.projection.maps import WithSum
from beliefnets.projection.windows import Windows, band_of


@pytest.mark.parametrize("blocks", [1, 2, 3, 4, 5, 6, 7, 12])
def test_cyclic_reduction_gives_the_determinant_the_solution_and_the_inverses_band(blocks):
    near = (torch.arange(blocks)[:, None] - torch.arange(blocks)).abs() <= 1
    noise = torch.randn(2, 3 * blocks, 3 * blocks).double() * torch.kron(near.double(), torch.ones(3, 3))
    matrices, sides = noise + noise.mT + 12 * torch.eye(3 * blocks), torch.randn(2, 3 * blocks, 4).double()

    def band(dense):
        cut = dense.view(2, blocks, 3, blocks, 3)
        return [cut.diagonal(offset, 1, 3).permute(3, 0, 1, 2) for offset in (0, 1)]

    factors, half_log_det, _ = Tridiagonal.factorise(*band(matrices))
    torch.testing.assert_close(half_log_det, matrices.logdet() / 2)
    solved = factors.solve(sides.view(2, blocks, 3, 4).transpose(0, 1).mT).mT.transpose(0, 1).flatten(1, 2)
    torch.testing.assert_close(solved, torch.linalg.solve(matrices, sides))
    torch.testing.assert_close(list(factors.inverse()), band(matrices.inverse().contiguous()))

    matrices[1, -1, -1] = -1
    assert Tridiagonal.factorise(*band(matrices))[2].isfinite().tolist() == [True, False]


@pytest.mark.parametrize("with_sum", [False, True])
def test_the_hessians_of_a_convolution_are_those_of_its_matrix(with_sum):
    kernel = torch.randn(2, 1, 4, 3).double().requires_grad_()
    basis = Banded.of_kernel(kernel, Windows((1, 12, 9), 2, (4, 3), (2, 2), (1, 1), ((1, 1), (0, 0))))
    matrix = conv2d(torch.eye(108).double().view(-1, 1, 12, 9), kernel, stride=2, padding=(1, 0)).flatten(1)
    if with_sum:
        basis, matrix = WithSum(basis), torch.cat([matrix, torch.ones(108, 1)], 1)
    torch.testing.assert_close(basis.matrix(), matrix)

    variance, weights, right = torch.rand(3, 108).double(), torch.randn(3, 108).double(), torch.randn(3, basis.features)
    hessians, inverse = basis.hessians(), (matrix.T * variance[:, None] @ matrix).inverse()
    factors, rows = hessians.factorise(variance), torch.tensor([2, 0])
    torch.testing.assert_close(factors.half_log_det, -inverse.logdet() / 2)
    expected = (inverse @ right.double()[..., None])[rows, :, 0]
    torch.testing.assert_close(hessians.solver(factors, rows)(right.double()[rows]), expected)
    q, total = hessians.contractions(factors, weights)
    torch.testing.assert_close(q, (matrix @ inverse * matrix).sum(2))
    # The layouts differ, so the two gradients are compared where they meet: at the kernel.
    dense = (weights[..., None] * matrix @ inverse).sum(0)
    torch.testing.assert_close(
        torch.autograd.grad(basis.values, kernel, total), torch.autograd.grad(matrix, kernel, dense)
    )


@pytest.mark.parametrize(("mode", "size"), [("zeros", 16), ("circular", 32)])
def test_the_band_runs_along_the_longer_axis_and_does_not_grow_with_it(mode, size):
    for shape in ((1, 16, 40), (1, 40, 16), (1, 16, 400)):
        band = band_of(Windows(shape, 2, (4, 4), (2, 2), (1, 1), ((1, 1), (1, 1)), mode))
        assert band.features.shape[1] == size
        assert band.inputs.size < 1.5 * shape[1] * shape[2]
