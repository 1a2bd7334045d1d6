"""A damped Newton method with conjugate gradients, which works within an orthant for L1."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from .._core.arrays import Floats, dot
from .._core.distance import Gauge
from .._core.objective import Objective
from .._core.shards import Kept
from .protocol import Iterate, Progress, Report, evaluated
from .scaling import Scaling
from .settings import Settings

_MAX_PRODUCTS = 250
_RESIDUAL_CUT = 0.1
_MAX_CORRECTIONS = 6
_LEAST_DAMPING, _MOST_DAMPING = 1e-14, 1e4


@dataclass(frozen=True)
class _System:
    """Newton's equations in centred coordinates, for the entries that are `free`."""

    objective: Objective
    probabilities: Kept
    scaling: Scaling
    diagonal: Floats

    def times(self, move: Floats) -> Floats:
        direction = self.scaling.move_out(move.copy())
        product = self.objective.loss.hessian_product(self.probabilities, direction)
        return self.scaling.gradient_in(product) + self.diagonal * move

    def improve(self, move: Floats, residual: Floats, inverse: Floats, enough: float) -> None:
        """Run conjugate gradients in place, over the entries where `inverse` is not zero."""
        search = residual * inverse
        size = dot(residual, search)
        for _ in range(_MAX_PRODUCTS):
            if not size > enough:
                return
            product = self.times(search)
            curvature = dot(search, product)
            if not curvature > 0:
                return
            move += size / curvature * search
            residual -= size / curvature * product
            scaled = residual * inverse
            size, last_size = dot(residual, scaled), size
            search *= size / last_size
            search += scaled


def _direction(objective: Objective, at: Iterate, damping: float) -> tuple[Floats, float]:
    """Return a move that takes no penalised coefficient through zero, and its slope."""
    penalty, width, point = objective.penalty, objective.loss.width, at.point
    l1, l2 = penalty.by_row(penalty.l1, width), penalty.by_row(penalty.l2, width)
    scaling = Scaling.at(objective, at.probabilities)
    system = _System(objective, at.probabilities, scaling, l2 + damping * scaling.sizes)
    gradient = scaling.gradient_in(at.gradient) + l2 * point
    signs = np.sign(np.where(point != 0, point, -gradient)) * (l1 > 0)
    free: NDArray[np.bool_] = (point != 0) | (np.abs(gradient) > l1) | (l1 == 0)
    free[-1] = objective.fit_intercept
    gradient += l1 * signs
    move, residual, inverse = np.zeros_like(point), -gradient, free / scaling.sizes
    enough = _RESIDUAL_CUT**2 * dot(residual, residual * inverse)
    for corrections_left in reversed(range(_MAX_CORRECTIONS)):
        system.improve(move, residual, inverse, enough)
        crossed = (point + move) * signs < 0
        if not crossed.any():
            break
        # Those stop at zero, and the others make up for it.
        correction = np.where(crossed, -point - move, 0)
        move[crossed], inverse[crossed] = -point[crossed], 0
        if corrections_left:
            residual -= system.times(correction)
    slope = dot(gradient, move)
    return scaling.move_out(move), slope


def solve(objective: Objective, start: Iterate, settings: Settings, report: Report) -> Iterate:
    penalty, gauge = objective.penalty, Gauge(objective)
    current, value = evaluated(objective, start.point)
    damping = 1e-3
    while True:
        move, slope = _direction(objective, current, damping)
        length, fall = 1.0, 0.0
        while slope < 0 and length > 1e-4:
            trial, trial_value = evaluated(objective, current.point + length * move)
            # Near the optimum the fall is lost in rounding, while the gradient still improves.
            if trial_value <= value + 1e-4 * length * slope + 1e-15 * value:
                current, value, fall = trial, trial_value, value - trial_value
                break
            length /= 3
        trusted = length == 1 and slope < 0
        damping = max(damping / 10, _LEAST_DAMPING) if trusted else max(damping * 10, 1e-8)
        distance = gauge.guess(current.point, value, current.gradient)
        if not penalty.strongly_convex:
            # Without a certificate, the fall that a whole step promised is the other witness.
            distance = max(distance, gauge.relative(max(fall, -slope), value))
        exhausted = damping > _MOST_DAMPING or 0 <= -slope < 1e-22 * value
        if report(Progress(value, distance, current)) or exhausted:
            return current
