"""The click metrics that scikit-learn lacks."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._glm import Metrics, check_targets
from ._sklearn.inputs import class_numbers

__all__ = ["calibration", "normalized_entropy"]


def normalized_entropy(
    y_true: Any,
    y_proba: Any,
    *,
    sample_weight: Any = None,
    impressions: Any = None,
    labels: Any = None,
) -> float:
    """Return the log loss over that of always predicting these rows' base rate.

    Under 1 is better than the base rate (He et al., 2014). It is NaN if only one class occurs.

    Parameters
    ----------
    y_true : array of shape (n_rows,)
        Labels or, with `impressions`, counts of clicks.
    y_proba : array of shape (n_rows,) or (n_rows, n_classes)
        Click probabilities, or what `predict_proba` returns.
    sample_weight, impressions : array of shape (n_rows,), optional
    labels : array, optional
        The class of each column (`classes_`). Needed if `y_true` lacks one and is not 0/1.

    Examples
    --------
    >>> from clicklogit.metrics import normalized_entropy
    >>> round(normalized_entropy([0, 0, 0, 1], [0.1, 0.1, 0.3, 0.6]), 3)
    0.479
    """
    return _measure(y_true, y_proba, sample_weight, impressions, labels).normalized_entropy


def calibration(
    y_true: Any,
    y_proba: Any,
    *,
    sample_weight: Any = None,
    impressions: Any = None,
    labels: Any = None,
) -> float:
    """Return predicted over observed clicks: 1 is calibrated, and NaN means no clicks.

    With more than two classes it is the class's ratio that is furthest from 1. The parameters are
    those of `normalized_entropy`.

    Examples
    --------
    >>> from clicklogit.metrics import calibration
    >>> calibration([1, 3], [0.02, 0.06], impressions=[100, 50])
    1.25
    """
    return _measure(y_true, y_proba, sample_weight, impressions, labels).calibration


def _measure(y: Any, proba: Any, weights: Any, impressions: Any, labels: Any) -> Metrics:
    y, proba = np.asarray(y), np.asarray(proba, np.float64)
    if proba.ndim == 1 or proba.shape[1:] == (1,):
        proba = np.column_stack([1 - proba, proba])
    if y.ndim != 1 or proba.ndim != 2 or len(proba) != len(y):
        raise ValueError(f"y_true has shape {y.shape}, which does not fit y_proba's {proba.shape}")
    valid = ((proba >= 0) & (proba <= 1)).all(axis=1)
    if not valid.all():
        raise ValueError(f"y_proba is not between 0 and 1 at row {valid.argmin()}")
    if impressions is None:
        y = class_numbers(y, _find_classes(y, labels, proba.shape[1]))
    rows = check_targets(len(y), y, proba.shape[1], weights=weights, impressions=impressions)
    if not rows.class_totals.any():
        raise ValueError("there are no rows with a positive weight to score")
    return Metrics.of(rows, proba, ranked=False)


def _find_classes(y: NDArray[Any], labels: Any, n_classes: int) -> NDArray[Any]:
    """The label of each column of probabilities."""
    found = np.unique(y)
    if labels is None:
        labels = found if len(found) >= n_classes else np.arange(n_classes)
    classes = np.asarray(labels)
    names = set(classes.tolist())
    if not len(names) == len(classes) == n_classes or not names.issuperset(found.tolist()):
        raise ValueError(
            f"y_true has the labels {found[:10].tolist()}, but y_proba has {n_classes} classes: "
            "name them with labels=, or give impressions= if y_true counts clicks"
        )
    return classes
