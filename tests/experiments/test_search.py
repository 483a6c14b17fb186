"""hydra/sweeper=optuna. One search really trains. In the others a formula stands in for the launcher's jobs."""

import json
import shlex
from pathlib import Path

import pytest
import yaml
from hydra.core.override_parser.overrides_parser import OverridesParser

from beliefnets.errors import BeliefnetsError
from beliefnets.experiments.config.space import dimension_of
from beliefnets.experiments.sweeps import checking
from beliefnets.experiments.sweeps.launcher import Runner
from beliefnets.experiments.sweeps.searching import Study, rounds
from beliefnets.settings.search import SearchSettings
from beliefnets.storage.results import Result
from beliefnets.storage.search import Search

OPTUNA = "hydra/sweeper=optuna"
FLOOR = "model.variance_floor=interval(0.05,0.5)"


def dimension(values):
    return dimension_of(OverridesParser.create().parse_override(f"key={values}"))


class Formula:
    """The error is least at a floor of 0.2, and each seed is harder than the last."""

    def __init__(self):
        self.ran, self.stop_at, self.fails = [], None, lambda config: False

    def run(self, runner, jobs):
        for job in jobs:
            if len(self.ran) == self.stop_at:
                raise KeyboardInterrupt
            self.ran.append(job.folder)
            error = abs(job.config["model"]["variance_floor"] - 0.2) + job.config["seed"] / 10
            result = Result("ok", job.config["seed"], job.overrides, config=job.config)
            result.metrics = {"validation/error": error, "validation/log_likelihood": error}
            result.units = dict.fromkeys(result.metrics, "fraction")
            if self.fails(job.config):
                result.status, result.error = "failed", "It diverged."
            result.write(runner.folder / job.folder)


@pytest.fixture
def formula(monkeypatch, no_report):
    formula = Formula()
    monkeypatch.setattr(Runner, "run", lambda runner, jobs: formula.run(runner, jobs))
    monkeypatch.setattr(checking, "_damaged_files", lambda *_: [])
    return formula


def test_a_search_trains_without_testing_and_its_best_config_runs(train, cli):
    small = "model=pca", "data.train_per_class=10", "data.test_per_class=2", "model.name=s${seed}"
    run = train(OPTUNA, *small, "start_from=null,nowhere", "seed=3,4")
    search = Search.read(run.folder)
    (best,), (failed,) = search.ranked(), search.in_state("failed")
    assert "There is no model at nowhere" in failed.error
    results = [run.result(name) for name in search.folders(best)]
    assert best.values == [result["metrics"]["validation/sse"] for result in results]
    for text in (run.out, (run.folder / "report.html").read_text()):
        assert "optimistic" in text
    assert "adds data.validation=0.2" in run.out
    assert "test/" not in run.out + json.dumps(results) + (run.folder / "summary.csv").read_text()

    (command,) = (shlex.split(line)[2:] for line in run.out.splitlines() if "--config-name best" in line)
    assert command == ["-m", "--config-path", str(run.folder), "--config-name", "best", "seed=3,4"]
    again = train(*command[1:-1], "seed=4").result()
    assert again["config"] == results[1]["config"]
    assert again["metrics"].items() > results[1]["metrics"].items()
    assert "test/sse" in again["metrics"]

    model = run.folder / search.folders(best)[0] / "model.pt"
    model.write_bytes(b"")
    cli("resume", model.parents[1])
    assert (model.stat().st_size > 0, Search.read(run.folder)) == (True, search)


@pytest.mark.usefixtures("no_report")
def test_a_search_over_folds_leaves_their_test_rows_unseen(train):
    run = train(OPTUNA, "model=pca", "data.train_per_class=10", "model.hidden=2,3", "data.folds=3", "data.fold=0,1")
    assert [len(trial.values) for trial in Search.read(run.folder).ranked()] == [2, 2]
    assert [path.name for path in run.folder.rglob("*.csv")] == ["summary.csv"]
    assert "Warning" not in run.out + run.err
    assert "only new data" in " ".join(run.out.split())


