import copy

import pytest
import torch

from beliefnets.models.boltzmann import sparse
from beliefnets.models.boltzmann.sparse import Affine, sparse_rows
from beliefnets.settings.boltzmann import Contrastive
from beliefnets.training.boltzmann.updates import ContrastiveUpdate, Pace
from tests.models.enumeration import random_rbm, seeded


@pytest.fixture
def _any_size(monkeypatch):
    monkeypatch.setattr(sparse, "LEAST_WORK", 0)


@pytest.mark.usefixtures("_any_size")
@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize(("inputs", "outputs"), [(5, 32), (70, 33), (41, 100)])
def test_the_kernels_give_the_dense_product(inputs, outputs, transposed):
    x, weight, bias = torch.rand(9, inputs), torch.randn(inputs, outputs), torch.randn(outputs)
    x *= torch.rand(9, inputs) < 0.15
    x[0], x[-1] = 0, 1
    assert sparse_rows(x, outputs) is not None
    ours = Affine(weight.T.contiguous() if transposed else weight, bias, transposed=transposed)(x)
    torch.testing.assert_close(ours, (x.double() @ weight.double() + bias).float())


@pytest.mark.usefixtures("_any_size")
@pytest.mark.parametrize("transposed", [False, True])
def test_so_does_the_kernel_for_units_that_are_mostly_on(transposed, monkeypatch):
    monkeypatch.setattr("beliefnets.projection.compiled.sparse.HAS_WIDE_REGISTERS", True)
    monkeypatch.setattr(torch, "get_num_threads", lambda: 1)
    monkeypatch.delattr(torch.nn.functional, "linear")
    x, weight, bias = torch.rand(21, 41), torch.randn(41, 70), torch.randn(70)
    assert sparse_rows(x, 70) is None
    ours = Affine(weight.T.contiguous() if transposed else weight, bias, transposed=transposed)(x)
    torch.testing.assert_close(ours, (x.double() @ weight.double() + bias).float())


def test_the_kernels_are_chosen_by_share_size_and_threads(monkeypatch):
    noise = torch.rand(100, 784)
    few, many = (noise < 0.3).float(), (noise < 0.7).float()
    assert sparse_rows(few, 500).starts[-1] == few.sum()
    for x, width in ((many, 500), (few[:2], 500), (few.double(), 500), (few.repeat(4, 1), 31)):
        assert sparse_rows(x, width) is None
    monkeypatch.setattr(torch, "get_num_threads", lambda: 4)
    assert sparse_rows(few, 500) is None


@pytest.mark.parametrize("centring", [False, True])
def test_sparse_steps_are_the_dense_ones(centring, monkeypatch):
    start = random_rbm([("bernoulli", 70)], [("bernoulli", 45)], scale=0.1).float()
    v = (torch.rand(12, 70) < 0.15).float()
    start.initialise(v, seeded(), hidden_bias=-2)
    moves, move = [], sparse.SparseRows.move
    monkeypatch.setattr(sparse.SparseRows, "move", lambda *arguments: moves.append(move(*arguments)))

    def trained():
        update, generator = ContrastiveUpdate(copy.deepcopy(start), Contrastive(centring=centring)), seeded()
        for _ in range(3):
            update(v, 2, Pace(0.1, 0.8, 0.05), generator)
        return update.state_dict()

    dense = trained()
    monkeypatch.setattr(sparse, "LEAST_WORK", 0)
    torch.testing.assert_close(trained(), dense)
    assert len(moves) == 3
