"""Two threads against one.

Fits run with the default `tol`, so any extra epochs that threads cost are counted.
"""

from functools import partial

import numpy as np

import clicklogit
from clicklogit.datasets import one_hot

from ..lines import Line, speedup, verdict
from ..measure import best_times
from ..options import Options


def measure(options: Options) -> list[Line]:
    X, y = one_hot(options.rows)

    def fit(n_jobs: int, l1_ratio: float = 0) -> "clicklogit.LogisticRegression":
        return clicklogit.LogisticRegression(C=0.1, l1_ratio=l1_ratio, n_jobs=n_jobs).fit(X, y)

    def cross_validate(n_jobs: int) -> None:
        clicklogit.LogisticRegressionCV(n_jobs=n_jobs).fit(X, y)

    models = {n_jobs: fit(n_jobs) for n_jobs in (1, 2)}
    lines = []
    for work, function, repeats, target in [
        ("One fit, L2, C=0.1", fit, 5, 1.4),
        ("One fit, L1, C=0.1", partial(fit, l1_ratio=1), 5, 1.4),
        ("`predict_proba`", lambda n_jobs: models[n_jobs].predict_proba(X), 20, 1.7),
        ("`LogisticRegressionCV`", cross_validate, 2, 1.7),
    ]:
        two, one = best_times(partial(function, 2), partial(function, 1), repeats=repeats)
        lines.append(speedup(f"{work}, {options.rows:,} rows", two, "`n_jobs=1`", one, target))
    same = np.array_equal(fit(2).coef_, models[2].coef_)
    return [*lines, Line("A second fit with `n_jobs=2` gives the same bits", verdict(same))]
