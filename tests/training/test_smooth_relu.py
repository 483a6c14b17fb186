"""The truncated Gaussian and the trainable activation, as config keys of the built-in models."""

import numpy as np
import pytest
import torch
from scipy import stats

import beliefnets
from beliefnets import BeliefnetsError
from beliefnets.data.reading import read_data
from beliefnets.models.boltzmann.partition import exact_log_partition
from beliefnets.models.boltzmann.rbm import RBM
from beliefnets.models.boltzmann.unit_groups import UnitGroup
from beliefnets.settings.boltzmann import DbnAutoencoder, Harmonium, Rbm
from beliefnets.settings.mnist import Mnist389r
from beliefnets.settings.pbn import AutoencoderPbn, DeterministicPbn, GenerativePbn
from tests import fitting
from tests.references import midpoints

TRUNCATED = "truncated_gaussian"


@pytest.fixture(scope="module")
def splits():
    return read_data(Mnist389r(train_per_class=40, test_per_class=30), 0)


@pytest.mark.filterwarnings("ignore:Some codes had no manifold")
@pytest.mark.parametrize(
    "settings",
    [
        GenerativePbn(data_range=TRUNCATED, activation="smooth_relu", hidden=6, steps=8),
        GenerativePbn(data_range="real", activation="monotone", layers=[12], hidden=6, steps=8),
        DeterministicPbn(data_range="real", activation="monotone", layers=[12], hidden=6, steps=8),
        AutoencoderPbn(data_range=TRUNCATED, activation="smooth_relu", layers=[12], hidden=6, steps=20),
    ],
    ids=lambda settings: f"{settings.name}-{settings.activation}",
)
def test_a_pbn_learns_and_is_stored(settings, splits, tmp_path):
    outcome = fitting.train(settings, splits, folds=0)
    losses = [value for _, value in list(outcome.curves.values())[-1]]
    assert losses[-1] < losses[0] - 0.01
    assert outcome.metrics["test/error"].value < 0.2
    slopes = [value for name, value in outcome.model.module.state_dict().items() if "stack.0.activation" in name]
    assert [bool(value.any()) for value in slopes] == [True] * 3 * (settings.activation == "monotone")
    outcome.model.save(tmp_path / "model.pt")
    x = splits.test.x[:3]
    np.testing.assert_array_equal(beliefnets.load("model.pt").score_samples(x), outcome.model.score_samples(x))


def test_an_rbm_with_truncated_visible_units_has_a_density_and_samples_it():
    rbm = RBM([UnitGroup(TRUNCATED, 2)], [UnitGroup("bernoulli", 3)]).double().requires_grad_(False)
    for parameter in rbm.parameters():
        parameter.normal_(0, 0.7)
    rbm.log_partition.fill_(exact_log_partition(rbm))
    rbm.log_partition_error.zero_()
    grid, cell = midpoints(0, 10, 300, 2)
    masses = rbm.log_density(grid).exp() * cell
    assert masses.sum() == pytest.approx(1, abs=1e-3)
    samples = rbm.gibbs(torch.ones(4000, 2).double(), 20, None)
    torch.testing.assert_close(samples.mean(0), masses @ grid, rtol=0, atol=0.05)


@pytest.mark.parametrize("side", ["visible_unit", "hidden_unit"])
def test_an_rbm_learns_a_table_with_negative_values(side):
    generator = np.random.default_rng(0)
    x = 4 * generator.integers(2, size=(300, 1)) - 3 + 0.5 * generator.normal(size=(300, 4))
    options = {side: TRUNCATED, "epochs": 30, "annealing.steps": 100}
    model = beliefnets.RBM(2, options=options, random_state=0).fit(x)
    independent = stats.norm(x.mean(0), x.std(0)).logpdf(x).sum(1).mean()
    assert model.score(x) > independent + 1


@pytest.mark.parametrize(
    "settings",
    [
        Rbm(visible_unit=TRUNCATED, hidden_unit=TRUNCATED),
        Rbm(visible_unit="gaussian", hidden_unit=TRUNCATED),
        Harmonium(visible_unit=TRUNCATED),
        DbnAutoencoder(visible_unit=TRUNCATED, layers=[]),
    ],
)
def test_a_pair_without_a_density_is_refused(settings):
    with pytest.raises(BeliefnetsError, match=r"both gaussian, whole or truncated|right under the Gaussian code"):
        settings.check("model.")
