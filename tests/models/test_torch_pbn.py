"""The density of a user's own network, against closed forms, quadrature and the same map as a dense layer."""

import copy

import pytest
import torch
from scipy import stats
from torch import nn
from torch.autograd import gradcheck, gradgradcheck
from torch.func import functional_call

import beliefnets
from beliefnets import PBN, TED, Monotone, SmoothReLU, log_projection
from beliefnets.projection.ranges import RANGES
from tests.references import midpoints


def inputs(rows, *shape):
    return 0.1 + 0.8 * torch.rand(rows, *shape, dtype=torch.float64)


def shaken(module):
    """In float64 and eval mode, with no parameter or statistic of an activation or a BatchNorm at its neutral start."""
    for part in module.modules():
        if isinstance(part, Monotone):
            part.log_slopes.data.normal_(0, 0.5)
        elif isinstance(part, nn.BatchNorm1d | nn.BatchNorm2d):
            part.weight.data.uniform_(0.5, 2)[0] *= -1
            part.bias.data.normal_(0, 0.3), part.running_mean.normal_(0, 0.3), part.running_var.uniform_(0.5, 2)
    return module.double().eval()


def as_dense(affine, x):
    """A Linear layer with the same map on flat rows, found by calling it. It shares no code with the band."""
    size = x[0].numel()
    bias = affine(torch.zeros_like(x[:1])).flatten()
    linear = nn.Linear(size, len(bias)).double()
    del linear.weight, linear.bias
    linear.weight, linear.bias = (affine(torch.eye(size).double().view(size, *x.shape[1:])).flatten(1) - bias).T, bias
    # The PBN takes its dtype from a parameter.
    linear.unused = nn.Parameter(x.new_zeros(()))
    return linear


CONVOLUTIONS = {
    "strided": (lambda: nn.Conv2d(1, 2, 4, stride=2, padding=1), (1, 10, 8)),
    "uneven": (lambda: nn.Conv2d(2, 3, (3, 2), stride=(2, 1), padding=(1, 0), bias=False), (2, 7, 5)),
    "dilated": (lambda: nn.Conv2d(2, 1, 3, dilation=(2, 1)), (2, 11, 6)),
    "grouped": (lambda: nn.Conv2d(4, 2, 2, groups=2), (4, 5, 5)),
    "same": (lambda: nn.Conv2d(3, 1, (4, 2), padding="same", padding_mode="replicate"), (3, 8, 5)),
    "reflected": (lambda: nn.Conv2d(1, 2, 3, stride=2, padding=1, padding_mode="reflect"), (1, 9, 10)),
    "circular": (lambda: nn.Conv2d(1, 1, 3, stride=2, padding=1, padding_mode="circular"), (1, 20, 7)),
    "with gaps": (lambda: nn.Conv1d(2, 1, 2, stride=3, padding="valid"), (2, 70)),
    "signal": (lambda: nn.Conv1d(1, 2, 9, stride=3, padding=2), (1, 101)),
    "one window": (lambda: nn.Conv1d(1, 3, 12), (1, 12)),
    "last axis": (lambda: nn.Linear(7, 3), (2, 5, 7)),
}


@pytest.mark.parametrize(
    ("name", "data_range"),
    [(name, "unit") for name in CONVOLUTIONS] + [("strided", name) for name in RANGES if name != "unit"],
)
def test_a_convolution_is_the_same_map_as_a_dense_layer(name, data_range):
    build, shape = CONVOLUTIONS[name]
    layer, x = build().double(), inputs(3, *shape).requires_grad_()

    def answers(*layers):
        pbn = PBN(nn.Sequential(*layers, nn.Sigmoid()), data_range)
        value = pbn.log_prob(x)
        return (
            value,
            *torch.autograd.grad(value @ x.new_tensor([1, -2, 3]), (x, *layer.parameters())),
            pbn.reconstruct(x),
        )

    torch.testing.assert_close(answers(layer), answers(nn.Flatten(), as_dense(layer, x)), rtol=1e-6, atol=1e-6)


def test_float32_agrees_with_float64_through_a_deep_convolutional_network():
    layers = nn.Conv2d(1, 3, 4, 2, 1), nn.ELU(), nn.Conv2d(3, 4, 3, 2), nn.Tanh(), nn.Flatten(), nn.Linear(36, 5)
    pbn, x = PBN(nn.Sequential(*layers), "unit"), 0.05 + 0.9 * torch.rand(6, 1, 14, 14) ** 4
    narrow = pbn.log_prob(x)
    assert narrow.dtype == torch.float32
    assert (narrow - pbn.double().log_prob(x.double())).abs().max() < 0.01


