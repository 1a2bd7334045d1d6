"""One epoch of each kernel.

An epoch's time is the difference between a long and a short fit, over the extra epochs. It includes
the shuffle and, but for SGD and FTRL, the stopping estimate. Under L1, SAGA gains from the working
set. All are on one thread unless noted, without an intercept, at C=0.1. The floor is a C loop that
gathers, sums and scatters one double for each non-zero. The NumPy reference is timed on the first
rows of the same matrix, and scaled up.
"""

import ctypes
import os
import subprocess
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import scipy.sparse as sp
from sklearn.linear_model import LogisticRegression, SGDClassifier

from clicklogit import reference
from clicklogit.datasets import one_hot

from .. import THREADS
from ..contenders import fit_clicklogit
from ..lines import Line, duration
from ..measure import best_times
from ..options import Options
from ..problem import Problem


def measure(options: Options) -> list[Line]:
    X, y = one_hot(options.rows)
    l2, l1 = Problem(X, y, 0.1), Problem(X, y, 0.1, l1_ratio=1)
    softmax = Problem(*one_hot(options.scaled(50_000), n_classes=10), 0.1)
    shuffled, in_order = _floor(X, options)
    saga = _our_epoch(l2, "saga")
    floors = [
        ("SAGA, L2", saga, "shuffled", shuffled, 1.5),
        ("SAGA, L2", saga, "in stored order", in_order, None),
        (
            f"SAGA, L2, {THREADS} threads",
            _our_epoch(l2, "saga", THREADS),
            "shuffled",
            shuffled,
            None,
        ),
    ]
    lines = [
        Line(work, _rate(ours, X), f"floor, {order}: {_rate(floor, X)}", ours / floor, at_most=most)
        for work, ours, order, floor, most in floors
    ]
    # The last two are the least speed-ups over scikit-learn and over the reference.
    for work, problem, solver, *targets in [
        ("SAGA, L2", l2, "saga", 8, 50),
        ("SAGA, L1", l1, "saga", 8, 50),
        ("SAGA, L2, 10 classes", softmax, "saga", 5, None),
        ("SGD, L2", l2, "sgd", 3, None),
        ("SGD, L1", l1, "sgd", 3, None),
        ("FTRL, L2", l2, "ftrl", None, None),
        ("L-BFGS iteration, L2", l2, "lbfgs", None, None),
    ]:
        ours = saga if (problem is l2 and solver == "saga") else _our_epoch(problem, solver)
        line = partial(Line, work, _rate(ours, problem.X))
        if options.ours_only:
            lines.append(line())
            continue
        others = {"scikit-learn": _scikit_learn_epoch, "NumPy reference": _reference_epoch}
        for (name, epoch), target in zip(others.items(), targets, strict=True):
            if theirs := epoch(problem, solver):
                lines.append(line(f"{name}: {_rate(theirs, problem.X)}", theirs / ours, target))
    return lines


def _rate(seconds: float, X: sp.csr_matrix) -> str:
    rows, stored = (f"{float(f'{count / seconds:.3g}'):,.0f}" for count in (X.shape[0], X.nnz))
    return f"{duration(seconds)}; {rows} rows/s; {stored} non-zeros/s"


def _epoch(fit: Callable[[int], object], extra: int, repeats: int) -> float:
    # Not one epoch, for which SGD and FTRL would first choose a rate.
    short, long = best_times(partial(fit, 2), partial(fit, 2 + extra), repeats=repeats)
    return (long - short) / extra


def _our_epoch(problem: Problem, solver: str, n_jobs: int = 1) -> float:
    def fit(epochs: int) -> None:
        fit_clicklogit(problem, solver=solver, tol=0, max_iter=epochs, n_jobs=n_jobs)

    return _epoch(fit, extra=6, repeats=4)


def _scikit_learn_epoch(problem: Problem, solver: str) -> float | None:
    if solver == "ftrl":
        return None
    if solver == "sgd":
        alpha = 1 / (problem.C * len(problem.y))
        model = SGDClassifier(
            "log_loss", penalty=problem.penalty, alpha=alpha, fit_intercept=False, tol=None
        )
    else:
        model = LogisticRegression(**problem.parameters, solver=solver, tol=0)

    def fit(epochs: int) -> None:
        model.set_params(max_iter=epochs, random_state=0).fit(problem.X, problem.y)

    return _epoch(fit, extra=3, repeats=2)


def _reference_epoch(problem: Problem, solver: str) -> float | None:
    if solver == "lbfgs":
        return None
    # Eager shrinkage touches every column at every step, so SGD gets far fewer rows.
    n = min(100 if solver == "sgd" else 10_000, len(problem.y))
    l1, l2 = problem.l1_ratio / problem.C, (1 - problem.l1_ratio) / problem.C
    sample = reference.Problem(problem.X[:n], problem.y[:n], l1, l2, fit_intercept=False)
    epoch = {
        "saga": partial(reference.saga, sample, 1),
        "sgd": partial(reference.sgd, sample, range(n), np.full(n, 1 / n)),
        "ftrl": partial(reference.ftrl, sample, np.arange(n)),
    }[solver]
    return best_times(epoch, repeats=2)[0] * len(problem.y) / n


def _floor(X: sp.csr_matrix, options: Options) -> list[float]:
    """The C loop's time for the rows shuffled, and in stored order."""
    with tempfile.TemporaryDirectory(dir=options.out) as folder:
        source, library = Path(__file__).with_name("floor.c"), Path(folder, "floor.so").resolve()
        compiler = os.environ.get("CC", "cc").split()
        subprocess.run([*compiler, "-O3", "-shared", "-fPIC", "-o", library, source], check=True)
        epoch = ctypes.CDLL(str(library)).epoch
    types = (np.int64, np.int64, np.int32, np.float64)
    epoch.argtypes = [ctypes.c_int64, *map(np.ctypeslib.ndpointer, types)]
    n_rows, width = X.shape
    arrays = X.indptr.astype(np.int64), X.indices, np.zeros(width)
    orders = np.random.default_rng(0).permutation(n_rows), np.arange(n_rows)
    return best_times(*(partial(epoch, n_rows, order, *arrays) for order in orders), repeats=15)
