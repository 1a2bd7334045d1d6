"""The solvers, the one way to start a fit, and the choice of C."""

from .fit import FitResult, fit, fit_objective, warn_if_unconverged
from .fit import build_loss as local_loss
from .fit import build_objective as objective_of
from .loop import History
from .path import Fold, PenaltyPath, Selection, choose_C, search_folds, select_penalty
from .settings import DEFAULT_RATE, STREAMING_SOLVERS, Settings, check_cluster_solver, check_factors
from .stream import FitStatistics, Stream, refuse_overflow

__all__ = [
    "DEFAULT_RATE",
    "STREAMING_SOLVERS",
    "FitResult",
    "FitStatistics",
    "Fold",
    "History",
    "PenaltyPath",
    "Selection",
    "Settings",
    "Stream",
    "check_cluster_solver",
    "check_factors",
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
