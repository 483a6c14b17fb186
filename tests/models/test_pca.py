import numpy as np
import pytest
import torch
from sklearn import decomposition

from beliefnets.models.baselines.pca import PCA


@pytest.mark.parametrize(("samples", "inputs"), [(60, 12), (12, 60)])
def test_it_matches_scikit_learn(samples, inputs):
    x, new = torch.rand(samples, inputs) * torch.linspace(1, 3, inputs) + 5, torch.rand(9, inputs) + 5
    pca, reference = PCA(inputs, 4), decomposition.PCA(4, svd_solver="full").fit(x.double().numpy())
    assert pca.fit(x) == 4
    np.testing.assert_allclose(pca.encode(new), reference.transform(new), atol=1e-5)
    np.testing.assert_allclose(pca.reconstruct(new), reference.inverse_transform(reference.transform(new)), atol=1e-5)


@pytest.mark.parametrize(("x", "rank"), [(torch.eye(4, 9), 3), (torch.eye(9, 2), 2), (torch.ones(3, 5), 0)])
def test_directions_that_the_data_lacks_stay_zero(x, rank):
    pca = PCA(x.shape[1], 6)
    assert pca.fit(x) == rank
    assert not pca.directions[:, rank:].any()
    torch.testing.assert_close(pca.reconstruct(x), x)
