"""The precision of our own float32 work, whatever the caller has asked of torch."""

__all__ = ["exact_convolutions", "full_precision"]

import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from typing import Any

import torch

_MATRIX_PRODUCTS = torch.backends.cuda.matmul, torch.backends.mkldnn.matmul  # type: ignore[attr-defined]


@contextmanager
def full_precision(device: torch.device) -> Iterator[None]:
    """Suspends autocast and TF32, under either of which float32 products and convolutions keep only three digits."""
    has_autocast = torch.amp.is_autocast_available(device.type)
    no_autocast = torch.autocast(device.type, enabled=False) if has_autocast else nullcontext()
    with _PRODUCTS, exact_convolutions(device), no_autocast:
        yield


def exact_convolutions(device: torch.device) -> AbstractContextManager[None]:
    """Suspends cuDNN's TF32, which is on by default, whatever ``set_float32_matmul_precision`` says.

    cuDNN reads the setting as each kernel runs, so a backward pass needs this as much as its forward pass did.
    """
    return _CONVOLUTIONS if device.type == "cuda" else nullcontext()


class _Suspension:
    """A setting belongs to the process. So the first thread to enter changes it, and the last to leave puts it back."""

    def __init__(self, suspend: Callable[[ExitStack], None]) -> None:
        self._suspend, self._undo, self._lock, self._users = suspend, ExitStack(), threading.Lock(), 0

    def __enter__(self) -> None:
        with self._lock:
            if self._users == 0:
                self._suspend(self._undo)
            self._users += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._users -= 1
            if self._users == 0:
                self._undo.close()


def _suspend_in_products(undo: ExitStack) -> None:
    """torch keeps the setting twice: in ``set_float32_matmul_precision``, and in each backend's ``fp32_precision``.

    Its getters raise where the two disagree, so both are set, and both restored.
    """
    if any(backend.fp32_precision not in ("none", "ieee") for backend in _MATRIX_PRODUCTS):
        for backend in _MATRIX_PRODUCTS:
            _set_ieee(backend, undo)
        # Only now can this be read, whichever way the user went.
        undo.callback(torch.set_float32_matmul_precision, torch.get_float32_matmul_precision())
        torch.set_float32_matmul_precision("highest")


def _suspend_in_convolutions(undo: ExitStack) -> None:
    cudnn: Any = torch.backends.cudnn
    # The convolutions' default gives way to cuDNN's own setting, and could not be put back once it was overwritten.
    if cudnn.conv.fp32_precision == "tf32" and cudnn.fp32_precision == "none":
        _set_ieee(cudnn, undo)
    if cudnn.conv.fp32_precision == "tf32":
        _set_ieee(cudnn.conv, undo)


def _set_ieee(backend: Any, undo: ExitStack) -> None:
    # A backend at "none" reports what it inherits, and must go on inheriting afterwards.
    reported, backend.fp32_precision = backend.fp32_precision, "none"
    undo.callback(setattr, backend, "fp32_precision", "none" if backend.fp32_precision == reported else reported)
    backend.fp32_precision = "ieee"


_PRODUCTS, _CONVOLUTIONS = _Suspension(_suspend_in_products), _Suspension(_suspend_in_convolutions)
