"""A damped, proximal Newton method that needs only Hessian products."""

from collections.abc import Iterator

import numpy as np

from .._glm import Floats, Gauge, Objective, dot
from .protocol import ROUNDING, Epoch, Iterate, descended, evaluated, orthant
from .scaling import Scaling
from .settings import Settings

_MAX_PRODUCTS = 300
_RESIDUAL_CUT = 0.1
_LEAST_DAMPING, _MOST_DAMPING = 1e-14, 1e8
_FIRST_DAMPING = 1e-2
# The first damping holds a lone coefficient's step to about ten units of score.
_STEEPNESS_DAMPING = 10.0
_PRODUCTS_BETWEEN_FACE_CHECKS = 4


class _Model:
    """The objective's quadratic model, plus L1, in centred coordinates; and its best `move`."""

    def __init__(self, objective: Objective, at: Iterate, damping: float) -> None:
        self._objective, self._at, self.products = objective, at, 0
        self.scaling = Scaling.at(objective, at.probabilities)
        self._l1, l2 = objective.penalty.strengths(objective.loss.width)
        self.move, self._slopes = (
            np.zeros_like(at.point),
            self.scaling.smooth_gradient(objective, at),
        )
        # Where the rows are nearly certain there is hardly any curvature to hold a step back, so
        # the damping also grows with the gradient.
        steepness = np.abs(self._face()[1]) * self.scaling.spans
        damped = damping * (self.scaling.curvature + _STEEPNESS_DAMPING * steepness)
        self._diagonal, self._inverse = l2 + damped, 1 / (self.scaling.curvature + damped)
        self._inverse[-1] *= objective.fit_intercept

    def _times(self, move: Floats) -> Floats:
        self.products += 1
        direction = self.scaling.move_out(move.copy())
        product = self._objective.loss.hessian_product(self._at.probabilities, direction)
        return self.scaling.gradient_in(product) + self._diagonal * move

    def _face(self) -> tuple[Floats, Floats, Floats]:
        return orthant(self._at.point + self.move, self._slopes, self._l1)

    def minimise(self, residual_cut: float) -> float:
        """Solve on one orthant's face after another, and return the fall that the model expects."""
        fall, enough = 0.0, None
        while self.products < _MAX_PRODUCTS:
            signs, slopes, free = self._face()
            inverse, point = self._inverse * free, self._at.point + self.move
            size = dot(slopes, slopes * inverse)
            enough = residual_cut**2 * size if enough is None else enough
            if not size > enough:
                break
            step, change = self._conjugate_gradients(slopes, inverse, enough, point, signs)
            gain = self._advance(step, change, slopes, signs, tries=4)
            # Unlike a conjugate step, a plain one still descends when cut off at zero.
            gain = gain or self._advance(-slopes * inverse, None, slopes, signs, tries=30)
            if not gain:
                break
            fall += gain
        return fall

    def _advance(
        self, step: Floats, change: Floats | None, slopes: Floats, signs: Floats, tries: int
    ) -> float:
        """Take as much of a step, cut off at zero, as lowers the model, and return by how much."""
        point = self._at.point + self.move
        for _ in range(tries):
            crossed = (point + step) * signs < 0
            cut = np.where(crossed, -point, step)
            if change is None or crossed.any():
                change = self._times(cut)
            gain = -dot(cut, slopes + change / 2)
            if gain > 0:
                self.move = np.where(crossed, -self._at.point, self.move + cut)
                self._slopes += change
                return gain
            step, change = step / 4, None
        return 0.0

    def _conjugate_gradients(
        self, slopes: Floats, inverse: Floats, enough: float, point: Floats, signs: Floats
    ) -> tuple[Floats, Floats]:
        """Return a step over the entries where `inverse` is not zero, and the slopes' change."""
        step, residual = np.zeros_like(slopes), -slopes
        search = residual * inverse
        size, taken = dot(residual, search), 0
        while size > enough and self.products < _MAX_PRODUCTS:
            product = self._times(search)
            curvature = dot(search, product)
            if not curvature > 0:
                break
            step += size / curvature * search
            residual -= size / curvature * product
            scaled = residual * inverse
            size, last_size, taken = dot(residual, scaled), size, taken + 1
            search *= size / last_size
            search += scaled
            # Solving further on a face that the step has left would be wasted.
            if taken % _PRODUCTS_BETWEEN_FACE_CHECKS == 0 and ((point + step) * signs < 0).any():
                break
        return step, -slopes - residual


def accurate_step(objective: Objective, at: Iterate) -> tuple[Floats, float]:
    """Newton's step with next to no damping or residual, and the fall that it promises."""
    model = _Model(objective, at, 1e-10)
    fall = model.minimise(1e-7)
    return model.scaling.move_out(model.move), fall


def epochs(objective: Objective, start: Iterate, settings: Settings) -> Iterator[Epoch]:
    gauge, damping = Gauge(objective), _FIRST_DAMPING
    current, value = evaluated(objective, start.point)
    while True:
        model = _Model(objective, current, damping)
        promised, before = model.minimise(_RESIDUAL_CUT), value
        move = model.scaling.move_out(model.move)
        current, value, length = descended(objective, current, value, move, promised)
        if length < 1:
            damping = max(damping * 3 / max(length, 0.01), 1e-6)
        elif before - value > promised / 2 - ROUNDING * value:
            damping = max(damping / 5, _LEAST_DAMPING)
        guess = gauge.guess(current.point, value, current.gradient)
        exhausted = damping > _MOST_DAMPING or promised < 1e-22 * value
        damping = min(damping, _MOST_DAMPING)
        yield Epoch(value, guess, current, passes=2 * model.products + 4, exhausted=exhausted)
