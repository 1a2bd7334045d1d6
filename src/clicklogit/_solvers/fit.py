"""From rows and settings to a model."""

import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np

from .._glm import (
    Floats,
    Job,
    Loss,
    Model,
    Objective,
    PerPart,
    Rows,
    Shards,
    ThreadShards,
    Totals,
    merge_equal_rows,
    score_count,
)
from .loop import History, Record, Solution, minimise
from .settings import Settings, check_cluster_solver
from .stream import FitStatistics

# SAGA's workers each move on their own for an epoch. More would cost as many epochs as they save.
MAX_WORKERS = 4
# With fewer, a worker's own copy of the model costs more than sharing the rows saves.
_LEAST_ENTRIES_PER_COLUMN = 8
# 16 GiB of coefficients.
MAX_COEFFICIENTS = 2**31
_LEAST_VALUE = 1e-100


@dataclass(frozen=True)
class FitResult:
    """A model and how it was reached.

    `gap` is an upper bound on the objective's relative distance from its optimum. `dual` belongs to
    the rows, and only speeds up a warm start.
    """

    model: Model
    converged: bool
    gap: float
    history: list[Record]
    statistics: FitStatistics
    dual: PerPart | None = None

    @property
    def epochs(self) -> int:
        return len(self.history)

    def shortfall(self, settings: Settings) -> str | None:
        """Say how far off the model may be, unless it converged or ran the epochs asked for."""
        one_pass = settings.solver == "ftrl" and settings.max_iter is None
        if self.converged or settings.tol == 0 or one_pass:
            return None
        how_far = f"up to {self.gap:.1e}" if self.gap < 1 else "any distance"
        if self.epochs >= settings.epochs:
            advice = "Raise `max_iter=`"
        elif self.gap < 1:
            advice = "Raise `tol=`"
        else:
            advice = "Give every column a penalty, or a stronger one"
        advice += "." if settings.solver == "auto" else ', or use `solver="auto"`.'
        return (
            f"The fit stopped after {self.epochs} epochs, and its objective may be {how_far} above "
            f"the optimum (duality gap {self.gap:.1e}, tol {settings.tol:g}). {advice}"
        )


def fit(
    data: Rows | Shards,
    settings: Settings,
    start: Model | None = None,
    *,
    factors: Floats | None = None,
    dual: PerPart | None = None,
    history: History | None = None,
    warn: bool = True,
) -> FitResult:
    """Fit rows on this machine or on a cluster, and `warn` if the fit does not converge.

    `factors` multiply each column's penalty. `start` and `dual` come from an earlier fit.
    """
    history = history or History()
    loss = build_loss(merge_repeats(data, settings), settings)
    if dual is not None and not _matches_parts(dual, loss):
        dual = None
    objective = build_objective(loss, settings, factors)
    result = fit_objective(objective, settings, start, dual, history)
    if warn:
        warn_if_unconverged(result, settings)
    # Merged rows count as all that they stand for.
    return replace(result, statistics=replace(result.statistics, n_rows=data.n_rows))


def _matches_parts(dual: PerPart, loss: Loss) -> bool:
    """Whether an earlier fit's dual point has a probability for each of these rows."""
    if not isinstance(loss.shards, ThreadShards):
        return False
    shapes = [(part.n_rows, part.n_scores) for part in loss.shards.parts]
    return [part.shape for part in dual] == shapes


def warn_if_unconverged(result: FitResult, settings: Settings) -> None:
    message = result.shortfall(settings)
    if message is None:
        return
    # Imported only now, since the command otherwise runs without scikit-learn.
    from sklearn.exceptions import ConvergenceWarning

    # Point at the user's line, however many of our functions lie between.
    level, frame = 1, sys._getframe()
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("clicklogit."):
        level, frame = level + 1, frame.f_back
    warnings.warn(message, ConvergenceWarning, stacklevel=level)


def merge_repeats(data: Rows | Shards, settings: Settings) -> Rows | Shards:
    """Merge equal rows where that pays, within each part. Otherwise return `data` itself."""
    if settings.streams:
        return data
    if isinstance(data, Rows):
        return merge_equal_rows(data)

    def count(totals: Totals, rows: Rows) -> None:
        totals[0] += merge_equal_rows(rows).n_rows

    # Counting comes first, since a cluster would hold the parts that do not merge twice.
    (n_merged,), _ = data.run(Job(lambda: [0], count))
    if 2 * n_merged > data.n_rows:
        return data
    return data.map(lambda rows, threads: merge_equal_rows(rows))


