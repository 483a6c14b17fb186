"""What a torch user does with a module, and what a PBN must refuse."""

import copy
import math
import pickle

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn.utils import parametrizations, prune

from beliefnets import PBN, BeliefnetsError, BeliefnetsWarning, Monotone, dual
from tests.pretended_gpu import GPU, pretended_gpu


def convolutional(activation=None):
    return nn.Sequential(nn.Conv2d(1, 2, 4, 2, 1), activation or Monotone(2), nn.Flatten(), nn.Linear(32, 4))


def dense(*more):
    return nn.Sequential(nn.Linear(12, 5), nn.Sigmoid(), *more)


def images(rows=4):
    return 0.1 + 0.8 * torch.rand(rows, 1, 8, 8)


@pytest.mark.parametrize("data_range", ["unit", "positive", "real"])
def test_an_optimiser_raises_the_likelihood_through_the_users_own_parameters(data_range):
    network, x = convolutional(), images(16).cumsum(3) / 8
    pbn, before = PBN(network, data_range), copy.deepcopy(network.state_dict())
    optimizer, first = torch.optim.Adam(pbn.parameters(), 0.03), pbn(x).mean().item()
    for _ in range(12):
        optimizer.zero_grad()
        (-pbn(x).mean()).backward()
        optimizer.step()
    assert pbn.network is network
    assert pbn(x).mean() > first + 10
    assert all(parameter.grad.any() for parameter in pbn.parameters())
    assert not any(value.equal(before[name]) for name, value in network.state_dict().items())


def test_copies_pickles_and_state_dicts_give_the_same_density_and_samples(tmp_path):
    pbn, loaded, x = PBN(convolutional(), "real"), PBN(convolutional(), "real"), images()
    pbn.side_location.data.fill_(0.5)
    expected = pbn.log_prob(x), pbn.sample(2, generator=torch.Generator().manual_seed(1))
    torch.save(pbn.state_dict(), tmp_path / "state.pt")
    loaded.load_state_dict(torch.load(tmp_path / "state.pt"))
    for other in (loaded, copy.deepcopy(pbn), pickle.loads(pickle.dumps(pbn))):
        samples = other.sample(2, generator=torch.Generator().manual_seed(1))
        torch.testing.assert_close((other.log_prob(x), samples), expected, rtol=0, atol=0)


@pytest.mark.parametrize("data_range", ["unit", "positive"])
def test_every_tensor_is_where_a_gpu_needs_it(data_range):
    network = nn.Sequential(nn.Conv2d(1, 1, 4, 2, 1), nn.BatchNorm2d(1), Monotone()).eval()
    network[0].weight.data *= 30
    pbn, x = PBN(network, data_range), images(2)
    expected = pbn.log_prob(x)
    with pretended_gpu():
        pbn, x = pbn.to(GPU), x.to(GPU)
        answers = pbn.log_prob(x), pbn.reconstruct(x), pbn.sample(1, method="asymptotic")
        assert all(answer.is_cuda for answer in answers)
        torch.testing.assert_close(answers[0].cpu(), expected)


def test_autocast_and_inference_mode_change_nothing():
    pbn, x = PBN(convolutional(), "unit"), images()
    with torch.inference_mode(), torch.autocast("cpu"):
        value = pbn.log_prob(x)
    assert value.equal(pbn.log_prob(x))


@pytest.mark.parametrize("data_range", ["unit", "positive", "real"])
def test_an_empty_batch_gives_empty_answers(data_range):
    pbn, x = PBN(convolutional(nn.ELU()), data_range), images(0)
    assert (pbn.log_prob(x).shape, pbn.reconstruct(x).shape, pbn.sample(0).shape) == ((0,), x.shape, x.shape)
    pbn.log_prob(x).sum().backward()
    assert not pbn.network[0].weight.grad.any()


