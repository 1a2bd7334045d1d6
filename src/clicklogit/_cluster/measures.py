"""Scoring a model on rows that stay on the workers."""

import numpy as np

from .._core import metrics
from .._core.arrays import Floats
from .._core.loss import Evaluation, Loss
from .._core.model import Model
from .._core.rows import Rows, Targets
from .._core.shards import Job, Totals

# The AUC comes from probabilities rounded to this many steps of log odds, over all the scores.
_BINS, _LOG_ODDS = 1 << 16, 16.0


def _evaluated(loss: Loss, model: Model) -> Evaluation:
    return loss.evaluate(np.vstack([model.coef[loss.kept], model.intercept]), gradient=False)


def log_loss(loss: Loss, model: Model) -> float:
    return _evaluated(loss, model).value / loss.total_weight


def measured(loss: Loss, model: Model) -> dict[str, float]:
    """The measures of `_core.metrics`, from a histogram of the probabilities."""
    n_scores, at = loss.n_scores, _evaluated(loss, model)
    n_bins = max(_BINS // n_scores, 256)

    def add(totals: Totals, rows: Rows, probabilities: Floats) -> None:
        weights = np.ones(rows.n_rows) if rows.weights is None else rows.weights
        for score, p in enumerate(probabilities.T):
            place = np.log((p + 1e-300) / (1 - p + 1e-300)) / _LOG_ODDS
            bins = np.clip((place + 1) / 2 * n_bins, 0, n_bins - 1).astype(np.intp)
            hits = metrics.observed(rows, 1 if n_scores == 1 else score)
            totals[0][score] += [np.bincount(bins, w, n_bins) for w in (weights, hits, weights * p)]

    job = Job(lambda: [np.zeros((n_scores, 3, n_bins))], add)
    areas, ratios = [], []
    for sums in loss.shards.run(job, at.probabilities)[0][0][loss.score_totals > 0]:
        weights, hits, predicted = sums[:, sums[0] > 0]
        rows = Targets(hits / weights, weights, None, 2)
        both = np.column_stack([weights - predicted, predicted]) / weights[:, None]
        areas.append(metrics.auc(rows, both))
        ratios.append(metrics.calibration(rows, both))
    mean, base = at.value / loss.total_weight, metrics.entropy(loss.class_totals)
    return {
        "log_loss": mean,
        "base_log_loss": base,
        "auc": float(np.mean(areas)),
        "normalized_entropy": mean / base,
        "calibration": max(ratios, key=lambda ratio: abs(ratio - 1)),
    }
