"""SIGTERM and Ctrl-C as exceptions, so that a job writes its checkpoint and closes its logger on the way out."""

__all__ = ["GRACE_SECONDS", "Terminated", "raise_if_stopped", "stop_with_parent", "stoppable"]

import os
import signal
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

GRACE_SECONDS = 20.0
"""How long a process that was told to stop has before it is killed. SLURM allows 30 by default."""

_STOPS = signal.SIGINT, signal.SIGTERM


class Terminated(SystemExit):
    def __init__(self) -> None:
        super().__init__(128 + signal.SIGTERM)


class _State:
    stopped_at: float | None = None
    listening = False


def raise_if_stopped() -> None:
    """For a signal that came between jobs, or whose exception a library swallowed or turned into another."""
    if _State.stopped_at is not None:
        raise Terminated


@contextmanager
def stoppable(first: Callable[[], None] = lambda: None) -> Iterator[None]:
    """In the command's own process. ``first`` is called before the exception is raised."""

    def stop(number: int, _: object) -> None:
        # A second Ctrl-C is a user who will not wait. A second SIGTERM is a supervisor that signalled the group too.
        if _is_new_request():
            first()
        elif number != signal.SIGINT:
            return
        raise KeyboardInterrupt if number == signal.SIGINT else Terminated

    if threading.current_thread() is not threading.main_thread():
        yield
        return
    # A shell starts a background command with SIGINT ignored, and means it.
    before = {number: signal.signal(number, stop) for number in _STOPS if signal.getsignal(number) != signal.SIG_IGN}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
        _State.stopped_at = None


@contextmanager
def stop_with_parent(wait_for_parent: Callable[[], object], signals: Iterable[int] = _STOPS) -> Iterator[None]:
    """In a worker, around each job. A signal ends the job, and so does the return of ``wait_for_parent``.

    Between jobs a signal is only noted: a worker that died there would make joblib kill the others in mid-write.
    """

    def stop(*_: object) -> None:
        if _is_new_request() and _State.listening:
            raise Terminated

    def watch() -> None:
        wait_for_parent()
        signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGINT)
        deadline = time.monotonic() + GRACE_SECONDS
        while _State.listening and time.monotonic() < deadline:
            time.sleep(0.05)
        os._exit(128 + signal.SIGTERM)

    for number in signals:
        signal.signal(number, stop)
    _State.listening = True
    try:
        if all(thread.name != "lifeline" for thread in threading.enumerate()):
            threading.Thread(target=watch, name="lifeline", daemon=True).start()
        raise_if_stopped()
        yield
    finally:
        _State.listening = False


def _is_new_request() -> bool:
    if _State.stopped_at is not None and time.monotonic() < _State.stopped_at + GRACE_SECONDS:
        return False
    _State.stopped_at = time.monotonic()
    return True
