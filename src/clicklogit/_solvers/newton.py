"""The second-order solvers: a damped, proximal Newton method, and L-BFGS.

Newton's method needs only Hessian products. With L1, L-BFGS is OWL-QN (Andrew and Gao, 2007). Both
work in centred and scaled coordinates.
"""

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from .._glm import DualityGap, Floats, Objective, PerPart, dot
from .iterate import ROUNDING, Epoch, Iterate, evaluate_point, line_search, orthant, try_move
from .settings import Settings

_MAX_PRODUCTS = 300
_RESIDUAL_CUT = 0.1
_LEAST_DAMPING = 1e-14
_MOST_DAMPING = 1e8
_FIRST_DAMPING = 1e-2
# The first damping holds a lone coefficient's step to about ten units of score.
_STEEPNESS_DAMPING = 10.0
_PRODUCTS_BETWEEN_FACE_CHECKS = 4
_LBFGS_PAIRS = 10


@dataclass(frozen=True)
class Preconditioner:
    """The intercept absorbs each column's `means`, and `curvature` is the diagonal that remains.

    `spans` is how far a unit of a coefficient moves the scores of its rows.
    """

    means: Floats
    curvature: Floats
    spans: Floats

    @classmethod
    def at(cls, objective: Objective, probabilities: PerPart) -> "Preconditioner":
        loss, columns = objective.loss, objective.loss.columns
        # Sums around the plain mean keep their digits when a column's variance is small beside it.
        centres = columns.total / np.maximum(columns.weight, 1e-300)
        sums = loss.hessian_diagonal(probabilities, centres)
        present, first, second = (sums[:-1, power] for power in range(3))
        whole = np.maximum(sums[-1, 0], 1e-30 * loss.total_weight)
        centres = centres[:, None]
        means = (first + centres * present) / whole * objective.fit_intercept
        off = centres - means
        absent = np.maximum(whole - present, 0)
        variance = second + off * (2 * first + off * present) + absent * means**2
        # A column that repeats the intercept has no variance but rounding.
        variance = np.maximum(variance, 1e-22 * present * centres**2)
        curvature = np.vstack([variance, whole])
        curvature += objective.penalty.strengths(loss.width)[1]
        # Where the rows have become certain, only a floor keeps steps finite.
        floor = 1e-12 * whole / loss.total_weight * np.append(columns.centred_squares, 0)[:, None]
        curvature = np.maximum(curvature, floor + 1e-200)
        spans = np.sqrt(columns.centred_squares / np.maximum(columns.weight, 1e-300))
        return cls(means, curvature, np.append(spans, 1)[:, None])

    def centre_gradient(self, gradient: Floats) -> Floats:
        """A gradient, as seen from the centred coordinates."""
        centred = gradient.copy()
        centred[:-1] -= self.means * gradient[-1]
        return centred

    def smooth_gradient(self, objective: Objective, at: Iterate) -> Floats:
        """The gradient of the loss and of the L2 part, in the centred coordinates."""
        gradient = self.centre_gradient(at.gradient)
        gradient += objective.penalty.strengths(objective.loss.width)[1] * at.point
        gradient[-1] *= objective.fit_intercept
        return gradient

    def uncentre_move(self, move: Floats) -> Floats:
        """Turn a move in the centred coordinates into one of the point, in place."""
        move[-1] -= np.einsum("jc,jc->c", self.means, move[:-1])
        return move


class _QuadraticModel:
    """The objective's quadratic model, plus L1, in centred coordinates; and its best `move`."""

    def __init__(self, objective: Objective, at: Iterate, damping: float) -> None:
        self._objective = objective
        self._at = at
        self.products = 0
        self.preconditioner = Preconditioner.at(objective, at.probabilities)
        self._l1, l2 = objective.penalty.strengths(objective.loss.width)
        self.move = np.zeros_like(at.point)
        self._slopes = self.preconditioner.smooth_gradient(objective, at)
        # Where the rows are nearly certain there is hardly any curvature to hold a step back, so
        # the damping also grows with the gradient.
        steepness = np.abs(self._face()[1]) * self.preconditioner.spans
        damped = damping * (self.preconditioner.curvature + _STEEPNESS_DAMPING * steepness)
        self._diagonal = l2 + damped
        self._inverse = 1 / (self.preconditioner.curvature + damped)
        self._inverse[-1] *= objective.fit_intercept

    def _times(self, move: Floats) -> Floats:
        self.products += 1
        direction = self.preconditioner.uncentre_move(move.copy())
        product = self._objective.loss.hessian_product(self._at.probabilities, direction)
        return self.preconditioner.centre_gradient(product) + self._diagonal * move

    def _face(self) -> tuple[Floats, Floats, Floats]:
        return orthant(self._at.point + self.move, self._slopes, self._l1)

    def minimise(self, residual_cut: float) -> float:
        """Solve on one orthant's face after another, and return the predicted decrease."""
        decrease = 0.0
        enough = None
        while self.products < _MAX_PRODUCTS:
            signs, slopes, free = self._face()
            inverse, point = self._inverse * free, self._at.point + self.move
            size = dot(slopes, slopes * inverse)
            if enough is None:
                enough = residual_cut**2 * size
            if not size > enough:
                break
            step, change = self._conjugate_gradients(slopes, inverse, enough, point, signs)
            gain = self._advance(step, change, slopes, signs, tries=4)
            if not gain:
                # Unlike a conjugate step, a plain one still descends when cut off at zero.
                gain = self._advance(-slopes * inverse, None, slopes, signs, tries=30)
            if not gain:
                break
            decrease += gain
        return decrease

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
            last_size, size = size, dot(residual, scaled)
            taken += 1
            search *= size / last_size
            search += scaled
            # Solving further on a face that the step has left would be wasted.
            if taken % _PRODUCTS_BETWEEN_FACE_CHECKS == 0 and ((point + step) * signs < 0).any():
                break
        return step, -slopes - residual


