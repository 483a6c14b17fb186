"""W&B's real client against a stand-in for its server."""

import json
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
import wandb
import yaml
from wandb.sdk.launch.sweeps.utils import create_sweep_command_args

from beliefnets.errors import BeliefnetsError, BeliefnetsWarning
from beliefnets.experiments.loggers.wandb_keys import metric_key
from beliefnets.experiments.loggers.wandb_logger import confusion_chart
from beliefnets.experiments.loggers.wandb_summary import native_charts, summary_table
from beliefnets.metrics import Metric
from beliefnets.reporting.summary import group_results
from beliefnets.settings.loggers import LoggerSettings
from beliefnets.storage.results import read_curves
from beliefnets.training import checkpoints
from tests.processes import ROOT
from tests.steps import before_steps
from tests.sweeps import job
from tests.tiny import DATA, tiny
from tests.wandb_server import WandbServer

RBM = *tiny("rbm"), "logger=wandb"
ONLINE = *RBM, "logger.mode=online"
CURVE = "rbm/train_squared_error_per_sample"
KEY = f"{CURVE}_of_196_inputs"


@pytest.fixture
def server(monkeypatch, tmp_path):
    with WandbServer() as server:
        monkeypatch.setenv("WANDB_BASE_URL", server.url)
        monkeypatch.setenv("WANDB_API_KEY", "a" * 40)
        monkeypatch.setenv("WANDB_ERROR_REPORTING", "false")
        for name in ("NETRC", "WANDB_CONFIG_DIR", "WANDB_CACHE_DIR"):
            monkeypatch.setenv(name, str(tmp_path / name))
        yield server
        wandb.teardown()
        server.shutdown()


def before_step(monkeypatch, step, action):
    """Once only."""
    actions = [action]
    monkeypatch.setattr(checkpoints, "PAUSE_OVER_COPY", 0)
    before_steps(lambda stage: stage.step == step and actions and actions.pop()(), monkeypatch.setattr)


def interrupt():
    raise KeyboardInterrupt


def sync(*arguments):
    subprocess.run([sys.executable, "-m", "wandb", "sync", *arguments], check=True, capture_output=True, timeout=120)


def test_an_online_sweep_has_a_run_with_its_model_for_each_job_and_a_summary(train, server):
    options = "logger.entity=lab", "logger.project=digits", "logger.log_model=true", "report.figures=[faces]"
    run = train("-m", *ONLINE, *options, "seed=0,1")
    assert "Warning" not in run.out + run.err
    assert [(found["entity"], found["project"], found["jobType"]) for found in server.runs.values()] == [
        ("lab", "digits", kind) for kind in ("rbm", "rbm", "summary")
    ]
    _, second, summary = server.runs
    assert server.points(second, KEY) == read_curves(run.folder / "1")[CURVE]
    models = [artifact["runName"] for artifact in server.artifacts if artifact["artifactTypeName"] == "model"]
    assert models == list(server.runs)[:2]
    assert server.files["/artifact/model.pt"] == (run.folder / "1" / "model.pt").read_bytes()

    (table,) = (json.loads(file) for name, file in server.files.items() if f"/{summary}/media/table/summary" in name)
    (row,) = (dict(zip(table["columns"], row, strict=True)) for row in table["data"] if "test/sse" in row)
    assert row["mean"] == pytest.approx(sum(run.result(job)["metrics"]["test/sse"] for job in "01") / 2)
    figures = [name for name in server.files if name.startswith(f"/{summary}/media/images")]
    assert len(figures) == len(list(run.folder.glob("report/*.png"))) > len(list(run.folder.glob("*.png"))) > 0
    assert any(name.startswith(f"/{summary}/media/table/sweep/test_sse") for name in server.files)
    pages = [file for name, file in server.files.items() if name.startswith(f"/{summary}/media/html")]
    assert pages == [(run.folder / "report.html").read_bytes()]


@pytest.mark.parametrize("mode", ["online", "offline"])
def test_a_resumed_job_is_one_run_with_each_point_once(mode, train, cli, server, monkeypatch):
    before_step(monkeypatch, 7, interrupt)
    folder = train(*RBM, f"logger.mode={mode}", error="Interrupted").folder
    cli("resume", folder)
    if mode == "offline":
        assert not server.runs
        sync(*folder.glob("wandb/offline-run-*"))
    (run,) = server.runs
    assert server.points(run, KEY) == read_curves(folder)[CURVE]
    assert [epoch for epoch, _ in server.points(run, KEY, "epoch")] == [1, 2, 3]


def axes_of(run):
    """Each defined key's horizontal axis, from the config that W&B's client sends."""
    defined = json.loads(run["config"])["_wandb"]["value"]["m"]
    return {one["1"]: defined[one["5"] - 1]["1"] for one in defined if "1" in one and "5" in one}


