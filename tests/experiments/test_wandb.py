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
from beliefnets.experiments.loggers.wandb_logger import confusion_chart
from beliefnets.experiments.loggers.wandb_session import summary_table
from beliefnets.settings.loggers import LoggerSettings
from beliefnets.storage.results import read_curves
from beliefnets.training import checkpoints
from tests.processes import ROOT
from tests.steps import before_steps
from tests.tiny import tiny
from tests.wandb_server import WandbServer

RBM = *tiny("rbm"), "logger=wandb"
ONLINE = *RBM, "logger.mode=online"
CURVE = "rbm/train_squared_error_per_sample"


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
    assert server.points(second, CURVE) == read_curves(run.folder / "1")[CURVE]
    models = [artifact["runName"] for artifact in server.artifacts if artifact["artifactTypeName"] == "model"]
    assert models == list(server.runs)[:2]
    assert server.files["/artifact/model.pt"] == (run.folder / "1" / "model.pt").read_bytes()

    (table,) = (json.loads(file) for name, file in server.files.items() if name.startswith(f"/{summary}/media/table"))
    (row,) = (dict(zip(table["columns"], row, strict=True)) for row in table["data"] if "test/sse" in row)
    assert row["mean"] == pytest.approx(sum(run.result(job)["metrics"]["test/sse"] for job in "01") / 2)
    figures = [name for name in server.files if name.startswith(f"/{summary}/media/images")]
    assert len(figures) == len(list(run.folder.glob("*.png"))) > 0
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
    assert server.points(run, CURVE) == read_curves(folder)[CURVE]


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
    assert [server.points(run, CURVE) for run in server.runs] == [read_curves(lost.folder)[CURVE]] * 2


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
