"""What a reported likelihood is of, and the bits per dimension, against figures worked out by other means."""

import json
import math

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import stats

import beliefnets
from beliefnets.evaluation import Evaluator
from beliefnets.lightning import (
    ConvolutionalPBNModule,
    DataModule,
    DBNModule,
    GenerativePBNModule,
    GMMModule,
    RBMModule,
    TunedPBNModule,
)
from beliefnets.models.base import Model
from beliefnets.models.preprocessing.pipeline import Pipeline
from beliefnets.models.preprocessing.shaping import Normalise
from beliefnets.models.preprocessing.transforms import Dither, Squeeze
from beliefnets.training.trainer import make_trainer, quietly

FEW = {"train_per_class": 20, "test_per_class": 5}


class Independent(Model):
    """As from another package: it has a log-density, and no assessment."""

    def __init__(self, distribution):
        super().__init__()
        self.distribution = distribution

    def log_density(self, x):
        return torch.from_numpy(self.distribution.logpdf(x.numpy()).sum(1))


def measured(model, x):
    evaluator = Evaluator(model, 0)
    evaluator.add(x, None, len(x))
    return evaluator.result()[0]


def fitted(module, data):
    module.fitting.calibration_folds, module.only_own_callbacks = 0, True
    with quietly():
        trainer = make_trainer(data)
        trainer.fit(module, data)
        trainer.test(module, data, verbose=False)
    return module.results["test"]


def test_a_uniform_density_codes_a_byte_in_eight_bits_and_only_when_dequantised():
    x = torch.randint(256, (50, 6)) / 255
    assert measured(Pipeline([Dither(255)], Independent(stats.uniform), 0, 1), x)[
        "bits_per_dim"
    ].value == pytest.approx(8)
    assert measured(Pipeline([Squeeze(0.1)], Independent(stats.uniform), 0, 1), x).keys() == {"log_density"}


def test_the_bits_lie_just_above_those_of_the_probability_of_each_step():
    beta, levels = stats.beta(2, 5), torch.randint(2, 14, (4000, 5))
    exact = -np.log2(beta.cdf((levels + 1) / 16) - beta.cdf(levels / 16)).mean()
    bits = measured(Pipeline([Dither(15)], Independent(beta), 0, 1), levels / 15)["bits_per_dim"].value
    assert exact < bits < exact + 0.03


def test_only_binary_pixels_have_a_probability_under_bernoulli_units():
    grey = torch.rand(40, 3, 3)
    for x, words in (grey.round(), "log-probability of the pixels"), (grey, "lower bound on the mean log-probability"):
        metrics = fitted(RBMModule(hidden=3, epochs=1), DataModule.from_arrays(x))
        assert metrics["test/log_density"].basis.startswith(words)
        assert ("test/bits_per_dim" in metrics) == (x is not grey)
        if x is not grey:
            bits = -metrics["test/log_density"].value / (9 * math.log(2))
            assert metrics["test/bits_per_dim"].value == pytest.approx(bits)
            steps = {"pretrain": {"epochs": 1}, "top": {"epochs": 1}, "up_down": {"epochs": 0}}
            bound = fitted(DBNModule(hidden=3, layers=[3], **steps), DataModule.from_arrays(x))["test/log_density"]
            assert (bound.basis, bound.is_bound) == (words, True)


def test_dequantising_makes_densities_with_other_preprocessing_compare():
    def bases(name, **keys):
        modules = [
            GenerativePBNModule(hidden=3, steps=0),
            GenerativePBNModule(hidden=3, steps=0, squeeze=0.01),
            GMMModule(covariance="diagonal", transform="logit"),
            RBMModule(hidden=2, epochs=1, visible_unit="ted"),
        ]
        return {fitted(module, DataModule("mnist389r", **FEW, **keys))[name].basis for module in modules}

    assert len(bases("test/log_density")) == 4
    assert bases("test/bits_per_dim", dequantise=True) == {"code length of the pixels"}


@pytest.mark.parametrize(
    ("module", "keys"),
    [
        (GenerativePBNModule, {"hidden": 3, "steps": 0}),
        (TunedPBNModule, {"starts": 1}),
        (ConvolutionalPBNModule, {"cells": 4, "filters": 2, "components": 1, "steps": 0}),
        (GMMModule, {"covariance": "diagonal"}),
        (RBMModule, {"hidden": 2, "epochs": 1, "visible_unit": "gaussian"}),
    ],
)
def test_by_default_every_model_codes_dequantised_pixels_in_far_less_than_a_byte(module, keys):
    metrics = fitted(module(calibration_folds=0, **keys), DataModule("mnist389r", **FEW, dequantise=True))
    assert metrics["test/bits_per_dim"].value < 5


