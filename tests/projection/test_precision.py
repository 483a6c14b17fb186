"""Our own precision, under a caller's TF32 and under cuDNN's."""

import threading
from functools import partial

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from beliefnets import log_projection
from beliefnets.projection import curvature, newton
from beliefnets.projection.precision import exact_convolutions, full_precision
from tests.processes import start

BACKENDS = torch.backends
WAYS = {
    "high": partial(torch.set_float32_matmul_precision, "high"),
    "medium": partial(torch.set_float32_matmul_precision, "medium"),
    "allow_tf32": partial(setattr, BACKENDS.cuda.matmul, "allow_tf32", True),
    "everything": partial(setattr, BACKENDS, "fp32_precision", "tf32"),
    "cuda": partial(setattr, BACKENDS.cuda.matmul, "fp32_precision", "tf32"),
    "mkldnn": partial(setattr, BACKENDS.mkldnn.matmul, "fp32_precision", "bf16"),
}


@pytest.fixture(autouse=True)
def _torchs_defaults():
    yield
    torch.set_float32_matmul_precision("highest")
    BACKENDS.fp32_precision = BACKENDS.cuda.matmul.fp32_precision = BACKENDS.mkldnn.matmul.fp32_precision = "none"


def settings():
    """What each of torch's getters says. The old ones raise once a new setter has been used."""
    said = [BACKENDS.fp32_precision, BACKENDS.cuda.matmul.fp32_precision, BACKENDS.mkldnn.matmul.fp32_precision]
    for getter in (torch.get_float32_matmul_precision, lambda: BACKENDS.cuda.matmul.allow_tf32):
        try:
            said.append(getter())
        except RuntimeError:
            said.append("raises")
    return said


class EmulatedTf32(TorchDispatchMode):
    """Keeps ten bits of each factor of a float32 product, whenever the settings would allow that."""

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        if function.overloadpacket.__name__ in ("mm", "bmm") and args[0].dtype == torch.float32:
            allowed = {"tf32", "bf16"} & set(settings()[1:3])
            args = [(arg.view(torch.int32) & -(2**13)).view(torch.float32) for arg in args] if allowed else args
        return function(*args, **kwargs or {})


def value_and_gradient(x, weight):
    value = log_projection(x, weight.requires_grad_(), "unit")
    return value, *torch.autograd.grad(value.sum(), weight)


@pytest.mark.parametrize("way", WAYS)
def test_a_callers_tf32_changes_nothing_and_is_put_back(way):
    x, weight = 0.05 + 0.9 * torch.rand(8, 40), torch.randn(40, 5)
    expected, product = value_and_gradient(x, weight), x @ weight.detach()
    WAYS[way]()
    before = settings()
    with EmulatedTf32():
        assert not (x @ weight).equal(product), "the emulation does nothing"
        torch.testing.assert_close(value_and_gradient(x, weight), expected, rtol=0, atol=0)
    assert settings() == before


@pytest.mark.parametrize("way", WAYS)
def test_it_is_put_back_after_an_exception_in_either_pass(way, monkeypatch):
    x, weight, inside = torch.rand(3, 9), torch.randn(9, 2, requires_grad=True), []
    WAYS[way]()
    before, value = settings(), log_projection(x, weight, "unit")

    def interrupt(*_):
        inside.append(settings()[1:])
        raise KeyboardInterrupt

    monkeypatch.setattr(newton, "_minimise", interrupt)
    monkeypatch.setattr(curvature.Curvature, "contractions", interrupt)
    for failing in (lambda: log_projection(x, weight, "unit"), value.sum().backward):
        with pytest.raises(KeyboardInterrupt):
            failing()
        assert settings() == before
    assert inside == [["ieee", "ieee", "highest", False]] * 2


def test_a_backend_that_inherited_its_setting_still_does():
    BACKENDS.fp32_precision = "tf32"
    log_projection(torch.rand(3, 9), torch.randn(9, 2), "unit")
    BACKENDS.fp32_precision = "ieee"
    assert settings()[:3] == ["ieee"] * 3


def convolutions_in_a_fresh_process():
    """cuDNN's default is a state that no setter gives back, so each of these steps builds on the one before."""
    cudnn = BACKENDS.cudnn

    def said():
        found = [*settings(), cudnn.fp32_precision, cudnn.conv.fp32_precision, cudnn.rnn.fp32_precision]
        if BACKENDS.fp32_precision != "none":
            return found
        # A user who turns TF32 off for everything afterwards must reach the convolutions as before.
        with BACKENDS.flags(fp32_precision="ieee"):
            return [*found, cudnn.conv.fp32_precision]

    for way in (lambda: None, partial(setattr, cudnn, "allow_tf32", True), WAYS["everything"], WAYS["high"]):
        way()
        before = said()
        assert cudnn.conv.fp32_precision == "tf32"
        for suspended in (exact_convolutions, full_precision):
            with suspended(torch.device("cuda")), full_precision(torch.device("cpu")):
                assert cudnn.conv.fp32_precision == "ieee"
            assert said() == before


def test_cudnns_tf32_is_suspended_and_put_back_as_it_was():
    code, output = start(convolutions_in_a_fresh_process).end()
    assert code == 0, output


def test_it_is_put_back_when_the_last_thread_leaves():
    torch.set_float32_matmul_precision("high")
    entered, leave = threading.Event(), threading.Event()

    def other():
        with full_precision(torch.device("cpu")):
            entered.set()
            leave.wait()

    with full_precision(torch.device("cpu")):
        (thread := threading.Thread(target=other)).start()
        entered.wait()
    meanwhile = torch.get_float32_matmul_precision()
    leave.set()
    thread.join()
    assert (meanwhile, torch.get_float32_matmul_precision()) == ("highest", "high")