# With the density that the output then has.
ACTIVATIONS = [
    (nn.Sigmoid(), stats.uniform()),
    (TED(), stats.uniform()),
    (nn.Tanh(), stats.uniform(-1, 2)),
    (nn.Softsign(), stats.uniform(-1, 2)),
    (nn.Softplus(2), stats.expon(0, 0.5)),
    (nn.LogSigmoid(), stats.weibull_max(1)),
    (nn.ELU(0.7, inplace=True), stats.expon(-0.7)),
    (nn.CELU(2), stats.expon(-2, 2)),
    (nn.SELU(), stats.expon(-1.7580993408473766, 1.0507009873554805)),
    (SmoothReLU(), stats.halfnorm()),
    (nn.LeakyReLU(0.2), stats.norm()),
    (nn.PReLU(3), stats.norm()),
    (Monotone(3), stats.norm()),
    (nn.Identity(), stats.norm()),
    (nn.Sequential(nn.BatchNorm1d(3), nn.Dropout()), stats.norm()),
    (nn.Sequential(nn.BatchNorm1d(3), Monotone(), nn.BatchNorm1d(3), nn.Sigmoid()), stats.uniform()),
]


@pytest.mark.parametrize(("top", "density"), ACTIVATIONS, ids=[type(top).__name__ for top, _ in ACTIVATIONS])
def test_the_density_is_equation_20_and_the_samples_give_the_outputs_density(top, density):
    linear, top, x = nn.Linear(9, 3).double(), shaken(copy.deepcopy(top)), inputs(5, 9)
    u = linear(x)
    output = top(u.clone())
    log_slopes = torch.autograd.grad(output.sum(), u)[0].abs().log()
    log_g = log_slopes + torch.tensor(density.logpdf(output.detach()))
    expected = log_projection(x, linear.weight.T, "unit") + log_g.sum(1)
    torch.testing.assert_close(PBN(nn.Sequential(linear, top), "unit").log_prob(x), expected)

    pbn = PBN(nn.Sequential(linear, top), "real")
    assert stats.kstest(pbn.network(pbn.sample(500)).detach().flatten(), density.cdf).pvalue > 1e-3
    assert pbn.efficiency == 1


def test_batch_norm_after_an_activation_is_part_of_the_next_layer():
    first = nn.Conv2d(1, 3, 2, 2), nn.Tanh()
    second = nn.Sequential(nn.BatchNorm2d(3), nn.Dropout2d(), nn.Conv2d(3, 2, 3, padding=1))
    network, x = shaken(nn.Sequential(nn.Unflatten(1, (1, 10, 8)), *first, second)), inputs(3, 80)
    folded = nn.Sequential(*network[:3], nn.Flatten(), as_dense(second, network[:3](x)))
    torch.testing.assert_close(PBN(network, "unit").log_prob(x), PBN(folded, "unit").log_prob(x))


def test_a_deep_density_on_the_real_range_integrates_to_one():
    layers = nn.Conv1d(1, 1, 2), nn.BatchNorm1d(1), Monotone(), nn.Flatten(), nn.Linear(2, 1), nn.Sigmoid()
    pbn = PBN(shaken(nn.Sequential(Monotone(), *layers)), "real")
    pbn.network[1].weight.data = torch.tensor([[[1.0, 0.4]]]).double()
    pbn.network[5].weight.data = torch.tensor([[1.5, -1.0]]).double()
    pbn.side_location.data.fill_(-0.3), pbn.side_log_scale.data.fill_(-0.6)
    grid, cell = midpoints(-3.2, 3.2, 44, 3)
    x = grid.sinh()
    with torch.no_grad():
        masses = pbn.log_prob(x[:, None]).exp() * grid.cosh().prod(1) * cell
    assert masses.sum() == pytest.approx(1, abs=0.02)
    samples = pbn.sample(4000)[:, 0]
    for edge in (-1, 0, 0.9):
        edge = grid[:, 0].unique().diff()[0] * round(edge / (6.4 / 44))
        assert ((samples < edge.sinh()).double().mean(0) - masses @ (grid < edge).double()).abs().max() < 0.03


