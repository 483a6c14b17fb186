import base64
import csv
import json
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from PIL import Image

from beliefnets.storage.launch import job_lock
from beliefnets.storage.results import write_curves
from tests.sweeps import Page, job, summary_as_of_version_2, write_sweep
from tests.tiny import DATA

STORED = Path(__file__).parents[1] / "stored" / "sweep"
ODD = '_<script>"a" & $\\x{$ it\'s 猫</td>'


def page(folder):
    return Page((folder / "report.html").read_text())


def files(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def plain_jobs(count):
    """With no metric that is drawn, so that their report is quick."""
    return [job("a", seed, {"score": float(seed)}) for seed in range(count)]


def test_a_sweep_ends_with_the_report_that_the_command_writes(train, cli):
    arguments = [
        "-m",
        "model=pca",
        "data.train_per_class=19,99999",
        *DATA[1:],
        "model.hidden=2,3",
        "report.metric=test/sse",
    ]
    run = train(*arguments, error="2 of 4 jobs did not finish")
    assert str(run.folder / "report.html") in run.out
    report = page(run.folder)
    expected = [f"{run.result(number)['metrics']['test/sse']:.2f}" for number in (0, 1)]
    assert [row["test/sse"] for row in report.rows("results_test_sse")] == [*sorted(expected), "", ""]
    assert report.rows("best_validation_sse")[0]["model.hidden"] == "3"
    assert report.rows("failed_jobs")[0]["cause"] == run.result(2)["error"]
    assert shlex.split(report.code) == ["beliefnets", "train", "-m", "logger=none", *arguments[1:]]
    assert str(run.folder) not in report.text

    before = files(run.folder)
    embedded = {base64.b64decode(found["src"].partition(",")[2]) for tag, found in report.tags if tag == "img"}
    assert embedded == {content for name, content in before.items() if Path(name).match("report/*.png")}
    for path in (run.folder / "report").glob("*.png"):
        assert path.with_suffix(".pdf").read_bytes().startswith(b"%PDF")
    for suffix in ("md", "tex"):
        assert {path.stem for path in (run.folder / "report").glob(f"*.{suffix}")} == report.cells.keys()
    shutil.rmtree(run.folder / "report")
    for name in ("report.html", "summary.csv"):
        (run.folder / name).unlink()
    cli("report", run.folder)
    assert files(run.folder) == before


def test_a_stored_sweep_is_reported_without_torch():
    folder = Path(shutil.copytree(STORED, "stored"))
    script = "import sys, beliefnets.cli.main as m; m.main(['report', 'stored']); assert 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", script], check=True)
    assert summary_as_of_version_2(folder / "summary.csv") == summary_as_of_version_2(STORED / "summary_version2.csv")
    stored = next(csv.DictReader((STORED / "summary.csv").read_text().splitlines()))
    assert page(folder).rows("results_test_error")[0]["test/error (%)"] == f"{100 * float(stored['mean']):.2f}"
    *fixed, _ = json.loads((STORED / "0" / "result.json").read_text())["overrides"]
    assert shlex.split(page(folder).code) == ["beliefnets", "train", "-m", *fixed, "seed=0,1"]


def test_a_stored_job_that_was_cut_short_is_marked_in_each_of_its_tables(cli):
    folder = Path(shutil.copytree(STORED.with_name("cut_short"), "stored"))
    stored = (folder / "summary.csv").read_text()
    cli("report", folder)
    assert (folder / "summary.csv").read_text() == stored
    assert {(row["cut_short"], row["version"]) for row in csv.DictReader(stored.splitlines())} == {("1", "3")}
    report = page(folder)
    assert {report.rows(name)[0]["model"] for name in ("results_test_error", "all_metrics", "jobs")} == {"dbn ‡"}
    assert "max_steps cut short 1 job" in report.text
    assert "dbn (cut short): test samples" in report.text


def test_users_text_stays_text_and_the_page_needs_nothing_else(cli):
    fields = {"classes": [ODD, "b"], "confusion": {"test": [[1, 0], [0, 1]]}, "warnings": [ODD]}
    results = [job(f"../{ODD}", 0, {"test/error": 0.0}, **fields), job("b", 0, {}, status="failed", error=ODD)]
    folder = write_sweep(Path("<i>&\udcff"), results, [f"data.label={ODD}"], "/home/me/my conf")
    write_curves(folder / "0", {f"{ODD}/train_loss": [(1, 1.0)]})
    assert "Glyph" not in cli("report", folder).err
    report = page(folder)
    assert report.rows("results_test_error")[0]["model"] == f"../{ODD}"
    assert report.rows("failed_jobs")[0]["cause"] == report.rows("warnings")[0]["warning"] == ODD
    assert [cells[0][1] for name, cells in report.cells.items() if name.startswith("confusion")] == [ODD]
    assert shlex.split(report.code)[3:] == ["--config-dir", "my conf", f"data.label={ODD}"]
    assert "<i>&\\udcff" in report.text
    assert not {"script", "i", "link"} & {tag for tag, _ in report.tags}
    targets = [value for _, found in report.tags for name, value in found.items() if name in ("src", "href")]
    assert {target.partition(",")[0] for target in targets if target[0] != "#"} == {"data:image/png;base64"}
    assert all(path.is_file() for path in (folder / "report").iterdir())


