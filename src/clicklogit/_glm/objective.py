"""The one objective that every solver minimises, the loss plus the penalty, and its duality gap."""

import math
import sys
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from .._kernels import penalty as kernel
from .arrays import Floats, Ints, aligned, cached_property, copied, dot
from .loss import Evaluation, Loss
from .shards import PerPart

# The share given to a class without weight, whose best intercept would be minus infinity.
_NO_SHARE = 1e-20
# Without a penalty, separable rows have the optimum 0. Gaps are then relative to at least
# this share of the start.
_LEAST_OBJECTIVE = 1e-6
_ROUNDING = 1e-14


@dataclass(frozen=True)
class Penalty:
    """`sum(factors * (l1 * |w| + l2 / 2 * w**2))`; `factors` is None when all are 1."""

    l1: float
    l2: float
    factors: Floats | None = None

    def value(self, point: Floats, start: int = 0, stop: int = sys.maxsize) -> float:
        return kernel.value(self, point, start, stop)

    def extrapolate(self, point: Floats, move: Floats, share: float) -> Floats:
        """`point + share * move`. With L1, no coefficient leaves zero or passes it."""
        out = aligned(point.shape)
        kernel.extrapolate(self, point, move, share, out, 0, len(point))
        return out

    def take(self, columns: Ints) -> "Penalty":
        return self if self.factors is None else replace(self, factors=self.factors[columns])

    def times(self, share: float) -> "Penalty":
        return replace(self, l1=self.l1 * share, l2=self.l2 * share)

    def strengths(self, width: int) -> tuple[Floats, Floats]:
        """L1 and L2 for each row of a point, as columns. The intercepts get none."""
        factors = 1 if self.factors is None else self.factors
        l1, l2 = np.zeros((width + 1, 1)), np.zeros((width + 1, 1))
        l1[:-1, 0] = self.l1 * factors
        l2[:-1, 0] = self.l2 * factors
        return l1, l2

    @property
    def sparse(self) -> bool:
        return self.l1 > 0

    @property
    def mixed(self) -> bool:
        return self.l1 > 0 and self.l2 > 0

    @cached_property
    def spares_some(self) -> bool:
        """Whether a coefficient has no penalty at all."""
        return self.l1 + self.l2 == 0 or not (self.factors is None or self.factors.all())

    @property
    def strongly_convex(self) -> bool:
        """Whether every coefficient has an L2 part, which frees the dual of constraints."""
        return self.l2 > 0 and not self.spares_some

    def strongest_useful(self, gradient: Floats) -> float:
        """The least L1 that holds every penalised coefficient at zero against this gradient."""
        sizes = np.abs(gradient[:-1]).max(axis=1)
        if self.factors is not None:
            sizes = sizes[self.factors > 0] / self.factors[self.factors > 0]
        return float(sizes.max(initial=0))


@dataclass(frozen=True)
class Objective:
    loss: Loss
    penalty: Penalty
    fit_intercept: bool

    def keep(self, columns: Ints) -> "Objective":
        """The objective with every other column's coefficients held at zero."""
        return replace(self, loss=self.loss.keep(columns), penalty=self.penalty.take(columns))

    def value(self, point: Floats) -> float:
        return self.loss.evaluate(point, gradient=False).value + self.penalty.value(point)

    @cached_property
    def unpenalised(self) -> NDArray[np.bool_]:
        """Marks the columns that have values and no penalty."""
        l1, l2 = self.penalty.strengths(self.loss.width)
        return ((l1 + l2)[:-1, 0] == 0) & (self.loss.columns.abs_total > 0)

    @property
    def first_residual_change(self) -> float:
        """A fit moves the residuals by about half the labels' standard deviation."""
        return 0.5 * math.sqrt((self.class_shares * (1 - self.class_shares)).max())

    @cached_property
    def class_shares(self) -> Floats:
        return np.maximum(self.loss.class_totals / self.loss.total_weight, _NO_SHARE)

    @cached_property
    def base_value(self) -> float:
        """The objective of predicting the class shares for every row."""
        return -float((self.loss.class_totals * np.log(self.class_shares)).sum())

    def base_point(self) -> Floats:
        """No coefficients, and the best intercepts for that."""
        point = self.loss.zeros()
        if not self.fit_intercept:
            return point
        logs = np.log(self.class_shares)
        point[-1] = logs[1] - logs[0] if self.loss.n_scores == 1 else logs
        return self.with_best_intercept(point)[0] if self.loss.has_offsets else point

    def intercept_step(self, gradient: Floats, hessian: Floats) -> Floats:
        """Newton's step in the intercepts. With the softmax, the commonest class stays put."""
        free = self.loss.score_totals > 0
        if len(free) > 1:
            free[self.loss.score_totals.argmax()] = False
        block = hessian[np.ix_(free, free)]
        # The ridge only matters when probabilities have rounded to 0 or 1.
        ridge = np.diag(1e-15 * self.loss.score_totals[free])
        step = np.zeros(len(free))
        step[free] = -np.linalg.solve(block + ridge, gradient[free])
        return step

    def with_best_intercept(self, point: Floats) -> tuple[Floats, float]:
        """Move the intercepts until the predicted class totals are the observed ones."""
        at = self.loss.evaluate(point, gradient=False)
        if not self.fit_intercept:
            return point, at.value
        radius = 2.0  # of the trust region
        for _ in range(60):
            step = self.intercept_step(*self.loss.intercept_derivatives(at.probabilities))
            size = np.abs(step).max()
            if not min(size, radius) > 2e-5:
                break
            trial = copied(point)
            trial[-1] += step * min(1.0, radius / size)
            there = self.loss.evaluate(trial, gradient=False)
            if there.value < at.value:
                point, at = trial, there
                radius *= 2
            else:
                radius = min(size, radius) / 4
        return point, at.value


