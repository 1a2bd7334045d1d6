"""Reading LIBSVM text.

From a file in the page cache to a CSR matrix.
"""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from sklearn.datasets import dump_svmlight_file, load_svmlight_file

import clicklogit
from clicklogit.datasets import one_hot

from ..lines import Line, megabytes, speedup
from ..measure import best_times
from ..options import Options


def measure(options: Options) -> list[Line]:
    X, y = one_hot(options.scaled(100_000))
    lines = []
    with tempfile.TemporaryDirectory(dir=options.out) as folder:
        path = Path(folder, "rows.svm")
        for kind in ("ones", "six-digit decimals"):
            dump_svmlight_file(X, y, str(path), zero_based=False)
            lines.append(_compare(f"{X.shape[0]:,} rows of {kind}", path, options))
            X.data = np.random.default_rng(0).integers(1, 10**6, X.nnz) / 10**6
    return lines + [_compare(path.name, path, options) for path in options.libsvm]


def _compare(name: str, path: Path, options: Options) -> Line:
    [ours] = best_times(partial(clicklogit.read_libsvm, path), repeats=5)
    theirs = None if options.ours_only else best_times(partial(load_svmlight_file, str(path)))[0]
    work = f"{name}, {megabytes(path.stat().st_size)}"
    return speedup(work, ours, "`load_svmlight_file`", theirs, 10)
