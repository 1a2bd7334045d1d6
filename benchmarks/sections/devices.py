"""What each of SAGA's devices is worth (docs/maths.md describes them).

A figure is the CPU time of a default fit on one thread without the device, as a multiple of that
with it: the geometric mean over the cases, and the cases that lose and gain most. A fit that has
not converged after `MAX_EPOCHS` counts with the time that it took. A device that lives in a kernel
is taken out of a copy of its source, which needs Cython and a C compiler.
"""

import importlib.util
import math
import os
import shutil
import statistics
import subprocess
import sys
import sysconfig
import tempfile
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from pathlib import Path
from types import ModuleType
from unittest.mock import patch

import numpy as np

from clicklogit import LogisticRegression
from clicklogit._solvers import loop, order, saga, saga_workers
from clicklogit._solvers.iterate import Iterate
from clicklogit._solvers.working_set import WorkingSet
from clicklogit.datasets import one_hot

from ..cases import all_cases
from ..lines import Line
from ..options import Options
from ..problem import Problem

MAX_EPOCHS = 100
REPEATS = 3
_CASES = (
    "standard/l2-1",
    "standard/l1-0.1",
    "large/",
    "short/",
    "real/a",
    "real/w8a",
    "real/ipinyou",
)
_KERNELS = Path(__file__).parents[2] / "src/clicklogit/_kernels"
# As in meson.build.
_DIRECTIVES = "-Xboundscheck=False,wraparound=False,cdivision=True,initializedcheck=False"
_FLAGS = ["-O3", "-ffp-contract=off", "-fno-math-errno", "-fno-trapping-math"]


def measure(options: Options) -> list[Line]:
    with tempfile.TemporaryDirectory(dir=options.out) as folder:
        switches = _switches(Path(folder))
    costs: dict[str, dict[str, float]] = {device: {} for device in switches}
    for title, problem, weights in _problems(options):
        usual, *others = _fit_times(problem, weights, [nullcontext(), *switches.values()])
        for device, seconds in zip(switches, others, strict=True):
            costs[device][title] = seconds / usual
        print(f"  {title}:", *(f"{seconds / usual:.2f}" for seconds in others), flush=True)
    return [_line(device, by_case) for device, by_case in costs.items()]


def _line(device: str, by_case: dict[str, float]) -> Line:
    worst, best = max(by_case, key=by_case.get), min(by_case, key=by_case.get)
    return Line(
        f"Without {device}",
        f"at worst {by_case[worst]:.2f}x: {worst}",
        f"at best {by_case[best]:.2f}x: {best}",
        statistics.geometric_mean(by_case.values()),
    )


def _switches(folder: Path) -> dict[str, AbstractContextManager]:
    """For each device, a context in which it is off."""
    explicit = _compile_changed(folder / "slope", "saga", "s * g.norms[b] * rise", "0.0")
    one_by_one = _compile_changed(folder / "groups", "saga", "GROUP = 8", "GROUP = 1")
    even = _compile_changed(
        folder / "upfront", "saga_features", "f.upfront[t] = 1.0 /", "f.upfront[t] = 0.0 /"
    )

    def own_probabilities(gap, tol, point, dual):
        return Iterate.of(point, gap.objective.loss.evaluate(point)), math.inf

    def each_row_once(smoothness, unit, *others):
        return order.schedule_updates(smoothness, math.inf, *others)

    return {
        "the preconditioner": patch.object(saga, "_COUNT_POWER", 0.0),
        "implicit steps": patch.object(saga_workers, "kernel", explicit),
        "the start at the class shares": patch.object(loop, "_first_iterate", own_probabilities),
        "mean steps up front": patch.object(saga, "lay_out", even.lay_out),
        "adaptive steps": patch.object(saga.StepSizes, "adapt", lambda *_: None),
        "momentum": patch.object(saga_workers.ReshuffledWorkers, "max_momentum", 0.0),
        "importance sampling": patch.object(saga_workers, "schedule_updates", each_row_once),
        "groups of rows": patch.object(saga_workers, "kernel", one_by_one),
        "runs of rows": patch.object(order, "_RUN", 1),
        "halving the steps": patch.object(saga._Saga, "has_diverged", lambda *_: False),
        "the working set": patch.object(WorkingSet, "shrink", lambda *_: None),
    }


def _compile_changed(folder: Path, name: str, old: str, new: str) -> ModuleType:
    """The kernel `name`, with `new` in place of `old` in its source."""
    package = folder / "changed"
    shutil.copytree(_KERNELS, package, ignore=shutil.ignore_patterns("*.so"))
    source, library = package / f"{name}.pyx", package / f"{name}.so"
    text = source.read_text()
    if text.count(old) != 1:
        raise ValueError(f"{source.name} no longer has {old!r} exactly once")
    source.write_text(text.replace(old, new))
    subprocess.run([sys.executable, "-m", "cython", "-3", _DIRECTIVES, source], check=True)
    compiler = [*os.environ.get("CC", "cc").split(), *_FLAGS, "-shared", "-fPIC"]
    include = f"-I{sysconfig.get_path('include')}"
    subprocess.run([*compiler, include, "-o", library, source.with_suffix(".c")], check=True)
    spec = importlib.util.spec_from_file_location(f"changed.{name}", library)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _problems(options: Options) -> Iterator[tuple[str, Problem, np.ndarray | None]]:
    """Some of the race's cases, and then harder ones, each with its title and its rows' weights."""
    for name, case in all_cases(replace(options, rows=options.rows // 4)).items():
        if name.startswith(_CASES):
            yield case.title, case.problem(), None
    X, y = one_hot(options.scaled(10_000))
    rng = np.random.default_rng(0)
    yield "uneven weights", Problem(X, y, 0.1, fit_intercept=True), rng.lognormal(0, 2, len(y))
    yield "a weak penalty", Problem(X, y, 100, fit_intercept=True), None
    X = X.copy()
    X.data = rng.lognormal(0, 2, X.nnz)
    yield "heavy-tailed values", Problem(X, y, 0.1, fit_intercept=True), None


def _fit_times(
    problem: Problem, weights: np.ndarray | None, contexts: list[AbstractContextManager]
) -> list[float]:
    """The least time of a fit in each context. They take turns."""
    model = LogisticRegression(**problem.parameters, max_iter=MAX_EPOCHS, n_jobs=1)
    times = [math.inf] * len(contexts)
    for _ in range(REPEATS):
        for place, context in enumerate(contexts):
            with context:
                start = time.process_time()
                model.fit(problem.X, problem.y, weights)
                times[place] = min(times[place], time.process_time() - start)
    return times
