"""Clocks and memory gauges."""

import json
import resource
import subprocess
import sys
import sysconfig
import time
import tracemalloc
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from .worker import Failed, in_child

CLICKLOGIT = Path(sysconfig.get_path("scripts"), "clicklogit")
_MAXRSS_UNIT = 1 if sys.platform == "darwin" else 1024

# A child inherits its parent's peak memory, so commands are started from this small process.
_LAUNCHER = """
import json, resource, subprocess, sys, time
start = time.perf_counter()
code = subprocess.call(sys.argv[1:], stdout=subprocess.DEVNULL, timeout=3600)
seconds = time.perf_counter() - start
print(json.dumps([seconds, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss]))
sys.exit(code)
"""


class Usage(NamedTuple):
    seconds: float
    peak_bytes: int


def best_times(*works: Callable[[], object], repeats: int = 3) -> list[float]:
    """The least time of each. They take turns, so that a slow spell falls on all alike."""
    times: list[list[float]] = [[] for _ in works]
    for _ in range(repeats):
        for work, seen in zip(works, times, strict=True):
            start = time.perf_counter()
            work()
            seen.append(time.perf_counter() - start)
    return [min(seen) for seen in times]


def run_command(*words: object) -> Usage:
    """The wall time and peak resident memory of a whole process."""
    command = [sys.executable, "-S", "-c", _LAUNCHER, *map(str, words)]
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        raise Failed(f"{words[0]} failed: {done.stderr.strip()[-500:]}")
    seconds, peak = json.loads(done.stdout)
    return Usage(seconds, peak * _MAXRSS_UNIT)


def held_out_loss(model: Path, test: Path) -> float:
    """A model file's log loss on a file in Criteo's layout."""
    command = [str(word) for word in (CLICKLOGIT, "evaluate", model, test, "--json")]
    return json.loads(subprocess.check_output(command))["log_loss"]


def peak_memory() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * _MAXRSS_UNIT


def extra_memory(work: Callable[[], object]) -> int:
    """The most that `work` holds at once, by the higher of two gauges.

    Resident memory misses reused heap, and tracing misses what bypasses Python's allocators.
    """

    def gauge() -> int:
        before = peak_memory()
        tracemalloc.start()
        work()
        return max(tracemalloc.get_traced_memory()[1], peak_memory() - before)

    return in_child(gauge)
