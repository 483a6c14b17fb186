import pytest
import torch
from scipy import stats
from sklearn.mixture import GaussianMixture

from beliefnets import BeliefnetsError, BeliefnetsWarning
from beliefnets.models.mixtures import em
from beliefnets.models.mixtures.mixture import GaussianMixtures
from beliefnets.projection import frame


def blobs(count):
    centres = torch.tensor([[0, 0, 0], [7, 0, 3], [0, 8, -4]], dtype=torch.float64)
    return centres[torch.arange(count) % 3] + torch.randn(count, 3).double() @ (torch.eye(3) + 0.3).double()


def fitted(samples, components, floor, **options):
    mixtures = GaussianMixtures(len(samples), components, samples[0].shape[1]).double()
    mixtures.fit(samples, floor, **options)
    return mixtures


def test_groups_of_unequal_size_each_match_scikit_learn():
    """On standardised features, the floor is scikit-learn's reg_covar of ρ²."""
    samples = [blobs(300) * torch.tensor([1, 100, 0.01]), blobs(120) + 5]
    mixtures = fitted(samples, 3, 0.2, tolerance=1e-10)
    for group, z in enumerate(samples):
        deviation = z.std(0, correction=0)
        theirs = GaussianMixture(3, reg_covar=0.2**2, tol=1e-10, random_state=0).fit((z / deviation).numpy())
        expected = torch.tensor(theirs.score_samples((z / deviation).numpy())) - deviation.log().sum()
        torch.testing.assert_close(mixtures.log_prob(z)[:, group], expected, rtol=0, atol=1e-3)


@pytest.mark.filterwarnings("ignore:EM was still moving")
@pytest.mark.parametrize(("compiled", "block"), [(True, 2**21), (False, 1000)])
@pytest.mark.parametrize(("rows", "copies", "components"), [(300, 1, 3), (200, 13, 4), (9000, 1, 2)])
def test_the_kernel_and_row_blocks_in_float32_give_the_same_fit(compiled, block, rows, copies, components, monkeypatch):
    samples = [torch.cat([blobs(count) for _ in range(copies)], 1) for count in (rows, 120)]
    expected = fitted(samples, components, 0.3, tolerance=0, max_steps=8)
    monkeypatch.setattr(em, "LEAST_COMPILED_WORK", 0 if compiled else torch.inf)
    monkeypatch.setattr(frame, "CPU_BLOCK_ELEMENTS", block)
    narrow = fitted([sample.float() for sample in samples], components, 0.3, tolerance=0, max_steps=8)
    torch.testing.assert_close(narrow.log_prob(samples[0]), expected.log_prob(samples[0]), rtol=1e-4, atol=1e-3)


def test_a_far_outlier_is_fitted_under_a_small_floor():
    z = torch.cat([blobs(20_000), torch.full((1, 3), 1e6)]).float()
    assert fitted([z], 2, 0.01).log_prob(z.double()).isfinite().all()


def test_one_component_is_the_sample_covariance_plus_the_floor():
    z = blobs(50)
    covariance = z.T.cov(correction=0)
    expected = stats.multivariate_normal(z.mean(0), covariance + 0.25 * covariance.diag().diag()).logpdf(z)
    torch.testing.assert_close(fitted([z], 1, 0.5).log_prob(z)[:, 0], torch.tensor(expected), rtol=0, atol=1e-4)


def test_samples_have_the_moments_of_their_group():
    samples = [blobs(200), 3 * blobs(90)[:60]]
    drawn = fitted(samples, 3, 0.0).sample(torch.ones(60_000, dtype=torch.long), torch.Generator().manual_seed(0))
    torch.testing.assert_close(drawn.mean(0), samples[1].mean(0), rtol=0, atol=0.2)
    torch.testing.assert_close(drawn.T.cov(), samples[1].T.cov(correction=0), rtol=0.04, atol=0.5)


def test_constant_features_and_repeated_samples_stay_finite():
    varied, constant = blobs(30), blobs(30)
    constant[:, 1] = 2
    mixtures = fitted([varied, constant, varied[:1].repeat(5, 1)], 3, 0.5)
    assert mixtures.log_prob(torch.cat([varied, constant])).isfinite().all()
    assert (mixtures.log_prob(constant)[:, 1] > mixtures.log_prob(constant + torch.eye(3)[1])[:, 1] + 10).all()


def test_too_few_samples_are_an_error_and_too_few_steps_a_warning():
    with pytest.raises(BeliefnetsError, match=r"2 training samples.*model\.components"):
        fitted([blobs(2)], 3, 0.5)
    with pytest.warns(BeliefnetsWarning, match="still moving"):
        fitted([blobs(50)], 3, 0.5, max_steps=1)
