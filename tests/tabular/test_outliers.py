import io

import numpy as np
import pandas as pd
import pytest
import torch

import beliefnets
from beliefnets.models.tabular.cells import Cells
from beliefnets.models.tabular.outliers import find_outliers


def found(x, rate=0.05, groups=None, sizes=()):
    cells = Cells(x.shape[1] - sum(sizes), sizes)
    return find_outliers(torch.tensor(x), cells, groups, rate, torch.Generator().manual_seed(0))


def normal(rows=400, columns=6):
    return np.random.default_rng(0).normal(size=(rows, columns))


@pytest.mark.parametrize(
    "clean",
    [
        normal(),
        normal(columns=1),
        np.exp(2 * normal()),
        normal().round(),
        normal() + 9 * (np.arange(400) < 80)[:, None],
    ],
    ids=["normal", "one column", "skewed", "whole numbers", "two clusters"],
)
def test_a_clean_table_is_flagged_at_the_rate(clean):
    assert found(clean, 0.1).flags.double().mean() == pytest.approx(0.1, abs=0.01)


@pytest.mark.parametrize(("count", "spread", "shift"), [(12, 0.5, 5), (28, 0, 4), (12, 0.01, 2.2)])
def test_a_cluster_does_not_vouch_for_its_members(count, spread, shift):
    x = normal()
    x[:count] = shift + spread * x[:count]
    flags = found(x).flags
    assert flags[:count].all()
    assert flags[count:].double().mean() <= 0.05


def test_more_outliers_than_the_rate_allows_are_all_flagged():
    x = normal()
    x[:48] = 12 * x[:48] / np.linalg.norm(x[:48], axis=1, keepdims=True)
    flags = found(x, 0.02).flags
    assert flags[:48].all()
    assert flags[48:].sum() == 7


def test_a_patients_rows_do_not_vouch_for_one_another():
    patients = np.arange(400) // 40
    x = normal(10, 20)[patients] * np.where(patients == 3, 2.5, 1)[:, None] + 0.05 * normal(400, 20)
    assert found(x, 0.1, torch.tensor(patients)).flags[patients == 3].all()
    assert not found(x, 0.1).flags[patients == 3].all()


def test_a_broken_rule_or_relation_is_found_and_a_gap_is_no_reason():
    x, kinds = normal(), np.arange(400) % 2
    x[:, 1], x[:, 2], kinds[2] = x[:, 0] + 0.05 * x[:, 1], 7, 2
    x[0, :2], x[1, 2], x[200:, 0] = (1, -1), 8, np.nan
    _, flags, reasons = found(np.c_[x, np.eye(3)[kinds]], sizes=[3])
    assert flags[:3].all()
    assert reasons[:3].tolist() in ([0, 2, 6], [1, 2, 6])
    assert flags[200:].double().mean() < 0.07


def test_equal_rows_have_no_outlier_and_too_few_are_refused():
    assert not found(np.ones((30, 3))).flags.any()
    with pytest.raises(beliefnets.BeliefnetsError, match="too few"):
        found(normal(4))


@pytest.fixture
def orders():
    frame = pd.DataFrame(normal(200, 3).round(2) + 10, columns=["price", "weight", "=size"])
    frame.loc[3, "price"], frame.loc[7, "=size"], frame.loc[100:, "weight"] = 3e7, 9999, -999
    return frame.assign(order_id=[f"{row:05}" for row in range(200)])


def test_the_command_counts_wild_cells_and_names_their_columns(orders, cli):
    orders.to_csv("orders.csv", index=False)
    written = cli("outliers", "orders.csv", "--false-alarm-rate", "0.01")
    answers = pd.read_csv(io.StringIO(written.out), dtype={"order_id": str}, keep_default_na=False)
    assert list(answers) == ["order_id", "outlier_score", "outlier", "reason"]
    assert answers["order_id"].equals(orders["order_id"])
    assert answers["reason"][[3, 7]].tolist() == ["price", "'=size"]
    assert set(answers["outlier_score"].nlargest(2).index) == {3, 7}
    assert answers["outlier"].equals(answers["reason"] != "")
    assert written.err == "Flagged 3 of 200 rows.\n"
    cli("outliers", "orders.csv", "-o", "orders.csv", error="would replace")
    cli("outliers", "orders.csv", "--false-alarm-rate", "5", error="between 0 and 1")
    orders.drop(columns="order_id").to_csv("plain.csv", index=False)
    cli("outliers", "plain.csv", "--missing", "9999", "-o", "flags.tsv")
    answers = pd.read_csv("flags.tsv", sep="\t", index_col="row")
    assert answers["outlier"][[5, 9]].tolist() == [True, False]


def test_fit_predict_fits_and_answers_as_the_command_does(orders, cli):
    (table := orders.drop(columns="order_id")).to_csv("orders.csv", index=False)
    expected, density = (
        pd.read_csv(io.StringIO(cli("outliers", "orders.csv").out)),
        beliefnets.PBNDensity(random_state=0),
    )
    with pytest.warns(beliefnets.BeliefnetsWarning, match="wild"):
        labels = density.set_params(calibration_folds=0).fit_predict(table)
    assert labels.tolist() == np.where(expected["outlier"], -1, 1).tolist()
    np.testing.assert_allclose(density.outlier_scores_, expected["outlier_score"], atol=1e-6)
    assert np.isfinite(density.score_samples(table)).all()
    assert not hasattr(density.fit(normal(30)), "outlier_scores_")
