"""How well probabilities, a column for each class, describe weighted rows."""

import numpy as np

from .arrays import Floats
from .rows import Targets

# scikit-learn clips here too, so that one certain mistake does not make the loss infinite.
_LEAST_PROBABILITY = np.finfo(np.float64).eps


def observed(rows: Targets, label: int) -> Floats:
    """The weight that each row gives to one class."""
    if rows.n_classes == 2:
        share = rows.targets if label == 1 else 1 - rows.targets
    else:
        share = (rows.targets == label).astype(np.float64)
    return share if rows.weights is None else share * rows.weights


def _total(rows: Targets) -> float:
    total = float(rows.class_totals.sum())
    if total == 0:
        raise ValueError("there are no rows with a positive weight to score")
    return total


def log_loss(rows: Targets, probabilities: Floats) -> float:
    """The mean log loss of an impression."""
    logs = (np.log(np.maximum(column, _LEAST_PROBABILITY)) for column in probabilities.T)
    loss = -sum((observed(rows, label) * log).sum() for label, log in enumerate(logs))
    return float(loss) / _total(rows)


def base_log_loss(rows: Targets) -> float:
    """The log loss of always predicting these rows' own class rates."""
    return entropy(rows.class_totals)


def entropy(class_totals: Floats) -> float:
    rates = class_totals[class_totals > 0] / class_totals.sum()
    return abs(float((rates * np.log(rates)).sum()))


def normalized_entropy(rows: Targets, probabilities: Floats) -> float:
    """The log loss over the base rate's (He et al., 2014); NaN when only one class occurs."""
    base = base_log_loss(rows)
    return log_loss(rows, probabilities) / base if base > 0 else np.nan


def calibration(rows: Targets, probabilities: Floats) -> float:
    """Predicted over observed clicks, or NaN without clicks.

    With more than two classes it is the ratio, among the observed ones, that is furthest from 1.
    """
    predicted = np.average(probabilities, axis=0, weights=rows.weights) * _total(rows)
    judged = rows.class_totals > 0
    judged[0] &= rows.n_classes > 2
    ratios = predicted[judged] / rows.class_totals[judged]
    return float(ratios[np.abs(ratios - 1).argmax()]) if judged.any() else np.nan


def auc(rows: Targets, probabilities: Floats) -> float:
    """The area under the ROC curve, or NaN when only one class occurs.

    With more than two classes it is the mean of each observed class's area against the rest.
    """
    present = np.flatnonzero(rows.class_totals)
    if len(present) < 2:
        return np.nan
    areas = []
    for label in [1] if rows.n_classes == 2 else present.tolist():
        hits = observed(rows, label)
        misses = (1 if rows.weights is None else rows.weights) - hits
        ranks = np.unique(probabilities[:, label], return_inverse=True)[1]
        up, across = np.bincount(ranks, hits), np.bincount(ranks, misses)
        areas.append((up * (np.cumsum(across) - across / 2)).sum() / up.sum() / across.sum())
    return float(np.mean(areas))
