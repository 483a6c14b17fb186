"""A W&B run that cannot cost a job its training: it falls back to offline, and gives up with a warning."""

__all__ = ["Session", "check_key"]

import os
import re
import shlex
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from beliefnets.errors import BeliefnetsError, warn
from beliefnets.settings.loggers import LoggerSettings

if TYPE_CHECKING:
    import wandb

# Read at import and by W&B's service. Offline mode alone would leave its error reporting on.
_QUIET = {"WANDB_ERROR_REPORTING": "false", "WANDB_SILENT": "true"}
# W&B's own are 90 seconds to start and for ever to finish.
_TIMEOUTS = {"WANDB_INIT_TIMEOUT": "30", "WANDB_FINISH_TIMEOUT": "120"}
# The client passes on the server's own words, often without their HTTP status.
_REFUSAL = re.compile(r"\b40[0134]\b|permission|not found|^invalid|limit exceeded for", re.IGNORECASE)


def check_key() -> None:
    """Looks on this machine only, so it needs no network."""
    with _environment({**_QUIET, "WANDB_MODE": "online"}):
        import wandb

        _forget_settings()
        try:
            found = wandb.login(prompt=False, verify=False)
        except (wandb.Error, ValueError) as error:
            raise BeliefnetsError(f"W&B cannot log in: {error} Run `wandb login --relogin`.") from None
        finally:
            _forget_settings()
    if not found:
        raise BeliefnetsError(
            "logger.mode=online needs a W&B API key. Run `wandb login` or set WANDB_API_KEY, or stay offline and "
            "upload later with `wandb sync`."
        )


class Session:
    """One run, whose files are under ``folder``. ``options`` are those of ``wandb.init``, with the run's ``id``."""

    def __init__(self, settings: LoggerSettings, folder: Path, **options: Any) -> None:
        self.settings, self.folder, self.options = settings, folder.resolve(), options
        self.is_whole = True
        """Whether W&B has taken all that it was given."""

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            places = {f"WANDB_{name.upper()}_DIR": str(self.folder / "wandb" / name) for name in ("data", "cache")}
            timeouts = {name: os.environ.get(name, seconds) for name, seconds in _TIMEOUTS.items()}
            stack.enter_context(_environment({**_QUIET, **places, **timeouts, "WANDB_MODE": self.settings.mode}))
            if self.settings.mode == "online":
                check_key()
                stack.callback(_forget_settings)
            self.run = self._start()
            self._cleanup = stack.pop_all()
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        with self._cleanup:
            try:
                # Without this, the next job of a serial sweep would be logged into the same run.
                self.run.finish(exit_code=int(kind is not None))
            except TimeoutError:
                command = self._sync("--include-online")
                self._warn(f"W&B lost its connection, or was too slow. Upload the rest with: {command}")
            except Exception as error:
                self._give_up(error)
            if not self.is_whole:
                # Its service may have died, and the next job needs a new one.
                _forget_settings()

    @contextmanager
    def logging(self) -> Iterator["wandb.Run"]:
        try:
            yield self.run
        except Exception as error:
            self._give_up(error)

    def _start(self) -> "wandb.Run":
        import wandb

        try:
            try:
                return self._init(self.settings.mode)
            except (wandb.errors.CommError, TimeoutError) as error:
                if self.settings.mode == "offline" or _is_refusal(error):
                    raise
            _forget_settings()
            self.run = self._init("offline")
        except (wandb.Error, ValueError) as error:
            raise BeliefnetsError(
                f"W&B could not start: {str(error).rstrip('.')}. Correct that, or use logger=csv."
            ) from None
        warn(f"W&B could not be reached, so the run was logged offline. Upload it with: {self._sync()}")
        return self.run

    def _init(self, mode: str) -> "wandb.Run":
        import wandb

        return wandb.init(
            mode="online" if mode == "online" else "offline",
            dir=self.folder,
            project=self.settings.project,
            entity=self.settings.entity,
            tags=self.settings.tags,
            resume="allow",
            settings=wandb.Settings(silent=True, console="off", finish_timeout_raises=True),
            **self.options,
        )

    def _sync(self, *options: str) -> str:
        return shlex.join(["wandb", "sync", *options, str(Path(self.run.dir).parent)])

    def _give_up(self, error: Exception) -> None:
        if self.is_whole:
            self._warn(f"W&B failed ({error}), so its run is incomplete. The files in the job's folder are whole.")

    def _warn(self, message: str) -> None:
        self.is_whole = False
        warn(message)


def _is_refusal(error: Exception) -> bool:
    """Whether the server answered, and said no. Waiting would not help, and neither would `wandb sync`."""
    import wandb

    return isinstance(error, wandb.errors.AuthenticationError) or _REFUSAL.search(str(error)) is not None


def _forget_settings() -> None:
    """W&B reads the environment once, and then keeps it and its service until this is called."""
    import wandb

    with suppress(Exception, SystemExit):
        wandb.teardown()


@contextmanager
def _environment(values: Mapping[str, str]) -> Iterator[None]:
    before = {name: os.environ[name] for name in values if name in os.environ}
    os.environ.update(values)
    try:
        yield
    finally:
        for name in values:
            os.environ.pop(name, None)
        os.environ.update(before)
