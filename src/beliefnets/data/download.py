"""Where data sets are looked for, and how a missing one is fetched."""

__all__ = ["cache_folder", "download", "user_folder"]

import os
from collections.abc import Callable, Sequence
from pathlib import Path

from filelock import FileLock
from platformdirs import user_cache_path
from rich.console import Console
from rich.progress import BarColumn, DownloadColumn, Progress, TextColumn

from beliefnets.errors import BeliefnetsError

_TIMEOUT_SECONDS = 20


def user_folder() -> Path | None:
    """The folder that BELIEFNETS_DATA names. It is only ever read."""
    value = os.environ.get("BELIEFNETS_DATA")
    if value and not Path(value).expanduser().is_dir():
        raise BeliefnetsError(f"BELIEFNETS_DATA is {value}, which is not a folder. Correct it or unset it.")
    return Path(value).expanduser() if value else None


def cache_folder() -> Path:
    """Where downloads are kept: BELIEFNETS_CACHE, or else the user's cache."""
    return Path(os.environ.get("BELIEFNETS_CACHE") or user_cache_path("beliefnets")).expanduser()


def download(urls: Sequence[str], target: Path, verify: Callable[[Path], object], remedy: str) -> Path:
    """Fetch ``target`` from the first URL that gives a good file, unless it is there already.

    ``verify`` raises for a bad file, so the target never holds one. Jobs that start together wait for one download.
    """
    if target.exists():
        return target
    if os.environ.get("BELIEFNETS_OFFLINE"):
        raise BeliefnetsError(
            f"{target.name} is not here, and downloads are off. Run `beliefnets data fetch` without "
            f"BELIEFNETS_OFFLINE, or {remedy}"
        )
    import pooch  # slow to import, and needed only once

    target.parent.mkdir(parents=True, exist_ok=True)
    partial = target.with_name(f"{target.name}.partial")
    failures = []
    with FileLock(target.with_name(f"{target.name}.lock")):
        if target.exists():
            return target
        for url in urls:
            try:
                with _Bar(target.name) as bar:
                    pooch.HTTPDownloader(progressbar=bar, timeout=_TIMEOUT_SECONDS)(url, partial, None)
                verify(partial)
                return partial.replace(target)
            except BeliefnetsError:
                failures.append(f"{url}: the file that arrived is not the right one")
            except OSError as error:
                # The errors of requests are OSErrors without an errno; one with an errno is about the disk.
                if error.errno is not None:
                    raise
                status = getattr(getattr(error, "response", None), "status_code", None)
                failures.append(
                    f"{url}: " + (f"HTTP {status}" if status else f"no connection ({type(error).__name__})")
                )
            finally:
                partial.unlink(missing_ok=True)
    listed = "".join(f"\n  {failure}" for failure in failures)
    raise BeliefnetsError(f"Could not download {target.name}:{listed}\nCheck the network, or {remedy}")


class _Bar:
    """A rich progress bar behind the methods that pooch calls."""

    def __init__(self, name: str) -> None:
        self.total = 0
        columns = TextColumn("{task.description}", markup=False), BarColumn(), DownloadColumn()
        self._progress = Progress(*columns, console=Console(stderr=True))
        self._task = self._progress.add_task(f"Downloading {name}")

    def __enter__(self) -> "_Bar":
        return self

    def __exit__(self, *_: object) -> None:
        if self._progress.live.is_started:
            self._progress.stop()

    def update(self, size: int) -> None:
        self._progress.start()
        self._progress.update(self._task, total=self.total or None, advance=size)

    def reset(self) -> None:
        self._progress.reset(self._task)

    def close(self) -> None:
        self._progress.refresh()
