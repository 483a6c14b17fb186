import functools
import gzip
import hashlib
import http.server
import threading

import numpy as np
import pytest

from beliefnets.data import binarized_mnist
from beliefnets.data.reading import read_data
from beliefnets.errors import BeliefnetsError
from beliefnets.settings.mnist import BinarizedMnist
from tests.binarized import IMAGES, write_files


@pytest.fixture
def small(tmp_path, monkeypatch):
    monkeypatch.delenv("BELIEFNETS_DATA", raising=False)
    return write_files(tmp_path / "data", monkeypatch)


def assert_whole(splits):
    for split, images in zip((splits.train, splits.validation, splits.test), IMAGES.values(), strict=True):
        np.testing.assert_array_equal(split.x, images)
    assert (splits.classes, splits.shape, splits.train.y) == ([], (28, 28), None)


def test_the_three_sets_are_found_packed_or_not_whatever_the_seed(small, monkeypatch):
    assert_whole(read_data(BinarizedMnist(path=str(small)), 0))
    for path in [*small.iterdir()]:
        path.with_name(f"{path.name}.gz").write_bytes(gzip.compress(path.read_bytes()))
        path.unlink()
    monkeypatch.setenv("BELIEFNETS_DATA", str(small.parent))
    assert_whole(read_data(BinarizedMnist(), 1))
    few = read_data(BinarizedMnist(train_samples=3, test_samples=2), 0)
    assert [len(split) for split in (few.train, few.validation, few.test)] == [3, 2, 2]


def test_a_download_is_checked_and_kept(small, monkeypatch, cli):
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=small)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr(binarized_mnist, "ADDRESS", f"http://127.0.0.1:{server.server_port}")
        good = (path := small / "binarized_mnist_test.amat").read_bytes()
        path.write_bytes(good[:-9])
        with pytest.raises(BeliefnetsError, match="not the right one"):
            read_data(BinarizedMnist(), 0)
        path.write_bytes(good)
        assert "28×28, without labels" in cli("data", "fetch", "binarized_mnist").out
        server.shutdown()
    assert_whole(read_data(BinarizedMnist(), 0))


def test_bad_files_and_settings_are_refused(small, monkeypatch):
    with pytest.raises(BeliefnetsError, match="validation set of its own"):
        BinarizedMnist(validation=0.1).check("data.")
    with pytest.raises(BeliefnetsError, match=r"data\.test_samples asks for 7 images"):
        read_data(BinarizedMnist(path=str(small), test_samples=7), 0)
    with pytest.raises(BeliefnetsError, match="holds neither"):
        read_data(BinarizedMnist(path=str(small / "elsewhere")), 0)
    monkeypatch.setitem(binarized_mnist.SHA256, "binarized_mnist_valid.amat", hashlib.sha256(b"").hexdigest())
    with pytest.raises(BeliefnetsError, match="checksum differs"):
        read_data(BinarizedMnist(path=str(small)), 0)


def test_the_published_files_have_their_sizes(data_root):
    if not (data_root / "binarized_mnist").is_dir():
        pytest.skip("BELIEFNETS_DATA lacks binarised MNIST")
    splits = read_data(BinarizedMnist(), 0)
    assert [len(split) for split in (splits.train, splits.validation, splits.test)] == [50_000, 10_000, 10_000]
    assert splits.train.x.mean() == pytest.approx(0.131, abs=0.002)