def test_a_search_prunes_survives_failures_and_resumes_as_if_never_stopped(train, cli, formula):
    keys = [f"hydra.sweeper.{key}" for key in ("n_trials=10", "n_jobs=2", "n_startup_trials=3", "prune_after=2")]
    formula.fails = lambda config: config["model"]["variance_floor"] > 0.42
    whole = train(OPTUNA, *keys, FLOOR, "seed=0,1,2")
    search, ran = Search.read(whole.folder), formula.ran
    assert {trial.state for trial in search.trials} == {"complete", "pruned", "failed"}
    for trial in search.in_state("pruned"):
        assert [name for name in ran if name in search.folders(trial)] == [f"{trial.number}/0"]
        assert trial.values[0] > search.ranked()[0].values[0]
    floors = [float(trial.params["model.variance_floor"]) for trial in search.trials]
    best = yaml.safe_load((whole.folder / "best.yaml").read_text())["model"]["variance_floor"]
    assert best == min(floors, key=lambda floor: abs(floor - 0.2))
    assert search.ranked()[0].mean == pytest.approx(abs(best - 0.2) + 0.1)

    formula.ran, formula.stop_at = [], 2
    keys[0] = "hydra.sweeper.n_trials=8"
    folder = train(OPTUNA, *keys, FLOOR, "seed=0,1,2", error="Interrupted").folder
    formula.stop_at = len(ran) - 5
    cli("resume", folder, "hydra.sweeper.n_trials=10", error="Interrupted")
    formula.stop_at = None
    cli("resume", folder)
    assert Search.read(folder) == search
    # Only a failed job whose round was cut short is tried again.
    assert list(dict.fromkeys(formula.ran)) == ran
    assert all(Result.read(folder / name).error for name in ran if formula.ran.count(name) > 1)

    cli("resume", folder, "model.variance_floor=interval(0.1,0.5)", error='was "interval(0.05,0.5)" and is')
    cli("resume", folder, "model.hidden=4", error="model.hidden was null and is 4")
    (folder / "search.json").write_text((folder / "search.json").read_text().replace('"values"', '"other"', 1))
    cli("resume", folder, error="search.json is damaged")


def test_a_search_whose_trials_all_fail_gives_up_and_may_be_resumed(train, cli, formula):
    formula.fails = lambda config: True
    folder = train(OPTUNA, FLOOR, "hydra.sweeper.n_jobs=5", error="No trial finished.\n  It diverged.").folder
    assert len(formula.ran) == 10
    formula.fails = lambda config: False
    cli("resume", folder, "hydra.sweeper.n_trials=10")
    assert len(Search.read(folder).ranked()) == 10


def test_a_metric_that_the_model_lacks_stops_the_search_until_another_is_named(train, cli, formula):
    keys = "hydra.sweeper.n_trials=3", "hydra.sweeper.metric=validation/sse", "hydra/sweeper/sampler=random"
    folder = train(OPTUNA, FLOOR, *keys, error="metrics are: validation/error, validation/log_likelihood").folder
    cli("resume", folder, "hydra.sweeper.metric=validation/log_likelihood")
    search = Search.read(folder)
    assert formula.ran == ["0", "1", "2"]
    assert search.options["sampler"] == "random"
    assert search.ranked()[0].mean == max(trial.mean for trial in search.trials)


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (f"{FLOOR} hydra.sweeper.metric=test/error", "Choosing by the test set would bias"),
        (f"{FLOOR} +hydra.sweeper.n_trial=3", "Did you mean hydra.sweeper.n_trials?"),
        (f"{FLOOR} data.validation=0", "A search chooses by validation data, and there is none"),
        (f"{FLOOR} hydra.sweeper.n_trials=5000 +data.fold=range(3)", "15,000 jobs, and the limit is 10,000"),
        ("seed=range(3) +data.fold=0,1", "There is no key to search"),
        ("model.hidden=choice(null,2)", "write them as KEY=null,A,B"),
        ("model.hidden=interval(2,8)", "model.hidden takes whole numbers"),
        ("model.squeeze=interval(0,0.6)", "model.squeeze=interval(0,0.6) reaches a value that is not allowed"),
    ],
)
def test_a_mistake_stops_a_search_before_any_job(train, overrides, message):
    assert not train(OPTUNA, *overrides.split(), error=message).folder.exists()


