"""The trained model, its options, its file and its predictions."""

from .click_model import ClickModel, as_model, load
from .config import DEFAULT_OPTIONS, TARGET_OPTIONS, HalfLife, TrainConfig
from .describe import METRIC_TITLES, VALIDATION_RULE, format_metric, format_metrics
from .observe import Observer, add_observations, observe
from .overlap import TrainingOverlap
from .predict import class_columns, predict, request_columns, score_batch, write_predictions
from .seen_rows import SeenRows, binomial_divergence, hash_matrix_rows

__all__ = [
    "DEFAULT_OPTIONS",
    "METRIC_TITLES",
    "TARGET_OPTIONS",
    "VALIDATION_RULE",
    "ClickModel",
    "HalfLife",
    "Observer",
    "SeenRows",
    "TrainConfig",
    "TrainingOverlap",
    "add_observations",
    "as_model",
    "binomial_divergence",
    "class_columns",
    "format_metric",
    "format_metrics",
    "hash_matrix_rows",
    "load",
    "observe",
    "predict",
    "request_columns",
    "score_batch",
    "write_predictions",
]
