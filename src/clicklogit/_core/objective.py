"""The one objective that every solver minimises: the loss plus the penalty."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from .._kernels import penalty as kernel
from .arrays import Floats, Ints, copied
from .loss import Evaluation, Loss

# The share given to a class without weight, whose best intercept would be minus infinity.
_NO_SHARE = 1e-20


@dataclass(frozen=True)
class Penalty:
    """`sum(factors * (l1 * |w| + l2 / 2 * w**2))`; `factors` is None when all are 1."""

    l1: float
    l2: float
    factors: Floats | None = None

    def value(self, point: Floats) -> float:
        return kernel.value(self, point)

    def take(self, kept: Ints) -> "Penalty":
        return self if self.factors is None else replace(self, factors=self.factors[kept])

    def times(self, share: float) -> "Penalty":
        return replace(self, l1=self.l1 * share, l2=self.l2 * share)

    def by_row(self, strength: float, width: int) -> Floats:
        """`l1` or `l2` for each row of a point, as a column. The intercepts get none."""
        column = np.zeros((width + 1, 1))
        column[:-1, 0] = strength if self.factors is None else strength * self.factors
        return column

    @cached_property
    def strongly_convex(self) -> bool:
        """Whether every coefficient has an L2 part, which makes the duality gap tight."""
        return self.l2 > 0 and (self.factors is None or bool(self.factors.all()))


@dataclass(frozen=True)
class Objective:
    loss: Loss
    penalty: Penalty
    fit_intercept: bool

    def keep(self, kept: Ints) -> "Objective":
        """The objective with every other column's coefficients held at zero."""
        return replace(self, loss=self.loss.keep(kept), penalty=self.penalty.take(kept))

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

    def with_best_intercept(self, point: Floats) -> tuple[Floats, Evaluation]:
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
        return point, at
