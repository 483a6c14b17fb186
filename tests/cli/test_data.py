import gzip
from pathlib import Path

import beliefnets


def test_list_names_every_data_config_but_the_users_own(cli):
    configs = {path.stem for path in (Path(beliefnets.__file__).parents[2] / "conf" / "data").glob("*.yaml")}
    listed = {line.split()[0] for line in cli("data", "list").out.splitlines()}
    assert listed == configs - {"table", "folder", "series"}


def test_a_shipped_set_needs_no_download(cli):
    for action in ("fetch", "verify"):
        assert "ok: 600 training and 20,324 test samples of 14×14, in 3 classes" in cli("data", action, "mnist389r").out


def test_verify_names_a_damaged_file_and_goes_on(cli, tmp_path, monkeypatch):
    monkeypatch.setenv("BELIEFNETS_DATA", str(tmp_path))
    Path("train-images-idx3-ubyte.gz").write_bytes(gzip.compress(bytes(100))[:-5])
    printed = cli("data", "verify", "mnist", "mnist389r", error="Could not verify mnist.").out
    assert "train-images-idx3-ubyte.gz is cut off" in printed
    assert "mnist389r  ok" in printed


def test_verify_downloads_nothing(cli, monkeypatch):
    monkeypatch.delenv("BELIEFNETS_DATA", raising=False)
    assert "downloads are off" in cli("data", "verify", "mnist", error="Could not verify mnist.").out


def test_an_unknown_name(cli):
    cli("data", "fetch", "table", error="There is no built-in data set 'table'")
