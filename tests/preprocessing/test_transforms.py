import pytest
import torch
from scipy import stats

from beliefnets import BeliefnetsError
from beliefnets.models.base import Model
from beliefnets.models.preprocessing.columns import Confine, Leading, Squash, Standardise, Unskew
from beliefnets.models.preprocessing.pipeline import Pipeline
from beliefnets.models.preprocessing.transforms import Dither, Logit, Rescale, Squeeze

TRANSFORMS = [
    Squeeze(0.1),
    Logit(),
    Rescale().fit(torch.rand(9, 5), 2.0),
    Dither(255),
    Standardise(5).set(torch.arange(5.0), torch.logspace(-2, 2, 5)).double(),
    Unskew(),
    Squash(),
    Confine(0.4, upper=True),
    Leading([Unskew(), Squash()], 2),
]


@pytest.mark.parametrize("transform", TRANSFORMS, ids=lambda transform: transform.kind)
def test_the_jacobian_is_autograds_and_the_inverse_undoes_it(transform):
    x = torch.randint(1, 255, (1, 5)).double() / 255
    y, log_det = transform(x)
    jacobian = torch.autograd.functional.jacobian(lambda row: transform(row[None])[0][0], x[0])
    torch.testing.assert_close(log_det[0], jacobian.slogdet().logabsdet)
    torch.testing.assert_close(transform.inverse(y), x, rtol=0, atol=0.5 / 255 if transform.kind == "dither" else 1e-9)


def test_dither_is_uniform_independent_and_the_same_in_any_batch():
    x = (torch.rand(2000, 40) < 0.3).float()
    y = Dither(1020)(x)[0]
    noise = y.double() * 1021 - x * 1020
    assert 0 < y.min() < y.max() < 1
    assert stats.kstest(noise.flatten(), "uniform").pvalue > 1e-3
    assert (noise.T.corrcoef() - torch.eye(40)).abs().max() < 0.1
    assert Dither(1020)(x[5:7])[0].equal(y[5:7])


def test_the_logit_of_an_edge_is_an_error():
    with pytest.raises(BeliefnetsError, match=r"model\.squeeze"):
        Logit()(torch.tensor([[0.5, 1.0]]))


class Normal(Model):
    def log_density(self, x):
        return torch.distributions.Normal(0.0, 0.5).log_prob(x).sum(1)

    def reconstruct(self, x):
        return 100 * x


def test_a_pipelines_density_is_in_the_datas_units_and_its_outputs_in_the_datas_range():
    pipeline = Pipeline([Squeeze(0.05), Logit()], Normal(), 0.0, 1.0)
    x = torch.linspace(0, 1, 2001)[:, None]
    assert torch.trapezoid(pipeline.log_density(x).exp(), x[:, 0]) == pytest.approx(1, abs=1e-4)
    assert pipeline.reconstruct(torch.tensor([[0.2, 0.8]])).tolist() == [[0, 1]]
    with pytest.raises(BeliefnetsError, match="divide 8-bit pixels by 255"):
        pipeline.log_density(255 * x)
