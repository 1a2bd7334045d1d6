"""A warning of a column that alone gives away the label."""

import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np

from .._features import Transform
from .._glm import Codes, Targets, entropy
from .dataset import label_numbers

# The share of the base rate's log loss that is left. No honest column of a click log comes near.
_LEFT = 0.1
_FEWEST_ROWS = 10  # outside the commonest class
_PRIOR_ROWS = 0.1


def warn_of_leaks(readings: Mapping[Transform, Any], targets: Targets) -> None:
    """Predict each row's class from the other rows that share its value of one reading."""
    labels = label_numbers(targets)
    totals = np.bincount(labels, minlength=1).astype(np.float64)
    if len(labels) - totals.max() < _FEWEST_ROWS:
        return
    classes = Codes(labels.astype(np.int32), len(totals))
    prior, leaks = _PRIOR_ROWS * totals[labels] / len(labels), dict[str, None]()
    for reading, own in readings.items():
        if isinstance(own, Codes) and own.indptr is None:
            alike = own.crossed(classes).codes
            hits, others = np.bincount(alike)[alike] - 1, np.bincount(own.codes)[own.codes] - 1
            if -np.log((hits + prior) / (others + _PRIOR_ROWS)).mean() < _LEFT * entropy(totals):
                leaks[reading.column] = None
    for name in leaks:
        warnings.warn(
            f"column {name!r} alone gives away the label; if it is known only afterwards, it is a "
            "leak, and the model will fail when served: leave it out with `ignore=`",
            stacklevel=2,
        )
