"""Time and memory as the rows grow.

Whole fits of five SAGA epochs. Memory is what a default binary fit holds beyond its input; the
allowance is 4 bytes a non-zero, 100 a column and 64 a row.
"""

from functools import partial

from clicklogit.datasets import one_hot

from ..contenders import fit_clicklogit
from ..lines import Line, cost, megabytes
from ..measure import best_times, extra_memory
from ..options import Options
from ..problem import Problem


def measure(options: Options) -> list[Line]:
    sizes = options.scaled(500_000), options.scaled(5_000_000)
    small, large = (Problem(*one_hot(rows), C=0.1, fit_intercept=True) for rows in sizes)
    X = small.X
    allowance = 4 * X.nnz + 100 * X.shape[1] + 64 * X.shape[0]
    fit_clicklogit(Problem(*one_hot(1000), C=0.1))  # so that imports are not counted
    lines = []
    for name, l1_ratio in [("L2", 0), ("L1", 1)]:
        used = extra_memory(partial(fit_clicklogit, small, l1_ratio=l1_ratio))
        work = f"Extra memory, {name}, {sizes[0]:,} rows"
        other = f"allowance: {megabytes(allowance)}"
        lines.append(Line(work, megabytes(used), other, used / allowance, at_most=1))
    epochs = partial(fit_clicklogit, solver="saga", tol=0, max_iter=5)
    short, long = best_times(partial(epochs, small), partial(epochs, large))
    return [cost(f"{sizes[1]:,} rows", long, f"{sizes[0]:,} rows", short, 12), *lines]
