"""The solvers, the one way to start a fit, and the choice of C."""

from .fit import FitResult, fit, warn_if_unconverged
from .loop import History
from .path import PenaltyPath, Selection, choose_C, select_penalty
from .settings import DEFAULT_RATE, STREAMING_SOLVERS, Settings, check_cluster_solver, check_factors
from .stream import FitStatistics, Stream, refuse_overflow

__all__ = [
    "DEFAULT_RATE",
    "STREAMING_SOLVERS",
    "FitResult",
    "FitStatistics",
    "History",
    "PenaltyPath",
    "Selection",
    "Settings",
    "Stream",
    "check_cluster_solver",
    "check_factors",
    "choose_C",
    "fit",
    "refuse_overflow",
    "select_penalty",
    "warn_if_unconverged",
]