def build_loss(data: Rows | Shards, settings: Settings) -> Loss:
    """The loss of the rows. Local ones are first shared among the threads."""
    if isinstance(data, Rows):
        workers = 1 if settings.streams else min(settings.threads, MAX_WORKERS)
        data = ThreadShards.split(data, workers)
    else:
        check_cluster_solver(settings)
    n_scores = score_count(data.n_classes)
    if data.width * n_scores > MAX_COEFFICIENTS:
        size = f"{data.width:,} columns and {n_scores:,} classes"
        raise ValueError(f"{size} need more than {MAX_COEFFICIENTS:,} coefficients")
    loss = Loss.from_shards(data)
    few_entries = loss.columns.entries.sum() < _LEAST_ENTRIES_PER_COLUMN * loss.width
    if few_entries and isinstance(loss.shards, ThreadShards):
        return replace(loss, shards=ThreadShards.split(loss.shards.rows, 1))
    return loss


def build_objective(loss: Loss, settings: Settings, factors: Floats | None) -> Objective:
    settings.sampling_shift(loss.shards.n_classes)  # refuses over two classes, before any work
    penalty = settings.penalty(factors).take(loss.original_columns)
    objective = Objective(loss, penalty, bool(settings.fit_intercept))
    if loss.has_values:
        lost = objective.unpenalised & (loss.columns.abs_total < _LEAST_VALUE * loss.columns.weight)
        if lost.any():
            column = loss.original_columns[lost.argmax()]
            raise ValueError(f"column {column} has no penalty and values under 1e-100: scale it up")
    return objective


@contextmanager
def _progress_bar(settings: Settings, history: History) -> Iterator[None]:
    if not settings.verbose:
        yield
        return
    from tqdm import tqdm

    with tqdm(desc="fit", unit=" epochs", total=None if settings.tol else settings.epochs) as bar:

        def show(record: Record) -> None:
            bar.set_postfix_str(f"{record['solver']}, distance {record['distance']:.1e}", False)
            bar.update()

        history.show = show
        yield


def fit_objective(
    objective: Objective,
    settings: Settings,
    start: Model | None,
    dual: PerPart | None,
    history: History,
) -> FitResult:
    """Fit the rows as they are, unmerged."""
    point = objective.base_point() if start is None else _to_point(start, objective, settings)
    with _progress_bar(settings, history):
        solution = minimise(objective, settings, history, point, dual)
    return to_result(solution, objective, settings, history)


def _to_point(start: Model, objective: Objective, settings: Settings) -> Floats:
    """Put a warm start in the loss's columns, and in terms of the sampled rows."""
    loss = objective.loss
    if (start.width, start.n_scores) != (loss.full_width, loss.n_scores):
        raise ValueError(
            f"the warm start has {start.width} features and {start.n_classes} classes, "
            f"but the rows have {loss.full_width} and {len(loss.class_totals)}"
        )
    intercept = settings.as_sampled(start).intercept * objective.fit_intercept
    point = np.vstack([start.coef[loss.original_columns], intercept])
    point[:-1][loss.columns.weight == 0] = 0
    if not np.isfinite(point).all():
        raise ValueError("the warm start has coefficients that are NaN or infinity")
    return point


def to_result(
    solution: Solution, objective: Objective, settings: Settings, history: History
) -> FitResult:
    """Put a solution in the caller's columns, and in terms of the traffic before sampling."""
    loss, point = objective.loss, solution.point
    coef = point[:-1]
    if loss.width < loss.full_width:
        coef = np.zeros((loss.full_width, loss.n_scores))
        coef[loss.original_columns] = point[:-1]
    intercept = point[-1] + settings.sampling_shift(len(loss.class_totals))
    if loss.n_scores > 1:
        intercept -= intercept[loss.class_totals > 0].mean()
    return FitResult(
        model=Model(coef, intercept),
        converged=solution.converged,
        gap=solution.certificate.gap,
        history=history.records,
        statistics=FitStatistics.of(objective),
        dual=solution.certificate.dual.probabilities,
    )