@pytest.mark.usefixtures("no_report")
def test_keys_say_what_they_measure_and_cached_curves_have_epochs(train, server, monkeypatch):
    monkeypatch.setattr("beliefnets.experiments.sweeps.ending.log_summary", lambda *_: None)
    dbn = [item for item in tiny("dbn") if "hidden" not in item and "labelled" not in item]
    options = "logger=wandb", "logger.mode=online", "model.annealing.steps=0", "model.top.epochs=2", "max_steps=6"
    run = train("-m", *dbn, *options, "model.up_down.epochs=0", "model.hidden=3,null")
    assert len(list(run.folder.glob("stage_cache/*.pt"))) == 1
    first, second = server.runs
    key = "dbn_layer1/train_squared_error_per_sample_of_196_inputs"
    assert server.points(first, key, "epoch") == server.points(second, key, "epoch")
    assert [(row["dbn_layer1/epoch"], row["dbn_layer1/step"]) for row in server.history[second] if key in row] == [
        (1, 3),
        (2, 6),
    ]
    axes = axes_of(server.runs[second])
    assert (axes[key], axes["dbn_top/validation_error_fraction"]) == ("dbn_layer1/epoch", "dbn_top/epoch")
    assert axes["dbn_top/train_squared_error_per_sample_of_9_inputs"] == "dbn_top/epoch"
    assert not {"train/loss", "validation/loss"} & {name for row in server.history[second] for name in row}

    # The top stage's two epochs are within max_steps.
    assert [run.result(number)["cut_short"] for number in (0, 1)] == [["layer1"]] * 2
    size, config = run.result(1)["config"]["model"]["hidden"], json.loads(server.runs[second]["config"])
    assert [config[name]["value"] for name in ("model_name", "hidden_size", "cut_short")] == ["dbn", size, True]
    assert server.runs[second]["tags"] == ["dbn", f"hidden={size}", "cut_short"]


def test_a_models_metrics_during_a_fit_are_curves_of_its_stage(train, server):
    keys = "model.hidden=3", "model.steps=4", "model.batch_size=5", "model.early_stopping.every=2", "max_steps=4"
    run = train(*DATA, *keys, "logger=wandb", "logger.mode=online", "callbacks=learning_rate")
    (name,) = server.runs
    assert run.result()["cut_short"] == []
    assert [epoch for epoch, _ in server.points(name, "pbn_generative/validation_model_error", "epoch")] == [
        step / 3 for step, _ in read_curves(run.folder)["generative/validation_negative_log_likelihood_nats"]
    ]
    logged = {key: value for row in server.history[name] for key, value in row.items()}
    assert not {"validation/log_density", "test/log_density", "test/log_likelihood"} & logged.keys()
    key = "test/log_density_as_density_of_pixels_after_squeeze_0_05"
    assert logged[key] == pytest.approx(run.result()["metrics"]["test/log_density"])


def test_likelihoods_of_different_things_have_different_keys():
    def key(basis, is_bound=False, name="test/log_density"):
        return metric_key(name, Metric(0, "nats", basis, is_bound), "rbm")

    assert key("log-probability of the pixels") == "test/log_density_as_probability_of_pixels"
    assert key("log-probability of the pixels", True) == "test/log_density_bound_as_probability_of_pixels"
    assert key("", name="log_partition") == "rbm/log_partition"
    assert len({key(f"log-density of the columns, without {name}") for name in ("猫", "犬", "a" * 200, "a" * 201)}) == 4


def test_the_summary_has_a_native_line_for_each_model_against_the_size():
    results = [
        job(model, seed, {"test/error": (base + seed) / size}, f"model.hidden={size}", cut_short=cut)
        for model, base, cut in (("dbn", 1, ["top"]), ("own", 3, []))
        for size in (16, 8)
        for seed in (0, 1)
    ]
    ((key, chart),) = native_charts(group_results({Path(str(n)): one for n, one in enumerate(results)})).items()
    assert key == "sweep/test_error_against_model_hidden_toy"
    assert chart.spec.fields == {"x": "model_hidden", "y": "test_error_fraction", "stroke": "setting"}
    assert [row[:3] for row in chart.table.data] == [
        ["Deep belief network (cut short)", 8, 1.5 / 8],
        ["Deep belief network (cut short)", 16, 1.5 / 16],
        ["own", 8, 3.5 / 8],
        ["own", 16, 3.5 / 16],
    ]