@pytest.mark.parametrize("data_range", ["unit", "positive", "truncated_gaussian"])
def test_a_convolutions_density_integrates_to_the_efficiency_and_its_samples_match_it(data_range):
    """The tolerance is the saddle point's error, for 2 or 3 features of 14 inputs."""
    network = nn.Sequential(nn.Conv1d(1, 1, 8, stride=6), nn.Sigmoid()).double()
    network[0].weight.data = torch.tensor([[[1, -1.1, 0.9, 1, -1, -0.8, 1.2, -1]]]).double() * 2
    pbn = PBN(network, data_range)
    unit = RANGES[data_range].unit
    x = unit.sample(torch.zeros(8000, 14).double())
    with torch.no_grad():
        weights = (pbn.log_prob(x[:, None]) - unit.log_base(x).sum(1)).exp()
    samples = pbn.sample(1500)[:, 0]
    assert weights.mean() / pbn.efficiency == pytest.approx(1, abs=0.07)
    for statistic in (lambda x: x[:, 0], lambda x: x.sum(1), lambda x: network(x[:, None])[:, 0, 1].detach()):
        edges = statistic(samples).quantile(torch.tensor([0.25, 0.5, 0.75]).double())
        masses = torch.bincount(torch.bucketize(statistic(x).contiguous(), edges), weights) / weights.sum()
        assert (masses - 0.25).abs().max() < 0.04


@pytest.mark.parametrize("method", ["log_prob", "reconstruct"])
@pytest.mark.parametrize(
    ("data_range", "activation"), [("unit", TED()), ("positive", Monotone()), ("real", SmoothReLU())], ids=str
)
def test_first_and_second_derivatives_in_the_input_and_every_parameter(data_range, activation, method):
    layers = nn.Conv1d(1, 1, 4, 2), nn.BatchNorm1d(1), activation, nn.Flatten(), nn.Linear(10, 6), nn.Sigmoid()
    pbn = PBN(shaken(nn.Sequential(*layers)), data_range)
    pbn.network[0].weight.data *= 10
    pbn.forward = getattr(pbn, method)
    names, values = zip(*pbn.named_parameters(), strict=True)

    def function(x, *values):
        return functional_call(pbn, dict(zip(names, values, strict=True)), x)

    # One direction through all the arguments at once costs a fraction of a check of each.
    points = [0.4 + 0.2 * inputs(2, 1, 22), *(value.detach() for value in values)]
    directions = [torch.randn(*point.shape, 2).double() / 10 for point in points]

    def along(t):
        return function(*(point + direction @ t for point, direction in zip(points, directions, strict=True)))

    t = torch.zeros(2, dtype=torch.float64, requires_grad=True)
    assert gradcheck(along, t, fast_mode=True)
    assert gradgradcheck(along, t, fast_mode=True, check_undefined_grad=False)
    plain = torch.autograd.grad(along(t).square().sum(), t)[0]
    torch.testing.assert_close(torch.func.grad(lambda t: along(t).square().sum())(t), plain)


@pytest.mark.parametrize("activation", [TED(), SmoothReLU(), Monotone(2)], ids=str)
def test_the_activations_can_be_differentiated_twice(activation):
    u = torch.tensor([[-30, -5.5], [-4.5, -0.1], [0, 0.2], [3, 12]], dtype=torch.float64, requires_grad=True)
    activation = shaken(activation)
    for function in (
        activation,
        *([activation.inverse, activation.log_slope] if isinstance(activation, Monotone) else []),
    ):
        assert gradcheck(function, u, fast_mode=True)
        assert gradgradcheck(function, u, fast_mode=True)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_monotone_starts_as_the_identity_and_stays_invertible(dtype):
    activation = Monotone(20).to(dtype)
    u = torch.linspace(-6, 6, 201, dtype=dtype).sinh()[:, None].expand(-1, 20)
    torch.testing.assert_close(activation(u), u)
    activation.log_slopes.data.uniform_(-3, 3)
    assert (activation(u).diff(dim=0) > 0).all()
    blur = 3000 * torch.finfo(dtype).eps
    torch.testing.assert_close(activation.inverse(activation(u)), u, rtol=blur, atol=blur)


@pytest.mark.parametrize("data_range", RANGES)
@pytest.mark.parametrize("activation", [nn.Tanh(), nn.ELU(), SmoothReLU(), Monotone(2)], ids=str)
def test_dual_is_a_copy_of_the_same_density(data_range, activation, tmp_path):
    layers = nn.Conv2d(1, 2, 3, 2), nn.BatchNorm2d(2), activation, nn.BatchNorm2d(2), nn.Dropout(), nn.Flatten()
    network, x = (
        shaken(nn.Sequential(nn.Unflatten(1, (1, 7, 7)), *layers, nn.Linear(18, 3), nn.Sigmoid())),
        inputs(4, 49),
    )
    beliefnets.dual(network, data_range).save(tmp_path / "dual.pt")
    copied = torch.from_numpy(beliefnets.load(tmp_path / "dual.pt").score_samples(x))
    torch.testing.assert_close(PBN(network, data_range).log_prob(x), copied)
