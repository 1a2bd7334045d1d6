"""A path against cold fits.

Ten warm-started fits of `regularization_path`, and ten separate fits at the same values of `C`.
"""

import clicklogit
from clicklogit.datasets import one_hot

from .. import THREADS
from ..lines import Line, cost
from ..measure import best_times
from ..options import Options


def measure(options: Options) -> list[Line]:
    X, y = one_hot(options.rows)

    def compare(name: str, l1_ratio: float) -> Line:
        settings = {"l1_ratio": l1_ratio, "n_jobs": THREADS}
        paths = []
        warm, cold = best_times(
            lambda: paths.append(clicklogit.regularization_path(X, y, Cs=10, **settings)),
            lambda: [clicklogit.LogisticRegression(C=C, **settings).fit(X, y) for C in paths[0].Cs],
            repeats=2,
        )
        Cs = paths[0].Cs
        work = f"{name} path, C from {min(Cs):.2g} to {max(Cs):.2g}, {options.rows:,} rows"
        return cost(work, warm, f"{len(Cs)} cold fits", cold, 0.5)

    return [compare("L2", 0), compare("L1", 1)]
