"""Timing, peak memory and tables."""

import ctypes
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import torch

QUICK = False
"""Set by ``--quick``, before any part is imported."""


def timed(function, device, clock=time.perf_counter):
    """The seconds that a call takes, and what it returns."""
    wait = torch.cuda.synchronize if device.type == "cuda" else lambda: None
    wait()
    began = clock()
    value = function()
    wait()
    return clock() - began, value


def in_turn(contenders, device, repeats):
    """Each function's median seconds, and its last value. Taking turns spreads the machine's moods over all."""
    rounds = [{name: timed(function, device) for name, function in contenders.items()} for _ in range(repeats)]
    seconds = {name: statistics.median(one[name][0] for one in rounds) for name in contenders}
    return seconds, {name: value for name, (_, value) in rounds[-1].items()}


def working_memory(function, device):
    """By how many MB a call raises the memory in use, at its peak. On a CPU it can be measured only under Linux."""
    if device.type == "cuda":
        torch.cuda.reset_peak_memory_stats()
        before = torch.cuda.memory_allocated()
        function()
        return f"{(torch.cuda.max_memory_allocated() - before) / 1e6:.0f}"
    with suppress(OSError, AttributeError):
        ctypes.CDLL(None).malloc_trim(0)
        Path("/proc/self/clear_refs").write_text("5")
        before = _peak_megabytes()
        function()
        return f"{_peak_megabytes() - before:.0f}"
    return "not measured"


def _peak_megabytes():
    return int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) * 1024 / 1e6


def products(shapes, device):
    """A function that does nothing but the matrix products of these (rows, inner, columns), into ready memory."""
    operands = [[torch.rand(size, device=device) for size in ((m, k), (k, n), (m, n))] for m, k, n in shapes]
    return lambda: [torch.mm(left, right, out=out) for left, right, out in operands]


# A child's peak memory starts from its parent's, so a small process stands between.
_LAUNCH = """
import os, subprocess, sys, time
began = time.perf_counter()
_, status, usage = os.wait4(subprocess.Popen(sys.argv[1:], stdout=sys.stderr).pid, 0)
print(time.perf_counter() - began, usage.ru_maxrss, os.waitstatus_to_exitcode(status))
"""


def command(*arguments, code=0, **environment):
    """Run beliefnets as a user would. Gives its seconds, the peak MB of its largest process, and what it printed."""
    environment |= {name: value for name, value in os.environ.items() if not name.endswith("_NUM_THREADS")}
    words = [sys.executable, "-c", _LAUNCH, sys.executable, "-m", "beliefnets", *map(str, arguments)]
    with tempfile.TemporaryDirectory() as folder:
        finished = subprocess.run(words, capture_output=True, text=True, env=environment, cwd=folder, check=True)
    seconds, peak, status = map(float, finished.stdout.split())
    if status != code:
        sys.exit(finished.stderr)
    return seconds, peak * (1 if sys.platform == "darwin" else 1024) / 1e6, finished.stderr


def heading(*names):
    print(f"\n| {' | '.join(names)} |\n|---|{'--:|' * (len(names) - 1)}")


def row(*cells):
    print(f"| {' | '.join(map(str, cells))} |", flush=True)
