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
    survey,
)
from .loop import History, Record, Solution, minimise
from .settings import STREAMING_SOLVERS, Settings
from .stream import Evidence

# Each lane of SAGA moves on its own for an epoch; more than this costs as many epochs as it saves.
MAX_LANES = 4
# With fewer, a lane's own copy of the model costs more than sharing the rows saves.
_LEAST_ENTRIES_PER_COLUMN = 8
# 16 GiB of coefficients.
MAX_COEFFICIENTS = 2**31
_LEAST_VALUE = 1e-100


@dataclass(frozen=True)
class FitResult:
    """A model and how it was reached.

    `gap` is a proven bound on the objective's relative distance from its optimum. `dual` belongs to
    the rows, and only speeds up a warm start.
    """

    model: Model
    converged: bool
    gap: float
    history: list[Record]
    evidence: Evidence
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
        advice = (
            "Raise `tol=`" if self.gap < 1 else "Give every column a penalty, or a stronger one"
        )
        advice = "Raise `max_iter=`" if self.epochs >= settings.epochs else advice
        advice += "." if settings.solver == "auto" else ', or use `solver="auto"`.'
        return (
            f"The fit stopped after {self.epochs} epochs, and its objective may be {how_far} above "
            f"the optimum (duality gap {self.gap:.1e}, tol {settings.tol:g}). {advice}"
        )


def check_size(width: int, n_scores: int) -> None:
    if width * n_scores > MAX_COEFFICIENTS:
        size = f"{width:,} columns and {n_scores:,} classes"
        raise ValueError(f"{size} need more than {MAX_COEFFICIENTS:,} coefficients")


def check_cluster_solver(settings: Settings) -> None:
    if settings.solver in STREAMING_SOLVERS:
        raise ValueError(
            f"solver {settings.solver} takes one row after another, so it cannot use a cluster"
        )


def merge_repeats(data: Rows | Shards, settings: Settings) -> Rows | Shards:
    """Merge equal rows where that pays, within each part. Otherwise return `data` itself."""
    if settings.solver in STREAMING_SOLVERS:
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
        return local_loss(data, settings)
    check_cluster_solver(settings)
    check_size(data.width, score_count(data.n_classes))
    return survey(data, data.width, data.n_classes)


def local_loss(rows: Rows, settings: Settings) -> Loss:
    """Share the rows among the threads, and measure them."""
    check_size(rows.matrix.width, rows.n_scores)
    lanes = 1 if settings.solver in STREAMING_SOLVERS else min(settings.threads, MAX_LANES)
    loss = survey(ThreadShards.split(rows, lanes), rows.matrix.width, rows.n_classes)
    if loss.columns.entries.sum() >= _LEAST_ENTRIES_PER_COLUMN * loss.width:
        return loss
    assert isinstance(loss.shards, ThreadShards)
    return replace(loss, shards=ThreadShards.split(loss.shards.rows, 1))


def objective_of(loss: Loss, settings: Settings, factors: Floats | None) -> Objective:
    penalty = settings.penalty(factors).take(loss.original_columns)
    objective = Objective(loss, penalty, bool(settings.fit_intercept))
    if loss.has_values:
        lost = objective.unpenalised & (loss.columns.mass < _LEAST_VALUE * loss.columns.weight)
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
    result = fit_objective(objective_of(loss, settings, factors), settings, start, dual, history)
    if warn:
        warn_if_unconverged(result, settings)
    return replace(result, evidence=replace(result.evidence, n_rows=data.n_rows))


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


def fit_objective(
    objective: Objective,
    settings: Settings,
    start: Model | None,
    dual: PerPart | None,
    history: History,
) -> FitResult:
    """Fit rows wherever they are."""
    loss = objective.loss
    shift = settings.sampling_shift(len(loss.class_totals))
    if start is None:
        point = objective.base_point()
    elif (start.width, start.n_scores) != (loss.full_width, loss.n_scores):
        raise ValueError(
            f"the warm start has {start.width} features and {start.n_classes} classes, "
            f"but the rows have {loss.full_width} and {len(loss.class_totals)}"
        )
    else:
        intercept = (start.intercept - shift) * objective.fit_intercept
        point = np.vstack([start.coef[loss.original_columns], intercept])
        point[:-1][loss.columns.weight == 0] = 0
        if not np.isfinite(point).all():
            raise ValueError("the warm start has coefficients that are NaN or infinity")
    with _progress_bar(settings, history):
        solution = minimise(objective, settings, history, point, dual)
    return as_fit(objective, settings, solution, history)


def as_fit(
    objective: Objective, settings: Settings, solution: Solution, history: History
) -> FitResult:
    """Put a solution in the caller's columns, and in terms of the traffic before sampling."""
    loss, point, distance = objective.loss, solution.point, solution.distance
    coef = point[:-1]
    if loss.width < loss.full_width:
        coef = np.zeros((loss.full_width, loss.n_scores))
        coef[loss.original_columns] = point[:-1]
    intercept = point[-1] + settings.sampling_shift(len(loss.class_totals))
    if loss.n_scores > 1:
        intercept -= intercept[loss.class_totals > 0].mean()
    slope = float((objective.class_shares * (1 - objective.class_shares)).mean())
    return FitResult(
        Model(coef, intercept),
        solution.converged,
        distance.bound,
        history.records,
        Evidence.of(loss, slope),
        distance.dual.probabilities,
    )