def accurate_step(objective: Objective, at: Iterate) -> tuple[Floats, float]:
    """Newton's step with next to no damping or residual, and the decrease that it predicts."""
    model = _QuadraticModel(objective, at, 1e-10)
    decrease = model.minimise(1e-7)
    return model.preconditioner.uncentre_move(model.move), decrease


def newton_epochs(objective: Objective, start: Iterate, settings: Settings) -> Iterator[Epoch]:
    gap = DualityGap(objective)
    damping = _FIRST_DAMPING
    current, value = evaluate_point(objective, start.point)
    while True:
        model = _QuadraticModel(objective, current, damping)
        predicted = model.minimise(_RESIDUAL_CUT)
        before = value
        move = model.preconditioner.uncentre_move(model.move)
        current, value, length = line_search(objective, current, value, move, predicted)
        if length < 1:
            damping = max(damping * 3 / max(length, 0.01), 1e-6)
        elif before - value > predicted / 2 - ROUNDING * value:
            damping = max(damping / 5, _LEAST_DAMPING)
        estimate = gap.estimate(current.point, value, current.gradient)
        exhausted = damping > _MOST_DAMPING or predicted < 1e-22 * value
        damping = min(damping, _MOST_DAMPING)
        yield Epoch(value, estimate, current, passes=2 * model.products + 4, exhausted=exhausted)


def lbfgs_epochs(objective: Objective, start: Iterate, settings: Settings) -> Iterator[Epoch]:
    gap = DualityGap(objective)
    preconditioner = Preconditioner.at(objective, start.probabilities)
    l1 = objective.penalty.strengths(objective.loss.width)[0]
    pairs: deque[tuple[Floats, Floats]] = deque(maxlen=_LBFGS_PAIRS)
    current, value = evaluate_point(objective, start.point)
    smooth = preconditioner.smooth_gradient(objective, current)
    while True:
        signs, slopes, free = orthant(current.point, smooth, l1)
        direction = -_inverse_times(slopes, pairs, free, free / preconditioner.curvature)
        for length in 0.3 ** np.arange(25):
            move = length * direction
            move = np.where((current.point + move) * signs < 0, -current.point, move)
            decrease = -dot(move, slopes)
            if found := try_move(
                objective, current, value, preconditioner.uncentre_move(move.copy()), decrease
            ):
                break
        exhausted = False
        if found and decrease > 1e-22 * value:
            current, value = found
            before, smooth = smooth, preconditioner.smooth_gradient(objective, current)
            pairs.append((move, smooth - before))
        else:
            exhausted = not pairs
            pairs.clear()
        estimate = gap.estimate(current.point, value, current.gradient)
        yield Epoch(value, estimate, current, exhausted=exhausted)


def _inverse_times(
    slopes: Floats, pairs: Iterable[tuple[Floats, Floats]], free: Floats, inverse: Floats
) -> Floats:
    """The two-loop recursion over the `free` entries, from a multiple of the diagonal `inverse`."""
    if not free.all():
        pairs = [(move * free, change * free) for move, change in pairs]
    usable = [(move, change, size) for move, change in pairs if (size := dot(move, change)) > 0]
    result, shares = slopes.copy(), []
    for move, change, size in reversed(usable):
        shares.append(dot(move, result) / size)
        result -= shares[-1] * change
    result *= inverse
    if usable:
        _, change, size = usable[-1]
        result *= size / dot(change, change * inverse)
    for move, change, size in usable:
        result += (shares.pop() - dot(change, result) / size) * move
    return result