def test_a_connection_that_is_lost_or_never_made_costs_no_training(train, server, monkeypatch):
    monkeypatch.setenv("WANDB_FINISH_TIMEOUT", "1")
    monkeypatch.setattr(wandb.Api, "_HTTP_TIMEOUT", 1)
    before_step(monkeypatch, 1, lambda: setattr(server, "status", 503))
    lost = train(*ONLINE, "logger.log_model=true")
    monkeypatch.setenv("WANDB_INIT_TIMEOUT", "1")
    never = train(*ONLINE)
    assert lost.result()["metrics"] == never.result()["metrics"]

    server.status = 200
    for run, cause in ((lost, "lost its connection"), (never, "could not be reached")):
        warning = run.result()["warnings"][-1]
        assert cause in warning
        sync(*shlex.split(warning.partition("wandb sync")[2]))
    assert [server.points(run, KEY) for run in server.runs] == [read_curves(lost.folder)[CURVE]] * 2


def test_a_failure_within_wandb_is_a_warning(train, monkeypatch):
    monkeypatch.setattr(wandb.Run, "log", lambda *_: 1 / 0)
    (warning,) = train(*RBM).result()["warnings"]
    assert "W&B failed (division by zero)" in warning


def test_a_missing_key_stops_before_any_job_and_a_wrong_one_before_training(train, server, monkeypatch):
    server.status = 401
    assert not (train(*ONLINE, error="W&B could not start").folder / "checkpoints").exists()
    monkeypatch.delenv("WANDB_API_KEY")
    assert not train("-m", *ONLINE, "seed=0,1", error="Run `wandb login` or set WANDB_API_KEY").folder.exists()


def test_a_run_that_the_server_refuses_is_not_taken_for_an_outage(train, server):
    server.objection = "invalid parameters: 128 limit exceeded for GroupName"
    train(*ONLINE, error=f"W&B could not start: {server.objection}")


def test_a_name_that_wandb_would_refuse_stops_the_command_before_any_job(train):
    run = train(*RBM, f"logger.group={'g' * 129}", error="logger.group has 129 characters, and W&B allows 128")
    assert not run.folder.exists()
    for keys in ({"project": "p" * 129}, {"project": "a/b"}, {"tags": ["t" * 65]}, {"tags": [""]}):
        with pytest.raises(BeliefnetsError, match=f"logger.{next(iter(keys))}"):
            LoggerSettings.of({"name": "wandb", **keys})
    assert LoggerSettings.of({"name": "wandb", "group": "g" * 128, "project": "p" * 128, "tags": ["t" * 64]}).wandb


def test_a_table_is_whole_or_says_what_it_leaves_out(monkeypatch):
    labels = [f"c{number}" for number in range(101)]
    counts = [[3 * (i == j) + (j == 0) for j in range(101)] for i in range(101)]
    rows = confusion_chart("test", labels, counts).table.data
    assert (rows[-1], sum(count for *_, count in rows)) == (["c100", "c100", 3], 404)
    assert len(confusion_chart("test", labels[:2], [[1, 0], [0, 1]]).table.data) == 4

    monkeypatch.setattr(wandb.Table, "MAX_ROWS", 101)
    with pytest.warns(BeliefnetsWarning, match="the 101 largest of 201 counts"):
        chart = confusion_chart("test", labels, counts)
    assert [row[:2] for row in chart.table.data] == [[label, label] for label in labels]
    assert "the 101 largest of 201 counts" in chart.spec.string_fields["title"]
    with pytest.warns(BeliefnetsWarning, match="the first 101 of 102 rows"):
        assert len(summary_table(["mean"], [{"mean": 1}] * 102).data) == 101


def test_the_example_sweep_logs_its_metric_to_the_agents_run(train, server, monkeypatch):
    example = yaml.safe_load((ROOT / "examples" / "wandb_sweep.yaml").read_text())
    chosen = {key: {"value": span.get("min") or span["values"][0]} for key, span in example["parameters"].items()}
    Path("chosen.yaml").write_text(yaml.safe_dump(chosen))
    for name, value in {"SWEEP_ID": "sweep1", "RUN_ID": "trial1", "SWEEP_PARAM_PATH": "chosen.yaml"}.items():
        monkeypatch.setenv(f"WANDB_{name}", value)
    assert example["command"][:3] + example["command"][-1:] == ["${env}", "${program}", "train", "${args_no_hyphens}"]
    arguments = *example["command"][3:-1], *create_sweep_command_args({"args": chosen})["args_no_hyphens"]
    run = train("logger=wandb", *arguments, "data.train_per_class=30", "data.test_per_class=5", "model.steps=1")
    assert run.result()["config"]["model"]["variance_floor"] == 0.2
    assert server.runs["trial1"]["sweep"] == "sweep1"
    metric = example["metric"]["name"]
    assert [row[metric] for row in server.history["trial1"] if metric in row] == [run.result()["metrics"][metric]]
    densities = [row["validation/log_density"] for row in server.history["trial1"] if "validation/log_density" in row]
    assert densities == pytest.approx([run.result()["metrics"]["validation/log_density"]])
