"""The one objective that every solver minimises: the loss plus the penalty."""

import math
import sys
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from .._kernels import penalty as kernel
from .arrays import Floats, Ints, aligned, copied
from .loss import Loss

# The share given to a class without weight, whose best intercept would be minus infinity.
_NO_SHARE = 1e-20


@dataclass(frozen=True)
class Penalty:
    """`sum(factors * (l1 * |w| + l2 / 2 * w**2))`; `factors` is None when all are 1."""

    l1: float
    l2: float
    factors: Floats | None = None

    def value(self, point: Floats, start: int = 0, stop: int = sys.maxsize) -> float:
        return kernel.value(self, point, start, stop)

    def extrapolate(
        self, point: Floats, move: Floats, share: float, out: Floats, *span: int
    ) -> None:
        kernel.extrapolate(self, point, move, share, out, *span)

    def extrapolated(self, point: Floats, move: Floats, share: float) -> Floats:
        """`point + share * move`. With L1, no coefficient leaves zero or passes it."""
        self.extrapolate(point, move, share, out := aligned(point.shape), 0, len(point))
        return out

    def take(self, columns: Ints) -> "Penalty":
        return self if self.factors is None else replace(self, factors=self.factors[columns])

    def times(self, share: float) -> "Penalty":
        return replace(self, l1=self.l1 * share, l2=self.l2 * share)

    def by_row(self, strength: float, width: int) -> Floats:
        """`l1` or `l2` for each row of a point, as a column. The intercepts get none."""
        column = np.zeros((width + 1, 1))
        column[:-1, 0] = strength if self.factors is None else strength * self.factors
        return column

    def strengths(self, width: int) -> tuple[Floats, Floats]:
        """`by_row` of L1 and of L2."""
        return self.by_row(self.l1, width), self.by_row(self.l2, width)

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

    def slack(
        self, point: Floats, gradient: Floats, means: Floats, stiffness: Floats | None, *span: int
    ) -> float:
        return kernel.slack(self, point, gradient, means, stiffness, *span)

    def conjugate(
        self, point: Floats, gradient: Floats, mass: Floats, rounding: float
    ) -> tuple[float, float]:
        return kernel.conjugate(self, point, gradient, mass, rounding)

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

    def without_l2(self) -> "Objective":
        return replace(self, penalty=replace(self.penalty, l2=0.0))

    @cached_property
    def unpenalised(self) -> NDArray[np.bool_]:
        """Marks the columns that have values and no penalty."""
        l1, l2 = self.penalty.strengths(self.loss.width)
        return ((l1 + l2)[:-1, 0] == 0) & (self.loss.columns.mass > 0)

    @property
    def first_drift(self) -> float:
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
        reach = 2.0
        for _ in range(60 if self.fit_intercept else 0):
            step = self.intercept_step(*self.loss.intercept_derivatives(at.probabilities))
            size = np.abs(step).max()
            if not min(size, reach) > 2e-5:
                break
            trial = copied(point)
            trial[-1] += step * min(1.0, reach / size)
            there = self.loss.evaluate(trial, gradient=False)
            if there.value < at.value:
                point, at, reach = trial, there, 2 * reach
            else:
                reach = min(size, reach) / 4
        return point, at.value