def test_a_squeeze_that_is_asked_for_is_kept_and_costs_its_bits():
    module = GenerativePBNModule(hidden=3, steps=0, squeeze=0.04, calibration_folds=0)
    assert fitted(module, DataModule("mnist389r", **FEW, dequantise=True))["test/bits_per_dim"].value > 7


def test_a_tables_basis_names_its_columns_its_categories_and_its_gaps():
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(60, 3)), columns=["a", "b", "c"])

    def basis(module, table):
        return fitted(module, DataModule.from_arrays(table))["test/log_density"].basis

    assert basis(TunedPBNModule(), frame) == basis(GMMModule(), frame) == "log-density of the columns"
    assert basis(TunedPBNModule(), frame.assign(total=frame.a + frame.b)) == "log-density of the columns, without total"
    mixed = frame.assign(kind=["x", "y"] * 30)
    assert basis(TunedPBNModule(), mixed) == basis(RBMModule(hidden=2, epochs=1), mixed) != basis(GMMModule(), mixed)
    gappy = frame.assign(a=frame.a.where(frame.index % 2 == 0))
    with pytest.warns(beliefnets.BeliefnetsWarning, match="cannot sum out"):
        assert basis(GMMModule(), gappy).endswith("with gaps filled in")
    assert basis(TunedPBNModule(), gappy).endswith("with gaps summed out")
    frame.to_csv("table.csv", index=False)
    with pytest.raises(beliefnets.BeliefnetsError, match="dequantise needs pixels"):
        _ = DataModule("table", path="table.csv", dequantise=True).splits


def test_evaluate_gives_the_jobs_bits_and_says_what_they_are_of(cli, tmp_path):
    data, module = DataModule("mnist389r", **FEW, dequantise=True), GMMModule(covariance="diagonal")
    metrics = fitted(module, data)
    module.to_model().save("model.pt")
    np.save("test.npy", data.splits.test.x.numpy())
    printed = cli("evaluate", "model.pt", "test.npy", "--unlabelled", "-o", "metrics.json").out
    stored = json.loads((tmp_path / "metrics.json").read_text())
    assert stored["metrics"]["bits_per_dim"] == pytest.approx(metrics["test/bits_per_dim"].value, 1e-5)
    assert stored["bases"]["log_density"] == "log-density of the dequantised pixels"
    assert "dequantised pixels" in printed


def test_the_tuned_pbns_samples_are_as_bright_as_the_data_unless_they_are_exact():
    data, module = DataModule("mnist389r", train_per_class=60, test_per_class=2), TunedPBNModule(starts=1)
    fitted(module, data)
    ink, model = data.splits.train.x.sum(1).log(), module.to_model()
    usual, exact = (np.log(model.sample(300, seed=0, method=method).x.sum(1)) for method in (None, "exact"))
    assert abs(usual.mean() - ink.mean()) < 0.15
    assert usual.std() < 1.3 * ink.std() < exact.std()


def test_a_rows_length_is_found_from_its_direction_where_it_follows_from_it():
    x = (torch.rand(200, 30) < torch.rand(200, 1) * 0.7 + 0.2).float()
    normalise = Normalise(0.8).fit(x)
    torch.testing.assert_close(normalise.inverse_of_sample(3 * normalise(x)[0]), x, atol=1e-4, rtol=0)


@pytest.mark.parametrize("covariance", ["full", "diagonal"])
def test_a_mixtures_samples_without_the_floor_have_the_datas_own_variance(covariance):
    x = np.random.default_rng(0).normal(size=(500, 3)) * [1, 2, 5]
    fitted(module := GMMModule(components=1, covariance=covariance), DataModule.from_arrays(x))
    plain, mean = (module.to_model().module.model.sample(20000, None, torch.Generator(), m).x for m in (None, "mean"))
    np.testing.assert_allclose(mean.var(0), x.var(0), rtol=0.12)
    np.testing.assert_allclose(plain.var(0) / mean.var(0), 1 + 0.85**2, rtol=0.05)
