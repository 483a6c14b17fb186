"""Real processes for the tests, forked from a server that has imported Lightning once."""

import dataclasses
import multiprocessing
import os
import signal
import time
import uuid
from contextlib import suppress
from pathlib import Path

import torch
from hydra.experimental.callback import Callback

from beliefnets.cli.main import main
from beliefnets.storage.results import Result, read_curves
from beliefnets.training import checkpoints
from tests.steps import before_steps

ROOT = Path(__file__).parents[1]
PATIENCE = 180
_SERVER = multiprocessing.get_context("forkserver")
_SERVER.set_forkserver_preload(
    [
        "beliefnets.experiments.execution.run",
        "beliefnets.experiments.sweeps.run",
        "beliefnets.lightning",
        "torch._dynamo",
    ]
)


@dataclasses.dataclass
class Started:
    process: multiprocessing.Process
    log: Path
    mark: str

    def end(self):
        """Its exit code and its output, once it and every process that it started have gone."""
        try:
            self.process.join(PATIENCE)
            assert self.process.exitcode is not None, self.log.read_text()
            wait_until(lambda: not self.descendants(), 30)
        finally:
            self.process.kill()
            for pid in self.descendants():
                os.kill(pid, signal.SIGKILL)
        return self.process.exitcode, self.log.read_text()

    def descendants(self):
        """Known by a variable that they inherit, since some leave the session. Only Linux shows them."""
        found = []
        for path in Path("/proc").glob("[0-9]*/environ"):
            with suppress(OSError):
                found += [int(path.parent.name)] * (self.mark.encode() in path.read_bytes())
        return found


def start(function, *arguments, **environment):
    mark = uuid.uuid4().hex
    path = os.pathsep.join([str(ROOT), *filter(None, [os.environ.get("PYTHONPATH")])])
    environment = {**os.environ, **environment, "PYTHONPATH": path, "STARTED_BY_TEST": mark}
    log = Path(f"{mark}.log").resolve()
    process = _SERVER.Process(target=_enter, args=(function, arguments, environment, log))
    process.start()
    return Started(process, log, mark)


def command(*arguments, prepare=None, **environment):
    """Starts `beliefnets ARGUMENTS`, after a call of ``prepare`` in its process."""
    return start(_command, [str(argument) for argument in arguments], prepare, **environment)


def exit_with(function, *arguments):
    raise SystemExit(function(*arguments))


def wait_until(condition, seconds=PATIENCE):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.05)


def at_step(stage, step, action, *arguments, passes=0):
    """Checkpoint every epoch, and act before a step of the stage whose name ends so, after letting so many pass."""
    checkpoints.PAUSE_OVER_COPY = checkpoints.SECONDS_BETWEEN_WRITES = 0
    waiting = [passes]

    def before_step(running):
        if running.title.endswith(stage) and running.step == step:
            waiting[0] -= 1
            if waiting[0] == -1:
                action(*arguments)

    before_steps(before_step)


class Pause(Callback):
    """Given to Hydra, it holds each job's first attempt at step 5, in whatever process that runs, until a signal."""

    OVERRIDE = "+hydra.callbacks.pause._target_=tests.processes.Pause"

    def on_job_start(self, config, **_):
        note = Path(config.hydra.runtime.output_dir, "paused")
        if not note.exists():
            at_step("", 5, self._pause, note)

    def _pause(self, note):
        note.with_suffix(".new").write_text(str(os.getpid()))
        note.with_suffix(".new").replace(note)
        time.sleep(PATIENCE)


def assert_same_job(ours, theirs):
    """Bit for bit: the model, the metrics and every curve."""
    states = (torch.load(folder / "model.pt")["state"] for folder in (ours, theirs))
    torch.testing.assert_close(*states, rtol=0, atol=0)
    assert Result.read(ours).status == "ok"
    assert Result.read(ours).metrics == Result.read(theirs).metrics
    assert read_curves(ours) == read_curves(theirs)


def _enter(function, arguments, environment, log):
    os.setsid()
    os.environ.clear()
    os.environ.update(environment)
    os.chdir(log.parent)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    torch.set_num_threads(1)
    with log.open("w") as file:
        os.dup2(file.fileno(), 1)
        os.dup2(file.fileno(), 2)
    function(*arguments)


def _command(arguments, prepare):
    if prepare is not None:
        prepare()
    main(arguments)
