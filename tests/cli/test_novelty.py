import dataclasses
import io

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.metrics import roc_auc_score

import beliefnets
from beliefnets.data.reading import read_data
from beliefnets.lightning import DataModule, TunedPBNModule
from beliefnets.settings.mnist import FashionMnist, Mnist389r
from beliefnets.settings.pbn import TunedPbn
from tests import fitting

QUICK = {"search_folds": 0, "starts": 2}


def cells(count, seed):
    generator = np.random.default_rng(seed)
    kind = np.arange(count) % 2
    values = generator.normal(size=(count, 6)) @ np.triu(np.ones((6, 6))) + 5 * kind[:, None]
    return pd.DataFrame(values, columns=list("abcdef")), kind


@pytest.mark.parametrize("estimator", [beliefnets.PBNClassifier, beliefnets.PBNDensity])
def test_the_false_alarms_come_at_the_rate_asked_for(estimator):
    fitted, (ordinary, _) = estimator(options=QUICK, random_state=0).fit(*cells(1000, 0)), cells(5000, 1)
    for rate in (0.02, 0.1, 0.3):
        # Three standard errors, of 1,000 references and 5,000 new rows.
        slack = 3 * np.sqrt(rate * (1 - rate) * (1 / 1000 + 1 / 5000))
        assert fitted.is_novel(ordinary, rate).mean() == pytest.approx(rate, abs=slack)
    # Each value is ordinary for its column, but not beside the others.
    shuffled = pd.DataFrame(np.random.default_rng(2).permuted(ordinary, axis=0), columns=ordinary.columns)
    assert fitted.is_novel(shuffled).mean() > 0.8


def test_predict_and_score_flag_the_strange_row(train, cli):
    rows, kind = cells(200, 0)
    rows.assign(kind=kind).to_csv("cells.csv", index=False)
    run = train("data=table", "data.path=cells.csv", "data.label=kind", "model=pbn_tuned", "model.search_folds=0")
    assert 0 <= run.result()["metrics"]["test/false_alarms"] < 0.2
    new = pd.concat([rows[:1] * 0, rows[:1] * 0 + [9, -9, 9, -9, 9, -9]])
    new.assign(novel=["x", "y"]).to_csv("new.csv", index=False)
    for command, own in (("predict", "prediction"), ("score", "log_density")):
        written = cli(command, run.folder, "new.csv", "--id", "novel", "--false-alarm-rate", "0.01").out
        answers = pd.read_csv(io.StringIO(written))
        assert answers["novel"].tolist() == [False, True]
        assert answers["input_novel"].tolist() == ["x", "y"]
        assert answers["novelty_p"][1] == pytest.approx(1 / (run.result()["samples"]["train"] + 1))
        assert answers[own].equals(pd.read_csv(io.StringIO(cli(command, run.folder, "new.csv").out))[own])
    for rate, message in (("5", "between 0 and 1"), ("nan", "between 0 and 1"), ("0.001", "at least 1/161")):
        cli("predict", run.folder, "new.csv", "--false-alarm-rate", rate, error=message)
    cli("score", run.folder, "new.csv", "--false-alarm-rate", "0.1", "-o", "out.npy", error=".csv")


def test_networks_that_saw_the_folds_give_no_references_but_a_validation_split_does(train):
    small = "data.train_per_class=250", "data.test_per_class=5", "model.hidden=8", "model.steps=0"
    with pytest.raises(beliefnets.BeliefnetsError, match="cannot flag novel inputs"):
        beliefnets.load(train(*small, "calibration_folds=2").folder).is_novel(np.zeros((1, 196)))
    model = beliefnets.load(train(*small, "calibration_folds=0", "data.validation=0.1").folder)
    assert model.novelty_p_values(np.ones((1, 196))) == pytest.approx([1 / 76])


def test_the_auroc_is_scikit_learns():
    splits = read_data(Mnist389r(train_per_class=40, test_per_class=50), 0)
    splits = dataclasses.replace(splits, novel=splits.test.x.view(-1, 14, 14).mT.flatten(1))
    outcome = fitting.train(TunedPbn(**QUICK), splits, None, 2)
    with torch.no_grad():
        typicality = outcome.model.module.typicality(torch.cat([splits.test.x, splits.novel]))
    expected = roc_auc_score(np.arange(300) >= 150, -typicality)
    assert outcome.metrics["test/novelty_auroc"].value == pytest.approx(expected, abs=1e-5)
    assert outcome.metrics["test/novel_found"].value == pytest.approx(outcome.model.is_novel(splits.novel).mean())
    assert expected > 0.8


def test_the_novel_digits_are_the_other_seven(data_root):
    assert read_data(Mnist389r(novel=True), 0).novel.shape == (10_000 - 1010 - 974 - 1009, 196)


def test_mnist_is_not_taken_for_fashion_mnist(data_root):
    with pytest.raises(beliefnets.BeliefnetsError, match="is not Fashion-MNIST's"):
        read_data(FashionMnist(path=str(data_root / "mnist")), 0)


@pytest.mark.filterwarnings("ignore:::pytorch_lightning")
def test_a_validation_set_does_not_change_the_scale_of_the_references():
    module = TunedPBNModule(hidden=4, starts=1, strokes=0, calibration_folds=2)
    data = DataModule("mnist389r", train_per_class=40, test_per_class=60, validation=0.25)
    model = module.fitting.train(data.splits)
    assert (model.novelty_p_values(data.splits.test.x) <= 0.05).mean() < 0.15
