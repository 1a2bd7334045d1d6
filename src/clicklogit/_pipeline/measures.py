"""The measures that training and evaluation both report."""

import math
from typing import Any

from .._core import metrics
from .._core.arrays import Floats
from .._core.rows import Rows

TITLES = {
    "log_loss": "log loss",
    "base_log_loss": "base rate's log loss",
    "normalized_entropy": "normalized entropy",
    "auc": "AUC",
    "calibration": "calibration",
}


def measures(rows: Rows, probabilities: Floats) -> dict[str, Any]:
    """The measures in JSON's types, which have None but no NaN."""
    values = {
        "log_loss": metrics.log_loss(rows, probabilities),
        "base_log_loss": metrics.base_log_loss(rows),
        "auc": metrics.auc(rows, probabilities),
        "normalized_entropy": metrics.normalized_entropy(rows, probabilities),
        "calibration": metrics.calibration(rows, probabilities),
    }
    return {"rows": rows.n_rows} | {
        name: float(value) if math.isfinite(value) else None for name, value in values.items()
    }


def shown(value: Any) -> str:
    """A measure for people: four decimals, or more where it is small."""
    if not isinstance(value, int | float):
        return "undefined"
    return f"{value:.4f}" if value == 0 or value >= 0.1 else f"{value:#.4g}"


def described(result: dict[str, Any], indent: str = "") -> str:
    """Measures as lines of text."""
    width = max(map(len, TITLES.values()))
    return "\n".join(
        f"{indent}{title:<{width}}  {shown(result[name])}"
        for name, title in TITLES.items()
        if name in result
    )