@dataclass(frozen=True)
class Certificate:
    """A point's objective, its relative duality gap, and the dual point that gives that gap."""

    value: float
    gap: float
    dual: Evaluation


@dataclass(frozen=True)
class DualityGap:
    """How far a point is from an objective's optimum: a bound, and a free estimate of it."""

    objective: Objective

    @cached_property
    def _means(self) -> Floats:
        loss = self.objective.loss
        share = self.objective.fit_intercept / loss.total_weight
        return np.multiply(loss.columns.total, share, out=aligned(loss.width))

    @cached_property
    def _assumed_curvature(self) -> Floats | None:
        """Where no L2 part curves the objective, an estimate assumes part of a row's curvature."""
        if self.objective.penalty.strongly_convex:
            return None
        columns, shares = self.objective.loss.columns, self.objective.class_shares
        # Only a column's variance counts, as the intercept or other columns may absorb its mean.
        per_entry = columns.centred_squares / np.maximum(columns.entries, 1)
        return per_entry * (shares * (1 - shares)).max() / 4

    def relative(self, excess: float, value: float) -> float:
        """An excess of the objective `value` over its optimum, relative to that optimum."""
        # An excess near the value itself says only "far", but should still show progress.
        floor = _LEAST_OBJECTIVE * self.objective.base_value
        return min(max(excess, 0.0) / max(value - excess, value / 2, floor), value / floor)

    def estimate(self, point: Floats, value: float, gradient: Floats) -> float:
        """Estimate the suboptimality without reading the rows. No fit stops on this."""
        return self.relative(self.excess(point, gradient), value)

    def excess(
        self, point: Floats, gradient: Floats, start: int = 0, stop: int = sys.maxsize
    ) -> float:
        """The part of the gap that comes from a gradient's failure to balance the penalty."""
        loss, penalty = self.objective.loss, self.objective.penalty
        excess = kernel.slack(
            penalty, point, gradient, self._means, self._assumed_curvature, start, stop
        )
        if self.objective.fit_intercept and stop >= len(point):
            totals, whole = loss.score_totals, loss.total_weight
            curvature = np.maximum(totals * (1 - totals / whole), _ROUNDING * whole)
            excess += float((gradient[-1] ** 2 / (2 * curvature)).sum())
        return excess

    def first_order_excess(self, point: Floats, gradient: Floats) -> float:
        """As `excess`, but what `certify` would really find, to first order."""
        penalty = self.objective.penalty
        gradient = gradient - np.append(self._means, 0)[:, None] * gradient[-1]
        conjugate, scale = self._conjugate(penalty, point, gradient)
        if scale == 0:
            return math.inf
        return penalty.value(point) + scale * dot(gradient[:-1], point[:-1]) + conjugate

    def certify(self, point: Floats, loss_value: float, probabilities: PerPart) -> Certificate:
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
        floor = _LEAST_OBJECTIVE * self.objective.base_value if penalty.spares_some else 0.0
        unit = max(lower, floor)
        # With no lower bound but 0, only a value that is next to 0 says anything.
        if lower or value < unit:
            return Certificate(value, max(value - lower, 0) / unit + _ROUNDING, dual)
        return Certificate(value, math.inf, dual)

    def _conjugate(self, penalty: Penalty, point: Floats, gradient: Floats) -> tuple[float, float]:
        loss = self.objective.loss
        # What a sum over the rows can be wrong by, as a share of the sum of its terms' sizes.
        rounding = 4 * math.ulp(1.0) * math.sqrt(loss.n_rows)
        return kernel.conjugate(penalty, point, gradient, loss.columns.abs_total, rounding)

    def _lower_bound(self, point: Floats, dual: Evaluation) -> float:
        """The dual objective, which no point's objective can be under."""
        loss, penalty = self.objective.loss, self.objective.penalty
        conjugate, scale = self._conjugate(penalty, point, dual.gradient)
        rows_part = dual.value if scale == 1 else loss.dual_value(dual.probabilities, scale)
        lower = rows_part - conjugate
        if penalty.mixed and not lower > 0.99 * dual.value:
            # A slight L2 part charges more for a gradient beyond L1 than scaling it down would.
            conjugate, scale = self._conjugate(replace(penalty, l2=0.0), point, dual.gradient)
            lower = max(lower, loss.dual_value(dual.probabilities, scale) - conjugate)
        return lower if lower > 0 else 0.0
