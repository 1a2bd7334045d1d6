"""The solvers, the one way to start a fit, and the choice of C."""

from .loop import History
from .path import PenaltyPath
from .select import Fold, search_folds, select_penalty
from .settings import DEFAULT_RATE, STREAMING_SOLVERS, Settings, check_factors
from .stream import Stream, refuse_overflow
from .train import FitResult, check_size, fit, fit_objective, local_loss, objective_of

__all__ = [
    "DEFAULT_RATE",
    "STREAMING_SOLVERS",
    "FitResult",
    "Fold",
    "History",
    "PenaltyPath",
    "Settings",
    "Stream",
    "check_factors",
    "check_size",
    "fit",
    "fit_objective",
    "local_loss",
    "objective_of",
    "refuse_overflow",
    "search_folds",
    "select_penalty",
]
