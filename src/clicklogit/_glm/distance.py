"""How far a point is from the optimum: a proven bound, and a free guess of when to ask for it."""

import math
import sys
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .arrays import Floats, aligned, dot
from .loss import Evaluation
from .objective import Objective
from .shards import PerPart

# Without a penalty, separable rows have the optimum 0. Distances are then relative to at least
# this share of the start.
_LEAST_OBJECTIVE = 1e-6
_ROUNDING = 1e-14


@dataclass(frozen=True)
class Distance:
    """A point's objective, a bound on its relative distance, and the dual point that proves it."""

    value: float
    bound: float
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
    def _stiffness(self) -> Floats | None:
        """Where no L2 part curves the objective, a guess assumes a part of one row's curvature."""
        if self.objective.penalty.strongly_convex:
            return None
        columns, shares = self.objective.loss.columns, self.objective.class_shares
        # Only a column's spread counts, as the intercept or other columns may absorb its mean.
        return columns.spread / np.maximum(columns.entries, 1) * (shares * (1 - shares)).max() / 4

    def relative(self, excess: float, value: float) -> float:
        """An excess of the objective `value` over its optimum, relative to that optimum."""
        # An excess near the value itself says only "far", but should still show progress.
        floor = _LEAST_OBJECTIVE * self.objective.base_value
        return min(max(excess, 0.0) / max(value - excess, value / 2, floor), value / floor)

    def guess(self, point: Floats, value: float, gradient: Floats) -> float:
        """Foresee the distance without reading the rows. No fit stops on this."""
        return self.relative(self.excess(point, gradient), value)

    def excess(
        self, point: Floats, gradient: Floats, start: int = 0, stop: int = sys.maxsize
    ) -> float:
        """The part of the gap that comes from a gradient's failure to balance the penalty."""
        penalty = self.objective.penalty
        excess = penalty.slack(point, gradient, self._means, self._stiffness, start, stop)
        if self.objective.fit_intercept and stop >= len(point):
            totals, whole = self.objective.loss.score_totals, self.objective.loss.total_weight
            curvature = np.maximum(totals * (1 - totals / whole), _ROUNDING * whole)
            excess += float((gradient[-1] ** 2 / (2 * curvature)).sum())
        return excess

    def imbalance(self, point: Floats, gradient: Floats) -> float:
        """As `excess`, but what `measure` would really find, to first order."""
        gradient = gradient - np.append(self._means, 0)[:, None] * gradient[-1]
        conjugate, scale = self._conjugate(point, gradient)
        paired = self.objective.penalty.value(point) + scale * dot(gradient[:-1], point[:-1])
        return paired + conjugate if scale else math.inf

    def measure(self, point: Floats, loss_value: float, probabilities: PerPart) -> Distance:
        """Compare the point, whose loss is given, with the dual point at any `probabilities`."""
        loss, penalty = self.objective.loss, self.objective.penalty
        value = loss_value + penalty.value(point)
        shift = np.zeros(loss.n_scores)
        if self.objective.fit_intercept:
            # The dual needs residuals that sum to zero. A shift within a range of 1 gets there
            # and leaves every probability between 0 and 1.
            shift = self.objective.intercept_step(*loss.intercept_derivatives(probabilities))
        feasible = max(shift.max(), 0) - min(shift.min(), 0) <= 1
        dual = loss.dual(probabilities, shift[None] if feasible else np.zeros((1, len(shift))))
        lower = self._lower_bound(point, dual) if feasible else 0.0
        unit = max(lower, _LEAST_OBJECTIVE * self.objective.base_value * penalty.spares_some)
        # With no lower bound but 0, only a value that is next to 0 says anything.
        bound = max(value - lower, 0) / unit + _ROUNDING if lower or value < unit else math.inf
        return Distance(value, bound, dual)

    def _conjugate(self, point: Floats, gradient: Floats) -> tuple[float, float]:
        loss = self.objective.loss
        # What a sum over the rows can be wrong by, as a share of the sum of its terms' sizes.
        rounding = 4 * math.ulp(1.0) * math.sqrt(loss.n_rows)
        return self.objective.penalty.conjugate(point, gradient, loss.columns.mass, rounding)

    def _lower_bound(self, point: Floats, dual: Evaluation) -> float:
        """The dual objective, which no point's objective can be under."""
        loss, penalty = self.objective.loss, self.objective.penalty
        conjugate, scale = self._conjugate(point, dual.gradient)
        rows_part = dual.value if scale == 1 else loss.dual_value(dual.probabilities, scale)
        lower = rows_part - conjugate
        if penalty.mixed and not lower > 0.99 * dual.value:
            # A slight L2 part charges more for a gradient beyond L1 than scaling it down would.
            conjugate, scale = Gauge(self.objective.without_l2())._conjugate(point, dual.gradient)
            lower = max(lower, loss.dual_value(dual.probabilities, scale) - conjugate)
        return lower if lower > 0 else 0.0
