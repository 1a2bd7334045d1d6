"""How far a point is from the optimum: a proven bound, and an estimate where that is loose."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .._kernels import penalty as kernel
from .arrays import Floats, aligned, dot
from .loss import Evaluation
from .objective import Objective
from .shards import Kept

# The estimate takes no direction to be flatter than the first share of one row's curvature, or
# than the second share of a gradient. They were calibrated on real and generated one-hot rows, to
# stop no sooner than the true distance would. Real values can be far more nearly collinear.
_STIFFNESS = (0.25, 0.03)
_VALUES_MARGIN = 100
# Separable rows have the optimum 0. Distances are relative to at least this share of the start.
_LEAST_OBJECTIVE = 1e-6
_ROUNDING = 1e-14


@dataclass(frozen=True)
class Distance:
    """Distances relative to the optimum, and the dual point that gave them."""

    value: float
    bound: float
    estimate: float
    dual: Evaluation


@dataclass(frozen=True)
class Gauge:
    """Measures distances for one objective."""

    objective: Objective

    @cached_property
    def _means(self) -> Floats:
        loss = self.objective.loss
        share = self.objective.fit_intercept / loss.total_weight
        return np.multiply(loss.columns.total, share, out=aligned(loss.width))

    @cached_property
    def _stiffness(self) -> Floats:
        """The least curvature that the estimate assumes along each column.

        That is one row's, unless the column's rows are nearly certain: their curvature is then
        only as large as their gradient, times the size of a value.
        """
        loss, shares = self.objective.loss, self.objective.class_shares
        columns = loss.columns
        # Only a column's spread counts, as the intercept or other columns may absorb its mean.
        stiffness = aligned((2, loss.width))
        row, size = stiffness
        np.divide(columns.spread, np.maximum(columns.entries, 1, out=row), out=row)
        row *= _STIFFNESS[0] * (shares * (1 - shares)).max()
        size[:] = _STIFFNESS[1]
        if loss.has_values:
            row /= _VALUES_MARGIN
            size *= columns.mass / np.maximum(columns.weight, 1e-300)
        return stiffness

    def relative(self, excess: float, value: float) -> float:
        """An excess of the objective `value` over its optimum, relative to that optimum."""
        # An excess near the value itself says only "far", but should still show progress.
        floor = _LEAST_OBJECTIVE * self.objective.base_value
        return min(max(excess, 0.0) / max(value - excess, value / 2, floor), value / floor)

    def guess(self, point: Floats, value: float, gradient: Floats) -> float:
        """Foresee, without reading the rows, the distance that stopping will be judged by."""
        return self.relative(self.excess(point, gradient), value)

    def excess(self, point: Floats, gradient: Floats) -> float:
        """The part of the gap that comes from a gradient's failure to balance the penalty."""
        divergence = 0.0
        penalty = self.objective.penalty
        if self.objective.fit_intercept:
            totals, whole = self.objective.loss.score_totals, self.objective.loss.total_weight
            curvature = np.maximum(totals * (1 - totals / whole), _ROUNDING * whole)
            divergence += float((gradient[-1] ** 2 / (2 * curvature)).sum())
        stiffness = None if penalty.strongly_convex else self._stiffness
        slack = kernel.slack(penalty, point, gradient, self._means, stiffness)
        return divergence + slack

    def measure(
        self, point: Floats, loss_value: float, probabilities: Kept, *, estimate: bool = False
    ) -> Distance:
        """Compare the point, whose loss is given, with the dual point at any `probabilities`.

        With an L2 part the bound serves as the estimate, unless `estimate` is set.
        """
        loss, penalty = self.objective.loss, self.objective.penalty
        value = loss_value + penalty.value(point)
        shift = np.zeros(loss.n_scores)
        if self.objective.fit_intercept:
            # The dual needs residuals that sum to zero. A shift within a range of 1 gets there
            # and leaves every probability between 0 and 1.
            shift = self.objective.intercept_step(*loss.intercept_derivatives(probabilities))
        feasible = max(shift.max(), 0) - min(shift.min(), 0) <= 1
        dual = loss.dual(probabilities, shift if feasible else np.zeros_like(shift))
        if not feasible:
            return Distance(value, np.inf, self.relative(np.inf, value), dual)
        lower = self._lower_bound(dual.value, dual.gradient)
        bound = max(value - lower, 0) / lower + _ROUNDING if lower > 0 else np.inf
        if penalty.strongly_convex and not estimate:
            return Distance(value, bound, bound, dual)
        divergence = loss_value - dual.value - dot(dual.gradient[:-1], point[:-1])
        slack = kernel.slack(penalty, point, dual.gradient, self._means, self._stiffness)
        return Distance(value, bound, min(self.relative(divergence + slack, value), bound), dual)

    def _lower_bound(self, rows_part: float, gradient: Floats) -> float:
        """The dual objective, which no point's objective can be under."""
        penalty = self.objective.penalty
        top, squares = kernel.conjugate(penalty, gradient)
        # Scaled-down residuals are feasible for L1, and the rows' part is concave in the scale.
        scaled = rows_part if top <= penalty.l1 else rows_part * penalty.l1 / top
        return max(rows_part - squares / (2 * penalty.l2), scaled) if penalty.l2 else scaled