def test_sampling_takes_the_shape_that_it_is_told_or_has_seen_or_can_infer():
    pbn = PBN(nn.Sequential(nn.Conv1d(1, 1, 4, 2)), "real")
    with pytest.raises(BeliefnetsError, match=r"has seen none.*shape=\(1, 28, 28\)"):
        pbn.sample(2)
    assert pbn.sample(2, shape=(1, 30)).shape == (2, 1, 30)
    pbn.log_prob(torch.randn(1, 1, 50))
    assert pbn.sample(2).shape == (2, 1, 50)
    assert PBN(nn.Sequential(nn.Unflatten(1, (1, 9)), nn.Conv1d(1, 1, 3)), "real").sample(2).shape == (2, 9)
    for arguments, message in [
        ({"count": 1.5}, "whole number"),
        ({"count": 1, "shape": 50}, "sizes of one sample"),
        ({"count": 1, "shape": (50,)}, r"takes \(B, 1, L\), but is given \(B, 50\)"),
        ({"count": 1, "method": "gibbs"}, "Choose one of: exact"),
    ]:
        with pytest.raises(BeliefnetsError, match=message):
            pbn.sample(**arguments)


def test_a_network_that_takes_no_flat_input_is_built_all_the_same():
    pbn = PBN(nn.Sequential(nn.BatchNorm2d(1), nn.Flatten(), nn.Linear(64, 3)).eval(), "real")
    with pytest.raises(BeliefnetsError, match=r"fails on an input of shape \(16, 64\)"):
        pbn.sample(1)
    assert (pbn.log_prob(images()).shape, pbn.sample(1).shape) == ((4,), (1, 1, 8, 8))


def test_a_convolution_too_large_to_walk_still_has_the_other_samplers():
    network = nn.Sequential(nn.Conv1d(1, 1, 8, 8, bias=False))
    network[0].weight.data = torch.tensor([[[9.0, -9] * 4]])
    with pytest.raises(BeliefnetsError, match=r"Layer 0 \(Conv1d\): Exact sampling would need the dense matrix"):
        PBN(network, "unit").sample(1, shape=(1, 6000))
    z = network(PBN(network, "unit").sample(1, shape=(1, 6000), method="mean"))
    assert z.std().item() == pytest.approx(1, abs=0.1)


def test_a_network_that_cannot_be_sampled_says_which_layer_is_at_fault():
    with pytest.raises(BeliefnetsError, match=r"efficiency is near zero.*Layer 0 \(Linear\)"):
        PBN(nn.Sequential(nn.Linear(12, 9), nn.Sigmoid()), "unit").sample(100)


def test_a_reconstruction_keeps_the_output_or_warns():
    network, x = convolutional(nn.ELU()), images()
    torch.testing.assert_close(network(PBN(network, "real").reconstruct(x)), network(x))
    network = nn.Sequential(nn.Linear(6, 4), nn.Sigmoid(), nn.Linear(4, 1))
    network[0].weight.data /= 30
    network[0].bias.data = torch.tensor([2.0, -2, 2, 2])
    with pytest.warns(BeliefnetsWarning, match="no manifold in a lower layer"):
        assert 0 < PBN(network, "unit").reconstruct(torch.rand(2, 6)).min() < 1


@pytest.mark.parametrize("layer", [nn.Dropout(), nn.BatchNorm1d(5)], ids=lambda layer: type(layer).__name__)
def test_training_mode_is_an_error_and_changes_nothing(layer):
    pbn, x = PBN(dense(layer), "unit"), torch.rand(3, 12)
    expected = pbn.eval().log_prob(x)
    for call in (
        pbn.train().log_prob,
        pbn.reconstruct,
        lambda _: pbn.sample(1),
        lambda x: dual(pbn.network, "unit", x),
    ):
        with pytest.raises(BeliefnetsError, match=rf"Layer 2 \({type(layer).__name__}\) is in training mode.*eval"):
            call(x)
    assert pbn.eval().log_prob(x).equal(expected)


def test_a_network_that_changes_is_read_again_or_refused():
    pbn, x = PBN(network := dense(), "unit"), torch.rand(3, 12)
    network[0] = nn.Linear(12, 4)
    network.append(nn.Linear(4, 2)).double()
    assert pbn.log_prob(x.double()).equal(PBN(network, "unit").log_prob(x.double()))
    for layer, message in [(nn.ReLU(), r"Layer 1 \(ReLU\) has no dual"), (nn.LeakyReLU(), "Build a new PBN")]:
        network[1] = layer
        with pytest.raises(BeliefnetsError, match=message):
            pbn.log_prob(x.double())


