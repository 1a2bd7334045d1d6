"""The trained model, its options, its file and its predictions."""

from .click_model import ClickModel, as_model, load
from .describe import TITLES, VALIDATION, aligned, described, fit_text, shown, terms_text
from .predict import (
    checked_model,
    class_columns,
    predict,
    request_columns,
    score_batch,
    write_predictions,
)

__all__ = [
    "TITLES",
    "VALIDATION",
    "ClickModel",
    "aligned",
    "as_model",
    "checked_model",
    "class_columns",
    "described",
    "fit_text",
    "load",
    "predict",
    "request_columns",
    "score_batch",
    "shown",
    "terms_text",
    "write_predictions",
]
