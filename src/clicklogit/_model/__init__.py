"""The trained model, its options, its file and its predictions."""

from ._interim import TITLES, aligned, checked_model, described, fit_text, shown, terms_text
from .click_model import ClickModel, as_model, load
from .config import DEFAULT_OPTIONS, TARGET_OPTIONS, HalfLife, TrainConfig
from .describe import METRIC_TITLES, VALIDATION_RULE, format_metric, format_metrics
from .observe import Observer, add_observations, observe
from .overlap import TrainingOverlap
from .predict import class_columns, predict, request_columns, score_batch, write_predictions
from .seen_rows import SeenRows, binomial_divergence, hash_matrix_rows

__all__ = [
    "Observer",
    "observe",
    "add_observations",
    "DEFAULT_OPTIONS",
    "METRIC_TITLES",
    "TARGET_OPTIONS",
    "TITLES",
    "VALIDATION_RULE",
    "ClickModel",
    "HalfLife",
    "SeenRows",
    "TrainConfig",
    "TrainingOverlap",
    "aligned",
    "as_model",
    "binomial_divergence",
    "checked_model",
    "class_columns",
    "described",
    "fit_text",
    "format_metric",
    "format_metrics",
    "hash_matrix_rows",
    "load",
    "predict",
    "request_columns",
    "score_batch",
    "shown",
    "terms_text",
    "write_predictions",
]
