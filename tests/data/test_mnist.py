import functools
import gzip
import hashlib
import http.server
import socket
import struct
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

from beliefnets import BeliefnetsError
from beliefnets.data import mnist
from beliefnets.data.reading import read_data
from beliefnets.settings.mnist import Mnist, Mnist389r

IMAGES = "train-images-idx3-ubyte"


def idx(array):
    return bytes([0, 0, 8, array.ndim]) + struct.pack(f">{array.ndim}I", *array.shape) + array.tobytes()


@pytest.fixture
def small(tmp_path, monkeypatch):
    """A folder of four small IDX files, whose checksums stand in for MNIST's."""
    monkeypatch.delenv("BELIEFNETS_DATA", raising=False)
    folder = tmp_path / "small"
    folder.mkdir()
    images = np.random.default_rng(0).integers(0, 256, (30, 28, 28), dtype=np.uint8)
    for name in mnist.SHA256:
        content = idx(images if "images" in name else np.arange(30, dtype=np.uint8) % 10)
        (folder / f"{name}.gz").write_bytes(gzip.compress(content))
        monkeypatch.setitem(mnist.SHA256, name, hashlib.sha256(content).hexdigest())
    return folder


@pytest.fixture
def mirror(small, monkeypatch):
    requests = []

    class Handler(http.server.SimpleHTTPRequestHandler):
        def log_message(self, *_):
            requests.append(self.path)

    with http.server.HTTPServer(("127.0.0.1", 0), functools.partial(Handler, directory=small)) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        address = f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr(mnist, "MIRRORS", [f"{address}/missing", address])
        yield requests
        server.shutdown()


def test_the_pool_is_split_by_seed_without_overlap():
    first, again, other = (read_data(Mnist389r(), seed) for seed in (0, 0, 1))
    assert (len(first.train), len(first.test)) == (600, 20324)
    assert first.train.y.bincount().tolist() == [200] * 3
    assert (first.classes, first.shape) == ([3, 8, 9], (14, 14))
    assert first.train.digest() == again.train.digest() != other.train.digest()
    assert len(torch.cat([first.train.x, first.test.x]).unique(dim=0)) == 20924
    assert (first.test.x.min(), first.test.x.max()) == (0, 1)
    assert mnist.POOL_FILE.stat().st_size < 2.5e6


def test_validation_comes_out_of_the_training_set():
    whole, parted = (read_data(Mnist389r(validation=fraction), 0) for fraction in (0, 0.25))
    assert parted.validation.y.bincount().tolist() == [50] * 3
    assert torch.cat([parted.train.x, parted.validation.x]).unique(dim=0).equal(whole.train.x.unique(dim=0))
    assert parted.test.digest() == whole.test.digest()


def test_asking_for_too_many_samples_names_the_setting():
    with pytest.raises(BeliefnetsError, match=r"data\.train_per_class asks for 7000"):
        read_data(Mnist389r(train_per_class=7000), 0)


def test_the_shipped_pool_is_the_means_of_the_real_images(data_root):
    with np.load(mnist.POOL_FILE) as pool:
        sums, digits = pool["sums"], pool["digits"]
    for built, shipped in zip(mnist.build_pool(str(data_root)), (sums, digits), strict=True):
        np.testing.assert_array_equal(built, shipped)
    test = read_data(Mnist(digits=[3, 8, 9]), 0).test.x
    means = torch.nn.functional.avg_pool2d(test.view(-1, 28, 28), 2)
    np.testing.assert_allclose(sums[-len(test) :] / 1020, means, atol=1e-6)


def test_raw_files_and_a_torchvision_folder_are_found(small, tmp_path, monkeypatch):
    packed = read_data(Mnist(path=str(small), digits=[7, 2], downsample=2), 0)
    assert (packed.classes, packed.shape, packed.train.y.tolist()) == ([2, 7], (14, 14), [0, 1] * 3)
    (tmp_path / "MNIST" / "raw").mkdir(parents=True)
    for file in small.iterdir():
        (tmp_path / "MNIST" / "raw" / file.stem).write_bytes(gzip.decompress(file.read_bytes()))
    monkeypatch.setenv("BELIEFNETS_DATA", str(tmp_path))
    assert read_data(Mnist(digits=[7, 2], downsample=2), 0).train.digest() == packed.train.digest()


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda content: gzip.compress(content)[:-40], "cut off or damaged"),
        (lambda content: content[:-1], "cut off: it holds 23519 of the 23520"),
        (lambda content: content[:9], "cut off inside its header"),
        (lambda content: content + b"0", "too long"),
        (lambda content: b"<html>Not found</html>", "not an IDX file"),
        (lambda content: b"", "not an IDX file"),
        (lambda content: idx(np.zeros(30, np.uint8)), "swapped"),
        (lambda content: content[:-1] + bytes([content[-1] ^ 1]), "checksum differs"),
    ],
)
def test_a_bad_file_is_named(small, damage, message):
    file = small / f"{IMAGES}.gz"
    file.write_bytes(damage(gzip.decompress(file.read_bytes())))
    with pytest.raises(BeliefnetsError, match=f"{IMAGES}.*{message}"):
        read_data(Mnist(path=str(small)), 0)


def test_a_download_falls_back_to_the_next_mirror_and_happens_once(mirror, capsys):
    assert len(read_data(Mnist(), 0).train) == 30
    assert f"Downloading {IMAGES}.gz" in capsys.readouterr().err
    count = len(mirror)
    read_data(Mnist(), 0)
    assert len(mirror) == count


def test_a_wrong_download_is_not_kept(mirror, small, tmp_path):
    (small / f"{IMAGES}.gz").write_bytes(b"something else")
    with pytest.raises(BeliefnetsError, match=r"(?s)HTTP 404.*not the right one"):
        read_data(Mnist(), 0)
    assert [path.suffix for path in (tmp_path / "cache" / "mnist").iterdir()] in ([], [".lock"])


def test_no_network_says_what_to_do(small, monkeypatch, train):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr(mnist, "MIRRORS", [f"http://127.0.0.1:{closed.getsockname()[1]}"])
        assert "BELIEFNETS_DATA" in train("data=mnist", error="no connection").err


def test_jobs_that_share_a_cold_cache_download_each_file_once(mirror):
    together = threading.Barrier(4)

    def job(_):
        together.wait()
        return read_data(Mnist(), 0).train.digest()

    with ThreadPoolExecutor(4) as pool:
        assert len(set(pool.map(job, range(4)))) == 1
    assert sorted(path for path in mirror if "missing" not in path) == sorted(f"/{name}.gz" for name in mnist.SHA256)
