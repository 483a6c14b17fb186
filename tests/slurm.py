"""A stand-in for SLURM's commands, within the test's process and on a clock of its own. It runs no job.

Its rules follow the manual of SLURM 22.05, which ``scripts/check_slurm.py`` runs.
"""

import pickle
import re
import shlex
import subprocess
from pathlib import Path
from types import SimpleNamespace

from submitit.core import core, utils

from beliefnets.experiments.cluster import slurm, submitting


class Slurm:
    def __init__(self, monkeypatch):
        self.scripts, self.logs, self.commands, self.now = [], {}, [], 0.0
        self.config, self.most_jobs, self.preempt_time = "MaxArraySize            = 1001", 10_000, "N/A"
        self.lives = {}
        """By a job's id, its state at each call of squeue. The last one stays, and None is a record that is purged."""
        self.accounts = None
        """What sacct says of each job. None is a cluster without accounting."""
        self.outages = 0
        commands = SimpleNamespace(run=self._run, TimeoutExpired=subprocess.TimeoutExpired)
        monkeypatch.setattr(slurm, "subprocess", commands)
        monkeypatch.setattr(utils, "CommandFunction", lambda command, **_: lambda: self._sbatch(Path(command[1])))
        monkeypatch.setattr(core.PicklingExecutor, "_throttle", lambda _: None)
        monkeypatch.setattr(submitting, "time", SimpleNamespace(monotonic=lambda: self.now, sleep=self.sleep))
        monkeypatch.setattr("shutil.which", lambda name: name)

    def sleep(self, seconds):
        self.now += seconds
        assert self.now < 3600, "the command waits for ever"

    def _sbatch(self, script):
        lines = script.read_text().splitlines()
        words = [shlex.split(line)[1] for line in lines if line.startswith("#SBATCH")]
        options = dict(word.removeprefix("--").partition("=")[::2] for word in words)
        if len(options.keys() & {"mem", "mem-per-cpu", "mem-per-gpu"}) > 1:
            raise utils.FailedJobError("sbatch: fatal: --mem, --mem-per-cpu, and --mem-per-gpu are mutually exclusive.")
        size = int(re.match(r"0-(\d+)", options.get("array", "0-0"))[1]) + 1
        if "array" in options and size > int(re.search(r"\d+", self.config)[0]):
            raise utils.FailedJobError("sbatch: error: Batch job submission failed: Invalid job array specification")
        if len(self.logs) + size > self.most_jobs:
            raise utils.FailedJobError("sbatch: error: QOSMaxSubmitJobPerUserLimit")
        self.scripts.append(options | {"lines": lines})
        number = len(self.scripts)
        srun = shlex.split(lines[-1].replace(" --output ", " --output="))
        output = [word for word in srun if word.startswith("--output=")][-1].partition("=")[2]
        for index in range(size):
            log = _filled(output, number, index)
            assert log == _filled(options["output"], number, index)
            self.logs[f"{number}_{index}" if "array" in options else str(number)] = log.resolve()
        return f"Submitted batch job {number}"

    def _run(self, command, **_):
        self.commands.append(command)
        try:
            return SimpleNamespace(returncode=0, stdout=getattr(self, f"_{command[0]}")(*command[1:]), stderr="")
        except LookupError as error:
            return SimpleNamespace(returncode=1, stdout="", stderr=error.args[0])

    def _squeue(self, *options):
        if "--Format=PreemptTime" in options:
            return f"{self.preempt_time}\n"
        if self.outages:
            self.outages -= 1
            raise LookupError("slurm_load_jobs error: Unable to contact slurm controller (connect failure)")
        arrays, lines = options[-1].removeprefix("--jobs=").split(","), ""
        for job in (job for job in self.logs if job.partition("_")[0] in arrays):
            life = self.lives.get(job, ["COMPLETED"])
            state = life.pop(0) if life[1:] else life[0]
            if state == "COMPLETED":
                self.logs[job].with_name(f"{job}_0_result.pkl").write_bytes(pickle.dumps(("success", f"{job} ran")))
            lines += f"{job} {state}\n" * (state is not None)
        if not lines and len(arrays) == 1:
            raise LookupError("slurm_load_jobs error: Invalid job id specified")
        return lines

    def _sacct(self, *_):
        if self.accounts is None:
            raise LookupError("Slurm accounting storage is disabled")
        return "JobID|State\n" + "".join(f"{job}|{state}\n" for job, state in self.accounts.items())

    def _scontrol(self, *_):
        return self.config

    def _scancel(self, *_):
        return ""


def _filled(pattern, number, index):
    if "\\" in pattern:
        return Path(pattern.replace("\\", ""))
    values = {"%": "%", "A": number, "j": number, "a": index, "t": 0, "u": "me", "x": "name", "N": "node", "s": 0}
    return Path(re.sub(r"%\d*([%AjatuxNs])", lambda found: str(values[found[1]]), pattern))
