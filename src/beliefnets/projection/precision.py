"""The solver's own precision, whatever the caller has asked of torch."""

__all__ = ["full_precision"]

import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

import torch


@contextmanager
def full_precision(device: torch.device) -> Iterator[None]:
    """Suspends autocast and TF32, under either of which float32 matrix products would keep only three digits."""
    has_autocast = torch.amp.is_autocast_available(device.type)
    with _PRODUCTS, torch.autocast(device.type, enabled=False) if has_autocast else nullcontext():
        yield


class _ExactProducts:
    """The setting belongs to the process. So the first thread to enter saves it, and the last to leave puts it back.

    torch keeps it twice: in ``set_float32_matmul_precision``, and in each backend's ``fp32_precision``. Its getters
    raise where the two disagree, so both are set, and both restored.
    """

    def __init__(self) -> None:
        self._lock, self._users = threading.Lock(), 0
        self._backends = torch.backends.cuda.matmul, torch.backends.mkldnn.matmul  # type: ignore[attr-defined]
        self._saved: tuple[str, list[str]] | None = None

    def __enter__(self) -> None:
        with self._lock:
            if self._users == 0 and any(backend.fp32_precision not in ("none", "ieee") for backend in self._backends):
                self._saved = self._suspend()
            self._users += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._users -= 1
            if self._users == 0 and self._saved is not None:
                (overall, own), self._saved = self._saved, None
                torch.set_float32_matmul_precision(overall)
                for backend, precision in zip(self._backends, own, strict=True):
                    backend.fp32_precision = precision

    def _suspend(self) -> tuple[str, list[str]]:
        own = []
        for backend in self._backends:
            # A backend at "none" reports what it inherits, and must go on inheriting afterwards.
            reported, backend.fp32_precision = backend.fp32_precision, "none"
            own.append("none" if backend.fp32_precision == reported else reported)
            backend.fp32_precision = "ieee"
        # Only now can this be read, whichever way the user went.
        overall = torch.get_float32_matmul_precision()
        torch.set_float32_matmul_precision("highest")
        return overall, own


_PRODUCTS = _ExactProducts()