REPARAMETRISATIONS = {
    "spectral_norm": nn.utils.spectral_norm,
    "parametrised spectral_norm": parametrizations.spectral_norm,
    "weight_norm": parametrizations.weight_norm,
    "pruning": lambda layer: prune.random_unstructured(layer, "weight", 0.2),
}


@pytest.mark.parametrize("name", REPARAMETRISATIONS)
def test_a_reparametrised_weight_is_the_one_that_the_network_uses(name):
    network, plain, x = dense(), dense(), torch.rand(30, 12)
    REPARAMETRISATIONS[name](network[0])
    for parameter in network.parameters():
        parameter.data.normal_(0, 0.3)  # which leaves a power iteration far from its end
    pbn = PBN(network, "unit")
    (-pbn.log_prob(x).mean()).backward()
    assert all(parameter.grad.any() for parameter in network.parameters())
    # After a step, a hook's copy of the weight is out of date until the network is called.
    torch.optim.SGD(network.parameters(), 0.5).step()
    pbn.eval()
    features, value = dual(network, "unit", x).transform(x), pbn.log_prob(x)
    np.testing.assert_allclose(features, network[0](x).detach(), atol=1e-4)
    plain[0].weight.data, plain[0].bias.data = network[0].weight.data, network[0].bias.data
    torch.testing.assert_close(value, PBN(plain, "unit").log_prob(x))


def test_dual_refuses_a_network_that_moves_at_each_call_and_leaves_it_as_it_was():
    network = dense()
    nn.utils.spectral_norm(network[0])
    before = copy.deepcopy(network.state_dict())
    with pytest.raises(BeliefnetsError, match="changes from one call to the next"):
        dual(network)
    torch.testing.assert_close(network.state_dict(), before, rtol=0, atol=0)


class Doubling(nn.Sequential):
    def forward(self, x):
        return super().forward(2 * x)


class Block(nn.Sequential):
    pass


class Gained(nn.Linear):
    def forward(self, x):
        return 2 * super().forward(x)


def hooked(hook):
    network = dense()
    network[0].register_forward_hook(hook)
    return network


@pytest.mark.parametrize("read", [PBN, dual])
@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: Doubling(*dense()), r"own forward of the network \(Doubling\)"),
        (lambda: nn.Sequential(Doubling(*dense())), r"own forward of layer 0 \(Doubling\)"),
        (lambda: hooked(lambda module, x, output: 1.001 * output), r"a hook on layer 0 \(Linear\)"),
        (lambda: nn.Sequential(Gained(12, 3)), r"Layer 0 \(Gained\) has no dual"),
        (lambda: dense(nn.MaxPool1d(2)), r"Layer 2 \(MaxPool1d\) has no dual"),
        (lambda: dense(nn.Linear(5, 2), nn.GELU()), r"Layer 3 \(GELU\) has no dual"),
        (lambda: dense(nn.Linear(5, 2), nn.ELU(0)), r"Layer 3 \(ELU\) has no dual"),
        (lambda: dense(nn.Tanh()), r"Layer 2 \(Tanh\) does not follow a Linear"),
        (lambda: dense(nn.BatchNorm1d(5, track_running_stats=False)), "no running statistics"),
        (lambda: dense(nn.LazyLinear(2)), "no weights yet"),
        (lambda: dense(nn.Linear(5, 5)), r"Layer 2 \(Linear\) maps 5 inputs to 5"),
        (lambda: dense(nn.Unflatten(1, (1, 5)), nn.Conv1d(1, 2, 3)), r"Layer 3 \(Conv1d\) maps 5 inputs to 6"),
    ],
)
def test_both_refuse_by_name(read, build, message):
    with pytest.raises(BeliefnetsError, match=message):
        read(build(), "unit")


