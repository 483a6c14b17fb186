import dataclasses

import numpy as np
import pytest
import torch
from scipy import stats

import beliefnets
from beliefnets.data.splits import Split, Splits
from beliefnets.models.base import Model
from beliefnets.models.calibration.novelty import fit_novelty_test
from beliefnets.training.cross_fit import distinct_fraction, even_sample


class Known(Model):
    """A row is its typicality and its class."""

    def typicality(self, x):
        return x[:, 0]

    def class_scores(self, x):
        return 30 * (x[:, 1:] == torch.arange(3)).double()


def test_each_class_has_its_own_rate_and_a_small_one_borrows():
    laws, sizes = (stats.norm(5, 0.1), stats.gumbel_l(-3, 2), stats.norm(-40, 4)), (3000, 1000, 10)
    generator, y, rates = np.random.default_rng(0), torch.arange(3).repeat_interleave(torch.tensor(sizes)), []
    levels = (np.arange(1000) + 0.5) / 1000
    new = torch.tensor(np.concatenate([np.c_[law.ppf(levels), np.full(1000, m)] for m, law in enumerate(laws)]))
    for _ in range(40):
        held = torch.tensor(np.concatenate([law.rvs(n, generator) for law, n in zip(laws, sizes, strict=True)]))
        test = fit_novelty_test(Known(), held, y, y.bincount() / len(y), graded=False)
        rates.append([(test.p_values(new).view(3, -1) <= rate).double().mean(1).tolist() for rate in (0.01, 0.05, 0.2)])
        assert test.p_values(torch.tensor([[-70.0, 2]])) < 0.05
    common, skewed, small = np.mean(rates, 0).T
    np.testing.assert_allclose([common, skewed], [[0.01, 0.05, 0.2]] * 2, rtol=0.1, atol=0.003)
    assert 0.025 < small[1] < 0.09


@pytest.mark.parametrize("keys", [{}, {"training": "generative"}], ids=["default", "csfm"])
def test_a_rare_and_wide_class_is_not_flagged_for_being_itself(keys):
    generator = np.random.default_rng(0)
    common, rare = generator.normal(size=(900, 6)), generator.normal(3, 2.5, (540, 6))
    fitted = beliefnets.PBNClassifier(random_state=0, **keys).fit(np.r_[common[:400], rare[:40]], [0] * 400 + [1] * 40)
    assert 0.01 < fitted.is_novel(common[400:]).mean() < 0.09
    assert fitted.is_novel(rare[40:]).mean() < 0.12
    assert fitted.is_novel(3 + 12 * generator.choice([-1, 1], (50, 6))).all()


def test_wide_noise_gives_no_confidence():
    x = np.random.default_rng(0).normal(size=(260, 300))
    fitted = beliefnets.PBNClassifier(calibration_folds=3, random_state=0).fit(x[:60], np.arange(60) % 2)
    assert fitted.predict_proba(x[60:]).max() < 0.6


@pytest.mark.parametrize("keys", [{}, {"training": "generative"}], ids=["default", "csfm"])
def test_patients_with_coin_flips_for_labels_give_no_confidence(keys):
    generator, patients = np.random.default_rng(0), np.arange(240) // 6
    x = np.c_[patients, generator.normal(size=(40, 5))[patients] + 0.2 * generator.normal(size=(240, 5))]
    fitted = beliefnets.PBNClassifier(options={"data.group": "column_1"}, random_state=0, **keys).fit(x, patients % 2)
    assert fitted.predict_proba(np.c_[np.zeros(200), generator.normal(size=(200, 5))]).max() < 0.6


def test_a_group_counts_as_one_row_only_as_far_as_it_shares_its_label():
    groups = torch.arange(600) // 6
    splits = Splits(Split(torch.zeros(600, 2), groups % 2), None, None, [0, 1], (2,), groups=groups)
    assert distinct_fraction(splits) == pytest.approx(1 / 6)
    assert distinct_fraction(dataclasses.replace(splits, groups=torch.arange(600) // 120)) == 1


def test_a_rare_class_keeps_all_its_references():
    y = torch.tensor([0] * 900 + [2] * 8 + [1] * 92)
    assert y[even_sample(y, 100, torch.Generator().manual_seed(0))].bincount().tolist() == [46, 46, 8]


def test_a_fresh_model_without_calibration_warns_as_a_loaded_one_does(tmp_path):
    x = np.random.default_rng(0).normal(size=(40, 3))
    fitted = beliefnets.PBNClassifier(calibration_folds=0).fit(x, np.arange(40) % 2)
    fitted.save(tmp_path / "model.pt")
    for method in (
        fitted.predict_proba,
        fitted.predict_log_proba,
        beliefnets.load(tmp_path / "model.pt").predict_proba,
    ):
        with pytest.warns(beliefnets.BeliefnetsWarning, match="not calibrated"):
            method(x)