def test_a_search_does_not_write_over_the_users_files(cli):
    Path("mine/7").mkdir(parents=True)
    for name in ("best.yaml", "7/notes.txt"):
        Path("mine", name).touch()
    cli("train", OPTUNA, FLOOR, "hydra.sweep.dir=mine", error="already holds 7, best.yaml")


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"metric": "train/sse"}, "Give metric=validation/sse"),
        ({"metric": "validation/eror"}, "Choose validation/NAME"),
        ({"metric": "validation/error", "direction": "maximize"}, "the worst validation/error"),
    ],
)
def test_an_objective_that_would_mislead_is_refused(keys, message):
    with pytest.raises(BeliefnetsError, match=message):
        SearchSettings(**keys).check()


@pytest.mark.parametrize(
    ("values", "extremes", "scale", "size"),
    [
        ("interval(0,0.5)", ["0.0005", "0.4995"], "linear", float("inf")),
        ("tag(log,interval(1e-6,1))", ["1.001e-06", "0.999999999"], "log", float("inf")),
        ("int(interval(2,5))", ["2", "5"], "linear", 4),
        ("range(8,64,8)", ["8", "56"], "linear", 7),
        ("range(5,0,-2)", ["5", "1"], "linear", 3),
        ("range(0.1,0.4,0.1)", ["0.1", "0.3"], "linear", 3),
        ("tag(log,range(1,1000000000))", ["1", "999999999"], "log", 999999999),
        ("choice([8,4],0.5,'a, b')", ["[8,4]", "0.5", r"a\,\ b"], "choice", 3),
    ],
)
def test_hydras_ways_to_give_values(values, extremes, scale, size):
    found = dimension(values)
    assert (found.extremes(), found.scale, found.size) == (extremes, scale, size)
    assert [found.text(found.number(text)) for text in extremes] == extremes


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ("interval(2,1)", "is no interval"),
        ("tag(log,interval(0,1))", "no logarithm"),
        ("tag(lgo,interval(1,2))", "The only one is log"),
        ("tag(log,range(1,9,2))", "has a step"),
        ("tag(log,choice(1,2))", "has no scale"),
        ("range(3,3)", "has no values"),
        ("1,1", "twice"),
    ],
)
def test_values_that_cannot_be_searched(values, message):
    with pytest.raises(BeliefnetsError, match=message):
        dimension(values)


def studied(values, trials, repeats=1, **keys):
    search = Search({"key": values}, {}, [], [], repeats, {}, trials)
    study = Study(search, {"key": dimension(values)}, SearchSettings(**keys))
    for _ in range(trials):
        trial = study.ask()
        trial.state, trial.values = "complete", [abs(float(trial.params["key"]) - 3)] * repeats
        study.tell(trial)
    return study, search.trials


def test_tpe_closes_in_on_the_best_value_and_no_value_is_tried_twice():
    late = {
        sampler: sum(trial.mean for trial in studied("interval(0,10)", 30, sampler=sampler)[1][15:])
        for sampler in ("tpe", "random")
    }
    assert late["tpe"] < 0.75 * late["random"]
    _, trials = studied("range(8)", 8, n_startup_trials=2)
    assert sorted(trial.params["key"] for trial in trials) == list("01234567")


def test_one_lucky_repeat_does_not_spare_a_trial():
    assert [rounds(count) for count in (1, 2, 5, 8)] == [[1], [1, 2], [1, 2, 4, 5], [1, 2, 4, 8]]
    study, _ = studied("interval(0,10)", 5, repeats=4)
    trial = study.ask()
    trial.values = [0.0]
    assert not study.should_prune(trial)
    trial.values.append(100.0)
    assert study.should_prune(trial)