def test_a_subclass_or_a_hook_that_changes_nothing_is_taken_and_a_later_hook_is_caught():
    network, x = hooked(lambda *_: None), torch.rand(3, 12)
    pbn = PBN(Block(Block(*network)), "unit")
    np.testing.assert_allclose(pbn.log_prob(x).detach(), dual(pbn.network).score_samples(x), atol=1e-3)
    network[1].register_forward_pre_hook(lambda module, u: u[0].clamp(max=0))
    with pytest.raises(BeliefnetsError, match=r"a hook on layer 0.1 \(Sigmoid\)"):
        pbn.log_prob(x)


def test_dual_points_to_the_pbn_for_what_it_cannot_store():
    prelu = nn.PReLU(5)
    prelu.weight.data.uniform_(0.1, 1)
    for network, data in [
        (nn.Sequential(nn.Linear(12, 5), Monotone(), nn.Sigmoid()), torch.rand(9, 12)),
        (nn.Sequential(nn.Linear(12, 5), prelu), torch.rand(9, 12)),
        (nn.Sequential(nn.Conv1d(1, 1, 3, 2)), torch.rand(2, 1, 3000)),
    ]:
        with pytest.raises(BeliefnetsError, match=r"Layer \d \(\w+\).*Use beliefnets.PBN"):
            dual(network, "real", data)
        assert PBN(network, "real").log_prob(data).shape == data.shape[:1]


def test_duals_extra_columns_are_the_side_statistics_from_the_lowest_layer_up():
    network, x = convolutional(nn.Softplus()).double(), images(50).double()
    features = dual(network, "real", x).transform(x)
    matrix = network[0](torch.eye(64).double().view(-1, 1, 8, 8)).flatten(1) - network[0](0 * x[:1]).flatten(1)
    log_r, total = torch.linalg.lstsq(matrix, x.flatten(1).T, driver="gelsd").residuals.log(), network[:3](x).sum(1)
    np.testing.assert_allclose(
        features, torch.column_stack([network(x), log_r, total - total.mean()]).detach(), atol=1e-9
    )


def test_bad_inputs_are_named():
    pbn, x = PBN(convolutional(), "unit"), images()
    pbn.network[0].weight.data.abs_()
    for bad, message in [
        (x.numpy(), "Pass a tensor"),
        (x.double(), "x is torch.float64.*network is torch.float32"),
        (x[0], r"Layer 0 \(Conv2d\) takes \(B, 1, H, W\)"),
        (x[0, 0, 0], "batch's axis"),
        (x[..., :6], r"Layer 3 \(Linear\) takes 32 inputs, not 24"),
        (x[..., :1], "smaller than its kernel"),
        (x + 1, r"outside the range \[0, 1\]"),
        (x * math.nan, "not finite"),
        (0 * x, r"Layer 0 \(Conv2d\): No saddle point exists"),
    ]:
        with pytest.raises(BeliefnetsError, match=message):
            pbn.log_prob(bad)
    with pytest.raises(BeliefnetsError, match=r"Layer 0 \(Flatten\) changes the batch's axis"):
        PBN(nn.Sequential(nn.Flatten(0, 2), nn.Linear(8, 2)), "unit").log_prob(x)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda network: network[0].weight[1].copy_(-2 * network[0].weight[0]), r"Layer 0 \(Conv2d\).*full rank"),
        (lambda network: network[0].weight[1].zero_(), r"Layer 0 \(Conv2d\).*full rank"),
        (lambda network: network[3].weight[1].zero_(), r"Layer 3 \(Linear\).*full rank"),
        (lambda network: network[0].weight.fill_(math.nan), r"Layer 0 \(Conv2d\).*not finite"),
        (lambda network: network[3].bias.fill_(math.inf), r"Layer 3 \(Linear\).*not finite"),
        (lambda network: network[1].weight.zero_(), r"Layer 1 \(BatchNorm2d\).*no inverse"),
        (lambda network: network[3].weight.mul_(1e30), "log-density of row 0 is not finite"),
    ],
)
def test_bad_weights_are_named(spoil, message):
    pbn = PBN(convolutional(nn.BatchNorm2d(2)), "real").eval()
    with torch.no_grad():
        spoil(pbn.network)
    with pytest.raises(BeliefnetsError, match=message):
        pbn.log_prob(images())