def test_an_unfinished_sweep_says_which_jobs_are_missing(cli):
    folder = write_sweep(Path("sweep"), plain_jobs(3), ["seed=0,1,2"])
    (folder / "1" / "result.json").unlink()
    shutil.rmtree(folder / "2")
    with job_lock(folder / "1"):
        assert "2 of 3 jobs gave no result" in cli("report", folder).err
    assert [row["state"] for row in page(folder).rows("failed_jobs")] == ["running", "unfinished"]
    assert page(folder).rows("all_metrics")[0]["trials"] == "1 of 3"
    assert not [*folder.glob("[12]/result.json")]
    shutil.rmtree(folder / "0")
    cli("report", folder)
    assert "No job has finished" in page(folder).text


@pytest.mark.parametrize("command", [None, ["seed=range(8)"]])
def test_damaged_results_cost_only_their_own_jobs(cli, command):
    folder = write_sweep(Path("sweep"), plain_jobs(8), command)
    good = json.loads((folder / "0" / "result.json").read_text())
    changes = [{"metrics": {"score": float("nan")}}, {"metrics": []}, {"config": {}}, {"version": 99}]
    texts = ["{", '{"format": "beliefnets-result", "version": 1}', *(json.dumps(good | one) for one in changes)]
    for number, text in enumerate(texts, 2):
        (folder / str(number) / "result.json").write_text(text)
    (folder / "summary.csv").write_text("earlier")
    assert "2/result.json is damaged" in cli("report", folder).err
    assert [row["job"] for row in page(folder).rows("failed_jobs")] == list("234567")
    assert page(folder).rows("all_metrics")[0]["mean"] == "0.5000"
    assert (folder / "summary.csv").read_text() == "earlier"


def test_other_damaged_files_are_named_and_left_out(cli):
    result = job("a", 0, {"score": 1.0}, classes=[1, 2], confusion={"test": [[1], [2, 3]]})
    result.config["report"]["figures"] = ["traces"]
    folder = write_sweep(Path("sweep"), [result])
    (folder / "0" / "figures").mkdir()
    for name in ("launch.json", "0/curves.json", "0/figures/samples.png"):
        (folder / name).write_text("[")
    warned, text = cli("report", folder).err, page(folder).text
    for part in (
        "launch.json cannot",
        "0/curves.json is",
        "samples.png cannot",
        "matrix of job 0",
        "[traces] could not",
    ):
        assert part in warned
        assert part in text
    assert str(folder.resolve()) not in text


def test_a_second_report_removes_only_the_files_of_the_first(cli, monkeypatch):
    monkeypatch.setattr("beliefnets.reporting.figures.traces.draw", lambda _: {"own": Image.new("L", (4, 4))})
    results = plain_jobs(2)
    results[1].config["report"]["figures"] = ["traces"]
    folder = write_sweep(Path("sweep"), results)
    cli("report", folder)
    drawn = {"own.png", "report/own.png", "report/own.pdf"}
    assert drawn <= files(folder).keys()
    mine = [folder / "report" / "notes.md", folder / "mine.png", Path("outside.png")]
    for path in mine:
        path.touch()
    listed = json.loads((folder / "report" / ".files.json").read_text())
    listed["files"] += ["../outside.png", "0/result.json"]
    (folder / "report" / ".files.json").write_text(json.dumps(listed))
    shutil.rmtree(folder / "1")
    cli("report", folder)
    assert not drawn & files(folder).keys()
    assert all(path.exists() for path in [*mine, folder / "0" / "result.json"])


def test_jobs_that_are_no_grid_get_a_command_each_and_one_job_its_own_report(cli):
    folder = write_sweep(Path("sweep"), [*plain_jobs(2), job("b", 0, {"score": 1.0})])
    cli("report", folder / "1")
    assert page(folder / "1").code == "beliefnets train model=a seed=1"
    cli("report", folder)
    assert [line.split(maxsplit=2)[2] for line in page(folder).code.splitlines()] == [
        "model=a seed=0",
        "model=a seed=1",
        "model=b seed=0",
    ]


def test_what_cannot_be_reported_says_why(cli):
    cli("report", "nowhere", error="nowhere does not exist. Give the folder")
    cli("report", ".", error="holds no result.json")
    folder = write_sweep(Path("outputs/sweep"), plain_jobs(1), ["seed=0"])
    cli("report", folder / "launch.json", error="is not a folder")
    cli("report", "outputs", error="Give one of them, such as outputs/sweep")
    (folder / "report").touch()
    cli("report", folder, error="Could not write")
    (folder / "0" / "result.json").write_text("")
    cli("report", folder / "0", error="result.json is damaged")
