"""More than 2^31 non-zeros.

Two small matrices with no column in common are repeated many times, and the second lies wholly
past the 2^31st non-zero. The optimum is then that of the small rows with weights, which
scikit-learn finds. SciPy would need 12 bytes a non-zero, so the rows go to the core as
memory-mapped arrays, as the command's row cache sends them.
"""

import math
import tempfile
import time
from pathlib import Path

import numpy as np
import scipy.sparse as sp
from sklearn.linear_model import LogisticRegression

from clicklogit._glm import check_matrix, check_rows
from clicklogit._solvers import History, Settings
from clicklogit._solvers.fit import build_loss, build_objective, fit_objective
from clicklogit.datasets import one_hot

from .. import THREADS
from ..lines import Line, duration, megabytes, verdict
from ..measure import peak_memory
from ..options import Options
from ..problem import ACCURACY, Problem

ROWS = 2000
JOINED = 4  # logs side by side: fewer, longer rows need less memory for the same non-zeros


def measure(options: Options) -> list[Line]:
    logs = [one_hot(ROWS, seed) for seed in range(2 * JOINED)]
    halves = [sp.hstack([X for X, _ in logs[half::2]], format="csr") for half in (0, 1)]
    small = sp.block_diag(halves, format="csr")
    labels = [logs[0][1], logs[1][1]]
    tail_copies = math.ceil(options.scaled(2**31) / halves[0].nnz / 16)
    copies = [16 * tail_copies, tail_copies]
    C = 0.01 / tail_copies

    with tempfile.TemporaryDirectory(dir=options.out) as folder:  # 9 GB at full size
        path = Path(folder, "indices")
        with open(path, "wb") as out:
            for indices, count in zip(np.split(small.indices, 2), copies, strict=True):
                out.writelines([indices.astype(np.int32).tobytes()] * count)
        y = np.concatenate([np.tile(*pair) for pair in zip(labels, copies, strict=True)])
        indptr = np.arange(len(y) + 1) * int(small.indptr[1])
        start = time.perf_counter()
        matrix = check_matrix(indptr, np.memmap(path, np.int32, "r"), None, small.shape[1], THREADS)
        settings = Settings(C=C, fit_intercept=False, threads=THREADS)
        # Not `fit`, which would merge the repeated rows and never pass the 2^31st.
        objective = build_objective(build_loss(check_rows(matrix, y, 2), settings), settings, None)
        result = fit_objective(objective, settings, None, None, History())
        seconds = time.perf_counter() - start
        last_scores = result.model.scores(matrix, threads=THREADS)[-ROWS:]

    # The same objective, divided by the number of the second matrix's copies.
    rows = np.concatenate([np.tile(np.arange(ROWS), 16), np.arange(ROWS, 2 * ROWS)])
    problem = Problem(small[rows], np.concatenate(labels)[rows], C * tail_copies)
    oracle = LogisticRegression(**problem.parameters, solver="newton-cg", tol=1e-9)
    oracle.fit(problem.X, problem.y)
    ours = problem.objective(result.model.coef.T, result.model.intercept)
    distance = ours / problem.objective(oracle.coef_, oracle.intercept_) - 1
    scores_agree = np.allclose(last_scores, small[ROWS:] @ result.model.coef)
    return [
        Line(
            f"Default fit, {indptr[-1]:,} non-zeros in {len(y):,} rows",
            f"{duration(seconds)}, {result.epochs} epochs, peak memory {megabytes(peak_memory())}",
        ),
        Line("Within 1e-4 of the optimum", f"{distance:.1e}: {verdict(distance <= ACCURACY)}"),
        Line("The last rows' scores equal SciPy's", verdict(scores_agree)),
    ]
