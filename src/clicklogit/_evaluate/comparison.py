"""Comparing two models on the same rows: the difference in log loss, its interval, and the gate."""

import math
from dataclasses import astuple, dataclass
from operator import add
from typing import Any, Self

import numpy as np

from .._glm import Floats, Targets, negative_log, weigh_class
from .._io import format_names
from .._model import ClickModel
from .._targets import Classes

_CONFIDENCE = 0.95


@dataclass(frozen=True)
class LossDifference:
    """One model's log loss minus another's, as sums over independent units: impressions or groups.

    A unit has a summed difference `d` and a weight `w`. The sums add across batches.
    """

    n_units: float = 0.0
    sum_d: float = 0.0
    sum_w: float = 0.0
    sum_dd: float = 0.0
    sum_dw: float = 0.0
    sum_ww: float = 0.0

    @classmethod
    def of(cls, d: Floats, w: Floats, copies: Floats | float = 1.0) -> Self:
        """The sums of units that each come in some number of `copies`."""
        summands = (w > 0, d, w, d * d, d * w, w * w)
        return cls(*(float((copies * summand).sum()) for summand in summands))

    def __add__(self, other: "LossDifference") -> "LossDifference":
        return LossDifference(*map(add, astuple(self), astuple(other)))

    @property
    def mean(self) -> float:
        return self.sum_d / self.sum_w

    @property
    def interval(self) -> list[float] | None:
        """The 95% interval, by Student's t and the cluster-robust variance of a ratio."""
        from scipy.special import stdtrit

        n_units, mean = self.n_units, self.mean
        if n_units < 2:
            return None
        squared_residuals = max(self.sum_dd - 2 * mean * self.sum_dw + mean**2 * self.sum_ww, 0.0)
        standard_error = math.sqrt(squared_residuals * n_units / (n_units - 1)) / self.sum_w
        margin = float(stdtrit(n_units - 1, (1 + _CONFIDENCE) / 2)) * standard_error
        return [mean - margin, mean + margin]


def match_classes(model: ClickModel, other: ClickModel) -> list[Any]:
    """The other model's number for each of this one's classes."""
    order = list(map(Classes(other.classes).number, model.classes))
    if len(order) != len(other.classes) or None in order:
        raise ValueError(
            f"the model has the classes {format_names(model.classes)}, but `against=` has "
            f"{format_names(other.classes)}"
        )
    return order


def subtract_losses(
    rows: Targets, probabilities: Floats, other_probabilities: Floats, impression_weights: Floats
) -> tuple[Floats, LossDifference]:
    """Each row's summed difference in loss, and their sums with an impression as the unit.

    `impression_weights` has the weight of one impression of each row.
    """
    by_row = np.zeros(rows.n_rows)
    total = LossDifference()
    for label in range(rows.n_classes):
        loss = negative_log(probabilities[:, label])
        difference = loss - negative_log(other_probabilities[:, label])
        class_weights = weigh_class(rows, label)
        n_impressions = class_weights / np.where(impression_weights, impression_weights, 1)
        by_row += class_weights * difference
        total += LossDifference.of(
            impression_weights * difference, impression_weights, n_impressions
        )
    return by_row, total


def summarize_comparison(difference: LossDifference, trained_on: list[str]) -> dict[str, Any]:
    """`trained_on` has "model" or "against" for each that was trained on some of the rows."""
    interval = difference.interval
    if trained_on:
        verdict = "trained_on"
    elif interval is not None and interval[1] < 0:
        verdict = "better"
    elif interval is not None and interval[0] > 0:
        verdict = "worse"
    else:
        verdict = "unclear"
    return {
        "log_loss_difference": difference.mean,
        "interval": interval,
        "verdict": verdict,
        "trained_on": trained_on,
    }


def passes_gate(result: dict[str, Any]) -> bool:
    """Whether a comparison by `evaluate` was fair, and did not find the model surely worse.

    Rows of one class, as after a failed join of the clicks, can judge no model.
    """
    return result["base_log_loss"] > 0 and result["against"]["verdict"] in ("better", "unclear")
