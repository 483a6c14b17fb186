"""What a researcher can take out of an RBM, against scikit-learn and enumeration."""

import itertools
from pathlib import Path

import numpy as np
import pytest
from sklearn.neural_network import BernoulliRBM

import beliefnets
from beliefnets import RBM, PBNDensity

STATES = np.array(list(itertools.product([0.0, 1.0], repeat=5)))
RANDOM = np.random.default_rng(0)
BITS = (RANDOM.random((300, 5)) < np.where(RANDOM.random((300, 1)) < 0.5, 0.15, 0.85)).astype(float)


@pytest.fixture(scope="module")
def rbm():
    return RBM(3, epochs=30, learning_rate=0.2, options={"measure_every": 10}, random_state=0).fit(BITS)


def test_the_weights_give_scikit_learn_the_same_model(rbm):
    twin = BernoulliRBM(3)
    for name in ("components_", "intercept_hidden_", "intercept_visible_"):
        setattr(twin, name, getattr(rbm, name))
    np.testing.assert_allclose(twin.transform(STATES), rbm.transform(STATES), atol=1e-5)
    energies = rbm.free_energy(STATES)
    np.testing.assert_allclose(energies - energies[0], (own := twin._free_energy(STATES)) - own[0], atol=1e-4)
    np.testing.assert_allclose(rbm.score_samples(STATES), -energies - np.log(np.exp(-energies).sum()), atol=1e-4)


def test_chains_start_where_they_are_told_and_end_at_the_models_probabilities(rbm):
    np.testing.assert_array_equal(rbm.sample(32, sweeps=0, start=STATES), STATES)
    ends = rbm.sample(8000, sweeps=60, start=STATES[:1], random_state=0)
    shares = np.bincount((ends @ 2 ** np.arange(4, -1, -1)).astype(int), minlength=32) / 8000
    np.testing.assert_allclose(shares, np.exp(rbm.score_samples(STATES)), atol=0.015)


def test_the_likelihood_is_followed_over_training(rbm):
    curve = rbm.curves_["rbm/train_log_likelihood_nats"]
    assert len(curve) >= 3
    assert curve[-1][1] == pytest.approx(rbm.score_samples(BITS).mean(), abs=0.01)


def test_the_diagnosis_has_the_exact_moments(rbm):
    found, p = rbm.diagnose(BITS, chains=1000, sweeps=200), np.exp(rbm.score_samples(STATES))
    np.testing.assert_allclose(found.means, [BITS.mean(0), p @ STATES], atol=0.03)
    exact = np.cov(STATES.T, aweights=p, ddof=0)[np.triu_indices(5, 1)]
    np.testing.assert_allclose(found.covariances[1], exact, atol=0.015)
    assert found.has_mixed
    assert 1 < found.mixing_sweeps < 30


def test_spins_come_back_as_spins():
    rbm = RBM(2, epochs=2, random_state=0).fit(2 * BITS - 1)
    assert set(np.unique(rbm.sample(20, sweeps=2, start=2 * STATES - 1))) == {-1, 1}


@pytest.mark.parametrize("model", [RBM(2, epochs=20, learning_rate=0.2), PBNDensity(calibration_folds=0)], ids=type)
def test_weights_move_the_density(model):
    weighted = model.set_params(random_state=0).fit(BITS, sample_weight=1 + 4 * BITS[:, 0])
    assert weighted.sample(2000, random_state=0)[:, 0].mean() == pytest.approx(5 / 6, abs=0.07)


def test_aligned_sequences_get_potts_units_and_a_checkpoint_opens(train, cli):
    sequences = ["".join(np.where(row, list("ACD-E"), list("CaE.A"))) for row in BITS[:120]]
    Path("family.fasta").write_text("".join(f">s{n} note\n{own[:3]}\n{own[3:]}\n\n" for n, own in enumerate(sequences)))
    job = train("data.path=family.fasta", "model=rbm", "model.hidden=3", "model.epochs=3")
    model, checkpoint = beliefnets.load(job.folder), job.folder / "checkpoints" / "last.ckpt"
    assert model.schema.categories["position_2"] == list("-ACDE")
    assert model.components_.shape == (3, 25)
    assert (model.sample(5, seed=0).x.reshape(5, 5, 5).sum(2) == 1).all()
    assert "covariance_correlation" in cli("diagnose", job.folder, "family.fasta", "--sweeps", 20, "-o", "x.png").out
    assert cli("evaluate", checkpoint, "family.fasta").out == cli("evaluate", job.folder, "family.fasta").out
    Path("ragged.fasta").write_text(">a\nACD-E\n>b\nACD\n")
    cli("score", job.folder, "ragged.fasta", error="line 3: this sequence has 3 letters")
