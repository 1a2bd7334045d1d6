"""From rows and settings to a model."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np

from .._glm import (
    Floats,
    Loss,
    Model,
    Objective,
    PerPart,
    Rows,
    ThreadShards,
    merge_equal_rows,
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
    rows: Rows,
    settings: Settings,
    start: Model | None = None,
    *,
    dual: PerPart | None = None,
    factors: Floats | None = None,
    history: History | None = None,
) -> FitResult:
    """Fit rows on this machine, from a `start` and an earlier fit's `dual` if given."""
    history = history or History()
    loss = local_loss(
        rows if settings.solver in STREAMING_SOLVERS else merge_equal_rows(rows), settings
    )
    assert isinstance(loss.shards, ThreadShards)
    shapes = [(part.n_rows, part.n_scores) for part in loss.shards.parts]
    if dual is not None and [part.shape for part in dual] != shapes:
        dual = None
    result = fit_objective(objective_of(loss, settings, factors), settings, start, dual, history)
    return replace(result, evidence=replace(result.evidence, n_rows=rows.n_rows))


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
