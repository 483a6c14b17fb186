"""A table's further questions from the shell: a quantity, intervals, sets, reasons, thresholds and the model's page."""

import io
import re
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import mean_absolute_error, r2_score, roc_auc_score

from beliefnets.cli.main import main

MARKUP = "<script>x</script> $a_"


def table(count, seed):
    random = np.random.default_rng(seed)
    x = pd.DataFrame(random.normal(size=(count, 3)).round(2), columns=["idle", MARKUP, "other"])
    price = (20 + 4 * x[MARKUP] + random.normal(size=count)).round(2)
    return x.assign(price=price, grade=np.where(price > 22, "<b>high", "low"))


@pytest.fixture(scope="module")
def jobs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("questions")
    table(300, 0).to_csv(folder / "old.csv", index=False)
    table(600, 1).to_csv(folder / "new.csv", index=False)
    for label, other in (("price", "grade"), ("grade", "price")):
        keys = f"data.path={folder / 'old.csv'}", f"data.label={label}", f"data.ignore=[{other}]", "logger=none"
        main(["train", *keys, f"hydra.run.dir={folder / label}"])
    return folder


def predicted(cli, job, *options):
    return pd.read_csv(io.StringIO(cli("predict", job, job.parent / "new.csv", *options).out))


def evaluated(cli, job):
    cli("evaluate", job, job.parent / "new.csv", "-o", "metrics.json")
    return pd.read_json("metrics.json", typ="series")["metrics"]


def test_a_quantity_comes_with_intervals_reasons_and_its_metrics(jobs, cli):
    found, new = predicted(cli, jobs / "price", "--why", "--coverage", 0.9), table(600, 1)
    assert new.price.between(found.lower, found.upper).mean() == pytest.approx(0.9, abs=0.07)
    clear = new[MARKUP].abs() > 0.5
    assert list(found.why_1[clear].str.rpartition(" (")[0]) == [f"{MARKUP} = {cell}" for cell in new[MARKUP][clear]]
    metrics = evaluated(cli, jobs / "price")
    assert metrics["r2"] == pytest.approx(r2_score(new.price, found.prediction))
    assert metrics["mae"] == pytest.approx(mean_absolute_error(new.price, found.prediction))


def test_a_class_comes_with_sets_a_threshold_and_its_auc(jobs, cli):
    found, new = predicted(cli, jobs / "grade", "--threshold", 0.1, "--coverage", 0.95), table(600, 1)
    p = found["probability_<b>high"]
    assert list(found.prediction == "<b>high") == list(p >= 0.1) != list(p >= 0.5)
    assert np.mean([grade in own for grade, own in zip(new.grade, found.prediction_set, strict=True)]) > 0.9
    assert evaluated(cli, jobs / "grade")["auc"] == pytest.approx(roc_auc_score(new.grade == "<b>high", p), abs=1e-3)


@pytest.mark.parametrize(("label", "part"), [("price", "residual"), ("grade", "threshold")])
def test_the_page_stands_alone_and_keeps_the_users_text_as_text(jobs, label, part):
    page, parser, tags, words = (jobs / label / "model.html").read_text(), HTMLParser(), [], []
    parser.handle_starttag, parser.handle_data = lambda tag, _: tags.append(tag), words.append
    parser.feed(page)
    assert "script" not in tags
    assert MARKUP in "".join(words)
    assert part in "".join(words).lower()
    assert not re.search(r'(src|href)="(?!data:|#)', page)


def test_a_label_that_may_be_either_stops_the_job_until_its_task_is_given(train):
    table(150, 0).assign(price=lambda x: (3 * x.price).round()).drop(columns="grade").to_csv("x.csv", index=False)
    train("data.path=x.csv", "data.label=price", error="data.task=regression")
    job = train("data.path=x.csv", "data.label=price", "data.task=regression", "calibration_folds=0")
    assert "regression, of the quantity in 'price'" in job.out + job.err
    assert job.result()["metrics"]["test/r2"] > 0.8
