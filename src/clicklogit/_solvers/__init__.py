"""The solvers, the one way to start a fit, and the choice of C."""

from .fit import (
    FitResult,
    check_cluster_solver,
    check_size,
    fit,
    fit_objective,
    local_loss,
    objective_of,
    warn_if_unconverged,
)
from .loop import History
from .path import PenaltyPath
from .select import Fold, Selection, choose_C, search_folds, select_penalty
from .settings import DEFAULT_RATE, STREAMING_SOLVERS, Settings, check_factors
from .stream import Stream, refuse_overflow

__all__ = [
    "DEFAULT_RATE",
    "STREAMING_SOLVERS",
    "FitResult",
    "Fold",
    "History",
    "PenaltyPath",
    "Selection",
    "Settings",
    "Stream",
    "check_cluster_solver",
    "check_factors",
    "check_size",
    "choose_C",
    "fit",
    "fit_objective",
    "local_loss",
    "objective_of",
    "refuse_overflow",
    "search_folds",
    "select_penalty",
    "warn_if_unconverged",
]
